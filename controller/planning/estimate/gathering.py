"""Gathers the `Basis` of a job's estimate from what a pass knows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from controller.model.cluster import Job
from controller.model.limits import Scope
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.model.resources import Needs
from controller.planning.estimate.basis import Basis, BudgetLeft, NodePrice, Range
from controller.planning.estimate.bottlenecks import (
    bottlenecks,
    budgets_for,
    held_by_own_nodes,
    held_by_the_fleet,
    shared_limits,
)
from controller.planning.estimate.like_runs import RunsByKind
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import must_avoid_spot
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.payers import Payers
from controller.planning.scale_up.shapes import Shape, Shapes
from controller.state.offerings import Offering

# A boot may take this many times as long as usual.
SLOW_BOOT = 2
_HELD_BACK = (
    JobReason.SPENDING_LIMIT,
    JobReason.TOO_LARGE,
    JobReason.NO_FLAVOR,
    JobReason.NOT_STARTING,
    JobReason.BLOCKED,
)


def basis_of(job: Job, reason: JobReason, inputs: PlanInput, verdicts: Iterable[JobVerdict] = ()) -> Basis | None:
    """Returns None if no allowed flavor can run the waiting job. `verdicts` tell which other jobs are held back."""
    if not (shapes := shapes_of(job, inputs)):
        return None
    queue = rivals_of(job, verdicts, inputs)
    others = (each for each in queue if each is not job and not (each.nodes or each.hold))
    at_once = min(job.copies, job.throttle.at_once) if job.throttle else job.copies
    alike = at_once + sum(each.copies for each in others if each.needs == job.needs)
    runs, parts = RunsByKind(inputs), tuple(_price(job, shape, alike, inputs) for shape in shapes)
    lead_time = max(inputs.pools[next(iter(shape.offerings)).pool].lead_time for shape in shapes)
    delay = _delay(reason, shapes, parts, lead_time, inputs)
    return Basis(
        job.copies,
        job.time_limit,
        runs.like(runs.kind_of(job)),
        parts,
        lead_time,
        delay,
        delay.low > 0 or reason in (JobReason.LAUNCHING, JobReason.WORKER_COMING),
        tuple(bottlenecks(job, shared_limits(job, reason, queue, shapes, inputs), runs, inputs.now)),
        tuple(BudgetLeft(whose, budget.period, budget.left) for whose, budget in budgets_for(job, inputs)),
        tuple(dict.fromkeys(limit.name for limit in job.limits if limit.scope is Scope.SHARED)),
    )


def rivals_of(job: Job, verdicts: Iterable[JobVerdict], inputs: PlanInput) -> list[Job]:
    """Returns the job and all that compete with it: none that can never start, or waits for another payer's limit."""
    payers, queue = Payers(inputs), inputs.cluster.jobs
    reasons = {id: verdict for verdict in verdicts if verdict.reason in _HELD_BACK for id in verdict.jobs}

    def competes(other: Job) -> bool:
        if other is job or not (verdict := reasons.get(other.id)):
            return True
        shared = (payer for payer in payers.of(other) if payer in payers.of(job))
        return verdict.reason is JobReason.SPENDING_LIMIT and any(payer.setting == verdict.setting for payer in shared)

    return list(filter(competes, queue))


def shapes_of(job: Job, inputs: PlanInput) -> list[Shape]:
    """Returns the shapes of the job's nodes, or none if no allowed flavor can run one of them."""
    headroom = Headroom(inputs)
    shapes = [shape for needs in job.needs for shape in _shapes(needs, headroom, inputs)]
    return shapes if all(shape.offerings for shape in shapes) else []


def _shapes(needs: Needs, headroom: Headroom, inputs: PlanInput) -> Iterator[Shape]:
    """Yields a shape for each node that the job names, which has the flavor that it has, and one for the rest."""
    offering_of = {member.record.node: member.record.offering for member in inputs.roster.members}
    for name in sorted(needs.named_nodes):
        own = [offering for offering in inputs.offerings.values() if offering.id == offering_of.get(name)]
        yield Shapes(own, headroom.is_to_be_had).of(needs._replace(nodes=1, total_tasks=0))
    if (others := needs.nodes - len(needs.named_nodes)) > 0:
        rest = needs._replace(nodes=others, total_tasks=0) if needs.named_nodes else needs
        shape = Shapes(inputs.offerings.values(), headroom.is_to_be_had).of(rest)
        yield replace(shape, offerings=_likely(shape, headroom))


def _likely(shape: Shape, headroom: Headroom) -> dict[Offering, float]:
    """Returns the offerings that would be bought: those that are to be had, and of those the preferred one."""
    to_be_had = {each: share for each, share in shape.offerings.items() if headroom.is_to_be_had(each)}
    return {each: share for each, share in to_be_had.items() if each.preferred} or to_be_had or shape.offerings


def _price(job: Job, shape: Shape, alike: int, inputs: PlanInput) -> NodePrice:
    cheapest, share = next(iter(shape.offerings.items()))
    spot = None if must_avoid_spot(job) else cheapest.spot
    spot_price = spot.price if spot and shape.taken_on(spot.spec) else None

    workers = [(each.price, shape.copies_on(each)) for each in shape.offerings if each.price is not None]
    least = min((price / copies for price, copies in workers), default=None)
    alone = min((price * math.ceil(alike / copies) / alike for price, copies in workers), default=None)
    name, on_own_nodes = inputs.name_of(cheapest), held_by_own_nodes(shape, inputs)
    return NodePrice(shape.needs.nodes, name, share, cheapest.price, spot_price, least, alone, on_own_nodes)


def _delay(
    reason: JobReason, shapes: Sequence[Shape], parts: Sequence[NodePrice], lead_time: float, inputs: PlanInput
) -> Range:
    policy = inputs.policy
    held = (part.on_own_nodes or held_by_the_fleet(shape, inputs) for shape, part in zip(shapes, parts, strict=True))
    may_share = reason is JobReason.HAS_ROOM or all(held)
    is_put_off = reason in (JobReason.FORECAST, JobReason.GATHERING)
    patience = policy.max_wait if is_put_off else policy.launch_delay + (policy.patience if policy.forecast else 0)
    return Range(0 if may_share else lead_time, SLOW_BOOT * lead_time + patience)
