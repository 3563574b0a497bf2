"""What the jobs of each user and account have cost, by the world's own split of each worker's price."""

import math
from collections import Counter

from controller.model.units import HOUR, MINUTE
from tests.scenarios.faults.head_node import READ_ONLY

# How long the controller may take to ask the accounting about a time that it did not watch.
TO_ASK_THE_ACCOUNTING = 12 * MINUTE
# The world counts whole seconds, so each change of a worker's jobs may be dated that much earlier or later.
DATING_ERROR = 2


def payers_of(job):
    return ("users", job.spec.user), ("accounts", job.spec.account)


def split(jobs, size):
    """Each payer's share of a worker of this size. The jobs share all of it, by their dominant resource."""
    asked = [(job, job.spec.size) for job in jobs]
    parts = {job: max(s.cpus / size.cpus, s.mem_mib / size.mem_mib, s.gpus / (size.gpus or 1)) for job, s in asked}
    shares = Counter()
    for job, part in parts.items():
        shares.update(dict.fromkeys(payers_of(job), part / sum(parts.values())))
    return shares


class Bounds:
    """The least and the most of some amounts, by payer and day."""

    def __init__(self):
        self.least, self.most = Counter(), Counter()

    def take(self, other, *, is_exact=True):
        """Empties `other`, whose `most` is what it may have cost beyond its `least` if the split is not known."""
        self.least.update(other.least if is_exact else ())
        self.most.update(() if is_exact else other.most)
        other.least, other.most = Counter(), Counter()


class Accounts:
    """A payer is charged its true share while the scheduler's last answer holds, or the accounting makes up for it.

    At other times it may be charged anything up to the whole price of a worker on which it has or had a job.
    """

    def __init__(self, checker):
        self._checker, self._world = checker, checker.world
        self._booked = Bounds()
        self._since_last_pass, self._unwatched = Bounds(), Bounds()
        """What a crash or an outage has yet to put in doubt, and what waits for the accounting."""
        self._charged_until = self._watched_for = 0
        self._clock_was_wrong = False
        self.payers = sorted({payer for job in self._world.jobs.values() for payer in payers_of(job)})
        self.is_known = True

    def at_least(self, payer, period):
        days = self._world.calendar.days_of(period)
        return sum(self._booked.least[payer, day] for day in days) if self.is_known else -math.inf

    def at_most(self, payer, period):
        days = self._world.calendar.days_of(period)
        return sum(self._booked.most[payer, day] for day in days) if self.is_known else math.inf

    def charge(self):
        """Charges the time since the last call. Call it before each change of the world or of what was served."""
        world, served = self._world, self._checker.served
        since, self._charged_until = self._charged_until, world.now
        if since == world.now:
            return
        hours, day, read = (world.now - since) / HOUR, world.calendar.day_at(since), served.cluster_reads[-1]
        watches = served.sees_scheduler and read.is_whole
        if not watches:
            self._watched_for = 0
            whole_fleet = sum(served.prices_of(machine)[1] for machine in world.ours) * hours
            self._unwatched.most.update({(payer, day): whole_fleet for payer in self.payers})
        for machine, jobs, seen in self._machines_at_work():
            low, high = served.prices_of(machine)
            if machine.deleted_at is not None:
                # The jobs that are stuck on its node are charged for the next machine of its name.
                high = max([high, *(served.prices_of(each)[1] for each in world.ours if each.name == machine.name)])
            is_seen, is_accounted = watches and jobs == seen, not watches and world.traits.is_slurm
            is_exact = self._is_billed(machine) and (is_seen or is_accounted)
            pending = self._since_last_pass if watches else self._unwatched
            shares = split(jobs, machine.flavor.size)
            for payer in {payer for job in (*jobs, *seen) for payer in payers_of(job)}:
                share = shares[payer] if is_exact else 1
                self._booked.most[payer, day] += high * share * hours
                pending.most[payer, day] += high * (1 - share) * hours
                pending.least[payer, day] += low * share * hours * is_exact

    def _machines_at_work(self):
        """Yields each with its jobs, and those that the last read has shown."""
        jobs = {node.machine: node.jobs for node in self._world.nodes.values() if node.jobs}
        seen = self._checker.served.cluster_reads[-1].jobs
        for machine in jobs | seen:
            yield machine, jobs.get(machine, []), seen.get(machine, [])

    def _is_billed(self, machine):
        checker = self._checker
        is_listed = machine in checker.served.listings[-1] and machine not in checker.unknown_to_the_journal
        return is_listed and machine.ended_at is None and not checker.weather.lasts(READ_ONLY)

    def jobs_change(self, machine, job):
        self.charge()
        error = self._checker.served.prices_of(machine)[1] * DATING_ERROR / HOUR
        day = self._world.calendar.day_at(self._world.now)
        for payer in {payer for each in (job, *self._world.nodes[machine.name].jobs) for payer in payers_of(each)}:
            self._booked.least[payer, day] -= error
            self._booked.most[payer, day] += error

    def cost_per_hour(self, payer):
        """The least that the payer's running jobs can be taken to cost."""
        return sum(
            self._checker.served.prices_of(machine)[0] * split(jobs, machine.flavor.size)[payer]
            for machine, jobs, seen in self._machines_at_work()
            if jobs == seen and self._is_billed(machine)
        )

    def pass_made(self):
        self.charge()
        self._booked.take(self._since_last_pass)

    def sight_lost(self):
        """The time since the last pass may now count as unwatched."""
        self.charge()
        self._unwatched.most.update(self._since_last_pass.most)
        target = self._unwatched if self._world.traits.is_slurm else self._booked
        target.take(self._since_last_pass, is_exact=self._world.traits.is_slurm)
        self._watched_for = 0

    def clock_is_wrong(self):
        """The scheduler's times then do not fit the controller's, and the jobs of any other time may be charged."""
        self._clock_was_wrong = True

    def tick(self, seconds):
        self.charge()
        checker = self._checker
        sees_all = all(map(checker.served.may_act_in, self._world.pools))
        self._watched_for = (self._watched_for + seconds) * sees_all
        if self._clock_was_wrong:
            self._booked.take(self._unwatched, is_exact=False)
        if self._watched_for > TO_ASK_THE_ACCOUNTING:
            self._booked.take(self._unwatched)
            self._clock_was_wrong = False

    def check_ledger(self, bill):
        for kind, name in self.payers:
            cost = sum(line.cost for item, line in bill.lines.items() if getattr(item, kind.removesuffix("s")) == name)
            least, most = self.at_least((kind, name), "storm"), self.at_most((kind, name), "storm")
            if not least - 1e-6 <= cost <= most + 1e-6:
                self._checker.object("the split is wrong", f"{name} pays {cost:.2f} for {least:.2f} to {most:.2f}")
