"""Nothing stays wrong in silence: whatever is wrong for `fleet.alert_after`, and a stated time more, has an alert."""

from controller.model.cloud import WorkerState
from controller.model.problems import Trouble
from controller.model.requests import RequestKind
from controller.model.units import MINUTE
from tests.scenarios.faults.head_node import READ_ONLY

# How long it may take to find out that something is wrong, and to find it again after a restart.
TO_NOTICE = 5 * MINUTE
# An alert about these explains why any worker cannot serve.
_ABOUT_ALL_WORKERS = (Trouble.PLAYBOOK_FAILING, Trouble.UNAVAILABLE, Trouble.CANNOT_WRITE, Trouble.STOP_STUCK)


class Silence:
    def __init__(self, checker):
        self._checker, self._world, self._weather = checker, checker.world, checker.weather
        self._wrong_for = {}
        self.ended_alerts = set()
        """Those that have ended since the last tick, since an operator may answer within seconds."""

    def begin_anew(self):
        self._wrong_for.clear()

    def tick(self, seconds):
        """`seconds` is the time for which the controller has run since the last tick."""
        checker, silent = self._checker, [wrong for wrong in self._wrongs() if not wrong[-1]]
        self._wrong_for = {what: self._wrong_for.get(what, 0) + seconds for what, _, _ in silent}
        for what, allowance, _ in silent:
            if self._wrong_for[what] > checker.rules.fleet.alert_after + TO_NOTICE + allowance:
                checker.object("wrong in silence", what)

    def _wrongs(self):
        """Yields what is wrong, the time that it is allowed on top, and whether an open alert tells of it."""
        checker, weather = self._checker, self._weather
        alerts, self.ended_alerts = {*checker.alerts, *self.ended_alerts}, set()
        troubles, subjects = {trouble for trouble, _ in alerts}, {subject for _, subject in alerts}
        for port in sorted(checker.served.ports):
            if weather.lasts(f"{port} outage"):
                yield f"the {port} is down", 0, port in subjects
        if weather.lasts(READ_ONLY):
            yield "the journal cannot be written", 0, Trouble.CANNOT_WRITE in troubles
        watched = list(filter(checker.watches, self._world.pools))
        for machine in (machine for machine in self._world.ours if machine.home in watched):
            if (allowance := self._allowance_if_useless(machine)) is not None:
                elsewhere = tuple(pool.own("") for pool in self._world.pools if pool is not machine.home)
                general = {trouble for trouble, subject in alerts if not subject.startswith(elsewhere)}
                told = machine.name in subjects or not general.isdisjoint(_ABOUT_ALL_WORKERS)
                which = f"{machine.name} (created at {machine.created_at} s, joined at {machine.joined_at})"
                yield f"{which} is paid for and cannot serve", allowance, told
        if watched and self._jobs_are_stuck():
            policy = checker.rules.policy
            allowance = policy.boot_timeout + TO_NOTICE + (policy.max_wait if self._world.running else 0)
            causes = troubles if checker.bill.may_be_spent else troubles - {Trouble.BUDGET_SPENT}
            yield f"no job has started or ended since {self._world.progress_at} s", allowance, bool(causes)

    def _allowance_if_useless(self, machine):
        checker, world = self._checker, self._world
        if world.is_busy(machine):
            return None
        if machine not in checker.seen_serving and not world.can_serve(machine):
            return checker.rules.policy.boot_timeout
        node = world.node_of(machine)
        is_closed = node and node.drain and checker.asked.concerning(machine, RequestKind.DRAIN)
        is_offline = checker.served.listings[-1].get(machine) is WorkerState.UNKNOWN
        return None if world.can_serve(machine) and not (machine in checker.released or is_closed or is_offline) else 0

    def _jobs_are_stuck(self):
        world, policy = self._world, self._checker.rules.policy
        bounded = (p.quota_cpus or p.max_workers or self._weather.lasts(p.own("sold out")) for p in world.pools)
        is_limited = policy.max_workers or policy.max_cost_per_hour or all(bounded)
        at_work = any(map(world.is_busy, world.ours))
        # The failures of workers that were ordered before a start do not count.
        served = self._checker.served
        is_running = not served.stopping and world.now > served.start_read_at + policy.boot_timeout
        free = (job for job in world.waiting if job not in world.held_by_users)
        waits = not all(map(self._checker.limits.may_be_beyond, free))
        return waits and is_running and not (is_limited and at_work)
