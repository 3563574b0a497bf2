"""The workers of a pool that the settings no longer have. Nothing can list or delete them, and they still cost money.

Their records stay until the pool returns, under any name, or an operator says that the machines are gone.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from controller.model.cloud import CloudView
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.problems import Problem, Trouble
from controller.model.snapshot import Snapshot
from controller.model.units import counted, some_of
from controller.state.changes import updated
from controller.state.records import PoolState, State


def update_dropped_pools(state: State, snapshot: Snapshot, now: float) -> State:
    """Passes the state of a dropped pool on if it was only renamed, and forgets it once it is empty."""
    for name in state.pools.keys() - snapshot.pools.keys():
        for heir, cloud in snapshot.clouds.items():
            if _is_renamed(state.pools[name], state.pools[heir], cloud.view):
                state = state.with_pool(heir, _renamed(state.pools[name], heir)).with_pool(name, PoolState())
        pool = state.pools[name]
        workers = {worker: record for worker, record in pool.workers.items() if record.phase is not Phase.GONE}
        launches = tuple(launch for launch in pool.pending_launches if now < launch.join_deadline)
        state = state.with_pool(name, updated(pool, workers=workers, pending_launches=launches))
        if not (workers or launches):
            state = replace(state, pools={other: each for other, each in state.pools.items() if other != name})
    return state


def _is_renamed(old: PoolState, new: PoolState, cloud: CloudView) -> bool:
    """Whether the first listing of a new pool shows a worker of the dropped one."""
    return not (new.flavors or new.workers) and any(worker.name in old.workers for worker in cloud.workers)


def _renamed(pool: PoolState, name: str) -> PoolState:
    workers = {worker: replace(r, offering=OfferingId(name, r.flavor)) for worker, r in pool.workers.items()}
    return replace(pool, workers=workers)


def dropped_pool_problems(state: State, pools: Collection[str], listed: Collection[str] = ()) -> Iterator[Problem]:
    """Yields a problem for each dropped pool with workers, unless it was only renamed, so that some are `listed`."""
    for name, pool in state.pools.items():
        workers = [worker for worker, record in pool.workers.items() if record.phase is not Phase.GONE]
        ordered = sum(launch.awaited for launch in pool.pending_launches)
        if name in pools or not (workers or ordered) or any(worker in listed for worker in workers):
            continue
        left = some_of([*workers, counted(ordered, "ordered worker")] if ordered else workers)
        detail = f"The settings no longer have the pool {name}, so nothing deletes {left}."
        remedy = (
            "Put it back with `max_workers: 0` until it is empty. If you have deleted its machines yourself, "
            "name them in `fleetkeeper workers remove --force`."
        )
        yield Problem(Trouble.MISCONFIGURED, f"pools.{name}", detail, remedy)
