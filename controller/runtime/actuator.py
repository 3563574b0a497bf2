"""Carries actions out, one at a time in each lane. No lane waits for another."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import asdict, replace

import anyio
from anyio.abc import TaskGroup

from controller.model.actions import (
    Action,
    AdmitNodes,
    Configure,
    Delete,
    Dispatch,
    DrainNodes,
    Evict,
    ForgetNodes,
    Lane,
    Launch,
    Park,
    Result,
    ResumeNodes,
    SetQueues,
)
from controller.model.cloud import PlaybookRun
from controller.model.errors import OutcomeUnknown, PortError
from controller.model.events import Event
from controller.ports import Ports
from controller.runtime.observers import as_port_error
from controller.runtime.wakeup import Wakeup

# How long a shutdown lets a playbook go on.
PLAYBOOK_GRACE = 60
_SUBJECTS = {Lane.SCHEDULER: "scheduler", Lane.PROVIDER: "provider", Lane.CONFIGURE: "playbook"}


class Actuator:
    def __init__(self, ports: Ports, read_again: Mapping[Lane, Callable[[], Awaitable[None]]], changed: Wakeup) -> None:
        self._ports, self._read_again, self._changed = ports, read_again, changed
        self.under_way: dict[Lane, Action] = {}
        self.results: list[Result] = []
        self._cancellable: set[anyio.CancelScope] = set()
        self._playbook = anyio.CancelScope()
        self._closing = False

    def choose(self, actions: Iterable[Action]) -> list[Action]:
        """The first action for each free lane."""
        chosen: dict[Lane, Action] = {}
        for action in actions:
            if action.lane not in self.under_way and action.lane not in chosen:
                chosen[action.lane] = self._with_token(action) if isinstance(action, Launch) else action
        return list(chosen.values())

    def _with_token(self, launch: Launch) -> Launch:
        words = (f"{int(self._ports.random() * 2**32):08x}" for _ in range(4))
        return launch if launch.token else replace(launch, token="".join(words))

    def start(self, action: Action, tasks: TaskGroup) -> None:
        self.under_way[action.lane] = action
        if action.lane is Lane.CONFIGURE:
            self._playbook = anyio.CancelScope()
        tasks.start_soon(self._carry_out, action)

    def close(self) -> None:
        """Calls in flight run to their end, except that a playbook gets only a while."""
        self._closing = True
        self._playbook.deadline = anyio.current_time() + PLAYBOOK_GRACE
        for scope in self._cancellable:
            scope.cancel()

    async def _carry_out(self, action: Action) -> None:
        result = None
        # A scaling call that is cut off can lose the portal's new password.
        with (
            self._playbook if action.lane is Lane.CONFIGURE else anyio.CancelScope(shield=action.lane is Lane.PROVIDER)
        ):
            result = await self._attempt(action)
        if not self._closing:
            # A read that began before the action ended can neither confirm nor deny it.
            with anyio.CancelScope() as scope:
                self._cancellable.add(scope)
                await self._read_again[action.lane]()
            self._cancellable.remove(scope)
        del self.under_way[action.lane]
        self.results += [result] if result else []
        self._changed.ring()

    async def _attempt(self, action: Action) -> Result:
        began = anyio.current_time()
        try:
            outcome = await self._call(action)
        except Exception as raised:
            error = as_port_error(raised, str(action.lane), self._ports)
            return Result(
                action,
                anyio.current_time() - began,
                error.problem(_SUBJECTS[action.lane]),
                outcome_unknown=isinstance(raised, OutcomeUnknown) or not isinstance(raised, PortError),
                retry_after=error.retry_after,
                jitter=0.75 + self._ports.random() / 2,
            )
        result = Result(action, anyio.current_time() - began)
        return replace(result, run=outcome) if isinstance(outcome, PlaybookRun) else replace(result, launched=outcome)

    async def _call(self, action: Action) -> int | PlaybookRun | None:
        ports = self._ports
        match action:
            case Launch():
                return await ports.provider.launch(action.flavor, action.count, action.token)
            case Delete(workers):
                await ports.provider.release(workers)
            case Park(goal) if ports.warm_pool:
                if change := await ports.warm_pool.tend(goal):
                    ports.log(Event.WARM_POOL_CHANGED, **asdict(change))
            case Configure(hosts) if ports.configurator:
                return await ports.configurator.run(await ports.provider.inventory(hosts))
            case Dispatch() if ports.dispatcher:
                for job, node in await ports.dispatcher.dispatch():
                    ports.log(Event.JOB_DISPATCHED, job=job, worker=node)
            case _:
                await self._call_scheduler(action)
        return None

    async def _call_scheduler(self, action: Action) -> None:
        scheduler = self._ports.scheduler
        match action:
            case DrainNodes(nodes):
                await scheduler.drain(nodes)
            case ResumeNodes(nodes):
                await scheduler.resume(nodes)
            case AdmitNodes(nodes):
                await scheduler.admit(nodes)
            case ForgetNodes(nodes, keep_names):
                await scheduler.forget(nodes, keep_names=keep_names)
            case SetQueues(queues, open):
                await (scheduler.open_queues if open else scheduler.close_queues)(queues)
            case Evict(jobs):
                await scheduler.evict(jobs)
