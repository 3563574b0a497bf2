"""One pass: from the latest views to a snapshot, the state, a plan, and the actions that begin."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import anyio

from controller.model.actions import Action, Lane
from controller.model.cluster import ClusterView
from controller.model.events import Event
from controller.model.guard import UNGUARDED, Guard
from controller.model.plan import Plan
from controller.model.problems import Problem, Trouble
from controller.model.snapshot import Boot, Snapshot
from controller.model.status import FleetState, FleetStatus
from controller.planning.planner import plan
from controller.policy import Rules
from controller.ports import Heartbeat, Ports, Publication, Publisher
from controller.runtime.actuator import Actuator
from controller.runtime.cluster_reader import ClusterReader
from controller.runtime.event_log import EventLog
from controller.runtime.observers import Observer, OperatorObserver, as_port_error, cloud_observer
from controller.runtime.wakeup import Wakeup
from controller.state.claims import claim
from controller.state.requests import drop_answered
from controller.state.update import update_state


class Reconciler:
    def __init__(self, ports: Ports, rules: Rules, *, dry_run: bool, only_request: str | None = None) -> None:
        """With `only_request`, the reconciler serves that one request, and leaves the rest of the fleet as it is."""
        self._ports, self._rules, self._dry_run, self._only_request = ports, rules, dry_run, only_request
        self._state = ports.journal.load()
        self._plan: Plan | None = None
        self._write_problems: dict[str, Problem] = {}
        self._event_log = EventLog(ports.log, self._state, dry_run=dry_run, summaries=only_request is None)
        self._pools = {pool.name: pool.spec for pool in ports.pools}

        self.changed = changed = Wakeup()
        recalled = max(self._state.history.accounted_until or 0, ports.clock() - rules.policy.history.recall)
        self.reader = ClusterReader(ports, recalled)
        self.cluster = Observer("scheduler", self._read, ClusterView(), rules.scheduler_interval, ports, changed)
        self.clouds = {pool.name: cloud_observer(pool, ports, changed) for pool in ports.pools}
        self.operator = OperatorObserver(ports, changed)
        self.actuator = Actuator(ports, self._read_after, changed)

    async def _read(self) -> ClusterView:
        return await self.reader.read(self.cluster.skipped)

    async def _read_after(self, action: Action) -> None:
        await (self.clouds[action.pool] if action.lane is Lane.PROVIDER else self.cluster).read_again()

    def decide(self, guard: Guard = UNGUARDED) -> Publication:
        """Updates the state and makes the plan, without any effect outside."""
        began, now = anyio.current_time(), self._ports.clock()
        snapshot, requests_only = self._snapshot(now), self._only_request is not None
        # A snapshot that shows one request alone must not wipe the progress of the others.
        state = self._state if requests_only else drop_answered(self._state, snapshot)
        state = update_state(state, snapshot, self._plan, self.actuator.results, self._rules, now, guard)
        self._plan = plan(snapshot, state, self._rules, now, guard, requests_only=requests_only)
        self._state = state = replace(state, alerts=state.alerts | self._plan.alerts)
        self.reader.finished.clear()
        return Publication(now, snapshot, state, self._plan, anyio.current_time() - began)

    def reconcile(self, *, may_start: bool) -> tuple[Publication, Sequence[Action]]:
        """Makes a whole pass. The actions that it returns are in the journal, and the caller must start them."""
        guard = Guard(catches=True)
        decided = self.decide(guard)
        self._event_log.log_crashes(guard.crashes)
        for cloud in self.clouds.values():
            cloud.set_steady(decided.plan.steady)
        results, self.actuator.results = self.actuator.results, []
        actions: Sequence[Action] = ()
        if not self._dry_run:
            actions = self._claim(self.actuator.choose(decided.plan.actions) if may_start else [], decided)
            self._answer(decided)
            self._advance_status(decided)
        publication = replace(decided, state=self._state)
        self._event_log.log_pass(decided, results, actions, self._state)
        self._to_publishers(lambda publisher: publisher.publish(publication))
        return publication, actions

    def pass_crashed(self, error: Exception) -> None:
        self._event_log.log_crashed_pass(error)

    def beat(self) -> None:
        now = self._ports.clock()
        heartbeat = Heartbeat.of(now, self.cluster.reading(now), (cloud.reading(now) for cloud in self.clouds.values()))
        self._to_publishers(lambda publisher: publisher.beat(heartbeat))

    def _to_publishers(self, call: Callable[[Publisher], None]) -> None:
        for publisher in self._ports.publishers:
            try:
                call(publisher)
            except Exception as error:
                self._ports.log(Event.TASK_CRASHED, task="publisher", exc_info=error)

    def _snapshot(self, now: float) -> Snapshot:
        boot, uptime = self._ports.uptime()
        self.operator.poll()
        requests = self.operator.requests
        return Snapshot(
            self.cluster.reading(now),
            {name: cloud.reading(now) for name, cloud in self.clouds.items()},
            self._pools,
            self.operator.state or self._state.fleet,
            dispatches=self._ports.dispatcher is not None,
            under_way=tuple(self.actuator.under_way.values()),
            requests=() if self._dry_run else tuple(r for r in requests if self._only_request in (None, r.id)),
            finished=tuple(self.reader.finished),
            problems=(*self.operator.problems, *self._write_problems.values()),
            boot=Boot(boot, now - uptime),
        )

    def _claim(self, actions: list[Action], decided: Publication) -> list[Action]:
        """Notes the actions in the journal, and returns them. If it cannot be written, none of them may begin."""
        claimed = self._state
        for action in actions:
            claimed = claim(claimed, action, decided.snapshot, self._rules.policy, decided.at)
        if not self._write("journal", lambda: self._ports.journal.save(claimed)):
            return []
        self._state = claimed
        return actions

    def _answer(self, decided: Publication) -> None:
        for answer in decided.plan.answers if "journal" not in self._write_problems else ():
            self._write("journal", partial(self._ports.journal.answer, answer))
        if decided.plan.answers and self.operator.poll():
            self.changed.set()

    def _advance_status(self, decided: Publication) -> None:
        if status := decided.plan.next_status:
            self._write_status(FleetState(status, decided.snapshot.fleet.immediate and status is FleetStatus.STOPPING))
        else:
            self._write_problems.pop("status file", None)

    def restore_status(self) -> None:
        """Writes a missing status file again. Only at the start: later, an empty file may be an `echo` under way."""
        self.operator.poll()
        is_unreadable = any(problem.trouble is not Trouble.NOT_RECORDED for problem in self.operator.problems)
        if not (self._dry_run or self.operator.state or is_unreadable):
            self._write_status(self._state.fleet)

    def _write_status(self, state: FleetState) -> None:
        self._write("status file", lambda: self._ports.status.replace(self.operator.state, state))
        if self.operator.poll():
            self.changed.set()

    def _write(self, subject: str, write: Callable[[], object]) -> bool:
        try:
            write()
        except Exception as error:
            if subject not in self._write_problems:
                self.changed.set()
            self._write_problems[subject] = as_port_error(error, subject, self._ports).problem(subject)
            return False
        if self._write_problems.pop(subject, None):
            self.changed.set()
        return True

    @property
    def cannot_write(self) -> bool:
        return bool(self._write_problems)
