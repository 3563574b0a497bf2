"""Jobs that are beyond the limits of their user or account are held, and no others are."""

import math
from collections import Counter, defaultdict
from fnmatch import fnmatchcase

from controller.model.units import MINUTE
from controller.policy import SpendingLimits
from tests.scenarios.faults.checker.accounts import payers_of
from tests.scenarios.faults.checker.spending import TO_REACT, budgets_in, lasted

# A hold and its release take a read each, so a job that is held this often is hardly doing anything else.
MOST_HOLDS_A_MINUTE = 4
_NO_ENTRY = None, SpendingLimits()


class Limits:
    def __init__(self, checker):
        self._checker, self._world, self._accounts = checker, checker.world, checker.accounts
        self._beyond_for, self._unheld_for, self._needlessly_marked_for = {}, {}, {}
        self._held_at = defaultdict(list)

    def entry_of(self, payer):
        """The name of the entry in the settings that applies to the payer, and its limits."""
        kind, name = payer
        entries = getattr(self._checker.rules.policy, kind).items()
        return next((entry for entry in entries if fnmatchcase(name, entry[0])), _NO_ENTRY)

    def hourly_limits(self, job):
        limits = {payer: self.entry_of(payer)[1].max_cost_per_hour for payer in payers_of(job)}
        return {payer: limit for payer, limit in limits.items() if limit is not None}

    def _has_spent(self, payer, spent):
        return any(spent(payer, period) >= amount for period, amount in budgets_in(self.entry_of(payer)[1]))

    def may_have_spent(self, payer):
        return self._has_spent(payer, self._accounts.at_most)

    def prices_for(self, job):
        """What the job costs an hour on new workers of its own, for each flavor that holds it."""
        flavors = (flavor for pool in self._world.pools for flavor in pool.flavors)
        return [job.spec.nodes * flavor.price for flavor in flavors if flavor.size.holds(job.spec.size)]

    def _least_cost(self, job):
        """What the job is about to add. That may be nothing if it leaves room on a worker, which its payer may have."""
        if not self._world.queue_open:
            return 0
        size, served = job.spec.size, self._checker.served
        present = (served.prices_of(each)[0] for each in self._world.ours if each.flavor.size.holds(size))
        fills = all(size.cpus == flavor.size.cpus for pool in self._world.pools for flavor in pool.flavors)
        return min([*self.prices_for(job), *(job.spec.nodes * price for price in present)]) if fills else 0

    def _left(self, jobs):
        """The most that may be added to the hourly cost, for each of the jobs' payers that a limit binds."""
        left = {}
        for payer in {payer for job in jobs for payer in payers_of(job)}:
            if self._has_spent(payer, self._accounts.at_least):
                left[payer] = -math.inf
            elif (limit := self.entry_of(payer)[1].max_cost_per_hour) is not None:
                left[payer] = limit - self._accounts.cost_per_hour(payer) + 1e-6
        return left

    def _exceeds(self, job, left):
        bounds = [left[payer] for payer in payers_of(job) if payer in left]
        return bool(bounds) and min(bounds) < self._least_cost(job)

    def is_beyond(self, job):
        """Whether the job is certainly beyond a limit, and has been for so long that the controller must know."""
        known_for = max(self._beyond_for.get(each, 0) for each in (job, *payers_of(job)))
        return known_for > TO_REACT and self._exceeds(job, self._left([job]))

    def may_be_beyond(self, job):
        """Under an hourly limit, a job may wait for the end of any other job of its payer, or behind a dear one."""
        world = self._world
        for payer, limit in self.hourly_limits(job).items():
            runs = any(payer in payers_of(each) for each in world.running.values())
            own = (each for each in world.waiting if payer in payers_of(each))
            if runs or any(max(self.prices_for(each)) > limit for each in own):
                return True
        return any(map(self.may_have_spent, payers_of(job)))

    def tick(self, seconds):
        """`seconds` is the time for which the controller could plan for the jobs and act on the scheduler."""
        checker, world = self._checker, self._world
        waiting = [job for job in world.waiting if job not in world.held_by_users]
        left = self._left(waiting)
        spent = (payer for payer in self._accounts.payers if self._has_spent(payer, self._accounts.at_least))
        beyond = (job for job in waiting if self._exceeds(job, left))
        self._beyond_for = lasted(self._beyond_for, (*spent, *beyond), seconds)
        if not world.traits.is_slurm:
            return
        self._unheld_for = lasted(self._unheld_for, self._in_excess(waiting, left), seconds)
        marked = (job for job in world.waiting if job.marked and not self.hourly_limits(job))
        needless = (job for job in marked if not any(map(self.may_have_spent, payers_of(job))))
        self._needlessly_marked_for = lasted(self._needlessly_marked_for, needless, seconds)
        for job in (job for job, time in self._unheld_for.items() if time > TO_REACT):
            checker.object("beyond a payer's limit", f"job {job.spec.id} is free to start")
        for job in (job for job, time in self._needlessly_marked_for.items() if time > TO_REACT):
            checker.object("a hold stays", f"job {job.spec.id} is beyond no limit")

    def _in_excess(self, waiting, left):
        """Yields the jobs that are free to start, although they and the earlier such jobs would pass a limit."""
        for job in (job for job in waiting if not job.held):
            if not self._needs_hold_if_beyond(job, left):
                continue
            if self._exceeds(job, left):
                yield job
            else:
                left = left | {payer: left[payer] - self._least_cost(job) for payer in payers_of(job) if payer in left}

    def _needs_hold_if_beyond(self, job, left):
        """A job for which the fleet has no workers may be left free, unless its payer is over a limit already."""
        checker, world = self._checker, self._world
        fitting = (each for each in world.ours if each.flavor.size.holds(job.spec.size))
        alive = (each for each in fitting if not (each.dead or each.reclaimed or checker.may_be_going(each)))
        usable = Counter(each.home for each in alive if world.can_serve(each) or not each.joined_at)
        is_over = any(left.get(payer, 0) < 0 for payer in payers_of(job))
        return is_over or max(usable.values(), default=0) >= job.spec.nodes

    def released_by_hand(self, job):
        self._unheld_for.pop(job, None)
        self._held_at.pop(job, None)

    def check_hold(self, job):
        checker = self._checker
        if not any(job in read.waiting and job not in read.held for read in checker.served.cluster_reads):
            checker.object("a wrong hold", f"job {job.spec.id} is held already, or does not wait")
        if not any(self.entry_of(payer)[1].limits_anything for payer in payers_of(job)):
            checker.object("a wrong hold", f"job {job.spec.id} has no limits")
        self._unheld_for.pop(job, None)

    def held(self, job):
        now = self._world.now
        self._held_at[job] = [*(at for at in self._held_at[job] if at > now - MINUTE), now]
        if len(self._held_at[job]) > MOST_HOLDS_A_MINUTE:
            self._checker.object("holds flap", f"job {job.spec.id} is held at {self._held_at[job]} s")

    def check_release(self, job):
        checker = self._checker
        if not any(job in read.marked for read in checker.served.cluster_reads):
            checker.object("not ours", f"job {job.spec.id} is released without our mark")
        if job.held and self.is_beyond(job) and self._needs_hold_if_beyond(job, self._left([job])):
            checker.object("beyond a payer's limit", f"job {job.spec.id} is released")
        self._needlessly_marked_for.pop(job, None)
