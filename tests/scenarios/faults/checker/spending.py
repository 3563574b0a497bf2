"""Spending is bounded: paid time is work, reserve or an allowance, and failures are braked."""

from collections import Counter

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.units import MINUTE
from tests.scenarios.faults.checker.orders import machines_for
from tests.scenarios.faults.world import Defect

# The allowances, in time during which the controller could see and act.
TO_REMOVE = 3 * MINUTE
AFTER_A_FAILED_CALL = 7 * MINUTE
TO_CONFIRM_A_LOSS = 4 * MINUTE
FOR_A_SILENT_NODE = 12 * MINUTE
PROBATION = 10 * MINUTE
# For a poll and a call, both of which may be slow.
TO_REACT = MINUTE


def lasted(before, things, seconds):
    """For how long each of the things has been so without a break. `before` is the last tick's answer."""
    return {thing: before.get(thing, 0) + seconds for thing in things}


def budgets_in(limits):
    amounts = {"day": limits.budget_per_day, "month": limits.budget_per_month}
    return [(period, amount) for period, amount in amounts.items() if amount is not None]


class UnusedTime:
    """No machine that runs nothing is paid for longer than its allowance, apart from the reserve."""

    def __init__(self, checker):
        self._checker, self._world = checker, checker.world
        self._unused = Counter()
        self._since_last_delete = Counter()
        self._since_adopted, self._keep_added = Counter(), checker.rules.policy.keep_added
        self._last_seen = {}
        self._broken_together = Counter()
        """For each machine that has fallen silent, the most of its pool that were so at one time."""
        self._stopping_for = 0

    def delete_called(self, machine):
        self._since_last_delete[machine] = self._unused[machine] = 0

    def set_back(self, seconds):
        """A crash loses the time since the last pass."""
        self._unused -= Counter(dict.fromkeys(self._unused, seconds))

    def tick(self, watched):
        """`watched` has the seconds for which the controller could act in each pool."""
        checker, world = self._checker, self._world
        in_sight = [machine for machine in world.ours if watched[machine.home]]
        silent = [machine for machine in in_sight if machine.joined_at and not world.can_serve(machine)]
        in_each_pool = Counter(machine.home for machine in silent)
        self._broken_together |= Counter({machine: in_each_pool[machine.home] for machine in silent})
        for machine in in_sight:
            seconds = watched[machine.home]
            self._since_adopted[machine] += seconds * world.can_serve(machine)
            if machine in checker.released:
                self._since_last_delete[machine] += seconds * self._could_be_deleted(machine)
            elif self._is_in_use(machine):
                self._unused[machine] = 0
            else:
                self._unused[machine] += seconds * (not self._is_held_by_a_fault(machine))
            if machine in checker.released and self._since_last_delete[machine] > AFTER_A_FAILED_CALL + TO_REMOVE:
                checker.object("spending is not bounded", f"the delete of {machine.name} is not repeated")
        self._last_seen |= {machine: self._role(machine) for machine in in_sight}
        overdue = [m for m in in_sight if m not in checker.released and self._unused[m] > self._allowance(m)]
        overdue = [machine for machine in overdue if not self._is_held_by_a_fault(machine)]
        policy, idle = checker.rules.policy, list(filter(world.can_serve, overdue))
        self._stopping_for = (self._stopping_for + min(watched.values())) * checker.served.stopping
        wanted = 0 if self._stopping_for > TO_REMOVE else max(policy.min_workers, policy.spare_workers)
        idle = [machine for machine in idle if not checker.bill.drains(machine)]
        if len(idle) > wanted or len(overdue) > len(idle):
            checker.object("spending is not bounded", f"{[machine.name for machine in overdue]} run nothing and stay")

    def _could_be_deleted(self, machine):
        node = self._world.node_of(machine)
        return not (node and node.jobs) and machine in self._checker.served.listings[-1]

    def _role(self, machine):
        return machine.worked_at, machine.joined_at, self._world.can_serve(machine)

    def _is_in_use(self, machine):
        """Whether the machine has had a job or a change of role since the last tick, or is wanted as it is."""
        world, checker = self._world, self._checker
        if self._last_seen.get(machine) != self._role(machine) or world.is_busy(machine):
            return True
        if checker.asked.may_be_kept(machine) or self._may_seem_added_by_hand(machine):
            return True
        # A job whose worker is being taken back has its next one waiting for it.
        doomed = (job for job in world.running.values() if any(node.machine.reclaimed for node in job.nodes))
        jobs = (*world.waiting, *(job for job in doomed if job.spec.requeueable))
        wanting = (job for job in jobs if not (job in world.held_by_users or checker.limits.is_beyond(job)))
        fits = [job for job in wanting if machine.flavor.size.holds(job.spec.size)]
        return world.can_serve(machine) and not checker.served.stopping and machines_for(fits, machine.flavor) > 0

    def _may_seem_added_by_hand(self, machine):
        """After the loss of the journal every machine does, and so it is kept from when it is first seen to serve."""
        checker = self._checker
        # A machine from before the loss that is listed late takes the order of one that was ordered since.
        adopts_until = max(checker.journal_lost_at, checker.unknown_listed_at)
        is_adopted = machine.created_at <= adopts_until and self._world.can_serve(machine)
        return is_adopted and self._since_adopted[machine] <= self._keep_added

    def journal_lost(self):
        self._unused.clear()
        self._since_adopted.clear()

    def _is_held_by_a_fault(self, machine):
        """Such time is paid for. The promise that nothing stays wrong in silence bounds it."""
        checker, node = self._checker, self._world.nodes.get(machine.name)
        if self._world.now < checker.served.call_failed_at + AFTER_A_FAILED_CALL:
            return True
        if checker.served.listings[-1].get(machine) is WorkerState.UNKNOWN:
            return True
        if checker.asked.is_withdrawn(machine) or (node and node.drain is Drain.ADMIN and node.machine is machine):
            return True
        awaits_playbook = machine not in checker.seen_serving and machine.home.configures
        return awaits_playbook and machine.state is WorkerState.ACTIVE

    def _allowance(self, machine):
        policy = self._checker.rules.policy
        # When many look broken at once, one goes each minute.
        in_turn = policy.unresponsive_timeout + self._broken_together[machine] * MINUTE
        if machine not in self._checker.seen_serving:
            return max(policy.boot_timeout + TO_CONFIRM_A_LOSS, in_turn) + TO_REMOVE
        if not self._world.can_serve(machine):
            return max(FOR_A_SILENT_NODE, in_turn) + self._idle_time() + TO_REMOVE
        return self._idle_time() + TO_REMOVE

    def _idle_time(self):
        policy = self._checker.rules.policy
        return max(policy.idle_timeout, policy.warm_timeout if policy.warm_share else 0)


class Brake:
    """Launches end after `fleet.protected_after` useless machines in a row in one pool, or of one flavor there."""

    def __init__(self, checker):
        self._checker, self._world = checker, checker.world
        self._age, self._joined_for = Counter(), Counter()
        self._useless = set()
        self._success_at = Counter()
        """By pool and flavor."""

    def tick(self, watched):
        checker, world = self._checker, self._world
        for machine in world.ours:
            seconds = watched[machine.home]
            self._age[machine] += seconds
            self._joined_for[machine] += seconds * bool(machine.joined_at)
            if not machine.defect and machine.joined_at and self._joined_for[machine] <= PROBATION + TO_REMOVE:
                self._success_at[machine.home, machine.flavor] = world.now
            if checker.served.stopping or checker.asked.is_withdrawn(machine) or checker.asked.may_be_kept(machine):
                # Whatever becomes of it may be the operator's doing.
                self._age[machine] = float("-inf")
            if self._has_shown_itself_useless(machine):
                self._useless.add(machine)

    def _has_shown_itself_useless(self, machine):
        if not machine.defect or machine.reclaimed or machine.refused or self._age[machine] < 0:
            return False
        if machine.defect is Defect.DRAINED:
            node = self._world.node_of(machine)
            return self._joined_for[machine] > TO_REMOVE and node is not None and node.drain is Drain.ADMIN
        if machine.defect is Defect.OFFLINE:
            return self._age[machine] > self._checker.rules.policy.boot_timeout + TO_REMOVE
        if machine.defect is Defect.FALLS_SILENT:
            # An idle one may be deleted before anyone could notice.
            return machine in self._checker.released and not self._checker.responded_when_released[machine]
        return machine in self._checker.released

    def check_launch(self, pool, flavor):
        useless = [machine for machine in self._useless if machine.home is pool]
        self._check_run(useless, max(self._success_at[pool, each] for each in pool.flavors))
        self._check_run([machine for machine in useless if machine.flavor is flavor], self._success_at[pool, flavor])

    def _check_run(self, useless, success_at):
        checker = self._checker
        since = max(success_at, checker.served.start_read_at, checker.journal_lost_at)
        in_a_row = sorted(machine.name for machine in useless if machine.created_at > since + TO_REMOVE)
        if len(in_a_row) >= checker.rules.fleet.protected_after:
            checker.object("spending is not bounded", f"a launch after {in_a_row} were of no use")
