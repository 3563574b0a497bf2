# Prometheus alert rules. They expect the scrape job to be named `fleetkeeper`.
groups:
  - name: fleetkeeper
    rules:
      - alert: FleetkeeperDown
        expr: up{job="fleetkeeper"} == 0 or absent(up{job="fleetkeeper"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: fleetkeeper does not answer, so no worker is launched or deleted.
          description: Workers go on costing. Read the end of its log, and start it again.

      - alert: FleetkeeperStalled
        expr: fleetkeeper_heartbeat_age_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: fleetkeeper runs, but completes no pass.
          description: Restart it, and report the end of its log as a bug.

      - alert: FleetkeeperNeedsAPerson
        expr: fleetkeeper_problems{needs_a_person="true"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "fleetkeeper needs a person: {{ $labels.trouble }}."
          description: "`fleetkeeper status` gives the cause and the remedy."

      # The wait covers a playbook run, which restarts Slurm.
      - alert: FleetkeeperBlind
        expr: fleetkeeper_view_age_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: fleetkeeper cannot read the {{ $labels.view }}, so it changes nothing.
          description: "`fleetkeeper status` gives the last error."

      - alert: FleetkeeperPlaybookFailing
        expr: fleetkeeper_problems{trouble="playbook_failing"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The playbook keeps failing, so new workers cannot join.
          description: "`fleetkeeper status` gives the task and the message."

      - alert: FleetkeeperWorkersFailing
        expr: increase(fleetkeeper_events_total{event="worker_failed"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Three or more workers have failed within an hour.
          description: The log's worker_failed events give the causes.

      - alert: FleetkeeperJobsCannotRun
        expr: fleetkeeper_waiting_jobs{reason=~"too_large|no_flavor|not_starting|quota"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Jobs have been without a worker for an hour: {{ $labels.reason }}."
          description: "`fleetkeeper plan` names them, and `fleetkeeper why JOB` explains."

      - alert: FleetkeeperPayingForNothing
        expr: fleetkeeper_problems{trouble="idle_cost"} > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: A worker that fleetkeeper may not remove runs nothing.
          description: Resume its node, or remove it with `fleetkeeper workers remove`.

      - alert: FleetkeeperLeftPaused
        expr: fleetkeeper_paused == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: fleetkeeper has been paused for four hours, so idle workers stay.
          description: "`fleetkeeper unpause` ends the pause."

      - alert: FleetkeeperBudgetLow
        expr: 0 < fleetkeeper_budget_left < 2 * fleetkeeper_cost_per_hour
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: At the present rate, the budget lasts less than two hours.
          description: >-
            Once it is spent, nothing more is launched, and with `budget_action: drain` no more jobs start.
            Raise it, or let jobs wait.

      - alert: FleetkeeperTaskCrashed
        expr: increase(fleetkeeper_events_total{event="task_crashed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A task of fleetkeeper crashed, and was started again.
          description: Report the log's task_crashed event as a bug.

      # While no pool can be read, FleetkeeperBlind fires instead.
      - alert: FleetkeeperPoolBlind
        expr: >-
          fleetkeeper_pool_view_age_seconds > 300
          unless ignoring(pool, view) fleetkeeper_view_age_seconds{view="provider"} > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: fleetkeeper cannot read the pool {{ $labels.pool }}, so its workers stay and jobs go to the others.
          description: "`fleetkeeper status` gives the last error."
