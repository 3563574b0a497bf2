"""Counts as demand only the jobs that the limits of their users and accounts allow, and finds those to hold."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from controller.model.cluster import Hold, Job
from controller.model.reasons import JobReason
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import Withheld
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.payers import Payer, Payers
from controller.planning.scale_up.pricing import Grant, Pricing
from controller.planning.scale_up.shapes import Shapes
from controller.planning.scale_up.supply import Bin


@dataclass
class WithinLimits:
    jobs: list[Job]
    """The jobs that still count as demand, in their order, each with the tasks that do."""
    held: list[Job]
    """The jobs that the scheduler would not start in any case, and that no limit stops."""
    withheld: list[Withheld] = field(default_factory=list)
    """The jobs of which some or all tasks are beyond a limit."""
    startable: dict[str, int] = field(default_factory=dict)
    """How many tasks may start, for each job of which not all may."""


def within_spending_limits(
    free: list[Job], held: list[Job], shapes: Shapes, bins: Sequence[Bin], headroom: Headroom, inputs: PlanInput
) -> WithinLimits:
    if not inputs.policy.limits_payers:
        return WithinLimits(free, held)
    payers, within = Payers(inputs), WithinLimits([], [])
    pricing, refused = Pricing(bins, payers, headroom, inputs), defaultdict[str, list[Job]](list)
    for job in held:
        # The next task of a throttled array, or a dependent job, would start before we could see it come free.
        if job.hold is not Hold.HELD and (over := next((each for each in payers.of(job) if each.is_over), None)):
            refused[over.refusal].append(job)
            within.startable[job.id] = 0
        else:
            within.held.append(job)
    grants = _grants([job for job in free if payers.of(job)], payers, pricing, shapes, refused, inputs)
    for job in free:
        if (grant := grants.get(job.id)) is None:
            within.jobs.append(job)
            continue
        if grant.tasks:
            within.jobs.append(_as_granted(job, grant, pricing.highest_price(payers.of(job)), shapes))
        if grant.startable < job.copies:
            within.startable[job.id] = grant.startable
    within.withheld = [Withheld(JobReason.SPENDING_LIMIT, detail, jobs) for detail, jobs in refused.items()]
    return within


def _grants(
    jobs: list[Job], payers: Payers, pricing: Pricing, shapes: Shapes, refused: dict[str, list[Job]], inputs: PlanInput
) -> dict[str, Grant]:
    """Returns the grant of each job under a limit that binds, and adds those that it stops to `refused`."""
    like_tasks, grants, nothing = Counter[object](), {}, Grant(0, 0)
    for job in jobs:
        like_tasks[job.user, job.account, job.needs] += job.copies
    # Once a job must wait, so do its payer's later ones, or small jobs would pass a large one for ever.
    exhausted: set[Payer] = set()
    # What is released keeps its turn, or we would hold it again in order to release an earlier job.
    for job in sorted(jobs, key=lambda job: job.is_held_by_us):
        own, alike = payers.of(job), (job.user, job.account, job.needs)
        if stopped := next((payer for payer in own if payer.is_over or payer in exhausted), None):
            grants[job.id] = nothing
            refused[stopped.refusal].append(job)
        elif any(payer.refusal for payer in own):
            grant = grants[job.id] = pricing.grant(job, list(map(shapes.of, job.needs)), own, like_tasks[alike])
            like_tasks[alike] -= job.copies
            if grant.tasks == job.copies:
                continue
            if never := next((payer for payer in own if payer.hourly_limit < grant.least_price), None):
                refused[f"{never.refusal}: by itself it costs {inputs.money(grant.least_price)} an hour"].append(job)
            else:
                exhausted.add(tightest := min(own, key=lambda payer: payer.left))
                refused[tightest.refusal].append(job)
    return grants


def _as_granted(job: Job, grant: Grant, highest_price: float, shapes: Shapes) -> Job:
    """Returns the job as it is planned for. Its needs change only if they must, since like jobs are planned as one."""
    needs, shape = job.needs[0], shapes.of(job.needs[0])
    if grant.too_dear:
        needs = needs._replace(excluded_nodes=needs.excluded_nodes | grant.too_dear)
    prices = [offering.price or 0 for offering in shape.offerings]
    if len(job.needs) == shape.needs.nodes == 1 and max(prices, default=0) > highest_price:
        needs = needs._replace(max_price=max((price for price in prices if price <= highest_price), default=0))
    return job._replace(copies=grant.tasks, needs=(needs, *job.needs[1:]))
