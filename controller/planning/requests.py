"""Operators' requests: the launches that they ask for, and their answers."""

from collections.abc import Iterator

from controller.model.actions import Lane, Launch
from controller.model.phase import Phase
from controller.model.requests import Answer, Request, RequestKind
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.reserve import spare_offerings
from controller.state.lifecycle import ARRIVING
from controller.state.records import Override, RequestProgress, WorkerRecord
from controller.state.requests import named_workers
from controller.state.roster import Member


def launches_and_answers(inputs: PlanInput, headroom: Headroom) -> Iterator[Launch | Answer]:
    """It charges the allowance."""
    for request in inputs.snapshot.requests:
        progress = inputs.state.requests.get(request.id)
        if progress is None:
            continue
        if progress.error:
            yield Answer(request.id, False, progress.error)
        elif progress.to_launch:
            yield from _launch(request, headroom, inputs)
        elif outcome := _outcome(request, progress, inputs):
            yield Answer(request.id, *outcome)


def _launch(request: Request, headroom: Headroom, inputs: PlanInput) -> Iterator[Launch | Answer]:
    offering = inputs.offerings.get(request.flavor) or next(iter(spare_offerings(inputs)), None)
    if offering is None or not offering.allowed:
        yield Answer(request.id, False, f"The policy does not allow {offering.name if offering else 'any flavor'}.")
    elif inputs.stopping:
        yield Answer(request.id, False, "The fleet is stopping.")
    elif refusal := headroom.refusal(offering, request.count):
        yield Answer(request.id, False, f"Cannot add {request.count} x {offering.name}: {refusal.detail}.")
    elif inputs.may_act:
        headroom.spend(offering, request.count)
        yield Launch(offering.name, request.count, request=request.id)


def _outcome(request: Request, progress: RequestProgress, inputs: PlanInput) -> tuple[bool, str] | None:
    under_way = inputs.snapshot.under_way
    match request.ask:
        case RequestKind.PAUSE:
            return None if any(action.lane is not Lane.SCHEDULER for action in under_way) else (True, "Paused.")
        case RequestKind.UNPAUSE:
            return True, "No longer paused."
        case RequestKind.CONFIGURE:
            return None if progress.awaits_run else (True, "The playbook ran.")
        case RequestKind.ADD:
            return _added(request, inputs) if inputs.snapshot.fresh else None
    names = {record.name for record in named_workers(request, inputs.state)}
    members = [member for member in inputs.roster.members if member.name in names]
    return _changed(request, members, inputs) if inputs.snapshot.fresh else None


def _added(request: Request, inputs: PlanInput) -> tuple[bool, str] | None:
    records = [record for record in inputs.state.workers.values() if record.request == request.id]
    if any(intent.request == request.id for intent in inputs.state.intents):
        return None
    if any(
        not record.fault and (record.phase in ARRIVING or (record.phase is Phase.READY and not record.admitted))
        for record in records
    ):
        return None
    debugging = inputs.policy.keep_failed
    if not debugging and any(
        record.fault and not (record.delete_accepted or record.delete_failures) and record.phase is not Phase.GONE
        for record in records
    ):
        # With no controller running, nobody else would delete them.
        return None
    joined = [record.name for record in records if record.joined]
    if len(joined) < request.count:
        faults = " ".join(f"{record.name}: {record.fault}" for record in records if record.fault)
        return False, f"Only {len(joined)} of {request.count} workers joined. {faults}".strip()
    return True, f"Added {', '.join(joined)}."


def _changed(request: Request, members: list[Member], inputs: PlanInput) -> tuple[bool, str] | None:
    names = ", ".join(request.workers)
    drained = [member.node.drain is not None for member in members if member.node]
    match request.ask:
        case RequestKind.DRAIN:
            return (True, f"Drained {names}.") if all(drained) or any(m.record.order is None for m in members) else None
        case RequestKind.RESUME:
            return None if any(drained) and _may_resume(members, inputs) else (True, f"Resumed {names}.")
        case RequestKind.KEEP:
            return True, f"Keeping {names}."
    present = [member for member in members if member.record.phase is not Phase.GONE]
    if any(member.record.order not in (Override.REMOVE, Override.FORCE_REMOVE) for member in present):
        return False, "The removal was called off."
    if present or any(m.node and m.node.removable and m.record.forgotten_at is None for m in members):
        return None
    return True, f"Removed {names}."


def _may_resume(members: list[Member], inputs: PlanInput) -> bool:
    """A later order or a stop can overtake the request."""
    waiting = (member for member in members if member.record.phase is Phase.DRAINING and member.healthy)
    return not inputs.stopping and any(_is_kept(member.record, inputs.now) for member in waiting)


def _is_kept(record: WorkerRecord, now: float) -> bool:
    return not (record.order or record.fault) and now < (record.keep_until or 0)
