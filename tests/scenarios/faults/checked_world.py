"""A world that knows the truth, and objects when the controller breaks a promise."""

from collections import deque

from adapters.simulation.world import World
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.units import MINUTE

# A plan can be this much older than the call that carries it out, given slow reads and a slow call.
PLAN_AGE = 3 * MINUTE
NOT_OURS = {"ignored", "static"}


class CheckedWorld(World):
    def __init__(self, site, jobs, traits, boot_timeout):
        super().__init__(site, jobs)
        self.traits = traits
        self.broken_promises = []
        self.dead = set()
        self.doomed = set()
        """Machines that will never serve, or that the cloud shows so that the controller may not count on them."""
        self.released = set()
        self.listed = set()
        self.dispatching = False
        self.claimed_by_a_stop = set()
        """Their delete stands, even if the call is made only after the next start."""
        self.stop_now_seen_at = float("-inf")
        self._boot_timeout = boot_timeout
        self._waited = deque()

    def object(self, promise):
        self.broken_promises.append(f"{self.now} s: {promise}")

    def may_start(self, job):
        return self.dispatching or not self.traits.dispatches

    def may_finish(self, job):
        return not any(node.machine in self.dead for node in job.nodes)

    def schedule(self):
        self._waited.extend((self.now, job) for job in self.waiting)
        while self._waited and self._waited[0][0] < self.now - PLAN_AGE:
            self._waited.popleft()
        super().schedule()

    def die(self, machine):
        """The scheduler notices only later, and until then may even send it jobs."""

        def notice():
            node = self.nodes.get(machine.name)
            if node and node.machine is machine:
                node.responds = False
                self.version += 1

        self.dead.add(machine)
        self.doomed.add(machine)
        self.at(self.now + 100, notice)

    def node_of(self, machine):
        node = self.nodes.get(machine.name)
        return node if node and node.machine is machine else None

    def check_launch(self, flavor, count):
        coming = [
            machine
            for machine in self.machines
            if machine.flavor.name == flavor
            and not self.node_of(machine)
            and machine not in self.doomed | self.released | self.claimed_by_a_stop
            and machine.created_at > self.now - self._boot_timeout + PLAN_AGE
        ]
        waited = {*self.waiting, *(job for _, job in self._waited)}
        wanted = sum(job.spec.nodes for job in waited if bool(job.spec.size.gpus) == (flavor == "gpu"))
        if len(coming) + count > wanted:
            self.object(f"ordered twice: {count} x {flavor} on top of {len(coming)}, for {wanted} waiting")

    def check_release(self, machine):
        node = self.node_of(machine)
        self.check_ours(machine.name, "deleted")
        if node is None or machine in self.dead:
            return
        if node.drain is None:
            self.object(f"{machine.name} is deleted without a drain")
        if node.drain is Drain.ADMIN and machine not in self.claimed_by_a_stop | self.released:
            self.object(f"{machine.name} is deleted although an administrator drained it")

    def check_loss(self, machine, how):
        node = self.node_of(machine)
        if node and node.jobs and machine not in self.dead:
            self.object(f"a job is lost: {machine.name} is {how} under {[job.spec.id for job in node.jobs]}")

    def check_eviction(self, job):
        if self.may_finish(job) and not self._lately(self.stop_now_seen_at):
            self.object(f"a job is lost: {job.spec.id} is evicted from a live worker")

    def check_ours(self, name, done):
        if name in NOT_OURS:
            self.object(f"{name} is not ours, and is {done}")

    def check_stopped(self):
        alive = [m.name for m in self.machines if m.name not in NOT_OURS and m.state is not WorkerState.LEAVING]
        if alive:
            self.object(f"STOPPED with the workers {alive}")

    def _lately(self, moment):
        return moment > self.now - PLAN_AGE
