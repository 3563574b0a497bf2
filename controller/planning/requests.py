"""Plans for operators' requests: the launches that they ask for, their answers, and acting on them alone."""

from collections.abc import Iterator, Mapping, Sequence

from controller.model.actions import Action, Configure, Lane, Launch, SetQueues
from controller.model.phase import Phase
from controller.model.requests import Answer, Request, RequestKind
from controller.planning.inputs import PlanInput
from controller.planning.playbook import is_asked_for, needs_run_to_join
from controller.planning.scale_down.decisions import WorkerDecision
from controller.planning.scale_down.steps import worker_steps
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.reserve import spare_offerings
from controller.state.lifecycle import ARRIVING
from controller.state.records import RequestProgress
from controller.state.requests import named_workers, pools_concerned
from controller.state.roster import Member
from controller.state.worker_record import JoinStage, WorkerRecord

# Whether a request has succeeded, and the message for the operator. None while it is still under way.
_Outcome = tuple[bool, str] | None


def launches_and_answers(inputs: PlanInput, headroom: Headroom) -> Iterator[Launch | Answer]:
    """Yields the next step of each request that has been taken up. Subtracts the launches from `headroom`."""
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


def only_requested(
    inputs: PlanInput, actions: Sequence[Action], decisions: Mapping[str, WorkerDecision]
) -> list[Action]:
    """Filters a plan's actions down to those that serve a request, for a command that runs without a controller."""
    added = [member for member in inputs.roster.members if member.record.request in inputs.state.requests]
    named = {record.name for request in inputs.snapshot.requests for record in named_workers(request, inputs.state)}
    named |= {member.name for member in added}

    def is_kept(action: Action) -> bool:
        match action:
            case Launch():
                return bool(action.request) and not action.token
            case Configure():
                # Without a view of the scheduler, a run is planned only to bring the scheduler back.
                joins = any(needs_run_to_join(m, inputs) for m in added if m.record.pool == action.pool)
                return joins or is_asked_for(action.pool, inputs) or not inputs.snapshot.cluster.fresh
        return isinstance(action, SetQueues)

    # Steps are batched, and another worker's delete could take a named one's turn, so they are chosen for these alone.
    named_decisions = {name: decision for name, decision in decisions.items() if name in named}
    return [*filter(is_kept, actions), *(worker_steps(inputs, named_decisions) if inputs.may_act else ())]


def _launch(request: Request, headroom: Headroom, inputs: PlanInput) -> Iterator[Launch | Answer]:
    spares = spare_offerings(inputs)
    best_of_each_pool = [each for each in spares if each is next(s for s in spares if s.pool == each.pool)]
    choices = inputs.offerings_named(request.flavor) or best_of_each_pool
    offering = min(choices, key=lambda each: (not each.allowed, headroom.room_for(each) < request.count), default=None)
    name = inputs.name_of(offering) if offering else "any flavor"
    if offering is None or not offering.allowed:
        yield Answer(request.id, False, f"The policy does not allow {name}.")
    elif inputs.stopping:
        yield Answer(request.id, False, "The fleet is stopping.")
    elif refusal := headroom.refusal(offering, request.count):
        yield Answer(request.id, False, f"Cannot add {request.count} x {name}: {refusal.detail}.")
    elif inputs.may_act:
        headroom.spend(offering, request.count)
        yield Launch(offering.name, request.count, request=request.id, pool=offering.pool)


def _outcome(request: Request, progress: RequestProgress, inputs: PlanInput) -> _Outcome:
    snapshot = inputs.snapshot
    match request.kind:
        case RequestKind.PAUSE:
            if not inputs.state.paused:
                return False, "The pause has ended already."
            return None if any(each.lane is not Lane.SCHEDULER for each in snapshot.under_way) else (True, "Paused.")
        case RequestKind.UNPAUSE:
            return True, "No longer paused."
        case RequestKind.CONFIGURE:
            return None if progress.awaited_runs else (True, "The playbook ran.")
    if not all(map(snapshot.is_fresh, pools_concerned(request, inputs.state, snapshot))):
        return None
    return _outcome_of_add(request, inputs) if request.kind is RequestKind.ADD else _outcome_of_change(request, inputs)


def _outcome_of_add(request: Request, inputs: PlanInput) -> _Outcome:
    records = [record for record in inputs.state.workers.values() if record.request == request.id]
    failed = [record for record in records if record.health.fault]
    if any(launch.request == request.id for launch in inputs.state.pending_launches):
        return None
    if any(_is_joining(record) for record in records if not record.health.fault):
        return None
    if not inputs.policy.keep_failed and any(map(_awaits_first_delete, failed)):
        # With no controller running, nobody else would delete the failed workers.
        return None
    joined = [record.name for record in records if record.joined]
    if len(joined) < request.count:
        faults = " ".join(f"{record.name}: {record.health.fault}" for record in failed)
        return False, f"Only {len(joined)} of {request.count} workers joined. {faults}".strip()
    return True, f"Added {', '.join(joined)}."


def _is_joining(record: WorkerRecord) -> bool:
    return record.phase in ARRIVING or (record.phase is Phase.READY and record.joining.stage is not JoinStage.ADMITTED)


def _awaits_first_delete(record: WorkerRecord) -> bool:
    return record.phase is not Phase.GONE and not (record.removal.delete_accepted or record.removal.delete_failures)


def _outcome_of_change(request: Request, inputs: PlanInput) -> _Outcome:
    named = {record.name for record in named_workers(request, inputs.state)}
    members, names = [member for member in inputs.roster.members if member.name in named], ", ".join(request.workers)
    drained = [member.node.drain is not None for member in members if member.node]
    match request.kind:
        case RequestKind.DRAIN:
            called_off = any(member.record.removal.override is None for member in members)
            return (True, f"Drained {names}.") if all(drained) or called_off else None
        case RequestKind.RESUME:
            waits = any(drained) and any(_will_be_resumed(member, inputs) for member in members)
            return None if waits else (True, f"Resumed {names}.")
        case RequestKind.KEEP:
            return True, f"Keeping {names}."
    present = [member for member in members if member.record.phase is not Phase.GONE]
    if any(not member.record.removal.requested for member in present):
        return False, "The removal was called off."
    if not all(member.record.removal.surely_gone for member in members):
        return None
    if any(m.node and m.node.removable and m.record.removal.forgotten_at is None for m in members):
        return None
    return True, f"Removed {names}."


def _will_be_resumed(member: Member, inputs: PlanInput) -> bool:
    """Whether a drained worker is still to be resumed: a later request, a fault or a stop can overtake a resume."""
    record = member.record
    kept = not (record.removal.override or record.health.fault) and inputs.now < (record.removal.keep_until or 0)
    may_serve = member.healthy and not (inputs.stopping or inputs.must_empty(member))
    return kept and record.phase is Phase.DRAINING and may_serve
