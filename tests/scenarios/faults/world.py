"""The truth of a storm: what becomes of each machine, node and job. It judges nothing."""

from dataclasses import dataclass
from enum import StrEnum

from adapters.simulation.world import Machine, SimNode, World
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, FinishedJob
from tests.scenarios.faults.pools import StormPool

NOT_OURS = {"ignored", "static"}
# How long the scheduler takes to notice that a machine has died. Until then it may even send it jobs.
NOTICES_AFTER = 100


class Defect(StrEnum):
    """Why a new machine will be of no use."""

    STUCK = "stuck worker"
    ERROR = "error worker"
    OFFLINE = "new workers are listed as offline"
    POWERS_OFF = "new workers power off"
    DRAINED = "a health check drains new nodes"
    FALLS_SILENT = "new nodes fall silent"


@dataclass(eq=False)
class StormMachine(Machine):
    home: StormPool | None = None
    defect: Defect | None = None
    refused: bool = False
    """Whether the cloud, having taken the order, found no host for it."""
    dead: bool = False
    harmed: bool = False
    """Whether it has failed or was drained by someone else. An interruption is no harm."""
    joined_at: int | None = None
    failed_runs: int = 0
    """How many playbook runs have failed on it."""
    delete_accepted: bool = False
    undeletable_until: int = 0
    inherited_admin_drain_from: Machine | None = None
    worked_at: int = 0
    """When a job last left it."""

    @property
    def price(self):
        return self.home.spot_prices[self.flavor.name] if self.spot else self.flavor.price


class StormWorld(World):
    def __init__(self, site, jobs, traits, pools, calendar):
        super().__init__(site, jobs)
        self.traits, self.pools, self.calendar = traits, pools, calendar
        self.held_by_users, self.weights = set(), {}
        self.accounting = []
        self.before_jobs_change = lambda machine, job: None
        self.created = []
        """Every machine that a cloud has made, also those that are gone."""
        self.dispatching = False
        self.progress_at = 0
        """When a job last started or ended."""

    @property
    def ours(self):
        return [machine for machine in self.machines if machine.name not in NOT_OURS]

    def machines_of(self, pool):
        return [machine for machine in self.machines if machine.home is pool]

    def is_busy(self, machine):
        return bool((node := self.node_of(machine)) and node.jobs and not machine.dead)

    def can_serve(self, machine):
        """Whether the machine takes jobs, or would once the controller took back its own drain."""
        node = self.node_of(machine)
        return node is not None and node.drain in (None, Drain.OURS) and not machine.dead

    def may_start(self, job):
        return job not in self.held_by_users and (self.dispatching or not self.traits.dispatches)

    def weight_of(self, node):
        return self.weights.get(node, 1)

    def open_nodes(self):
        return sorted(super().open_nodes(), key=self.weight_of)

    def restart_scheduler(self):
        self.queue_open = True
        self.weights.clear()
        self.changed()

    def may_finish(self, job):
        return not any(node.machine.dead for node in job.nodes)

    def changed(self):
        self.version += 1
        self.schedule()

    def register(self, machine):
        """As in Slurm, a node that is still there under that name passes on its drain, and loses its jobs."""
        stale = self.nodes.get(machine.name)
        self.requeue_jobs_of(stale)
        node = self.nodes[machine.name] = SimNode(machine, machine.flavor.size, stale and stale.drain)
        machine.joined_at = self.now
        machine.inherited_admin_drain_from = stale.machine if node.drain is Drain.ADMIN else None
        self.record("worker_joined", worker=machine.name)
        if machine.defect is Defect.DRAINED and node.drain is Drain.OURS:
            # The health check passes over a drained node, so this one works once it is resumed.
            machine.defect = None
        elif machine.defect is Defect.DRAINED:
            node.drain = node.drain or Drain.ADMIN
        elif machine.defect is Defect.FALLS_SILENT:
            self.hang(machine)

    def requeue_jobs_of(self, node):
        for job in list(node.jobs if node else ()):
            self.evict(job)

    def remove_node(self, name):
        self.requeue_jobs_of(self.nodes[name])
        del self.nodes[name]
        self.version += 1

    def die(self, machine, state=None):
        def notice():
            if node := self.node_of(machine):
                node.responds = False
                self.version += 1

        machine.dead, machine.state = True, state or machine.state
        self.at(self.now + NOTICES_AFTER, notice)

    def interrupt(self, machine, notice):
        """As with any other death, the scheduler finds out only later."""

        def take_back():
            if machine.ended_at is None:
                self.record_of(machine, "worker_interrupted")
                machine.interrupted_at = self.now
                self.die(machine, WorkerState.OFF)

        machine.reclaimed = True
        self.at(self.now + notice, take_back)

    def hang(self, machine):
        """The cloud shows nothing of it, and the scheduler gives up on the node's jobs by itself."""
        node = self.node_of(machine)
        self.die(machine)
        self.at(self.now + 300, lambda: self.requeue_jobs_of(node))

    def vanish(self, machine):
        self.machines.remove(machine)
        machine.deleted_at = self.now
        self.die(machine)

    def boot(self, machine):
        if machine.state is not WorkerState.BOOTING or machine.dead or machine.delete_accepted:
            return
        if machine.defect is Defect.POWERS_OFF:
            self.die(machine, WorkerState.OFF)
            return
        machine.state = WorkerState.ACTIVE
        if not machine.home.configures:
            self.register(machine)

    def _start(self, job, nodes):
        self.progress_at = self.now
        for node in nodes:
            self.before_jobs_change(node.machine, job)
        super()._start(job, nodes)

    def _vacate(self, job):
        self.progress_at = self.now
        for node in job.nodes:
            self.before_jobs_change(node.machine, job)
            node.machine.worked_at = self.now
        spec, times = job.spec, (self.site.epoch + at for at in (job.visible_at, job.started_at, self.now))
        run = FinishedJob(spec.id, spec.name, spec.size, *times, spec.user, nodes=spec.nodes, completed=job.completed)
        self.accounting.append(run._replace(account=spec.account, ran_on=tuple(n.machine.name for n in job.nodes)))
        super()._vacate(job)
