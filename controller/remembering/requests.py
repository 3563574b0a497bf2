"""Takes up operators' requests, each once."""

import sys
from dataclasses import replace

from controller.fleet import STOP_STATUSES
from controller.lifecycle import LEAVING
from controller.model.cluster import Drain
from controller.model.memory import Memory, Order, Progress, WorkerRecord
from controller.model.phase import Phase
from controller.model.requests import Ask, Request
from controller.model.snapshot import Snapshot
from controller.model.status import FleetStatus
from controller.policy import Policy
from controller.remembering.claims import update_workers

FOR_EVER = sys.float_info.max


def take_up(memory: Memory, snapshot: Snapshot, policy: Policy, now: float) -> Memory:
    if not (snapshot.requests or memory.requests):
        return memory
    # A command that runs us for its own request must not wipe what other requests have done.
    progress = dict(memory.requests) if snapshot.on_request_only else {}
    for request in snapshot.requests:
        if request.id in memory.requests:
            progress[request.id] = memory.requests[request.id]
        elif request.ask in (Ask.PAUSE, Ask.UNPAUSE):
            memory, progress[request.id] = replace(memory, paused=request.ask is Ask.PAUSE), Progress()
        elif problem := snapshot.scheduler_problem or snapshot.cloud.problem:
            progress[request.id] = Progress(error=str(problem))
        elif not snapshot.sighted or snapshot.cloud.overdue:
            # An answer is final, so it must not rest on an old quota or list of workers.
            continue
        elif error := _objection(request, memory, snapshot):
            progress[request.id] = Progress(error=error)
        else:
            memory = _apply(request, memory, policy, now)
            progress[request.id] = Progress(request.count, awaits_run=request.ask is Ask.CONFIGURE)
    return replace(memory, requests=progress)


def named_workers(request: Request, memory: Memory) -> list[WorkerRecord]:
    """Operators may use a worker's name at the provider or its node's."""
    return [record for record in memory.workers.values() if {record.name, record.node} & set(request.workers)]


def _objection(request: Request, memory: Memory, snapshot: Snapshot) -> str:
    if memory.paused and request.ask is not Ask.KEEP:
        return "The controller is paused. Run `fleetkeeper unpause` first."
    if request.ask is Ask.CONFIGURE:
        return "" if snapshot.abilities.configures else "There is no playbook: `configurator.kind` is `none`."
    if request.ask is Ask.ADD:
        if snapshot.fleet.status in {*STOP_STATUSES, FleetStatus.PROTECTED}:
            return f"The fleet is {snapshot.fleet.status}. Run `fleetkeeper start` first."
        if request.flavor and request.flavor not in memory.flavors:
            return f"There is no flavor {request.flavor!r}. `fleetkeeper flavors` lists them."
        return ""
    return _objection_to_workers(request, memory, snapshot)


def _objection_to_workers(request: Request, memory: Memory, snapshot: Snapshot) -> str:
    records = [record for record in named_workers(request, memory) if record.phase is not Phase.GONE]
    known = {name for record in records for name in (record.name, record.node)}
    if unknown := [name for name in request.workers if name not in known]:
        return f"{', '.join(unknown)}: no such worker of ours. `fleetkeeper workers list` lists them."
    drains = {node.name: node.drain for node in snapshot.cluster.view.nodes}
    for record in records:
        if record.phase in LEAVING and request.ask is not Ask.REMOVE:
            return f"{record.name} is being deleted already."
        if request.ask is Ask.KEEP and record.ordered_away:
            return f"{record.name} is being removed. `fleetkeeper workers resume` calls that off."
        if request.ask is Ask.RESUME and drains.get(record.node) in (Drain.ADMIN, Drain.SCHEDULER):
            return f"We did not drain {record.name}, so resume it in the scheduler."
        if request.ask is Ask.RESUME and (record.fault or snapshot.fleet.status in STOP_STATUSES):
            return f"{record.name} stays drained. {record.fault or 'The fleet is stopping.'}"
    return ""


def _apply(request: Request, memory: Memory, policy: Policy, now: float) -> Memory:
    def change(record: WorkerRecord) -> WorkerRecord:
        match request.ask:
            case Ask.REMOVE:
                return replace(record, order=Order.FORCE_REMOVE if request.force else Order.REMOVE)
            case Ask.DRAIN:
                return replace(record, order=Order.DRAIN)
            case Ask.KEEP:
                return replace(record, keep_until=FOR_EVER if request.duration is None else now + request.duration)
            case _:
                return replace(record, order=None, keep_until=now + policy.keep_added)

    return update_workers(memory, [record.name for record in named_workers(request, memory)], change)
