"""One pass: from the latest views to a snapshot, the state, a plan, and the actions that begin."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import anyio

from controller.model.actions import Action, Lane, Result
from controller.model.cluster import ClusterView
from controller.model.events import Event
from controller.model.guard import UNGUARDED, Guard
from controller.model.plan import Plan
from controller.model.problems import Problem, Trouble
from controller.model.requests import Answer, Request, RequestKind
from controller.model.snapshot import Boot, Snapshot
from controller.model.status import FleetState
from controller.model.units import MINUTE, format_duration
from controller.planning.planner import plan
from controller.policy import Rules
from controller.ports import Heartbeat, Ports, Publication, Publisher
from controller.runtime.actuator import Actuator
from controller.runtime.background import Background, GivenUp
from controller.runtime.cluster_reader import ClusterReader
from controller.runtime.event_log import EventLog
from controller.runtime.gap_reader import GapReader
from controller.runtime.observers import Observer, OperatorObserver, as_port_error, cloud_observer
from controller.runtime.outdated import still_safe
from controller.runtime.settings import SettingsInForce
from controller.runtime.wakeup import Wakeup
from controller.state.budgets import budget_warnings
from controller.state.changes import updated
from controller.state.claims import claim
from controller.state.records import State
from controller.state.requests import drop_answered
from controller.state.resuming import resume
from controller.state.spending_record import Spending
from controller.state.update import update_state

LONGEST_PASS = 5 * MINUTE
_ENDLESS_PASS = Problem(
    Trouble.BUG,
    "pass",
    f"One pass has taken more than {format_duration(LONGEST_PASS)}. Nothing is launched or deleted until it ends.",
    "Restart the controller, and report it with the log.",
    blocks_jobs=True,
)


class PassInput(NamedTuple):
    """All that a pass decides on, taken at one instant."""

    at: float
    snapshot: Snapshot
    status_file: FleetState | None
    results: Sequence[Result]


class Reconciler:
    def __init__(self, ports: Ports, rules: Rules, *, dry_run: bool, only_request: str | None = None) -> None:
        """With `only_request`, the reconciler serves that one request, and leaves the rest of the fleet as it is."""
        self._ports, self._dry_run, self._only_request = ports, dry_run, only_request
        self.settings = SettingsInForce(ports, rules)
        state = ports.journal.load()
        booked = ports.ledger.load(state.at) if ports.ledger else State()
        now, (boot, uptime) = ports.clock(), ports.uptime()
        self._state = resume(state, booked, Boot(boot, now - uptime), rules.policy.timezone, now)
        self._booked: Spending | None = None
        self._book()
        self._plan: Plan | None = None
        self._write_problems: dict[str, Problem] = {}
        self._event_log = EventLog(ports.log, self._state, dry_run=dry_run, summaries=only_request is None)
        self._reloads: dict[str, Answer] = {}
        """The answer to each reload that is still open, as it is while the journal cannot be written."""
        self._background = Background(ports.in_thread)
        self._pass_began: float | None = None
        self.closing = False

        self.changed = changed = Wakeup()
        recalled = max(self._state.history.accounted_until or 0, ports.clock() - rules.policy.history.recall)
        self.reader = ClusterReader(ports, recalled)
        self.gap_reader = GapReader(ports)
        self.cluster = Observer("scheduler", self._read, ClusterView(), rules.scheduler_interval, ports, changed)
        self.clouds = {pool.name: cloud_observer(pool, ports, changed) for pool in ports.pools}
        self.operator = OperatorObserver(ports, changed)
        self.actuator = Actuator(ports, self._read_after, changed)

    async def _read(self) -> ClusterView:
        return await self.reader.read(self.cluster.skipped)

    async def _read_after(self, action: Action) -> None:
        await (self.clouds[action.pool] if action.lane is Lane.PROVIDER else self.cluster).read_again()

    def look(self) -> PassInput:
        """Takes in what operators ask for and the latest views. No pass is under way, so the settings may change."""
        now = self._ports.clock()
        self.operator.poll()
        self._reload_if_asked(now)
        snapshot = self._snapshot(now)
        return PassInput(now, snapshot, self.operator.state, tuple(self.actuator.results))

    async def decide(self, seen: PassInput, guard: Guard = UNGUARDED) -> Publication:
        """Updates the state and makes the plan, without any effect outside. The other tasks go on meanwhile."""
        now, snapshot, rules = seen.at, seen.snapshot, self.settings.rules
        requests_only = self._only_request is not None
        began, run = anyio.current_time(), self._background.run
        # A snapshot that shows one request alone must not wipe the progress of the others.
        state = self._state if requests_only else drop_answered(self._state, snapshot)
        state = await run(partial(update_state, state, snapshot, self._plan, seen.results, rules, now, guard))
        try:
            if self._background.gave_up:
                raise GivenUp
            self._plan = await run(partial(plan, snapshot, state, rules, now, guard, requests_only=requests_only))
        except GivenUp:
            self._state = state
            raise
        warnings = state.budget_warnings if requests_only else budget_warnings(self._plan.budgets)
        self._state = state = updated(state, alerts=state.alerts | self._plan.alerts, budget_warnings=warnings)
        return Publication(now, snapshot, state, self._plan, anyio.current_time() - began, rules)

    async def reconcile(self) -> tuple[Publication | None, Sequence[Action]]:
        """Makes a whole pass. The actions that it returns are in the journal, and the caller must start them.

        There is no publication if a shutdown has cut the pass short.
        """
        seen, guard, self._pass_began = self.look(), Guard(catches=True), anyio.current_time()
        try:
            decided = await self.decide(seen, guard)
        except GivenUp:
            decided = None
        finally:
            self._pass_began = None
        # What has come in since the snapshot is for the next pass.
        del self.actuator.results[: len(seen.results)], self.reader.finished[: len(seen.snapshot.finished)]
        self._book()
        self.gap_reader.note(seen.snapshot, self._state.spending, seen.at)
        if decided is None:
            if not self._dry_run:
                self._write("journal", lambda: self._ports.journal.save(self._state))
            self._event_log.log_pass_without_plan(self._state, seen.results, seen.at)
            return None, ()
        self._event_log.log_crashes(guard.crashes)
        for name, cloud in self.clouds.items():
            cloud.set_steady(decided.plan.steady, decided.snapshot.clouds[name])
        actions: Sequence[Action] = ()
        if not self._dry_run:
            actions = self._claim(self._choose(decided), decided)
            self._answer(decided)
            self._advance_status(decided, seen.status_file)
        self._event_log.log_pass(decided, seen.results, actions, self._state)
        # The publishers have had heartbeats since the snapshot, and their time must not run backward.
        publication = replace(decided, at=self._ports.clock(), state=self._state)
        self._to_publishers(lambda publisher: publisher.publish(publication))
        return publication, actions

    def _book(self) -> None:
        """A pass that was cut short may have left the state as it was, with charges that are booked already."""
        if self._ports.ledger and not self._dry_run and self._state.spending is not self._booked:
            self._booked = self._state.spending
            self._ports.ledger.add(self._state)

    @property
    def is_booking(self) -> bool:
        """Whether the ledger falls behind between passes."""
        return bool(self._ports.ledger and self._state.spending.rates)

    def close(self) -> None:
        """From now on no action begins, and a slow pass is cut short."""
        self.closing = True
        self._background.close()
        self.actuator.close()
        self.changed.set()

    def pass_crashed(self, error: Exception) -> None:
        self._event_log.log_crashed_pass(error)

    def beat(self) -> None:
        now = self._ports.clock()
        clouds = {name: cloud.reading(now) for name, cloud in self.clouds.items()}
        heartbeat = Heartbeat.of(now, self.cluster.reading(now), clouds)
        if self._pass_began is not None and anyio.current_time() - self._pass_began >= LONGEST_PASS:
            self._event_log.call_a_person(_ENDLESS_PASS)
            heartbeat = replace(heartbeat, problems=(_ENDLESS_PASS,))
        self._to_publishers(lambda publisher: publisher.beat(heartbeat))

    def _choose(self, decided: Publication) -> list[Action]:
        """Returns the actions to begin. Whatever holds one back here also brings on another pass."""
        planned_on = decided.snapshot
        chosen = [] if self.closing else self.actuator.choose(decided.plan.actions, planned_on.under_way)
        if not (chosen and self._ports.in_thread):
            return chosen
        if self.operator.poll():
            self.changed.set()
        has_new_requests = any(request not in planned_on.requests for request in self._requests())
        if has_new_requests or (self.operator.state or self._state.fleet) != planned_on.fleet:
            return []
        now = self._ports.clock()
        clouds = {name: cloud.reading(now) for name, cloud in self.clouds.items()}
        latest = replace(planned_on, cluster=self.cluster.reading(now), clouds=clouds)
        return list(still_safe(chosen, planned_on, latest, self._state, self.settings.rules.policy.ignore_workers))

    def _to_publishers(self, call: Callable[[Publisher], None]) -> None:
        for publisher in self._ports.publishers:
            try:
                call(publisher)
            except Exception as error:
                self._ports.log(Event.TASK_CRASHED, task="publisher", exc_info=error)

    def _snapshot(self, now: float) -> Snapshot:
        boot, uptime = self._ports.uptime()
        return Snapshot(
            self.cluster.reading(now),
            {name: cloud.reading(now) for name, cloud in self.clouds.items()},
            self.settings.pools,
            self.operator.state or self._state.fleet,
            dispatches=self._ports.dispatcher is not None,
            under_way=tuple(self.actuator.under_way.values()),
            requests=self._requests(),
            finished=tuple(self.reader.finished),
            problems=(*self.operator.problems, *self._write_problems.values()),
            boot=Boot(boot, now - uptime),
            runs=self.gap_reader.runs,
            holds_jobs=self._ports.job_holds is not None,
            comments_on_jobs=self._ports.job_comments is not None,
        )

    def _requests(self, *, reloads: bool = False) -> tuple[Request, ...]:
        """Returns the open requests that are the planner's to answer, or else the reloads."""
        ours = (each for each in self.operator.requests if not self._dry_run and self._only_request in (None, each.id))
        return tuple(each for each in ours if (each.kind is RequestKind.RELOAD) == reloads)

    def _reload_if_asked(self, now: float) -> None:
        earlier, self._reloads = self._reloads, {}
        for request in self._requests(reloads=True):
            if not (answer := earlier.get(request.id)):
                clouds = {name: cloud.reading(now).view for name, cloud in self.clouds.items()}
                self._event_log.log_answer(request, answer := self.settings.reload(request, clouds))
            self._reloads[request.id] = answer

    def _claim(self, actions: list[Action], decided: Publication) -> list[Action]:
        """Notes the actions in the journal, and returns them. If it cannot be written, none of them may begin."""
        # The launch rate and the time to boot count from now, not from the snapshot. The clock may have been set since.
        claimed, now = self._state, decided.at + decided.pass_seconds
        for action in actions:
            claimed = claim(claimed, action, decided.snapshot, self.settings.rules.policy, now)
        if not self._write("journal", lambda: self._ports.journal.save(claimed)):
            return []
        self._state = claimed
        return actions

    def _answer(self, decided: Publication) -> None:
        answers = *decided.plan.answers, *self._reloads.values()
        for answer in answers if "journal" not in self._write_problems else ():
            self._write("journal", partial(self._ports.journal.answer, answer))
        if answers and self.operator.poll():
            self.changed.set()

    def _advance_status(self, decided: Publication, expected: FleetState | None) -> None:
        if status := decided.plan.next_status:
            self._write_status(expected, decided.snapshot.fleet.moved_on(status))
        else:
            self._write_problems.pop("status file", None)

    def restore_status(self) -> None:
        """Writes a missing status file again. Only at the start: later, an empty file may be an `echo` under way."""
        self.operator.poll()
        is_unreadable = any(problem.trouble is not Trouble.NOT_RECORDED for problem in self.operator.problems)
        if not (self._dry_run or self.operator.state or is_unreadable):
            self._write_status(None, self._state.fleet)

    def _write_status(self, expected: FleetState | None, state: FleetState) -> None:
        self._write("status file", lambda: self._ports.status.replace(expected, state))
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
