"""The limits and budgets that may hold a job back, and what is ahead of it under each."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from controller.model.budgets import Budget
from controller.model.cluster import Job
from controller.model.pools import OfferingId
from controller.model.reasons import JobReason
from controller.model.schedule import local_time
from controller.model.shares import dominant_share
from controller.planning.estimate.basis import Bottleneck, Range
from controller.planning.estimate.like_runs import RunsByKind
from controller.planning.estimate.run_times import run_time, time_left
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.payers import limited_owners
from controller.planning.scale_up.pricing import least_price
from controller.planning.scale_up.shapes import Shape, Shapes
from controller.planning.scale_up.supply import present_bins
from controller.state.budgets import budgets_of
from controller.state.histogram import rounded
from controller.state.job_kinds import Kind
from controller.state.lifecycle import LEAVING
from controller.state.offerings import Offering

_MOST_ON_A_NODE = 10_000


class SharedLimit(NamedTuple):
    """A limit on how much can run at once, counted in tasks of one job's size."""

    detail: str
    room: int
    others: list[tuple[Job, float]]
    """The jobs that run under the limit or come first, each with the room that one of its tasks takes."""


def bottlenecks(job: Job, limits: Iterable[SharedLimit], runs: RunsByKind, now: float) -> Iterator[Bottleneck]:
    """Yields the limits under which the job and those ahead of it cannot all run at once."""
    for detail, room, others in limits:
        sizes = [(other, other.copies * size) for other, size in others]
        if (taken := sum(size for _, size in sizes)) + job.copies > room:
            yield Bottleneck(detail, room, sum(other.copies for other, _ in others), taken, _work(sizes, runs, now))


def shared_limits(
    job: Job, reason: JobReason, queue: Iterable[Job], shapes: Sequence[Shape], inputs: PlanInput
) -> Iterator[SharedLimit]:
    node = next(iter(shapes[0].offerings)).spec.size

    def size(each: Job) -> float:
        return sum(needs.nodes * dominant_share(needs.size, node) for needs in each.needs) or 1e-6

    for detail, room, others in _limits(job, reason, shapes, list(ahead_of(job, queue)), inputs):
        sizes = ((other, size(other) / size(job)) for other in others)
        # A job that the limit cannot hold even by itself never starts, and so takes no turn.
        yield SharedLimit(detail, room, [(other, size) for other, size in sizes if other.nodes or size <= room + 1e-6])


def budgets_for(job: Job, inputs: PlanInput) -> Iterator[tuple[str, Budget]]:
    """Yields each budget that the job counts toward, with whose it is."""
    yield from (("the fleet", budget) for budget in inputs.budgets)
    for owner in limited_owners(job, inputs):
        for budget in budgets_of(owner.limits, owner.spent, local_time(inputs.now, inputs.policy.timezone)):
            yield f"the {owner.field} {owner.name}", budget


def held_by_the_fleet(shape: Shape, inputs: PlanInput) -> int:
    """Returns how many such parts the workers that are present or on their way would hold if they were empty."""
    members = (each for each in inputs.roster.members if not (each.record.phase in LEAVING or inputs.must_empty(each)))
    fleet = Counter(member.record.offering for member in members)
    for name, pool in inputs.pools.items():
        for launch in pool.state.pending_launches:
            fleet[OfferingId(name, launch.flavor)] += launch.awaited
    taken = ((each, shape.taken_on(each.spec)) for id, each in inputs.offerings.items() if id in fleet)
    return sum(
        fleet[each.id] * each.spec.size.times_held(size, at_most=_MOST_ON_A_NODE) for each, size in taken if size
    )


def held_by_own_nodes(shape: Shape, inputs: PlanInput) -> int:
    """Returns how many such parts the nodes that are no workers would hold if they were empty."""
    needs, own = shape.needs, {node.name for node in inputs.roster.others}
    usable = (own if needs.nodes > len(needs.named_nodes) else own & needs.named_nodes) - needs.excluded_nodes
    taken = ((bin.spec, shape.taken_on(bin.spec)) for bin in present_bins(inputs, None) if bin.node in usable)
    return sum(spec.size.times_held(size, at_most=_MOST_ON_A_NODE) for spec, size in taken if size)


def ahead_of(job: Job, jobs: Iterable[Job]) -> Iterator[Job]:
    """Yields the jobs that run or come first. A held job has no priority, and is taken to come last."""
    is_earlier, is_held = True, job.hold is not None or job.is_held_by_us
    for other in jobs:
        if other is job:
            is_earlier = False
        elif other.nodes or (not other.hold and (is_held or (other.priority, is_earlier) > (job.priority, False))):
            yield other


def _limits(
    job: Job,
    reason: JobReason,
    shapes: Sequence[Shape],
    ahead: list[Job],
    inputs: PlanInput,
) -> Iterator[tuple[str, int, list[Job]]]:
    """Yields each limit in words, with how many of the job's tasks it has room for, and the jobs ahead under it."""
    room, detail, counts = min((_room_on_workers(shape, inputs) for shape in shapes), key=lambda each: each[:2])
    nodes = sum(shape.needs.nodes for shape in shapes)
    on_own_nodes = min(held_by_own_nodes(shape, inputs) for shape in shapes)
    yield detail, (room + on_own_nodes) // nodes, list(_on_offerings(ahead, counts, inputs))
    if job.throttle:
        own = [other for other in ahead if other.id.startswith(f"{job.id}_")]
        yield "that is its array's throttle", job.throttle.at_once, own
    # A job that cannot afford a worker may still have been given a share of one that others pay for.
    placed = int(reason in (JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING))
    for owner in limited_owners(job, inputs):
        if (most := owner.limits.max_cost_per_hour) is not None and least_price(shapes):
            detail = f"that would exceed `{owner.setting}.max_cost_per_hour` ({inputs.money(most)})"
            own = [other for other in ahead if getattr(other, owner.field) == owner.name]
            yield detail, max(placed, _affordable(most, shapes) + on_own_nodes // nodes), own


def _affordable(per_hour: float, shapes: Sequence[Shape]) -> int:
    """Returns how many tasks can run at once for this much. Only whole workers are bought, and gangs share none."""
    shape = shapes[0]
    if len(shapes) > 1 or shape.needs.nodes > 1:
        return math.floor(per_hour / least_price(shapes) + 1e-9)
    return max(
        math.floor(per_hour / each.price + 1e-9) * shape.copies_on(each) for each in shape.offerings if each.price
    )


def _room_on_workers(shape: Shape, inputs: PlanInput) -> tuple[int, str, Callable[[Offering], bool]]:
    """Returns how many such parts the fleet could hold at once, the limit that allows no more, and what that counts.

    That is on the present workers and all that may be added. Only if those hold none are they replaced for the job.
    """
    beside, instead = (Headroom(inputs, gone).copy(lasting_only=True) for gone in ((), inputs.state.workers.values()))
    present = held_by_the_fleet(shape, inputs)

    def room_with(offering: Offering) -> int:
        copies = shape.copies_on(offering)
        return present + copies * beside.room_for(offering) or copies * instead.room_for(offering)

    roomiest = max(shape.offerings, key=room_with)
    refusal, is_under = beside.refusal(roomiest, beside.room_for(roomiest) + 1), beside.under_tightest_limit(roomiest)
    detail = refusal.detail if refusal and not refusal.passing else "no more workers are to be had"
    return room_with(roomiest), detail, lambda other: is_under(other) or shape.taken_on(other.spec) is not None


def _on_offerings(jobs: Iterable[Job], counts: Callable[[Offering], bool], inputs: PlanInput) -> Iterator[Job]:
    """Leaves out the jobs that run on, or would buy, only workers that do not count."""
    of_node = {each.record.node: inputs.offerings.get(each.record.offering) for each in inputs.roster.members}
    shapes, counted = Shapes(inputs.offerings.values(), Headroom(inputs).is_to_be_had), cache(counts)
    for job in jobs:
        used = (
            map(of_node.get, job.nodes) if job.nodes else (next(iter(shapes.of(n).offerings), None) for n in job.needs)
        )
        if any(offering is None or counted(offering) for offering in used):
            yield job


def _work(jobs: Iterable[tuple[Job, float]], runs: RunsByKind, now: float) -> Range:
    """Adds up the time that each job has left, multiplied by its size."""
    times = cache(lambda kind, time_limit: run_time(runs.like(kind), time_limit))
    alike = defaultdict[tuple[Kind, float | None, int], float](float)
    for job, size in jobs:
        alike[runs.kind_of(job), job.time_limit, rounded(now - job.started_at) if job.nodes else 0] += size
    left = [(time_left(times(kind, limit), limit, elapsed), size) for (kind, limit, elapsed), size in alike.items()]
    return Range(sum(each.low * size for each, size in left), sum(each.high * size for each, size in left))
