# For `promtool test rules`: a healthy fleet raises no alert, and each rule fires for its trouble.
rule_files: [../../../deploy/alerts.yaml]
tests:
  - name: a healthy fleet, with a playbook run that keeps Slurm away for eight minutes
    interval: 1m
    input_series:
      - {series: 'up{job="fleetkeeper"}', values: 1x300}
      - {series: fleetkeeper_heartbeat_age_seconds, values: 5x300}
      - {series: 'fleetkeeper_view_age_seconds{view="scheduler"}', values: 0x290 60+60x7 0x2}
      - {series: 'fleetkeeper_problems{trouble="no_capacity", needs_a_person="false"}', values: 1x300}
      - {series: 'fleetkeeper_events_total{event="worker_failed"}', values: 7x280 8x19}
      - {series: 'fleetkeeper_events_total{event="task_crashed"}', values: 0x300}
      - {series: 'fleetkeeper_waiting_jobs{reason="forecast"}', values: 50x300}
      - {series: fleetkeeper_paused, values: 0x300}
      - {series: fleetkeeper_budget_left, values: 900x300}
      - {series: fleetkeeper_cost_per_hour, values: 100x300}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 298m, exp_samples: []}

  - name: everything wrong at once
    interval: 1m
    input_series:
      - {series: fleetkeeper_heartbeat_age_seconds, values: 0+60x300}
      - {series: 'fleetkeeper_view_age_seconds{view="provider"}', values: 0+60x300}
      - {series: 'fleetkeeper_pool_view_age_seconds{pool="default"}', values: 0+60x300}
      - {series: 'fleetkeeper_problems{trouble="locked_out", needs_a_person="true"}', values: 1x300}
      - {series: 'fleetkeeper_problems{trouble="playbook_failing", needs_a_person="false"}', values: 1x300}
      - {series: 'fleetkeeper_problems{trouble="idle_cost", needs_a_person="false"}', values: 1x300}
      - {series: 'fleetkeeper_events_total{event="worker_failed"}', values: 0x280 3x19}
      - {series: 'fleetkeeper_events_total{event="task_crashed"}', values: 0x280 1x19}
      - {series: 'fleetkeeper_waiting_jobs{reason="too_large"}', values: 1x300}
      - {series: fleetkeeper_paused, values: 1x300}
      - {series: fleetkeeper_budget_left, values: 150x300}
      - {series: fleetkeeper_cost_per_hour, values: 100x300}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 298m
        exp_samples:
          - {labels: '{alertname="FleetkeeperDown"}', value: 1}
          - {labels: '{alertname="FleetkeeperStalled"}', value: 1}
          - {labels: '{alertname="FleetkeeperNeedsAPerson"}', value: 1}
          - {labels: '{alertname="FleetkeeperBlind"}', value: 1}
          - {labels: '{alertname="FleetkeeperPlaybookFailing"}', value: 1}
          - {labels: '{alertname="FleetkeeperWorkersFailing"}', value: 1}
          - {labels: '{alertname="FleetkeeperJobsCannotRun"}', value: 1}
          - {labels: '{alertname="FleetkeeperPayingForNothing"}', value: 1}
          - {labels: '{alertname="FleetkeeperLeftPaused"}', value: 1}
          - {labels: '{alertname="FleetkeeperBudgetLow"}', value: 1}
          - {labels: '{alertname="FleetkeeperTaskCrashed"}', value: 1}

  - name: one of two pools cannot be read
    interval: 1m
    input_series:
      - {series: 'up{job="fleetkeeper"}', values: 1x30}
      - {series: 'fleetkeeper_view_age_seconds{view="provider"}', values: 5x30}
      - {series: 'fleetkeeper_pool_view_age_seconds{pool="own"}', values: 0+60x30}
      - {series: 'fleetkeeper_pool_view_age_seconds{pool="overflow"}', values: 5x30}
    promql_expr_test:
      - expr: 'count by (alertname, pool) (ALERTS{alertstate="firing"})'
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="FleetkeeperPoolBlind", pool="own"}', value: 1}
