"""A worker under notice is drained and replaced, and no interruption counts as a failure."""

from controller.model.cloud import WorkerState
from controller.model.problems import Trouble
from controller.model.units import MINUTE
from tests.scenarios.faults.checker.orders import CALL_TAKES
from tests.scenarios.faults.checker.spending import TO_REACT, lasted

# The longest back-off of a flavor whose worker has failed or was refused.
LONGEST_REST = 15 * MINUTE


class Spot:
    def __init__(self, checker):
        self._checker, self._world = checker, checker.world
        self._open_for, self._without_room_for = {}, {}
        self._suspects = set()
        """The machines that something other than an interruption may have made useless."""
        self._sold_out_at = float("-inf")
        self._failed_at, self._launches = {}, []
        self._cut_short_at = {}
        """By token, the launches that made fewer machines than were ordered, until a pass has had the reply."""
        self._answered = set()

    def tick(self, acting):
        """`acting` has the seconds for which the controller could act in each pool, with no failed call to wait for."""
        checker, world, served = self._checker, self._world, self._checker.served
        self._follow_suspects()
        noticed = [m for m in world.ours if m in served.noticed and acting[m.home] and not m.dead]
        nodes = [node for node in map(world.node_of, noticed) if node]
        self._open_for = lasted(
            self._open_for, (node.machine for node in nodes if not node.drain), max(acting.values())
        )
        doomed = (job for node in nodes for job in node.jobs if job.spec.requeueable and self._is_owed_a_worker(job))
        self._without_room_for = lasted(self._without_room_for, doomed, min(acting.values()))
        for machine in (machine for machine, time in self._open_for.items() if time > TO_REACT):
            checker.object("a notice is ignored", f"{machine.name} still takes jobs")
        for job in (job for job, time in self._without_room_for.items() if time > TO_REACT):
            checker.object("a worker is not replaced", f"job {job.spec.id} will have nowhere to go")

    def launch_called(self):
        self._launches = [*(at for at in self._launches if at > self._world.now - CALL_TAKES), self._world.now]

    def launch_cut_short(self, token):
        self._cut_short_at[token] = self._world.now

    def launch_answered(self, token):
        self._answered.add(token)

    def pass_made(self):
        while self._answered:
            self._cut_short_at.pop(self._answered.pop(), None)

    def controller_ended(self):
        self._answered.clear()

    def _awaits_lost_launch(self):
        """Only the reply tells that a launch was cut short. Without it, the rest is supply for its time to boot."""
        now, boot_timeout = self._world.now, self._checker.rules.policy.boot_timeout
        if any(now < at + boot_timeout for at in self._cut_short_at.values()):
            return True
        made = [machine.created_at for machine in self._world.created]
        recent = (at for at in self._launches if at > now - CALL_TAKES)
        return any(not any(at <= each <= at + 1 for each in made) for at in recent)

    def _flavor_may_rest(self, job):
        """A back-off begins at a minute, and doubles with each further failure."""
        now, size = self._world.now, job.spec.size
        failures = [at for machine, at in self._failed_at.items() if machine.flavor.size.holds(size)]
        rests_for = min(LONGEST_REST, MINUTE * 2 ** len(failures))
        return now < self._sold_out_at + LONGEST_REST or any(now < at + rests_for for at in failures)

    def _is_owed_a_worker(self, job):
        """Whether no other worker can take the job, and nothing stands in the way of a new one."""
        checker, world, policy = self._checker, self._world, self._checker.rules.policy
        others = (machine for machine in world.ours if machine not in checker.served.noticed)
        if any(self._room_on(machine).holds(job.spec.size) for machine in others) or checker.limits.may_be_beyond(job):
            return False
        is_limited = policy.max_workers or policy.max_cost_per_hour or checker.bill.may_be_spent
        is_limited = is_limited or all(pool.quota_cpus or pool.max_workers for pool in world.pools)
        is_troubled = checker.alerts or self._flavor_may_rest(job) or self._awaits_lost_launch()
        return not (is_limited or is_troubled or checker.served.stopping or not world.queue_open)

    def _room_on(self, machine):
        """With forecasts, a job may be planned to wait for the end of others."""
        node = self._world.node_of(machine)
        return node.free if node and not self._checker.rules.policy.forecast else machine.flavor.size

    def _follow_suspects(self):
        checker, world = self._checker, self._world
        if any(checker.weather.lasts(pool.own("sold out")) for pool in world.pools):
            self._sold_out_at = world.now
        for machine in world.ours:
            is_late = world.now > machine.created_at + checker.rules.policy.boot_timeout - CALL_TAKES
            is_unknown = checker.served.listings[-1].get(machine) is WorkerState.UNKNOWN
            if is_unknown or (is_late and machine not in checker.seen_serving):
                self._suspects.add(machine)
            if self._is_suspect(machine) and machine not in checker.seen_serving:
                self._failed_at[machine] = world.now

    def _is_suspect(self, machine):
        has_failed = machine.defect or machine.harmed or machine.failed_runs
        return bool(has_failed or machine in self._suspects or machine in self._checker.given_up_with_the_playbook)

    def check_alert(self, trouble, subject):
        checker = self._checker
        if trouble is not Trouble.PROTECTED:
            return
        (pool,) = (pool for pool in self._world.pools if subject.startswith(pool.own("")))
        recent = [machine for machine in self._world.created if machine.home is pool and self._is_on_trial(machine)]
        failures = sum(map(self._is_suspect, recent)) + checker.failed_runs[pool]
        if failures < checker.rules.fleet.protected_after and (taken := [m.name for m in recent if m.reclaimed]):
            checker.object("an interruption counts as a failure", f"{subject} is PROTECTED after {taken} were taken")

    def _is_on_trial(self, machine):
        """Whether its time to boot reached past the last start. That time begins anew when the journal is lost."""
        checker = self._checker
        since = checker.served.start_read_at - checker.rules.policy.boot_timeout
        was_there_at_the_loss = machine.deleted_at is None or machine.deleted_at > checker.journal_lost_at
        return machine.created_at > since or (was_there_at_the_loss and checker.journal_lost_at > since)
