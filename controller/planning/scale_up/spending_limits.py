"""Counts as demand only the jobs that the limits of their users and accounts allow, and finds those to hold."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from controller.model.cluster import Hold, Job
from controller.model.reasons import JobReason
from controller.model.resources import Needs
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import Withheld
from controller.planning.scale_up.job_limits import Allowances
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.payers import Payer, Payers
from controller.planning.scale_up.pricing import Grant, Pricing, least_price
from controller.planning.scale_up.purchases import can_get_nodes
from controller.planning.scale_up.shapes import Shapes
from controller.planning.scale_up.supply import Bin

_NOTHING = Grant(0, 0)


@dataclass
class WithinLimits:
    jobs: list[Job]
    """The jobs that still count as demand, in their order, each with the tasks that do."""
    withheld: list[Withheld] = field(default_factory=list)
    """The jobs of which some or all tasks are beyond a limit."""
    startable: dict[str, int] = field(default_factory=dict)
    """How many tasks may start, for each job of which not all may."""
    to_close: dict[str, str] = field(default_factory=dict)
    """The nodes to drain for a moment, each with the job that could not afford it."""


def within_spending_limits(
    jobs: list[Job], to_restart: list[Job], shapes: Shapes, bins: Sequence[Bin], headroom: Headroom, inputs: PlanInput
) -> WithinLimits:
    """`jobs` are the waiting ones that would count as demand. Those `to_restart` come before them."""
    if not inputs.policy.limits_payers:
        return WithinLimits(to_restart + jobs)
    granting, by_id = _Granting(shapes, bins, headroom, inputs), {job.id: job for job in jobs}
    # The turns go by submission. A hold changes a job's priority, so by that two jobs would swap places for ever.
    for job in inputs.cluster.jobs:
        if not job.nodes and job.hold is not Hold.HELD:
            granting.consider(by_id.get(job.id, job), is_demand=job.id in by_id)

    within = WithinLimits([*granting.affordable(to_restart), *granting.as_granted(jobs)])
    within.withheld = [
        Withheld(JobReason.SPENDING_LIMIT, detail, each, key) for (key, detail), each in granting.refused.items()
    ]
    within.startable = dict.fromkeys(granting.left_held, 0)
    for job, grant in granting.grants.values():
        within.startable |= {job.id: grant.startable} if grant.startable < job.copies else {}
        within.to_close |= dict.fromkeys(grant.too_dear if grant.closes_too_dear else (), job.id)
    return within


class _Granting:
    """Hands out what the limits allow, to one waiting job after the other."""

    def __init__(self, shapes: Shapes, bins: Sequence[Bin], headroom: Headroom, inputs: PlanInput) -> None:
        self._shapes, self._inputs, self._payers = shapes, inputs, Payers(inputs)
        self._pricing = Pricing(bins, self._payers, headroom, inputs)
        self._allowances = Allowances(lambda parts: can_get_nodes(parts, bins, headroom, inputs))
        self._like_tasks = Counter[object]()
        for job in inputs.cluster.jobs:
            if not (job.nodes or job.hold) and self._payers.of(job):
                self._like_tasks[job.user, job.account, job.needs] += job.copies
        self._exhausted: set[Payer] = set()
        """Once a job must wait, so do its payer's later ones, or small jobs would pass a large one for ever."""
        self.grants: dict[str, tuple[Job, Grant]] = {}
        self.left_held: list[str] = []
        """The held jobs that could not start anyway. A release would only have to be undone once they can."""
        self.refused: dict[tuple[str, str], list[Job]] = defaultdict(list)
        """The jobs by the key of the limit that stops them, and the words for it."""

    def consider(self, job: Job, *, is_demand: bool) -> None:
        """A job that is no demand is still held when its payer is over a limit.

        The next task of a throttled array, or a dependent job, would start before we could see it come free.
        """
        payers = self._payers.of(job)
        if stopped := next((each for each in payers if each.is_over or (is_demand and each in self._exhausted)), None):
            self.grants[job.id] = job, _NOTHING
            self.refused[stopped.setting, stopped.refusal].append(job)
        elif is_demand and any(payer.hourly_limit < math.inf for payer in payers):
            self._price(job, payers)

    def _price(self, job: Job, payers: Sequence[Payer]) -> None:
        parts, alike = tuple(map(self._shapes.of, job.needs)), (job.user, job.account, job.needs)
        # What the scheduler's own limits keep from starting must take nothing from the payer's other jobs.
        tasks = self._allowances.grant(job, parts)[0] if job.limits else job.copies
        grant = self._pricing.grant(tasks, parts, payers, self._like_tasks[alike]) if tasks else None
        self._like_tasks[alike] -= job.copies
        if grant is None:
            self.left_held += [job.id] if job.is_held_by_us else []
            return
        if grant.startable == tasks:
            grant = grant._replace(tasks=job.copies, startable=job.copies)
        self.grants[job.id] = job, grant
        if grant.tasks >= tasks:
            return
        if never := next((payer for payer in payers if payer.hourly_limit < least_price(parts)), None):
            price = self._inputs.money(least_price(parts))
            self.refused[never.setting, f"{never.refusal}: by itself it costs {price} an hour"].append(job)
        else:
            self._exhausted.add(tightest := min(payers, key=lambda payer: payer.left))
            self.refused[tightest.setting, tightest.refusal].append(job)

    def affordable(self, to_restart: Iterable[Job]) -> list[Job]:
        """Returns the jobs whose payers can afford new workers for them on demand, beside all that is granted."""
        affordable = []
        for job in to_restart:
            payers, price = self._payers.of(job), least_price(tuple(map(self._shapes.of, job.needs)))
            if all(price <= payer.left and not payer.is_over for payer in payers):
                affordable.append(job)
                for payer in payers:
                    payer.left -= price
        return affordable

    def as_granted(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """Yields the jobs as they are planned for. Needs change only if they must, as like jobs are planned as one."""
        for job in jobs:
            if job.id not in self.grants:
                yield job
            elif (grant := self.grants[job.id][1]).tasks:
                yield job._replace(copies=grant.tasks, needs=(self._narrowed(job, grant), *job.needs[1:]))

    def _narrowed(self, job: Job, grant: Grant) -> Needs:
        needs, shape = job.needs[0], self._shapes.of(job.needs[0])
        if grant.too_dear:
            needs = needs._replace(excluded_nodes=needs.excluded_nodes | grant.too_dear)
        prices = [offering.price or 0 for offering in shape.offerings]
        highest = grant.highest_price
        if len(job.needs) == shape.needs.nodes == 1:
            highest = min(highest, self._pricing.highest_price(self._payers.of(job)))
        if max(prices, default=0) > highest:
            return needs._replace(max_price=max((price for price in prices if price <= highest), default=0))
        return needs
