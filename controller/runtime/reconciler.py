"""One pass: from the latest views to a snapshot, the memory, a plan, and the actions that begin."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import anyio

from controller.model.actions import Action, Lane
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.model.events import Event
from controller.model.plan import Plan
from controller.model.problems import Problem
from controller.model.snapshot import Abilities, Snapshot
from controller.model.status import FleetState, FleetStatus
from controller.planning.planner import plan
from controller.policy import Rules
from controller.ports import Heartbeat, Ports, Publication, Publisher
from controller.runtime.actuator import Actuator
from controller.runtime.event_log import EventLog
from controller.runtime.observers import ClusterReader, Observer, OperatorObserver, as_port_error
from controller.runtime.wakeup import Wakeup
from controller.state.claims import claim
from controller.state.update import update_state


class Reconciler:
    def __init__(self, ports: Ports, rules: Rules, *, dry_run: bool) -> None:
        self._ports, self._rules, self._dry_run = ports, rules, dry_run
        self._state = ports.journal.load()
        self._plan: Plan | None = None
        self._write_problems: dict[str, Problem] = {}
        self._event_log = EventLog(ports.log, self._state, dry_run=dry_run)
        self._abilities = Abilities(
            configures=ports.configurator is not None,
            repeats_launches=ports.provider.repeats_launches,
            dispatches=ports.dispatcher is not None,
            parks=ports.warm_pool is not None,
        )
        self.only_request: str | None = None

        self.changed = Wakeup()
        recalled = max(self._state.history.accounted_until or 0, ports.clock() - rules.policy.history.recall)
        self.reader = ClusterReader(ports, recalled)
        self.cluster = Observer(
            "scheduler", self.reader.read, ClusterView(), rules.scheduler_interval, ports, self.changed
        )
        self.cloud = Observer(
            "provider",
            ports.provider.observe,
            CloudView(),
            rules.provider_interval,
            ports,
            self.changed,
            steady_interval=rules.steady_provider_interval,
        )
        self.operator = OperatorObserver(ports, self.changed)
        read_again = {
            Lane.SCHEDULER: self.cluster.read_again,
            Lane.PROVIDER: self.cloud.read_again,
            Lane.CONFIGURE: self.cluster.read_again,
        }
        self.actuator = Actuator(ports, read_again, self.changed)

    def think(self) -> Publication:
        """Remember and plan. It changes nothing outside."""
        began, now = anyio.current_time(), self._ports.clock()
        snapshot = self._snapshot(now)
        state = update_state(self._state, snapshot, self._plan, self.actuator.results, self._rules, now)
        self._plan = plan(snapshot, state, self._rules, now)
        self._state = state
        self.reader.finished.clear()
        return Publication(now, snapshot, state, self._plan, anyio.current_time() - began)

    def reconcile(self, *, may_start: bool) -> tuple[Publication, Sequence[Action]]:
        """A whole pass. The actions that it gives are in the journal, and must now be started."""
        thought = self.think()
        self.cloud.set_steady(thought.plan.steady)
        results, self.actuator.results = self.actuator.results, []
        actions: Sequence[Action] = ()
        if not self._dry_run:
            actions = self._claim(self.actuator.choose(thought.plan.actions) if may_start else [], thought)
            self._answer(thought)
            self._advance_status(thought)
        publication = replace(thought, state=self._state)
        self._event_log.tell(thought, results, actions, self._state)
        self._to_publishers(lambda publisher: publisher.publish(publication))
        return publication, actions

    def beat(self) -> None:
        heartbeat = Heartbeat(self._ports.clock(), self.cluster.read_at, self.cloud.read_at)
        self._to_publishers(lambda publisher: publisher.beat(heartbeat))

    def _to_publishers(self, tell: Callable[[Publisher], None]) -> None:
        for publisher in self._ports.publishers:
            try:
                tell(publisher)
            except Exception as error:
                self._ports.log(Event.TASK_CRASHED, task="publisher", exc_info=error)

    def _snapshot(self, now: float) -> Snapshot:
        self.operator.poll()
        requests = self.operator.requests
        return Snapshot(
            self.cluster.reading(now),
            self.cloud.reading(now),
            self.operator.state or self._state.fleet,
            self._abilities,
            under_way=tuple(self.actuator.under_way.values()),
            requests=() if self._dry_run else tuple(r for r in requests if self.only_request in (None, r.id)),
            finished=tuple(self.reader.finished),
            problems=(*self.operator.problems, *self._write_problems.values()),
            on_request_only=self.only_request is not None,
        )

    def _claim(self, actions: list[Action], thought: Publication) -> list[Action]:
        """Nothing begins that the journal does not know of."""
        claimed = self._state
        for action in actions:
            claimed = claim(claimed, action, thought.snapshot, self._rules.policy, thought.at)
        if not self._write("journal", lambda: self._ports.journal.save(claimed)):
            return []
        self._state = claimed
        return actions

    def _answer(self, thought: Publication) -> None:
        for answer in thought.plan.answers if "journal" not in self._write_problems else ():
            self._write("journal", partial(self._ports.journal.answer, answer))
        if thought.plan.answers and self.operator.poll():
            self.changed.ring()

    def _advance_status(self, thought: Publication) -> None:
        if status := thought.plan.next_status:
            self._write_status(FleetState(status, thought.snapshot.fleet.immediate and status is FleetStatus.STOPPING))
        else:
            self._write_problems.pop("status file", None)

    def restore_status(self) -> None:
        """Only at the start: later, an empty file may be an operator's `echo` that is about to write."""
        self.operator.poll()
        if not (self._dry_run or self.operator.state or self.operator.problems):
            self._write_status(self._state.fleet)

    def _write_status(self, state: FleetState) -> None:
        self._write("status file", lambda: self._ports.status.replace(self.operator.state, state))
        if self.operator.poll():
            self.changed.ring()

    def _write(self, subject: str, write: Callable[[], object]) -> bool:
        try:
            write()
        except Exception as error:
            if subject not in self._write_problems:
                self.changed.ring()
            self._write_problems[subject] = as_port_error(error, subject, self._ports).problem(subject)
            return False
        if self._write_problems.pop(subject, None):
            self.changed.ring()
        return True

    @property
    def cannot_write(self) -> bool:
        return bool(self._write_problems)
