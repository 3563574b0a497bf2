"""Finds every waiting job a place: on the nodes, on the workers on their way, or on workers to buy."""

import math
from collections import deque
from collections.abc import Container, Iterable
from functools import partial
from itertools import groupby, starmap, takewhile
from typing import NamedTuple

from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import Capacity
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.gangs import Gang, gangs_of, nearest_to_whole, place_whole
from controller.planning.scale_up.limits import Headroom, Refusal
from controller.planning.scale_up.markets import Markets
from controller.planning.scale_up.placement import BinUsage, GroupTasks
from controller.planning.scale_up.purchases import Purchase, best_worker, buy_nodes, buy_whole_gang, refusal_of
from controller.planning.scale_up.queue import JobQueue
from controller.planning.scale_up.supply import DEARER, MUCH_DEARER, Bin, Standing, offerings_of, planned_bin, pool_of
from controller.state.offerings import Offering


def find_capacity(
    groups: list[PendingGroup], bins: list[Bin], latest: list[Bin], headroom: Headroom, inputs: PlanInput
) -> Capacity:
    """Buys for the largest jobs first, which packs best. If the limits refuse any job, priority decides instead.

    The workers in `latest` get the tasks that they were bought for. All other tasks then meet the same room as when
    those workers were bought, so for the same queue nothing more is.
    """
    if not groups:
        return Capacity()
    markets = Markets(inputs)
    if any(bin.dearer_than_spot for bin in bins):
        markets.judge(groups)
    packer = partial(Packer, groups, bins, latest, headroom, markets, inputs)
    orders = [sorted(groups, key=_largest_first)]
    if any(group.is_malleable for group in groups):
        # Malleable gangs fill any gap that others leave, but can also leave gaps that others would fill.
        orders.append(sorted(orders[0], key=lambda group: group.is_malleable))
    tried = [packer().pack(order, give_up=True) for order in orders]
    capacity = min(tried, key=lambda each: (bool(each.refusals), sum(bin.weight for bin in each.planned)))
    if capacity.refusals:
        largest = any(refusal.by_count for refusal in capacity.refusals.values())
        order = orders[0] if inputs.policy.order == "largest_first" else groups
        capacity = packer().pack(order, largest=largest)
    return capacity


def _largest_first(group: PendingGroup) -> tuple[bool, float]:
    return not group.is_gang, -group.shape.worth


class _Quote(NamedTuple):
    """What one pool would have to buy for a gang's next job."""

    gang: Gang
    purchase: Purchase
    lasting_refusal: Refusal | None

    def rank(self) -> tuple[bool, bool, float]:
        """Sorts first what can be had, at once, and cheaply. Of two free purchases, the earlier pool's stays first."""
        price = sum(offering.price or 0 for offering in self.purchase.workers)
        return bool(self.lasting_refusal), bool(self.purchase.refusal), 0 if self.purchase.refusal else price


class Packer:
    """One attempt to place all groups. A single is a job that needs one node, and a gang one that needs several."""

    def __init__(
        self,
        groups: list[PendingGroup],
        bins: list[Bin],
        latest: list[Bin],
        headroom: Headroom,
        markets: Markets,
        inputs: PlanInput,
    ) -> None:
        self._headroom, self._markets, self._inputs = headroom.copy(), markets, inputs
        place = {bin: index for index, bin in enumerate(latest, 1)}
        # Small workers come first, so that small jobs leave the large ones to those that need them.
        in_turn = sorted(bins, key=lambda bin: (place.get(bin, 0), bin.standing, bin.weight))
        self._capacity = Capacity(usages={bin: BinUsage(bin) for bin in in_turn})
        self._closed = {bin: usage for bin, usage in self._capacity.usages.items() if bin.is_closed}
        self._bought_for = _bought_for([self._capacity.usages[bin] for bin in latest], groups)
        self._left = {group: group.tasks for group in groups}
        """How many tasks of each group have no place in the room that we have, in the order of priority."""
        self._refused: dict[PendingGroup, int] = {}

    def pack(self, order: list[PendingGroup], *, largest: bool = False, give_up: bool = False) -> Capacity:
        """With `give_up`, the packing ends at the first refusal."""
        self._capacity.groups = order
        self._use_ready_nodes()
        self._use_other_room()
        queue = JobQueue({group: self._left[group] for group in order if group.may_buy and not group.is_gang})
        gangs_to_come = {group for group in order if group.is_gang and group.may_buy}
        for turn, (are_gangs, groups) in enumerate(_runs(group for group in order if group.may_buy)):
            if turn and not are_gangs:
                self._use_what_gangs_left(groups, queue, gangs_to_come)
            for group in groups:
                if are_gangs:
                    self._buy_for_gangs(group)
                else:
                    self._buy_for_singles(group, queue, largest=largest)
                if give_up and self._capacity.refusals:
                    return self._capacity
            gangs_to_come.difference_update(groups)
        self._use_leftovers()
        return self._capacity

    def _use_ready_nodes(self) -> None:
        """Starts jobs by priority, as the scheduler will. Gangs also hold other room, since they are hardest to fit."""
        ready = [usage for bin, usage in self._capacity.usages.items() if bin.standing is Standing.READY]
        for_gangs = [usage for usage in self._capacity.usages.values() if usage not in self._bought_for]
        for are_gangs, groups in _runs(self._left):
            if are_gangs:
                for group in groups:
                    gangs = gangs_of(group, _open_to(group, for_gangs), self._inputs)
                    self._left[group] = place_whole(gangs, group.tasks)
                    if self._left[group] and group.may_buy:
                        for usage, part in nearest_to_whole(gangs).next_nodes().found.items():
                            usage.hold(group, part, 1)
            else:
                queue = JobQueue({group: group.tasks for group in groups})
                for usage in ready:
                    usage.fill(queue, pinning=True)
                self._left |= queue.left

    def _use_other_room(self) -> None:
        """Gives singles the drained nodes, then the workers that were bought for them, and then any other room."""
        queue = JobQueue(
            {group: self._left[group] for group in sorted(self._left, key=_largest_first) if not group.is_gang}
        )
        for bin, usage in self._capacity.usages.items():
            if bin.standing is Standing.DRAINED:
                usage.fill(queue)
        for usage, tasks in self._bought_for.items():
            for group, part, count in (each for each in tasks if each.group.is_gang):
                usage.hold(group, part, count)
            usage.play_only(tasks, queue, self._inputs.horizon)
        for usage in self._capacity.usages.values():
            usage.play(queue, self._inputs.horizon)
            usage.release()
        self._left |= queue.left

    def _use_what_gangs_left(self, singles: list[PendingGroup], queue: JobQueue, to_come: set[PendingGroup]) -> None:
        """Places only the singles whose turn it is. The scheduler gives the gangs `to_come` room before later ones."""
        with queue.part({group: group.tasks for group in singles}) as due:
            for bin, usage in self._capacity.usages.items():
                if to_come.isdisjoint(usage.held_for):
                    usage.fill(due, pinning=bin.standing is Standing.READY)

    def _use_leftovers(self) -> None:
        """Places the jobs that get no worker of their own. Such a single may also keep an oversized worker alive."""
        for group in (group for group in self._left if group.is_gang and not group.may_buy):
            gangs = self._gangs(group)
            if place_whole(gangs, self._left[group]) and all(shape.offerings for shape in group.parts):
                gang = nearest_to_whole(gangs)
                gang.place(gang.next_nodes())
        if self._refused:
            refused = JobQueue(self._refused)
            for usage in self._capacity.usages.values():
                usage.fill(refused, pinning=not self._is_worth_replacing(usage))

    def _is_worth_replacing(self, usage: BinUsage) -> bool:
        """Whether the limits would allow plain workers in place of this dear one, which then do as much for less."""
        if not usage.bin.unneeded:
            return False
        inputs = self._inputs
        headroom = Headroom(inputs, [inputs.roster.records[usage.bin.name]]).after(offerings_of(self._capacity.planned))

        def gains(group: PendingGroup, tasks: int) -> bool:
            shape, slots = group.shape, usage.slots_for(group.shape)
            # The tasks must outlast the boot of the new workers.
            lasts = tasks * group.run_time > slots * inputs.pools[pool_of(usage.bin, inputs)].lead_time
            needed = ((each, math.ceil(slots / shape.copies_on(each))) for each in shape.offerings)
            cheaper = (
                n <= headroom.room_for(each) and DEARER * n * each.weight < usage.bin.weight for each, n in needed
            )
            return lasts and usage.gives_way_for(shape) and any(cheaper)

        return any(starmap(gains, self._refused.items()))

    def _buy_for_singles(self, head: PendingGroup, queue: JobQueue, *, largest: bool) -> None:
        while queue.left.get(head):
            best = best_worker(head, queue, self._headroom, self._markets, self._inputs, largest=largest)
            if best is None or (offering := best.bin.offering) is None:
                self._capacity.refusals[head] = refusal_of(head.shape, self._headroom)
                self._refused[head] = queue.left[head]
                queue.take(head, queue.left[head])
                return
            if offering.pool != next(iter(head.shape.offerings)).pool and self._reopen(offering, queue):
                continue
            tasks = self._capacity.tasks_in(best)
            alike = min(self._headroom.room_for(offering), *(queue.left[group] // n for group, _, n in tasks))
            self._headroom.spend(offering, alike)
            for usage in self._add([offering] * alike, head):
                usage.play_only(tasks, queue, self._inputs.horizon)

    def _reopen(self, overflow: Offering, queue: JobQueue) -> bool:
        """Fills the workers that were closed in favour of a pool that has run out. Returns whether any took a job."""
        before = sum(queue.left.values())
        for bin, usage in self._closed.items():
            if not bin.oversized or bin.weight <= MUCH_DEARER * overflow.weight:
                usage.fill(queue, pinning=True)
        return sum(queue.left.values()) < before

    def _buy_for_gangs(self, group: PendingGroup) -> None:
        """Buys each job all the nodes that it lacks or none, unless only a passing limit is in the way."""
        # A malleable gang meets its workers one purchase at a time, as when they were bought. If it saw them all at
        # once, it would deal out its tasks otherwise, and might lack room.
        later = self._bought_since(group) if group.is_malleable else {}
        own = deque(usage for usage, buyer in later.items() if buyer is group and usage.is_open_to_gangs)
        gangs, jobs = {gang.pool: gang for gang in self._gangs(group, without=later)}, self._left[group]
        while jobs := place_whole(gangs.values(), jobs):
            if own:
                gang = gangs[pool := pool_of(own[0].bin, self._inputs)]
                for _ in gang.next_nodes().missing:
                    if own and pool_of(own[0].bin, self._inputs) == pool:
                        gang.add(own.popleft())
                continue
            quotes = filter(None, (self._quote(gang, group, jobs) for gang in gangs.values()))
            if not (quote := min(quotes, key=_Quote.rank, default=None)):
                return
            if refusal := quote.lasting_refusal or quote.purchase.refusal:
                self._capacity.refusals[group] = refusal
            if quote.lasting_refusal:
                if not place_whole(self._gangs(group, pinning=True), jobs):
                    del self._capacity.refusals[group]
                return
            self._headroom = quote.purchase.left
            for usage in self._add(quote.purchase.workers, group):
                quote.gang.add(usage)
            if quote.purchase.refusal:
                # The job will get its other nodes in a while, and keeps those that it has.
                quote.gang.place(quote.gang.next_nodes())
                return

    def _quote(self, gang: Gang, group: PendingGroup, jobs: int) -> _Quote | None:
        """Returns None if the gang's pool has no flavor for a node that the next job lacks."""
        found, missing = gang.next_nodes()
        if not all(shape.offerings for shape in missing):
            return None
        # The limits must allow the job without other jobs' new workers, or their launch would bring on its own.
        borrowed = (group.part(part) for usage, part in found.items() if self._is_borrowed(usage, group))
        wanted = [*missing, *(shape.in_pool(gang.pool) for shape in borrowed)]
        reach = buy_nodes([shape for shape in wanted if shape.offerings], self._headroom.copy(lasting_only=True))
        purchase = buy_nodes(missing, self._headroom) if found else buy_whole_gang(missing, jobs, self._headroom)
        return _Quote(gang, purchase, reach.refusal)

    def _gangs(self, group: PendingGroup, without: Container[BinUsage] = (), *, pinning: bool = False) -> list[Gang]:
        usages = [usage for usage in self._capacity.usages.values() if usage.is_open_to_gangs and usage not in without]
        return gangs_of(group, usages if pinning else _open_to(group, usages), self._inputs)

    def _bought_since(self, group: PendingGroup) -> dict[BinUsage, PendingGroup | None]:
        """Returns the latest workers that no group before this one has bought, each with the group that has."""
        earlier = set(takewhile(lambda other: other is not group, self._capacity.groups))
        buyers = ((usage, tasks[0].group if tasks else None) for usage, tasks in self._bought_for.items())
        return {usage: buyer for usage, buyer in buyers if buyer not in earlier}

    def _is_borrowed(self, usage: BinUsage, group: PendingGroup) -> bool:
        return usage in self._bought_for and all(each.group is not group for each in self._bought_for[usage])

    def _add(self, workers: list[Offering], group: PendingGroup) -> list[BinUsage]:
        bins = (planned_bin(each, self._inputs, spot=self._markets.is_spot_for(group, each)) for each in workers)
        usages = list(map(BinUsage, bins))
        self._capacity.usages |= {usage.bin: usage for usage in usages}
        self._capacity.planned += (usage.bin for usage in usages)
        return usages


def _open_to(gang: PendingGroup, usages: list[BinUsage]) -> list[BinUsage]:
    """Leaves out the dear workers that are drained, and that the gang would only keep alive."""

    def is_closed(usage: BinUsage) -> bool:
        bin = usage.bin
        needs_it = any(bin.offering in part.offerings for part in gang.parts)
        return bin.oversized and bin.standing is Standing.DRAINED and not needs_it and usage.is_closed_to(gang.shape)

    return [usage for usage in usages if not is_closed(usage)]


def _runs(groups: Iterable[PendingGroup]) -> list[tuple[bool, list[PendingGroup]]]:
    """Splits the groups into runs of gangs and runs of singles."""
    return [(are_gangs, list(run)) for are_gangs, run in groupby(groups, key=lambda group: group.is_gang)]


def _bought_for(usages: Iterable[BinUsage], groups: list[PendingGroup]) -> dict[BinUsage, list[GroupTasks]]:
    """Returns what each of these workers was bought for, as far as those jobs still wait."""
    purposes = {usage: usage.bin.purpose.tasks for usage in usages}
    of_job = {job.id: group for group in groups if purposes for job in group.jobs}
    return {
        usage: [GroupTasks(of_job[job], part, count) for job, part, count in tasks if job in of_job]
        for usage, tasks in purposes.items()
    }
