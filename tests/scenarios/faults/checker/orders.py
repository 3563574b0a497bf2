"""Each launch must be called for by the queue, the reserve or an operator, and stay within every limit."""

from controller.model.units import MINUTE

# How much earlier than a machine's creation its launch may have been decided, given slow calls and repeats.
CALL_TAKES = 3 * MINUTE


def machines_for(jobs, flavor):
    """How many empty machines hold the jobs, by first fit in the order of the queue, as the scheduler starts them."""
    free = []
    for job in jobs:
        size, nodes = job.spec.size, job.spec.nodes
        fitting = [index for index, room in enumerate(free) if room.holds(size)][:nodes]
        added = nodes - len(fitting)
        fitting += range(len(free), len(free) + added)
        free += [flavor.size] * added
        for index in fitting:
            free[index] = free[index].minus(size)
    return len(free)


def _avoids_spot(job, read):
    return job in read.interrupted_twice or not job.spec.requeueable


class Orders:
    def __init__(self, checker):
        self._checker, self._world = checker, checker.world
        self._recent = {}

    def check(self, pool, flavor, count, token, *, spot):
        if spot and token not in self._recent:
            self._check_market(flavor, count)
        self._check_limits(pool, flavor, count, token, spot=spot)
        count -= self._checker.asked.to_add(flavor.name) + self._replaced_for_age()
        lacking = [self._lacking(pool, flavor, read, spot=spot) for read in self._checker.served.cluster_reads]
        if count > max(0, *lacking):
            self._checker.object("ordered twice", f"{count} x {pool.own(flavor.name)} where {max(lacking)} are lacking")

    def _replaced_for_age(self):
        """How many machines may be giving way to new ones: of those that are old, a turn's busy and empty ones."""
        ours, max_age = self._world.ours, self._checker.rules.policy.max_worker_age
        old = [machine for machine in ours if max_age and self._world.now + CALL_TAKES >= machine.created_at + max_age]
        return min(len(old), 2 * (1 + len(ours) // 10))

    def _demand(self, read):
        """The jobs that wait or are about to lose their worker, unless they are beyond a limit."""
        # The jobs that are stuck on the node of a lost machine go with the next one of its name.
        names = {machine.name for machine in self._world.machines if machine.reclaimed}
        lost = (machine for machine in read.jobs if machine.reclaimed or (machine.dead and machine.name in names))
        doomed = (job for machine in lost for job in read.jobs[machine])
        jobs = [*read.waiting, *dict.fromkeys(job for job in doomed if job.spec.requeueable)]
        return [job for job in jobs if not self._checker.limits.is_beyond(job)]

    def _check_market(self, flavor, count):
        def most_on_spot(read):
            jobs = [job for job in self._demand(read) if flavor.size.holds(job.spec.size)]
            return sum(job.spec.nodes for job in jobs if not _avoids_spot(job, read))

        if count > max(map(most_on_spot, self._checker.served.cluster_reads)):
            self._checker.object("the wrong market", f"{count} x {flavor.name} on spot, for jobs that must avoid it")

    def _lacking(self, pool, flavor, read, *, spot):
        policy, demand = self._checker.rules.policy, self._demand(read)
        has_markets = any(each.spot_prices for each in self._world.pools)
        avoiders = {job for job in demand if has_markets and _avoids_spot(job, read)}

        def machines_for_jobs(gpus):
            """Jobs that avoid spot need not share a new machine with the others."""
            jobs = [job for job in demand if job.spec.size.gpus == gpus]
            apart = [job for job in jobs if job in avoiders], [job for job in jobs if job not in avoiders]
            return max(machines_for(jobs, flavor), sum(machines_for(part, flavor) for part in apart))

        usable = [
            m
            for m in self._world.ours
            if self._can_be_counted_on(m, read) and self._may_stand_in(m, pool, flavor, read)
        ]
        empty = [machine for machine in usable if machine.flavor.name == flavor.name and machine not in read.busy]
        if avoiders and not spot:
            empty = [machine for machine in empty if not machine.spot]
        if any(job.spec.nodes > 1 for job in demand):
            # A job of two nodes gets them from one pool, and so has no use for the odd machine of the other.
            odd = next((machine for machine in empty if machine.home is not pool), None)
            empty = [machine for machine in empty if machine is not odd]
        plain = machines_for_jobs(gpus=0)
        if not flavor.size.gpus:
            # An idle GPU machine is no part of the minimum, and its last job may have ended during the read.
            at_work = sum(m in read.busy and (m.flavor.name == flavor.name or self._world.is_busy(m)) for m in usable)
            return max(plain + policy.spare_workers, policy.min_workers - at_work) - len(empty)
        # The scheduler may give a GPU node that is there already to a job that needs no GPU.
        taken = min(plain, sum(machine in read.nodes for machine in empty))
        return machines_for_jobs(gpus=1) + taken - len(empty)

    def _may_stand_in(self, machine, pool, flavor, read):
        """Whether the machine makes one that is launched in this pool needless."""
        may_drain = self._checker.rules.policy.budget_action == "drain" and self._checker.bill.may_be_spent
        if may_drain and machine.flavor.price and not flavor.price:
            # The budget takes the paid machine away, and leaves the free flavors to go on.
            return False
        if machine.home is pool:
            return True
        if machine.flavor.price > flavor.price and any(map(self._checker.limits.hourly_limits, read.waiting)):
            # It may be more than the job's payer can afford.
            return False
        node = read.nodes.get(machine)
        is_open = node is not None and not node.drained and machine in self._checker.seen_serving
        # Its pool must have been watched for it to be resumed or waited for, and it must not cost far more.
        could_be_opened = self._checker.served.has_read_lately(machine.home)
        is_closed_for_its_price = node is not None and machine.flavor.price > 2 * flavor.price
        return is_open or (could_be_opened and not is_closed_for_its_price)

    def _can_be_counted_on(self, machine, read):
        """An excuse holds only as long as its cause: a bad listing, say, excuses nothing after the next good one."""
        checker, policy = self._checker, self._checker.rules.policy
        if machine.dead or machine.reclaimed or checker.may_be_going(machine) or checker.asked.is_withdrawn(machine):
            return False
        if machine in checker.unknown_to_the_journal or machine in checker.given_up_with_the_playbook:
            return False
        if machine in read.nodes:
            return read.nodes[machine].serves and checker.served.is_shown_active(machine)
        if any(other.name == machine.name and not node.serves for other, node in read.nodes.items()):
            # The node of an earlier machine of its name may pass on a drain.
            return False
        in_time = self._world.now < machine.created_at + policy.boot_timeout - CALL_TAKES
        return in_time and machine.failed_runs < policy.playbook_attempts

    def _check_limits(self, pool, flavor, count, token, *, spot):
        checker, policy, now = self._checker, self._checker.rules.policy, self._world.now
        going = checker.responded_when_released.keys() | checker.unknown_to_the_journal
        served = checker.served
        going |= {machine for machine in served.ever_listed if machine.dead and served.is_omitted_twice(machine)}
        staying = [machine for machine in self._world.ours if machine not in going]
        in_the_pool = sum(machine.home is pool for machine in staying) + count
        if pool.max_workers is not None and in_the_pool > pool.max_workers:
            checker.object("over a limit", f"{in_the_pool} workers in the pool {pool.name}")
        fleet = [machine.flavor for machine in staying] + [flavor] * count
        if policy.max_workers is not None and len(fleet) > policy.max_workers:
            checker.object("over a limit", f"{len(fleet)} workers")
        cost = sum(served.prices_of(machine)[0] for machine in staying if machine.ended_at is None)
        cost += count * (pool.spot_prices[flavor.name] if spot else flavor.price)
        # A free worker adds nothing to a cost that workers from before a lost journal have raised above the limit.
        if policy.max_cost_per_hour is not None and flavor.price and cost > policy.max_cost_per_hour:
            checker.object("over a limit", f"{cost} an hour")
        self._recent.setdefault(token, (now, count))
        ordered = sum(n for at, n in self._recent.values() if at > max(now - MINUTE + 2, checker.time_unknown_at))
        if policy.max_launches_per_minute is not None and ordered > policy.max_launches_per_minute:
            checker.object("over a limit", f"{ordered} launches in a minute")
