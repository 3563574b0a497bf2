"""The fleet's bill is true, and its budgets are kept."""

import math
from collections import Counter

from controller.model.units import HOUR, MINUTE
from controller.state.bill import Split
from tests.scenarios.faults.checker.spending import FOR_A_SILENT_NODE, TO_REACT, TO_REMOVE, budgets_in, lasted

# How far the bill may be from the truth for each worker, since a worker is seen to come and go only by polling.
BILLING_ERROR = MINUTE


class Bill:
    """The controller's bill lies between what it has certainly seen to be spent and what it cannot rule out."""

    def __init__(self, checker):
        self._checker, self._world = checker, checker.world
        self._least, self._most = Counter(), Counter()
        """By day."""
        self._machines_so_far = self._day = self._spent_for = 0
        self._gone_for, self._open_for = {}, {}
        self._listed_at_last_pass, self._lost_in_a_crash = set(), set()

    def at_least(self, period):
        self._catch_up()
        return sum(self._least[day] for day in self._world.calendar.days_of(period))

    def at_most(self, period):
        self._catch_up()
        return sum(self._most[day] for day in self._world.calendar.days_of(period)) + 1

    def _catch_up(self):
        """A day can begin, and a machine can come and go, between two ticks."""
        world = self._world
        if world.calendar.today > self._day:
            self._day += 1
            self._allow_for_polls(self._gone_for)
        if new := world.created[self._machines_so_far :]:
            self._machines_so_far += len(new)
            self._gone_for |= dict.fromkeys(new, 0)
            self._allow_for_polls(new)

    @property
    def is_spent(self):
        return any(self.at_least(period) >= amount for period, amount in budgets_in(self._checker.rules.policy))

    @property
    def may_be_spent(self):
        return any(self.at_most(period) >= amount for period, amount in budgets_in(self._checker.rules.policy))

    def _drains_now(self, machine):
        return self._checker.rules.policy.budget_action == "drain" and machine.price > 0 and self.is_spent

    def drains(self, machine):
        """Whether the machine has had time to go for the budget, even if it is part of the reserve."""
        return self._spent_for > TO_REMOVE and self._drains_now(machine)

    def _allow_for_polls(self, machines):
        error = sum(machine.flavor.price for machine in machines) * BILLING_ERROR / HOUR
        self._least[self._day] -= error
        self._most[self._day] += error

    def tick(self, seconds, watched, acting):
        world, served = self._world, self._checker.served
        self._lost_in_a_crash = {machine for machine in self._lost_in_a_crash if not watched[machine.home]}
        self._catch_up()
        day = world.calendar.day_at(world.now - seconds)
        for machine in world.ours:
            unknown = machine in self._checker.unknown_to_the_journal or machine in self._lost_in_a_crash
            if machine in served.listings[-1] and not unknown and machine.ended_at is None:
                self._least[day] += served.prices_of(machine)[0] * seconds / HOUR
        for machine in list(self._gone_for):
            self._most[day] += served.prices_of(machine)[1] * seconds / HOUR
            is_told = machine.interrupted_at is not None and machine in served.listings[-1]
            self._gone_for[machine] += watched[machine.home] * (machine.deleted_at is not None or is_told)
            # Losses are confirmed a minute apart when there are many.
            if self._gone_for[machine] > (MINUTE if is_told or machine.delete_accepted else FOR_A_SILENT_NODE):
                del self._gone_for[machine]
        self._check_drains(acting)

    def _check_drains(self, acting):
        """No job can start on a drained node, so this also holds where the queue happens to be empty."""
        checker, world = self._checker, self._world
        self._spent_for = (self._spent_for + min(acting.values())) * self.is_spent
        listed = (m for m in world.ours if acting[m.home] and m in checker.served.listings[-1] and not m.dead)
        taking_jobs = (m for m in listed if self._drains_now(m) and (node := world.node_of(m)) and not node.drain)
        self._open_for = lasted(self._open_for, taking_jobs, max(acting.values()))
        for machine in (machine for machine, time in self._open_for.items() if time > TO_REACT):
            checker.object("a budget is no cap", f"{machine.name} takes jobs although the budget is spent")

    def controller_ended(self):
        """A crash can fall between a machine's first listing and the journal. It is known again at the next one."""
        self._lost_in_a_crash = self._checker.served.listings[-1].keys() - self._listed_at_last_pass

    def lose_track(self):
        self._least[self._day] = -math.inf

    def lose_calendar(self, *, may_be_too_high):
        """The controller's days may now begin at other times than the world's."""
        self._least.update({0: -math.inf, 1: -math.inf})
        self._most.update({0: math.inf if may_be_too_high else 0, 1: math.inf})

    def check_published(self, status):
        self._listed_at_last_pass = self._checker.served.listings[-1].keys() - self._lost_in_a_crash
        self._check("the bill is wrong", status.spent_today, "day")
        self._check("the bill is wrong", status.spent_this_month, "month")

    def check_ledger(self, bill):
        total = bill.total.cost
        self._check("the ledger is wrong", total, "storm")
        for split in Split:
            rows = [amount.cost for amount in bill.by(split.name_of).values()]
            if abs(sum(rows) - total) > 1e-6 or min(rows, default=0) < -1e-6:
                self._checker.object("the ledger is wrong", f"{total} is split by {split} into {rows}")

    def _check(self, promise, booked, period):
        least, most = self.at_least(period), self.at_most(period)
        if not least <= booked <= most:
            self._checker.object(
                promise, f"{booked:.1f} is booked for the {period}, which cost {least:.1f} to {most:.1f}"
            )

    def check_launch(self, flavor):
        is_exempt = self._checker.rules.policy.budget_action == "drain" and not flavor.price
        if self.is_spent and not is_exempt:
            self._checker.object("over a limit", "a launch after the budget is spent")

    def check_resume(self, machine):
        if self._spent_for > TO_REACT and self._drains_now(machine):
            self._checker.object("a budget is no cap", f"{machine.name} is resumed although the budget is spent")
