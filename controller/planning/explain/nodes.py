"""The demand table: a row, with its one reason, for every node and every present or planned worker."""

from collections.abc import Iterator, Mapping, Sequence

from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.reasons import NodeReason
from controller.model.resources import Resources
from controller.model.units import counted
from controller.planning.inputs import PlanInput
from controller.planning.scale_down.decisions import WorkerDecision
from controller.planning.scale_up.placement import Use
from controller.planning.scale_up.supply import Room
from controller.state.offerings import Offering
from controller.state.roster import Member


def present_rows(
    inputs: PlanInput, decisions: Mapping[str, WorkerDecision], uses: Mapping[str, Use]
) -> Iterator[NodeVerdict]:
    roster = inputs.roster
    for member in roster.members:
        if member.record.phase is not Phase.GONE or member.node:
            yield _worker_row(member, decisions[member.name], uses.get(member.name), inputs)
    for worker in roster.ignored:
        yield NodeVerdict(worker.name, NodeReason.IGNORED, "It is in `policy.ignore_workers`.", flavor=worker.flavor)
    for node in roster.others:
        yield NodeVerdict(
            node.name,
            NodeReason.NOT_OURS,
            "The provider does not list it, so it is left alone.",
            node=node.name,
            size=node.size,
            free=node.size.minus(node.used),
            running=tuple(job.id for job in roster.jobs_on.get(node.name, ())),
        )


def future_rows(ordered: Sequence[Room], planned: Sequence[Room], uses: Mapping[Room, Use]) -> Iterator[NodeVerdict]:
    for number, room in enumerate(ordered, 1):
        detail = "It is ordered, and not listed yet."
        yield _future_row(f"ordered-{number}", NodeReason.ON_ITS_WAY, detail, Phase.REQUESTED, room, uses.get(room))
    for number, room in enumerate(planned, 1):
        use = uses.get(room)
        purpose = counted(sum(use.taken.values()), "waiting job") if use else "the minimum or the spares"
        yield _future_row(f"new-{number}", NodeReason.PLANNED, f"It is launched for {purpose}.", None, room, use)


def _future_row(
    name: str, reason: NodeReason, detail: str, phase: Phase | None, room: Room, use: Use | None
) -> NodeVerdict:
    return NodeVerdict(
        name,
        reason,
        detail,
        phase,
        flavor=room.offering.name if room.offering else "",
        price=_price(room.offering),
        size=room.spec.size,
        free=use.free if use else room.free,
        planned_jobs=sum(use.taken.values()) if use else 0,
    )


def _worker_row(member: Member, decision: WorkerDecision, use: Use | None, inputs: PlanInput) -> NodeVerdict:
    record, node = member.record, member.node
    offering = inputs.offerings.get(record.flavor)
    if node and record.joined:
        size, free = node.size, node.size.minus(node.used)
    else:
        size = free = offering.spec.size if offering else Resources()
    return NodeVerdict(
        record.name,
        decision.reason,
        decision.detail,
        record.phase,
        node.name if node else "",
        record.flavor,
        _price(offering) if record.phase is not Phase.GONE else 0,
        size,
        use.free if use else free,
        tuple(job.id for job in member.jobs),
        sum(use.taken.values()) if use else 0,
        decision.until,
    )


def _price(offering: Offering | None) -> float | None:
    return offering.price if offering else None
