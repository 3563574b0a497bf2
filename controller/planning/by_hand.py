"""Operators' requests: the launches that they ask for, and their answers."""

from collections.abc import Iterator

from controller.lifecycle import ARRIVING
from controller.model.actions import Lane, Launch
from controller.model.memory import Order, Progress, WorkerRecord
from controller.model.phase import Phase
from controller.model.requests import Answer, Ask, Request
from controller.planning.limits import Allowance
from controller.planning.reserve import spare_offers
from controller.planning.situation import Situation
from controller.remembering.requests import named_workers
from controller.roster import Member


def launches_and_answers(situation: Situation, allowance: Allowance) -> Iterator[Launch | Answer]:
    """It charges the allowance."""
    for request in situation.snapshot.requests:
        progress = situation.memory.requests.get(request.id)
        if progress is None:
            continue
        if progress.error:
            yield Answer(request.id, False, progress.error)
        elif progress.to_launch:
            yield from _launch(request, allowance, situation)
        elif outcome := _outcome(request, progress, situation):
            yield Answer(request.id, *outcome)


def _launch(request: Request, allowance: Allowance, situation: Situation) -> Iterator[Launch | Answer]:
    offer = situation.offers.get(request.flavor) or next(iter(spare_offers(situation)), None)
    if offer is None or not offer.allowed:
        yield Answer(request.id, False, f"The policy does not allow {offer.name if offer else 'any flavor'}.")
    elif situation.stopping:
        yield Answer(request.id, False, "The fleet is stopping.")
    elif refusal := allowance.refusal(offer, request.count):
        yield Answer(request.id, False, f"Cannot add {request.count} x {offer.name}: {refusal.detail}.")
    elif situation.may_act:
        allowance.spend(offer, request.count)
        yield Launch(offer.name, request.count, request=request.id)


def _outcome(request: Request, progress: Progress, situation: Situation) -> tuple[bool, str] | None:
    under_way = situation.snapshot.under_way
    match request.ask:
        case Ask.PAUSE:
            return None if any(action.lane is not Lane.SCHEDULER for action in under_way) else (True, "Paused.")
        case Ask.UNPAUSE:
            return True, "No longer paused."
        case Ask.CONFIGURE:
            return None if progress.awaits_run else (True, "The playbook ran.")
        case Ask.ADD:
            return _added(request, situation) if situation.snapshot.sighted else None
    names = {record.name for record in named_workers(request, situation.memory)}
    members = [member for member in situation.roster.members if member.name in names]
    return _changed(request, members, situation) if situation.snapshot.sighted else None


def _added(request: Request, situation: Situation) -> tuple[bool, str] | None:
    records = [record for record in situation.memory.workers.values() if record.request == request.id]
    if any(intent.request == request.id for intent in situation.memory.intents):
        return None
    if any(
        not record.fault and (record.phase in ARRIVING or (record.phase is Phase.READY and not record.admitted))
        for record in records
    ):
        return None
    debugging = situation.policy.keep_failed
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


def _changed(request: Request, members: list[Member], situation: Situation) -> tuple[bool, str] | None:
    names = ", ".join(request.workers)
    drained = [member.node.drain is not None for member in members if member.node]
    match request.ask:
        case Ask.DRAIN:
            return (True, f"Drained {names}.") if all(drained) or any(m.record.order is None for m in members) else None
        case Ask.RESUME:
            return None if any(drained) and _may_resume(members, situation) else (True, f"Resumed {names}.")
        case Ask.KEEP:
            return True, f"Keeping {names}."
    present = [member for member in members if member.record.phase is not Phase.GONE]
    if any(member.record.order not in (Order.REMOVE, Order.FORCE_REMOVE) for member in present):
        return False, "The removal was called off."
    if present or any(m.node and m.node.removable and m.record.forgotten_at is None for m in members):
        return None
    return True, f"Removed {names}."


def _may_resume(members: list[Member], situation: Situation) -> bool:
    """A later order or a stop can overtake the request."""
    waiting = (member for member in members if member.record.phase is Phase.DRAINING and member.healthy)
    return not situation.stopping and any(_is_kept(member.record, situation.now) for member in waiting)


def _is_kept(record: WorkerRecord, now: float) -> bool:
    return not (record.order or record.fault) and now < (record.keep_until or 0)
