"""The controller's tasks, from the first read to a clean shutdown."""

import math

import anyio
from anyio.abc import TaskGroup

from controller.model.events import Event
from controller.policy import Rules
from controller.ports import Ports, Publication
from controller.runtime.event_log import SUMMARY_EVERY
from controller.runtime.reconciler import Reconciler
from controller.runtime.wakeup import Wakeup

HEARTBEAT_EVERY = 10
BOOK_EVERY = 60


class Controller:
    def __init__(
        self,
        ports: Ports,
        rules: Rules,
        *,
        dry_run: bool = False,
        only_request: str | None = None,
        heartbeat_every: float = HEARTBEAT_EVERY,
        summaries_when_empty: bool = True,
    ) -> None:
        """The caller holds the state folder's lock, unless this is a dry run.

        With `only_request`, the controller acts for that request alone, and ends once it is answered.
        Without `summaries_when_empty`, it makes no pass just for the log's summary while there is no job or worker.
        """
        self._ports, self._rules, self._dry_run, self._only_request = ports, rules, dry_run, only_request
        self._reconciler = Reconciler(ports, rules, dry_run=dry_run, only_request=only_request)
        self._heartbeat_every, self._summaries_when_empty = heartbeat_every, summaries_when_empty
        self._crashing = False
        self._told_to_end = Wakeup()

    async def run(self) -> None:
        if self._only_request:
            await self._run_tasks()
            return
        self._ports.log(Event.CONTROLLER_STARTED, mode=self._rules.policy.mode, dry_run=self._dry_run)
        self._reconciler.settings.warn_if_budget_is_no_cap()
        self._reconciler.restore_status()
        await self._run_tasks()
        self._ports.log(Event.CONTROLLER_STOPPED)

    def shut_down(self) -> None:
        """Starts nothing new, lets what is under way end, and leaves the workers running."""
        if not self._reconciler.closing:
            self._reconciler.close()
            self._told_to_end.set()

    async def _run_tasks(self) -> None:
        reconciler = self._reconciler
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reconciler.cluster.run)
            for cloud in reconciler.clouds.values():
                tasks.start_soon(cloud.run)
            tasks.start_soon(reconciler.operator.run)
            tasks.start_soon(reconciler.reader.recall_until_done, reconciler.changed)
            tasks.start_soon(reconciler.reader.confirm_ended, reconciler.changed)
            tasks.start_soon(reconciler.gap_reader.run, reconciler.changed)
            if self._ports.publishers:
                tasks.start_soon(self._keep_beating)
            while True:
                # An action that ends during a pass needs one more, for its result.
                was_idle = not reconciler.actuator.under_way
                next_pass = await self._pass(tasks)
                self._crashing = next_pass is None
                if reconciler.closing and was_idle and not reconciler.actuator.under_way:
                    break
                await self._wait(next_pass)
            tasks.cancel_scope.cancel()

    async def _pass(self, tasks: TaskGroup) -> float | None:
        """Makes a pass, and returns the seconds until the next is due, or None if this one crashed."""
        reconciler = self._reconciler
        try:
            publication, actions = await reconciler.reconcile()
        except Exception as error:
            reconciler.pass_crashed(error)
            return None
        for action in actions:
            reconciler.actuator.start(action, tasks)
        if publication is None:
            return math.inf
        if self._only_request and not publication.snapshot.requests:
            self.shut_down()
        if reconciler.cannot_write:
            return HEARTBEAT_EVERY
        deadline = publication.plan.next_deadline
        longest = SUMMARY_EVERY if self._summaries_when_empty or not _is_empty(publication) else math.inf
        longest = BOOK_EVERY if reconciler.is_booking else longest
        return longest if deadline is None else max(0, min(longest, deadline - publication.at))

    async def _wait(self, seconds: float | None) -> None:
        """Waits for a change or the deadline. After a crash, only a shutdown cuts the wait short."""
        if seconds is None:
            await self._told_to_end.wait(HEARTBEAT_EVERY)
            return
        self._reconciler.beat()
        await self._reconciler.changed.wait(seconds + 0.001)

    async def _keep_beating(self) -> None:
        """The heartbeat goes on during a slow pass. It stops while passes crash, so that `health` fails."""
        while True:
            await anyio.sleep(self._heartbeat_every)
            if not self._crashing:
                self._reconciler.beat()


def _is_empty(publication: Publication) -> bool:
    cluster, state = publication.snapshot.cluster.view, publication.state
    return not (cluster.jobs or cluster.nodes or state.workers or state.pending_launches or publication.plan.actions)


async def plan_once(ports: Ports, rules: Rules) -> Publication:
    """Reads every port once and returns the plan for that, without writing anything."""
    reconciler = Reconciler(ports, rules, dry_run=True)
    async with anyio.create_task_group() as reads:
        reads.start_soon(reconciler.cluster.poll)
        for cloud in reconciler.clouds.values():
            reads.start_soon(cloud.poll)
        reads.start_soon(reconciler.reader.recall)
    return await reconciler.decide(reconciler.look())
