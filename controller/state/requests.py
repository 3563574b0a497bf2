"""Takes up operators' requests, each once."""

import sys
from dataclasses import replace

from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.requests import Request, RequestKind
from controller.model.snapshot import Snapshot
from controller.model.status import STOP_STATUSES, FleetStatus
from controller.policy import Policy
from controller.state.claims import update_workers
from controller.state.lifecycle import LEAVING
from controller.state.records import Override, RequestProgress, State, WorkerRecord

FOR_EVER = sys.float_info.max


def take_up(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    if not (snapshot.requests or state.requests):
        return state
    # A command that runs us for its own request must not wipe what other requests have done.
    progress = dict(state.requests) if snapshot.on_request_only else {}
    for request in snapshot.requests:
        if request.id in state.requests:
            progress[request.id] = state.requests[request.id]
        elif request.ask in (RequestKind.PAUSE, RequestKind.UNPAUSE):
            state, progress[request.id] = replace(state, paused=request.ask is RequestKind.PAUSE), RequestProgress()
        elif problem := snapshot.scheduler_problem or snapshot.cloud.problem:
            progress[request.id] = RequestProgress(error=str(problem))
        elif not snapshot.fresh or snapshot.cloud.overdue:
            # An answer is final, so it must not rest on an old quota or list of workers.
            continue
        elif error := _objection(request, state, snapshot):
            progress[request.id] = RequestProgress(error=error)
        else:
            state = _apply(request, state, policy, now)
            progress[request.id] = RequestProgress(request.count, awaits_run=request.ask is RequestKind.CONFIGURE)
    return replace(state, requests=progress)


def named_workers(request: Request, state: State) -> list[WorkerRecord]:
    """Operators may use a worker's name at the provider or its node's."""
    return [record for record in state.workers.values() if {record.name, record.node} & set(request.workers)]


def _objection(request: Request, state: State, snapshot: Snapshot) -> str:
    if state.paused and request.ask is not RequestKind.KEEP:
        return "The controller is paused. Run `fleetkeeper unpause` first."
    if request.ask is RequestKind.CONFIGURE:
        return "" if snapshot.abilities.configures else "There is no playbook: `configurator.kind` is `none`."
    if request.ask is RequestKind.ADD:
        if snapshot.fleet.status in {*STOP_STATUSES, FleetStatus.PROTECTED}:
            return f"The fleet is {snapshot.fleet.status}. Run `fleetkeeper start` first."
        if request.flavor and request.flavor not in state.flavors:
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
        if record.phase in LEAVING and request.ask is not RequestKind.REMOVE:
            return f"{record.name} is being deleted already."
        if request.ask is RequestKind.KEEP and record.ordered_away:
            return f"{record.name} is being removed. `fleetkeeper workers resume` calls that off."
        if request.ask is RequestKind.RESUME and drains.get(record.node) in (Drain.ADMIN, Drain.SCHEDULER):
            return f"We did not drain {record.name}, so resume it in the scheduler."
        if request.ask is RequestKind.RESUME and (record.fault or snapshot.fleet.status in STOP_STATUSES):
            return f"{record.name} stays drained. {record.fault or 'The fleet is stopping.'}"
    return ""


def _apply(request: Request, state: State, policy: Policy, now: float) -> State:
    def change(record: WorkerRecord) -> WorkerRecord:
        match request.ask:
            case RequestKind.REMOVE:
                return replace(record, order=Override.FORCE_REMOVE if request.force else Override.REMOVE)
            case RequestKind.DRAIN:
                return replace(record, order=Override.DRAIN)
            case RequestKind.KEEP:
                return replace(record, keep_until=FOR_EVER if request.duration is None else now + request.duration)
            case _:
                return replace(record, order=None, keep_until=now + policy.keep_added)

    return update_workers(state, [record.name for record in named_workers(request, state)], change)
