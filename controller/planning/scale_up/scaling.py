"""Runs the scale-up stages, from the waiting jobs to the workers to launch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, islice

from controller.model.actions import Launch
from controller.model.cluster import Job
from controller.model.plan import Unstarted
from controller.model.purpose import Purpose, Tasks
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import Capacity
from controller.planning.scale_up.dear_workers import mark_dear, mark_dearer_than_spot
from controller.planning.scale_up.dearer_pools import mark_undercut
from controller.planning.scale_up.demand import PendingGroup, Withheld, group_jobs, jobs_to_restart, waiting_jobs
from controller.planning.scale_up.forecast import Forecast
from controller.planning.scale_up.job_limits import Allowances
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.making_room import Clearing, find_clearing
from controller.planning.scale_up.packing import find_capacity
from controller.planning.scale_up.purchases import can_get_nodes
from controller.planning.scale_up.reserve import Reserve, reserve_launches
from controller.planning.scale_up.shapes import Shapes
from controller.planning.scale_up.spending_limits import WithinLimits, within_spending_limits
from controller.planning.scale_up.supply import Bin, is_dependable, present_bins
from controller.planning.scale_up.trials import Trials, with_trials
from controller.planning.scale_up.unstarted import find_misfits, find_overlooked, once_confirmed
from controller.state.records import Stall
from controller.state.stalls import stalls_after

LOGGED_JOBS = 20


@dataclass
class Scaling:
    """Where the waiting jobs are planned to run, and which of them count as no demand."""

    bins: Sequence[Bin]
    """The nodes and workers that are present or on their way."""
    capacity: Capacity = field(default_factory=Capacity)
    held: Sequence[Job] = ()
    withheld: Sequence[Withheld] = ()
    trying: Mapping[str, Stall] = field(default_factory=dict)
    """The stall of each job that tries a worker for its kind."""
    unstarted: tuple[Unstarted, ...] = ()
    startable: Mapping[str, int] | None = None
    """How many tasks may start of each job that a limit on spending holds back. None if no job was planned for."""
    too_dear: Mapping[str, str] = field(default_factory=dict)
    """The nodes to drain while such a job starts elsewhere, each with the job."""
    clearing: Clearing | None = None
    overlooked: bool = False
    crashed: bool = False
    """Whether a bug has ended the scale-up, so that nothing is known of the waiting jobs."""

    def launches(self, inputs: PlanInput) -> Iterator[Launch]:
        """Yields a launch for each offering, cheapest first: a scheduler tends to fill nodes in order of arrival.

        But on-demand comes before spot, since the long jobs that it is bought for tend to be the oldest in the queue.
        """
        planned = self.capacity.planned
        first_rank = 1 + max((bin.purpose.rank for bin in self.bins), default=0)
        ranks = dict(zip(planned, count(first_rank)))
        orders = dict.fromkeys((bin.offering, bin.spot) for bin in planned if bin.offering)
        for offering, spot in sorted(orders, key=lambda order: (order[1], order[0].weight)):
            most = inputs.pools[offering.pool].state.largest_launch.get(offering.name)
            bins = [bin for bin in planned if bin.offering is offering and bin.spot == spot][:most]
            purposes = tuple(Purpose(first_rank, ranks[bin], tuple(self._tasks_in(bin))) for bin in bins)
            jobs = tuple(islice(self._jobs_in(bins), LOGGED_JOBS))
            yield Launch(offering.name, len(bins), jobs=jobs, purposes=purposes, spot=spot, pool=offering.pool)

    def needs_all_ordered(self, pool: str, flavor: str) -> bool:
        """Whether each worker of the flavor that is ordered and not yet listed has a job that may buy that flavor."""
        ordered = (bin for bin in self.bins if not bin.name and bin.offering and bin.offering.id == (pool, flavor))
        taken = ((bin, self.capacity.usages[bin].taken if bin in self.capacity.usages else ()) for bin in ordered)
        return all(any(bin.offering in group.part(part).offerings for group, part in tasks) for bin, tasks in taken)

    def _tasks_in(self, bin: Bin) -> Iterator[Tasks]:
        if usage := self.capacity.usages.get(bin):
            yield from (Tasks(group.jobs[-1].id, part, tasks) for group, part, tasks in self.capacity.tasks_in(usage))

    def _jobs_in(self, bins: list[Bin]) -> Iterator[str]:
        capacity, chosen = self.capacity, set(bins)
        usages = (capacity.usages[bin] for bin in bins if bin in capacity.usages)
        for group in dict.fromkeys(group for usage in usages for group, _ in usage.taken):
            yield from (job.id for job, each in capacity.assignment_of_each(group) if each and each.bin in chosen)


def scale_up(inputs: PlanInput, headroom: Headroom, reserve: Reserve) -> Scaling:
    forecast = Forecast(inputs) if inputs.policy.forecast else None
    bins = present_bins(inputs, forecast)
    if inputs.stopping or not inputs.may_act:
        return Scaling(bins)
    bins = [bin for bin in bins if is_dependable(bin, inputs)]
    shapes = Shapes(inputs.offerings.values(), headroom.is_to_be_had)
    mark_dear(bins, shapes, forecast, inputs)
    mark_dearer_than_spot(bins, reserve)
    mark_undercut(bins, headroom, inputs)
    free, held, late = waiting_jobs(inputs)

    def demand(stalls: Mapping[str, Stall]) -> tuple[Trials, WithinLimits, list[PendingGroup], list[Withheld]]:
        trials = with_trials(free, stalls, shapes, bins, inputs)
        within = within_spending_limits(trials.jobs, jobs_to_restart(held, inputs), shapes, bins, headroom, inputs)
        allowances = Allowances(partial(can_get_nodes, bins=bins, headroom=headroom, inputs=inputs))
        return trials, within, *group_jobs(within.jobs, shapes, allowances, forecast, inputs)

    trials, within, groups, over_limits = demand(inputs.state.stalls)
    overlooked = list(find_overlooked(groups, bins, inputs))
    if unstarted := (*find_misfits(free, bins, inputs), *once_confirmed(overlooked, inputs)):
        # The state takes in the evidence only in the next pass, and this one must not buy against it.
        stalls = stalls_after(unstarted, inputs.state, inputs.settings_digest, inputs.now)
        trials, within, groups, over_limits = demand(stalls)

    scaling = _pack(groups, bins, [], headroom, reserve, inputs)
    # To add to an old packing would leave more gaps than to pack anew, so it counts only if it needs no launch.
    if any(_shortfall(scaling)) and (latest := _latest_packing(bins)):
        as_bought = _pack(groups, bins, latest, headroom, reserve, inputs)
        scaling = scaling if as_bought.capacity.planned else min(scaling, as_bought, key=_shortfall)
    withheld = [*within.withheld, *late, *trials.withheld, *over_limits]
    return replace(
        scaling,
        held=held,
        too_dear=within.to_close,
        startable=within.startable,
        withheld=withheld,
        trying=trials.trying,
        unstarted=unstarted,
        overlooked=bool(overlooked),
    )


def _shortfall(scaling: Scaling) -> tuple[int, int]:
    return len(scaling.capacity.planned), len(scaling.capacity.refusals)


def _latest_packing(bins: list[Bin]) -> list[Bin]:
    """Returns the workers on their way that were bought last, and together, in the order in which they were packed."""
    latest = max((bin.purpose.packing for bin in bins), default=0)
    return sorted((bin for bin in bins if latest and bin.purpose.packing == latest), key=lambda bin: bin.purpose.rank)


def _pack(
    groups: list[PendingGroup],
    bins: list[Bin],
    latest: list[Bin],
    headroom: Headroom,
    reserve: Reserve,
    inputs: PlanInput,
) -> Scaling:
    capacity = find_capacity(groups, bins, latest, headroom, inputs)
    if clearing := find_clearing(capacity, bins, inputs):
        bins = [bin for bin in bins if bin not in clearing.in_the_way]
        # What those workers free belongs to that job, and neither later jobs nor the reserve may take it.
        headroom = headroom.after(clearing.to_buy)
        capacity = find_capacity(groups, bins, latest, headroom, inputs)
    if any(reserve):
        capacity.planned += list(reserve_launches(reserve, bins, capacity, headroom, inputs))
    return Scaling(bins, capacity, clearing=clearing)
