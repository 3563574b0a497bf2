"""Carries actions out, one at a time in each lane. No lane waits for another."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import asdict, replace

import anyio
from anyio.abc import TaskGroup

from controller.model.actions import (
    Action,
    AdmitNodes,
    CommentOnJobs,
    Configure,
    Delete,
    Dispatch,
    DrainNodes,
    Evict,
    ForgetNodes,
    HoldJobs,
    Lane,
    Launch,
    PoolAction,
    ReleaseJobs,
    Result,
    ResumeNodes,
    SchedulerAction,
    SetQueues,
    SetWeights,
    TendWarmPool,
)
from controller.model.cloud import PlaybookRun
from controller.model.errors import Misconfigured, OutcomeUnknown, PortError
from controller.model.events import Event
from controller.ports import Ports
from controller.runtime.observers import as_port_error
from controller.runtime.wakeup import Wakeup

# How long a shutdown lets a playbook go on.
PLAYBOOK_GRACE = 60
_SUBJECTS = {Lane.SCHEDULER: "scheduler", Lane.PROVIDER: "provider", Lane.CONFIGURE: "playbook"}


def _lane_of(action: Action) -> tuple[Lane, str]:
    return action.lane, action.pool if action.lane is Lane.PROVIDER else ""


class Actuator:
    def __init__(self, ports: Ports, read_after: Callable[[Action], Awaitable[None]], changed: Wakeup) -> None:
        """`read_after` returns once a new read has ended that would show the action's effect."""
        self._ports, self._read_after, self._changed = ports, read_after, changed
        self._pools = {pool.name: pool for pool in ports.pools}
        self.under_way: dict[tuple[Lane, str], Action] = {}
        self.results: list[Result] = []
        self._cancellable: set[anyio.CancelScope] = set()
        self._playbook = anyio.CancelScope()
        self._closing = False

    def choose(self, actions: Iterable[Action], under_way: Iterable[Action]) -> list[Action]:
        """Returns the first action for each lane that was free when the planning began.

        A lane that has come free since has a result that the plan does not know of.
        """
        busy = set(map(_lane_of, under_way))
        chosen: dict[tuple[Lane, str], Action] = {}
        for action in actions:
            if (lane := _lane_of(action)) not in busy and lane not in chosen:
                chosen[lane] = self._with_token(action) if isinstance(action, Launch) else action
        return list(chosen.values())

    def _with_token(self, launch: Launch) -> Launch:
        words = (f"{int(self._ports.random() * 2**32):08x}" for _ in range(4))
        return launch if launch.token else replace(launch, token="".join(words))

    def start(self, action: Action, tasks: TaskGroup) -> None:
        self.under_way[_lane_of(action)] = action
        if action.lane is Lane.CONFIGURE:
            self._playbook = anyio.CancelScope()
        tasks.start_soon(self._carry_out, action)

    def close(self) -> None:
        """Lets the calls in flight run to their end, a playbook only for `PLAYBOOK_GRACE`, and skips their reads."""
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
                await self._read_after(action)
            self._cancellable.remove(scope)
        del self.under_way[_lane_of(action)]
        self.results += [result] if result else []
        self._changed.set()

    async def _attempt(self, action: Action) -> Result:
        began = anyio.current_time()
        try:
            call = self._call_pool(action) if isinstance(action, PoolAction) else self._call_scheduler(action)
            outcome = await call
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

    async def _call_pool(self, action: PoolAction) -> int | PlaybookRun | None:
        pool = self._pools[action.pool]
        match action:
            case Launch(spot=True):
                if not pool.spot_market:
                    raise Misconfigured(f"The pool {pool.name} no longer has a choice of spot.")
                return await pool.spot_market.launch_spot(action.flavor, action.count, action.token)
            case Launch():
                return await pool.provider.launch(action.flavor, action.count, action.token)
            case Delete(workers):
                await pool.provider.release(workers)
            case TendWarmPool(goal) if pool.warm_pool:
                if change := await pool.warm_pool.tend(goal):
                    self._ports.log(Event.WARM_POOL_CHANGED, pool=action.pool, **asdict(change))
            case Configure(hosts) if pool.configurator and pool.inventory:
                return await pool.configurator.run(await pool.inventory.inventory(hosts))
        return None

    async def _call_scheduler(self, action: SchedulerAction) -> None:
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
            case _:
                await self._call_optional_port(action)

    async def _call_optional_port(self, action: SchedulerAction) -> None:
        match action:
            case HoldJobs(jobs) if self._ports.job_holds:
                await self._ports.job_holds.hold(jobs)
            case ReleaseJobs(jobs) if self._ports.job_holds:
                await self._ports.job_holds.release(jobs)
            case CommentOnJobs(jobs) if self._ports.job_comments:
                await self._ports.job_comments.comment(jobs)
            case SetWeights(nodes, weights) if self._ports.node_weights:
                await self._ports.node_weights.set_weights({node: weights[node] for node in nodes})
            case Dispatch() if self._ports.dispatcher:
                for job, node in await self._ports.dispatcher.dispatch():
                    self._ports.log(Event.JOB_DISPATCHED, job=job, worker=node)
