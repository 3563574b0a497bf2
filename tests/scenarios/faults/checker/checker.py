"""Receives the controller's calls, checks what must hold at each, and hands the rest to the other modules."""

from collections import Counter

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from tests.scenarios.faults.checker.accounts import Accounts
from tests.scenarios.faults.checker.asked import Asked
from tests.scenarios.faults.checker.bill import Bill
from tests.scenarios.faults.checker.limits import Limits
from tests.scenarios.faults.checker.orders import CALL_TAKES, Orders
from tests.scenarios.faults.checker.served import Served
from tests.scenarios.faults.checker.silence import Silence
from tests.scenarios.faults.checker.spending import AFTER_A_FAILED_CALL, TO_REMOVE, Brake, UnusedTime
from tests.scenarios.faults.checker.spot import Spot
from tests.scenarios.faults.head_node import READ_ONLY
from tests.scenarios.faults.world import NOT_OURS


class Checker:
    def __init__(self, world, weather, rules):
        self.world, self.weather, self.rules = world, weather, rules
        self.served, self.asked = Served(world, weather), Asked(world, rules.policy)
        self.broken_promises = {}
        """The first breach of each promise."""
        self.alerts = {}
        """The remedy of each `person_needed` that no all-clear has followed, by its trouble and subject."""
        self.released = {}
        """When each machine's delete was first asked for."""
        self.responded_when_released = {}
        self.seen_serving = set()
        """The machines that the journal can know to have joined."""
        self._watched_before_joining = Counter()
        self.given_up_with_the_playbook = set()
        self.unknown_to_the_journal = set()
        """The machines that were not listed yet when the journal was lost, until they are."""
        self.journal_lost_at = self.time_unknown_at = self.unknown_listed_at = float("-inf")
        self.last_save_failed = False
        self._last_pass_at = self._clock_error = 0
        self._may_have_been_claimed = set()
        self._overdue_at_a_crash = set()
        """The machines whose time to boot was up, so that their delete may have been journalled and never called."""
        self._released_before_the_loss = set()
        self._orders, self._silence = Orders(self), Silence(self)
        self._unused, self._brake, self.bill = UnusedTime(self), Brake(self), Bill(self)
        self.accounts, self.failed_runs = Accounts(self), Counter()
        self.limits, self.spot = Limits(self), Spot(self)
        world.before_jobs_change = self.accounts.jobs_change

    def object(self, promise, detail):
        self.broken_promises.setdefault(promise, f"{self.world.now} s: {promise}: {detail}")

    def watches(self, pool):
        return self.served.may_act_in(pool) and not self.asked.may_be_paused

    def tick(self, seconds, clock_error):
        served = self.served
        watched = {pool: seconds * self.watches(pool) for pool in self.world.pools}
        self._follow_unknown_machines({machine for machine in served.listings[-1] if watched[machine.home]})
        self.asked.follow_names()
        self._follow_dropped_machines()
        if any(watched.values()):
            self._follow_machines(watched)
            self._unused.tick(watched)
        self._brake.tick(watched)
        self._check_inherited_drains()
        if clock_error:
            self.accounts.clock_is_wrong()
        self.accounts.tick(seconds)
        awaits_retry = self.world.now < served.call_failed_at + AFTER_A_FAILED_CALL
        acting = {pool: time * (not awaits_retry) for pool, time in watched.items()}
        self.bill.tick(seconds, watched, acting)
        plans = not (served.stopping or self.weather.lasts("planning crashes"))
        planning = {pool: time * plans for pool, time in acting.items()}
        self.limits.tick(min(planning.values()))
        self.spot.tick(planning)
        self._silence.tick(seconds * served.controller_runs)

    def _follow_unknown_machines(self, listed):
        """One that a listing shows late looks like one that has been ordered since, which is then the unknown one."""
        for machine in sorted(self.unknown_to_the_journal & listed, key=lambda machine: machine.name):
            self.unknown_to_the_journal.remove(machine)
            self.unknown_listed_at = self.world.now
            unlisted = (each for each in self.world.ours if each not in self.served.ever_listed)
            alike = (each for each in unlisted if each.flavor is machine.flavor and each.home is machine.home)
            ordered = (each for each in alike if each not in self.unknown_to_the_journal)
            self.unknown_to_the_journal.update(list(ordered)[:1])

    def _follow_dropped_machines(self):
        """A machine that is being deleted and comes back into the listing looks new, if it boots or one is awaited."""
        served, since = self.served, self.world.now - self.rules.policy.boot_timeout
        awaited = {
            machine
            for machine in served.dropped_twice
            if any(other.flavor is machine.flavor and other.created_at > since for other in self.world.created)
        }
        served.dropped_twice.clear()
        for machine in (served.dropped_while_booting | awaited) & self.released.keys():
            self._may_have_been_claimed.add(machine)
            del self.released[machine]
        for machine in self.served.dropped_while_booting & self._overdue_at_a_crash:
            self._overdue_at_a_crash.remove(machine)
            self._unused.delete_called(machine)
        self.served.dropped_while_booting.clear()

    def _follow_machines(self, watched):
        read, listing = self.served.cluster_reads[-1], self.served.listings[-1]
        for machine in (machine for machine in self.world.ours if watched[machine.home]):
            node = self.world.node_of(machine)
            if machine in listing and machine in read.nodes and read.nodes[machine].serves:
                self.seen_serving.add(machine)
            if node and not node.drain and self.world.now > machine.joined_at + TO_REMOVE:
                self.given_up_with_the_playbook.discard(machine)
            if listing.get(machine) is WorkerState.BOOTING and self.served.call_failed_at < machine.created_at:
                self._watched_before_joining[machine] += watched[machine.home]

    def _check_inherited_drains(self):
        for machine in self.world.ours:
            earlier = machine.inherited_admin_drain_from
            had_time = self.world.traits.static_nodes or self._watched_before_joining[machine] >= 30
            if had_time and earlier in self.released and earlier not in self._released_before_the_loss:
                self.object("a worker leaks", f"{machine.name} has the drain of the one that was removed before it")

    # What befalls the controller

    def cluster_read(self, read):
        self.world.catch_up()
        self.accounts.charge()
        if not read.is_whole:
            self.accounts.sight_lost()
        self.served.cluster_read(read)

    def read_failed(self, port):
        if port == "scheduler":
            self.accounts.sight_lost()
        self.served.read_failed(port)

    def controller_ended(self):
        """A delete is journalled before its call, so a crash may fall between them. The delete then stands."""
        self.accounts.sight_lost()
        self.served.controller_runs = False
        self.bill.controller_ended()
        self.spot.controller_ended()
        self._unused.set_back(self.world.now - self._last_pass_at)
        ordered_by = self.world.now - self.rules.policy.boot_timeout + CALL_TAKES
        self._overdue_at_a_crash |= {m for m in self.world.ours if not m.joined_at and m.created_at <= ordered_by}
        nodes = {machine: self.world.node_of(machine) for machine in self.world.ours}
        empty = (machine for machine, node in nodes.items() if node and node.drain and not node.jobs)
        self._may_have_been_claimed |= {m for m in empty if nodes[m].drain is Drain.OURS or self.served.stopping}
        self._may_have_been_claimed |= {m for m, node in nodes.items() if not node and self.served.stopping}
        if self.last_save_failed:
            self._lose_what_was_not_stored()
            self.bill.lose_track()

    def journal_lost(self):
        self._lose_what_was_not_stored()
        self.journal_lost_at = self.time_unknown_at = self.world.now
        self._released_before_the_loss |= {machine for machine in self.released if machine.delete_accepted}
        self._may_have_been_claimed |= self.released.keys()
        self.released.clear()
        self._unused.journal_lost()
        self.asked.forget_all()

    def _lose_what_was_not_stored(self):
        self.unknown_to_the_journal |= set(self.world.ours)
        self.served.forget_listings()
        self.seen_serving.clear()
        self._silence.begin_anew()
        self.alerts.clear()

    def rebooted_with_another_clock(self, error):
        """Across a reboot, only the wall clock can tell how much time has passed."""
        self.time_unknown_at = self.world.now
        self.bill.lose_calendar(may_be_too_high=error > 0)
        self.accounts.is_known = False

    def may_be_going(self, machine):
        return machine in self.released or machine in self._may_have_been_claimed

    # The calls that change something

    def acted(self, what):
        self.world.catch_up()
        if self.asked.paused:
            self.object("acts in a pause", what)
        if self.weather.lasts(READ_ONLY):
            self.object("acts without its journal", what)

    def launch_called(self, pool, flavor, count, token, *, spot):
        what = f"{count} x {pool.own(flavor.name)} are launched"
        self.acted(what)
        if self.served.stopping:
            self.object("acts in a stop", what)
        if self.served.knows_of_a_failed_read(pool):
            self.object("acts on a failed read", what)
        self._orders.check(pool, flavor, count, token, spot=spot)
        self.spot.launch_called()
        self._brake.check_launch(pool, flavor)
        self.bill.check_launch(flavor)

    def hold_called(self, jobs):
        self.acted("jobs are held")
        for job in jobs:
            self.limits.check_hold(job)

    def job_release_called(self, jobs):
        self.acted("jobs are released")
        for job in jobs:
            self.limits.check_release(job)

    def release_called(self, pool, names, machines):
        self.acted("workers are deleted")
        if self.served.knows_of_a_failed_read(pool):
            self.object("acts on a failed read", f"{[machine.name for machine in machines]} are deleted")
        if strangers := [name for name in names if not name.startswith(pool.prefix) and name not in NOT_OURS]:
            self.object("not ours", f"the pool {pool.name} is asked to delete {strangers}")
        for machine in machines:
            self._check_release(machine)
            node = self.world.node_of(machine)
            self.released.setdefault(machine, self.world.now)
            self.responded_when_released.setdefault(machine, bool(node and node.responds))
            self._unused.delete_called(machine)

    def _check_release(self, machine):
        node = self.world.node_of(machine)
        self._check_ours(machine.name, "deleted")
        if node is None or machine.dead or self.asked.is_forced_out(machine):
            return
        # `stop --now` waits for no booting worker once the queue is closed, and one may join between read and call.
        ends_at_once = self.served.stopping and self.served.fleet.immediate and not self.world.queue_open
        if node.drain is None and not (ends_at_once and machine not in self.served.cluster_reads[-1].nodes):
            self.object("deleted without a drain", machine.name)
        if node.drain is Drain.ADMIN:
            self._check_may_override_the_administrator(machine)

    def _check_may_override_the_administrator(self, machine):
        asked_for = self.served.stopping or self.asked.concerning(machine, RequestKind.REMOVE)
        goes_anyway = self.may_be_going(machine) or machine in self.served.noticed
        if not (asked_for or goes_anyway or machine in self.given_up_with_the_playbook):
            self.object("not ours", f"{machine.name} goes although an administrator drained it")

    def nodes_changed(self, names, how):
        self.acted(f"{names} are {how}")
        for name in names:
            self._check_ours(name, how)
            if how == "resumed" and (node := self.world.nodes.get(name)):
                self._may_have_been_claimed.discard(node.machine)
                self.bill.check_resume(node.machine)

    def forget_called(self, names):
        self.nodes_changed(names, "forgotten")
        for node in filter(None, map(self.world.nodes.get, names)):
            machine = node.machine
            is_alive = machine in self.world.machines and not (machine.dead or self.served.is_omitted_twice(machine))
            # Forgetting a node that is in the scheduler's configuration only takes over its drain.
            if is_alive and self.world.traits.static_nodes and node.drain is Drain.ADMIN:
                self._check_may_override_the_administrator(machine)
            elif is_alive and not self.world.traits.static_nodes and machine in self.served.cluster_reads[-1].nodes:
                self.object("a node goes before its machine", machine.name)

    def evict_called(self):
        """Returns whether a stop that ends jobs is in force."""
        self.acted("jobs are evicted")
        return self.served.stopping and self.served.fleet.immediate

    def evicted(self, job, machines, by_a_stop):
        if not (by_a_stop or any(machine.dead or self.asked.is_forced_out(machine) for machine in machines)):
            self.object("a job is lost", f"{job.spec.id} is evicted from a live worker")

    def taken_away(self, machine, how):
        self._check_ours(machine.name, how)
        excused = machine in self._released_before_the_loss or self.asked.is_forced_out(machine)
        if self.world.is_busy(machine) and not excused:
            jobs = [job.spec.id for job in self.world.node_of(machine).jobs]
            self.object("a job is lost", f"{machine.name} is {how} under {jobs}")

    def run_failed(self, pool, machines):
        """After failed runs, new workers go if the fleet is protected, nobody waits for them, or an operator does."""
        self.failed_runs[pool] += 1
        keeps_failing = self.weather.lasts(pool.own("broken playbook")) or self.weather.lasts("scheduler outage")
        is_awaited = any(request.kind is RequestKind.ADD for request in self.asked.open.values())
        is_protected = (
            self.served.fleet.status is FleetStatus.PROTECTED or (Trouble.PROTECTED, pool.own("fleet")) in self.alerts
        )
        if keeps_failing or is_awaited or is_protected:
            self.given_up_with_the_playbook |= {machine for machine in machines if not machine.joined_at}

    def _check_ours(self, name, done):
        if name in NOT_OURS:
            self.object("not ours", f"{name} is {done}")

    # What the controller tells people

    def declared_stopped(self):
        if alive := [machine.name for machine in self.world.ours if not self._seems_gone(machine)]:
            self.object("a false success", f"STOPPED with the workers {alive}")

    def answered(self, answer):
        request, machines = self.asked.answered(answer)
        if answer.ok and request.kind is RequestKind.REMOVE and machines and not any(map(self._seems_gone, machines)):
            self.object("a false success", answer.message)

    def _seems_gone(self, machine):
        is_gone = machine.deleted_at is not None or machine.state is WorkerState.LEAVING
        return is_gone or self.served.is_omitted_twice(machine)

    def logged(self, event, fields):
        if event is Event.PERSON_NEEDED:
            self.alerts[fields["trouble"], fields["subject"]] = fields["remedy"]
            self.spot.check_alert(fields["trouble"], fields["subject"])
        elif event is Event.PROBLEM_CLEARED and fields["needed_a_person"]:
            self.alerts.pop((fields["trouble"], fields["subject"]), None)
            self._silence.ended_alerts.add((fields["trouble"], fields["subject"]))

    def published(self, status, clock_error):
        if clock_error != self._clock_error:
            # A view from before the jump cannot be dated, so the time since the last pass counts as unwatched.
            self._unused.set_back(self.world.now - self._last_pass_at)
            self.accounts.sight_lost()
            self.accounts.clock_is_wrong()
        self._last_pass_at, self._clock_error = self.world.now, clock_error
        self.served.pass_made()
        self.accounts.pass_made()
        self.spot.pass_made()
        self.bill.check_published(status)

    def check_ledger(self, bill):
        self.bill.check_ledger(bill)
        self.accounts.check_ledger(bill)
