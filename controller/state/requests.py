"""Takes up each operator's request once: refuses it, or notes in the state what the planner is to do for it."""

import sys
from dataclasses import replace

from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.requests import Request, RequestKind
from controller.model.snapshot import Snapshot
from controller.model.status import STOP_STATUSES, FleetStatus
from controller.policy import Policy
from controller.state.changes import updated
from controller.state.lifecycle import LEAVING, Trigger, advance
from controller.state.pause import NO_PAUSE, Pause
from controller.state.records import RequestProgress, State
from controller.state.timers import Timestamp
from controller.state.worker_record import Override, Removal, WorkerRecord

FOR_EVER = sys.float_info.max


def take_up_requests(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    for request in snapshot.requests:
        if request.id in state.requests:
            continue
        pools = pools_concerned(request, state, snapshot)
        clouds = [snapshot.clouds[pool] for pool in pools]
        if request.kind in (RequestKind.PAUSE, RequestKind.UNPAUSE):
            state, progress = _pause_or_unpause(request, state, now), RequestProgress()
        elif problem := snapshot.scheduler_problem or next(filter(None, map(snapshot.problem_of, pools)), None):
            progress = RequestProgress(error=str(problem))
        elif not all(map(snapshot.is_fresh, pools)) or any(cloud.overdue for cloud in clouds):
            # An answer is final, so it must not rest on an old quota or list of workers.
            continue
        elif error := _objection(request, state, snapshot):
            progress = RequestProgress(error=error)
        else:
            state = _apply_to_workers(request, state, policy, now)
            # Nothing can delete the worker of a dropped pool. To force its removal says that it is gone.
            dropped = [record.name for record in named_workers(request, state) if record.pool not in snapshot.pools]
            state = state.with_workers(dropped, lambda record: advance(record, Trigger.VANISHED, now))
            runs = (pool for pool in pools if request.kind is RequestKind.CONFIGURE and snapshot.pools[pool].configures)
            progress = RequestProgress(request.count, frozenset(runs))
        state = replace(state, requests={**state.requests, request.id: progress})
    return state


def _pause_or_unpause(request: Request, state: State, now: float) -> State:
    if request.kind is RequestKind.UNPAUSE:
        return replace(state, paused=False, pause=NO_PAUSE)
    until = None if request.duration is None else Timestamp(now + request.duration)
    return replace(state, paused=True, pause=Pause(request.note.after(state.pause.note), until))


def end_pause_when_due(state: State, now: float) -> State:
    is_due = state.pause.until is not None and state.pause.until <= now
    return replace(state, paused=False, pause=NO_PAUSE) if is_due else state


def drop_answered(state: State, snapshot: Snapshot) -> State:
    """Forgets the progress of every request that is no longer open."""
    still_open = {request.id for request in snapshot.requests}
    return updated(state, requests={id: progress for id, progress in state.requests.items() if id in still_open})


def named_workers(request: Request, state: State) -> list[WorkerRecord]:
    """The workers that a request names, by their name at the provider or by their node's."""
    names = set(request.workers)
    return [record for record in state.workers.values() if record.name in names or record.node in names]


def pools_concerned(request: Request, state: State, snapshot: Snapshot) -> list[str]:
    """The pools that have the request's workers or flavor. If none has, the request concerns all of them."""
    of_workers = {record.pool for record in named_workers(request, state)}
    pools = [name for name in snapshot.pools if name in of_workers or _has_flavor(name, request.flavor, state)]
    pools = pools or list(snapshot.pools)
    # Any one pool can serve an addition, so a stale one does not hold it up.
    usable = [pool for pool in pools if request.kind is not RequestKind.ADD or snapshot.is_fresh(pool)]
    return usable or pools


def _has_flavor(pool: str, name: str, state: State) -> bool:
    return any(OfferingId(pool, flavor).is_named(name) for flavor in state.pools[pool].flavors)


def _objection(request: Request, state: State, snapshot: Snapshot) -> str:
    """Returns why the request is refused, or "" if it is not."""
    if state.paused and request.kind is not RequestKind.KEEP:
        return "The controller is paused. Run `fleetkeeper unpause` first."
    if request.kind is RequestKind.CONFIGURE:
        configures = any(pool.configures for pool in snapshot.pools.values())
        return "" if configures else "There is no playbook: `configurator.kind` is `none`."
    if request.kind is RequestKind.ADD:
        if snapshot.fleet.status in {*STOP_STATUSES, FleetStatus.PROTECTED}:
            return f"The fleet is {snapshot.fleet.status}. Run `fleetkeeper start` first."
        if request.flavor and not any(_has_flavor(pool, request.flavor, state) for pool in snapshot.pools):
            return f"There is no flavor {request.flavor!r}. `fleetkeeper flavors` lists them."
        return ""
    return _objection_to_workers(request, state, snapshot)


def _objection_to_workers(request: Request, state: State, snapshot: Snapshot) -> str:
    records = [record for record in named_workers(request, state) if record.phase is not Phase.GONE]
    known = {name for record in records for name in (record.name, record.node)}
    if unknown := [name for name in request.workers if name not in known]:
        return f"{', '.join(unknown)}: no such worker of ours. `fleetkeeper workers list` lists them."
    drains = {node.name: node.drain for node in snapshot.cluster.view.nodes}
    for record in records:
        if record.pool not in snapshot.pools and not request.force:
            return f"{record.name} is of the pool {record.pool}, which the settings no longer have."
        if record.phase in LEAVING and request.kind is not RequestKind.REMOVE:
            return f"{record.name} is being deleted already."
        if request.kind is RequestKind.KEEP and record.removal.requested:
            return f"{record.name} is being removed. `fleetkeeper workers resume` calls that off."
        if request.kind is RequestKind.RESUME and drains.get(record.node) in (Drain.ADMIN, Drain.SCHEDULER):
            return f"We did not drain {record.name}, so resume it in the scheduler."
        if request.kind is RequestKind.RESUME and (record.health.fault or snapshot.fleet.status in STOP_STATUSES):
            return f"{record.name} stays drained. {record.health.fault or 'The fleet is stopping.'}"
    return ""


def _apply_to_workers(request: Request, state: State, policy: Policy, now: float) -> State:
    def changed(removal: Removal) -> Removal:
        match request.kind:
            case RequestKind.REMOVE:
                return replace(removal, override=Override.FORCE_REMOVE if request.force else Override.REMOVE)
            case RequestKind.DRAIN:
                return replace(removal, override=Override.DRAIN)
            case RequestKind.KEEP:
                until = FOR_EVER if request.duration is None else now + request.duration
                return replace(removal, keep_until=Timestamp(until))
            case _:
                return replace(removal, override=None, keep_until=Timestamp(now + policy.keep_added))

    names = [record.name for record in named_workers(request, state)]
    return state.with_workers(names, lambda record: replace(record, removal=changed(record.removal)))
