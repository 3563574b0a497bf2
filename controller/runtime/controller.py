"""The controller's tasks, from the first read to a clean shutdown."""

import anyio
from anyio.abc import TaskGroup

from controller.model.events import Event
from controller.policy import Rules
from controller.ports import Ports, Publication
from controller.runtime.event_log import SUMMARY_EVERY
from controller.runtime.reconciler import Reconciler

HEARTBEAT_EVERY = 10


class Controller:
    def __init__(self, ports: Ports, rules: Rules, *, dry_run: bool = False, only_request: str | None = None) -> None:
        """The caller holds the state folder's lock, unless this is a dry run.

        With `only_request`, the controller acts for that request alone, and ends once it is answered.
        """
        self._ports, self._rules, self._dry_run, self._only_request = ports, rules, dry_run, only_request
        self._reconciler = Reconciler(ports, rules, dry_run=dry_run, only_request=only_request)
        self._closing = False

    async def run(self) -> None:
        if self._only_request:
            await self._run_tasks()
            return
        self._ports.log(Event.CONTROLLER_STARTED, mode=self._rules.policy.mode, dry_run=self._dry_run)
        self._reconciler.restore_status()
        await self._run_tasks()
        self._ports.log(Event.CONTROLLER_STOPPED)

    def shut_down(self) -> None:
        """Starts nothing new, lets what is under way end, and leaves the workers running."""
        if not self._closing:
            self._closing = True
            self._reconciler.actuator.close()
            self._reconciler.changed.set()

    async def _run_tasks(self) -> None:
        reconciler = self._reconciler
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reconciler.cluster.run)
            for cloud in reconciler.clouds.values():
                tasks.start_soon(cloud.run)
            tasks.start_soon(reconciler.operator.run)
            tasks.start_soon(reconciler.reader.recall_until_done, reconciler.changed)
            tasks.start_soon(reconciler.reader.confirm_ended, reconciler.changed)
            while True:
                next_pass = self._pass(tasks)
                if self._closing and not reconciler.actuator.under_way:
                    break
                await self._wait(next_pass)
            tasks.cancel_scope.cancel()

    def _pass(self, tasks: TaskGroup) -> float | None:
        """Makes a pass, and returns the seconds until the next is due, or None if this one crashed."""
        reconciler = self._reconciler
        try:
            publication, actions = reconciler.reconcile(may_start=not self._closing)
        except Exception as error:
            reconciler.pass_crashed(error)
            return None
        for action in actions:
            reconciler.actuator.start(action, tasks)
        if self._only_request and not publication.snapshot.requests:
            self.shut_down()
        if reconciler.cannot_write:
            return HEARTBEAT_EVERY
        deadline = publication.plan.next_deadline
        return SUMMARY_EVERY if deadline is None else min(SUMMARY_EVERY, deadline - publication.at)

    async def _wait(self, seconds: float | None) -> None:
        """Waits for a change or the deadline. The heartbeat stops while passes crash, so that `health` fails."""
        reconciler = self._reconciler
        if seconds is None:
            await anyio.sleep(HEARTBEAT_EVERY)
            return
        while seconds > 0:
            reconciler.beat()
            if await reconciler.changed.wait(min(seconds + 0.001, HEARTBEAT_EVERY)):
                return
            seconds -= HEARTBEAT_EVERY


async def plan_once(ports: Ports, rules: Rules) -> Publication:
    """Reads every port once and returns the plan for that, without writing anything."""
    reconciler = Reconciler(ports, rules, dry_run=True)
    async with anyio.create_task_group() as reads:
        reads.start_soon(reconciler.cluster.poll)
        for cloud in reconciler.clouds.values():
            reads.start_soon(cloud.poll)
        reads.start_soon(reconciler.reader.recall)
    return reconciler.decide()
