"""Logs what changed from one pass to the next, so that a steady cluster logs only its summary."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from controller.model.actions import (
    Action,
    CommentOnJobs,
    Configure,
    Delete,
    Dispatch,
    DrainNodes,
    Evict,
    HoldJobs,
    Launch,
    ReleaseJobs,
    Result,
    ResumeNodes,
    TendWarmPool,
)
from controller.model.cloud import Market
from controller.model.events import Event
from controller.model.guard import bug_in
from controller.model.note import Note
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.pools import OfferingId
from controller.model.problems import Problem
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import Answer, Request
from controller.model.schedule import local_time
from controller.model.snapshot import Snapshot
from controller.model.units import HOUR, MINUTE
from controller.ports import Log, Publication
from controller.state.lifecycle import ARRIVING
from controller.state.records import State
from controller.state.worker_record import WorkerRecord

SUMMARY_EVERY = 10 * MINUTE
_NO_ROW = NodeVerdict("", NodeReason.LEFTOVER, "")


def describe(action: Action, snapshot: Snapshot) -> str:
    """The action in words. Where there are several pools, they name its pool, unless its workers' names tell."""
    if isinstance(action, Launch):
        return str(replace(action, flavor=snapshot.name_of(OfferingId(action.pool, action.flavor))))
    if isinstance(action, Configure | TendWarmPool) and len(snapshot.pools) > 1:
        return f"{action} of {action.pool}"
    return str(action)


def _in_utc(at: float | None) -> str | None:
    return None if at is None else f"{local_time(at, 'UTC'):%Y-%m-%dT%H:%M:%SZ}"


def _fields(note: Note) -> dict[str, str | None]:
    return {"by": note.by or None, "reason": note.reason or None}


class EventLog:
    def __init__(self, log: Log, state: State, *, dry_run: bool, summaries: bool) -> None:
        self._log, self._state, self._dry_run, self._summaries = log, state, dry_run, summaries
        self._rows: Mapping[str, NodeVerdict] = {}
        self._job_reasons: Mapping[str, JobReason] = {}
        self._problems: dict[str, bool] = dict.fromkeys(state.alerts, False)
        """The key of each problem that has not been cleared, with whether this process has called a person for it."""
        self._pools_of_problems: dict[str, str] = {}
        self._alerts = state.alerts
        self._crashed: Collection[str] = ()
        self._rows_when_asked: dict[str, NodeVerdict] = {}
        self._planned: list[str] = []
        self._summary_at: float | None = None

    def log_pass(
        self, current: Publication, results: Sequence[Result], begun: Sequence[Action], claimed: State
    ) -> None:
        """Logs one pass. `claimed` is its state with the `begun` actions noted in it."""
        rows = {row.name: row for row in current.plan.nodes}
        self._log_status_and_results(current.state, results)
        self._log_budgets(current)
        self._log_problems(current)
        self._log_jobs(current)
        self._log_abandoned(current.state, results, current.at)
        self._log_workers((current.state, claimed), rows, current.at)
        for action in begun:
            self._log_start(action, current)
        self._log_answers(current)
        self._log_plan_and_summary(current)
        self._state, self._rows = claimed, rows

    def log_pass_without_plan(self, state: State, results: Sequence[Result], now: float) -> None:
        """Logs a pass that a shutdown has cut short."""
        self._log_status_and_results(state, results)
        self._log_abandoned(state, results, now)
        self._log_workers((state,), self._rows, now)
        self._state = state

    def log_crashes(self, crashes: Mapping[str, Exception]) -> None:
        """Logs the bug of each stage that worked in the pass before."""
        for stage, error in crashes.items():
            if stage not in self._crashed:
                self._log(Event.TASK_CRASHED, task=stage, exc_info=error)
        self._crashed = set(crashes)

    def log_crashed_pass(self, error: Exception) -> None:
        self._log(Event.TASK_CRASHED, task="reconciler", exc_info=error)
        self.call_a_person(bug_in("reconciler", error))

    def call_a_person(self, problem: Problem) -> None:
        """For a problem that keeps any plan from being made. The next pass that works gives the all-clear."""
        self._log_problem(problem)
        self._alerts |= {problem.key}

    def _log_status_and_results(self, state: State, results: Sequence[Result]) -> None:
        if (status := state.fleet.status) is not (previous := self._state.fleet.status):
            self._log(Event.FLEET_STATUS_CHANGED, status=status, previous=previous, **_fields(state.fleet.note))
        if (state.paused, state.pause) != (self._state.paused, self._state.pause):
            terms = {"until": _in_utc(state.pause.until), **_fields(state.pause.note)}
            self._log(Event.PAUSE_CHANGED, paused=state.paused, **terms)
        for result in results:
            self._log_result(result)

    def _log_result(self, result: Result) -> None:
        action, seconds = result.action, round(result.seconds, 3)
        workers = action.workers if isinstance(action, Delete) else self._owners(getattr(action, "nodes", ()))
        order = {"pool": action.pool or None} | {field: getattr(action, field, None) for field in ("flavor", "count")}
        what = {"kind": action.kind, "action": str(action), "workers": list(workers), **order, "seconds": seconds}
        if problem := result.problem:
            outcome = {"trouble": problem.trouble, "detail": str(problem), "outcome_unknown": result.outcome_unknown}
            self._log(Event.ACTION_FAILED, **what, **outcome)
        elif run := result.run:
            for worker, failure in run.failures.items():
                cause = {"task": failure.task, "message": failure.message}
                self._log(Event.PLAYBOOK_HOST_FAILED, worker=worker, pool=action.pool, **cause)
            ok = not (run.error or run.failures)
            self._log(Event.PLAYBOOK_FINISHED, pool=action.pool, seconds=seconds, ok=ok, detail=run.error)
        elif isinstance(action, Evict):
            for job in action.jobs:
                owners = self._owners(job.nodes)
                self._log(Event.JOB_EVICTED, job=job.id, user=job.user, workers=owners, requeued=job.requeueable)
        elif isinstance(action, HoldJobs | ReleaseJobs):
            event = Event.JOBS_HELD if isinstance(action, HoldJobs) else Event.JOBS_RELEASED
            self._log(event, jobs=action.subjects, count=sum(job.copies for job in action.jobs))
        elif not isinstance(action, TendWarmPool | Dispatch | CommentOnJobs):
            self._log(Event.ACTION_DONE, **what)

    def _owners(self, nodes: Sequence[str]) -> list[str]:
        owners = {record.node: name for name, record in self._state.workers.items()} if nodes else {}
        return [owners.get(node, node) for node in nodes]

    def _log_budgets(self, current: Publication) -> None:
        for budget in current.plan.budgets:
            percent = current.state.budget_warnings.get(budget.key, 0)
            if percent > self._state.budget_warnings.get(budget.key, 0):
                amounts = {"spent": round(budget.spent, 4), "budget": budget.amount, "unit": current.currency}
                detail = budget.in_words(current.currency, current.at)
                outlook = {"runs_out_at": _in_utc(budget.runs_out_at), "detail": detail}
                self._log(Event.BUDGET_WARNING, period=budget.period, percent=percent, **amounts, **outlook)

    def _log_problems(self, current: Publication) -> None:
        plan = current.plan
        for key in sorted(self._problems.keys() - {problem.key for problem in plan.problems} - plan.alerts):
            trouble, _, subject = key.partition("/")
            # Of an alert from before a restart, only the key is left, whose subject begins with a named pool.
            named = next((pool for pool in current.snapshot.pools if subject.startswith(f"{pool}/")), None)
            which = {"trouble": trouble, "subject": subject, "pool": self._pools_of_problems.pop(key, "") or named}
            self._log(Event.PROBLEM_CLEARED, **which, needed_a_person=key in self._alerts)
            del self._problems[key]
        for problem in plan.problems:
            self._log_problem(problem)
        self._alerts = plan.alerts

    def _log_problem(self, problem: Problem) -> None:
        if problem.key not in self._problems or (problem.needs_a_person and not self._problems[problem.key]):
            event = Event.PERSON_NEEDED if problem.needs_a_person else Event.PROBLEM_FOUND
            which = {"trouble": problem.trouble, "subject": problem.subject, "pool": problem.pool or None}
            self._log(event, **which, detail=problem.detail, remedy=problem.remedy)
            self._problems[problem.key] = problem.needs_a_person
            self._pools_of_problems[problem.key] = problem.pool

    def _log_jobs(self, current: Publication) -> None:
        if not current.snapshot.fresh:
            return
        known = self._job_reasons
        reasons: dict[str, JobReason] = {}
        for verdict in current.plan.jobs:
            reasons |= dict.fromkeys(verdict.jobs, verdict.reason)
            new = [job for job in verdict.jobs if known.get(job) is not verdict.reason]
            if new and verdict.reason is not JobReason.HAS_ROOM:
                why = {"reason": verdict.reason, "setting": verdict.setting or None, "detail": verdict.sentence(new[0])}
                self._log(Event.JOBS_WAITING, jobs=new[:20], count=len(new), **why)
        self._job_reasons = reasons

    def _log_abandoned(self, state: State, results: Sequence[Result], now: float) -> None:
        accounted_for = {launch.token for launch in state.pending_launches}
        accounted_for |= {result.action.token for result in results if isinstance(result.action, Launch)}
        arrived = {(r.pool, r.requested_at) for r in state.workers.values() if r.since == now}
        for name, pool in self._state.pools.items():
            for launch in pool.pending_launches:
                if launch.token not in accounted_for and (name, launch.at) not in arrived:
                    self._log(Event.LAUNCH_ABANDONED, pool=name, flavor=launch.flavor, count=launch.awaited)

    def _log_workers(self, states: Sequence[State], rows: Mapping[str, NodeVerdict], now: float) -> None:
        for earlier, later in pairwise(state.workers for state in (self._state, *states)):
            for name, record in later.items():
                if record is not (before := earlier.get(name)):
                    self._log_worker(before, record, rows.get(name) or self._rows.get(name, _NO_ROW), now)

    def _log_worker(self, before: WorkerRecord | None, record: WorkerRecord, row: NodeVerdict, now: float) -> None:
        who = {"worker": record.name, "pool": record.pool, "flavor": record.flavor}
        was, had_failed = (before.phase, bool(before.health.fault)) if before else (Phase.BOOTING, False)
        if before is None or (before.joined and not record.joined):
            if record.phase is Phase.GONE:
                return
            self._log(Event.WORKER_LISTED, **who, adopted=record.adopted, price=row.price)
            was, had_failed = Phase.BOOTING, False
        if record.reclaimed and not (before and before.reclaimed):
            self._log(Event.WORKER_INTERRUPTED, **who, jobs=list(row.running))
        if record.health.fault and not (had_failed or record.reclaimed):
            self._log(Event.WORKER_FAILED, **who, detail=record.health.fault, jobs=list(row.running))
        if record.phase is was:
            return
        last = self._rows.get(record.name, row)
        # By the time that a drain or a resume shows, the plan may give another reason than the one it was made for.
        asked = self._rows_when_asked.pop(record.node, row) if record.phase in (Phase.READY, Phase.DRAINING) else row
        why = {"reason": asked.reason, "detail": asked.detail}
        age = round(now - record.requested_at)
        match record.phase:
            case Phase.CONFIGURING:
                self._log(Event.WORKER_BOOTED, **who, seconds=age)
            case Phase.READY if was in ARRIVING:
                self._log(Event.WORKER_READY, **who, seconds=age)
            case Phase.READY:
                self._log(Event.WORKER_RESUMED, **who, **why)
            case Phase.DRAINING:
                self._log(Event.WORKER_DRAINING, **who, **why, jobs=list(row.running))
            case Phase.DELETING:
                self._log(Event.WORKER_DELETING, **who, **why)
            case Phase.GONE:
                cost = None if last.price is None else round(last.price * age / HOUR, 4)
                self._log(Event.WORKER_GONE, **who, seconds=age, cost=cost)

    def _log_start(self, action: Action, current: Publication) -> None:
        if isinstance(action, Launch):
            alike = (row for row in current.plan.nodes if (row.pool, row.flavor) == (action.pool, action.flavor))
            flavor = current.state.pools[action.pool].flavors.get(action.flavor)
            market = Market.SPOT if action.spot else flavor and flavor.market
            in_turn = sorted(alike, key=lambda row: row.spot != (market is Market.SPOT))
            price = next((row.price for row in in_turn if row.price is not None), None)
            cost, jobs = price and round(price * action.count, 4), list(action.jobs)
            order = {"pool": action.pool, "flavor": action.flavor, "market": market, "count": action.count}
            self._log(Event.LAUNCH_REQUESTED, **order, jobs=jobs, cost_per_hour=cost)
        elif isinstance(action, DrainNodes | ResumeNodes):
            self._rows_when_asked = {row.node: row for row in current.plan.nodes if row.node in action.nodes}
        elif isinstance(action, Configure):
            new = [name for name, record in current.state.workers.items() if name in action.hosts and not record.joined]
            self._log(Event.PLAYBOOK_STARTED, pool=action.pool, workers=new)

    def _log_answers(self, current: Publication) -> None:
        requests = {request.id: request for request in current.snapshot.requests}
        for answer in current.plan.answers:
            self.log_answer(requests[answer.request], answer)

    def log_answer(self, request: Request, answer: Answer) -> None:
        asked = {"command": request.kind, "workers": list(request.workers), "by": request.note.by or None}
        self._log(Event.REQUEST_ANSWERED, **asked, ok=answer.ok, detail=answer.message)

    def _log_plan_and_summary(self, current: Publication) -> None:
        plan = current.plan
        if self._dry_run and (planned := [describe(each, current.snapshot) for each in plan.actions]) != self._planned:
            self._planned = planned
            self._log(Event.PLANNED, actions=planned)
        if not self._summaries or (self._summary_at is None and not current.snapshot.fresh):
            return
        if self._summary_at is None or abs(current.at - self._summary_at) >= SUMMARY_EVERY:
            self._summary_at = current.at
            self._log(
                Event.SUMMARY,
                fleet_status=plan.fleet_status,
                workers=dict(Counter(str(row.phase) for row in plan.nodes if row.phase not in (None, Phase.GONE))),
                running_jobs=sum(bool(job.nodes) for job in current.snapshot.cluster.view.jobs),
                waiting_jobs=sum(verdict.tasks for verdict in plan.jobs),
                cost_per_hour=plan.cost_per_hour,
                spent_today=round(current.state.spending.today, 2),
            )
