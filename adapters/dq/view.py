"""Combines dq's folder with the hosts' probes: which job holds which GPU, and the `ClusterView` of that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from adapters.dq.folder import ONE_GPU, DqJob, Folder
from adapters.dq.hosts import Probe
from adapters.dq.settings import DqSettings
from adapters.dq.state import DispatchState
from controller.model.cluster import ClusterView, Drain, Hold, Job, Node, NodeState, Queue
from controller.model.resources import Features, Needs, Resources
from controller.model.units import MINUTE

START_GRACE = 2 * MINUTE
"""How long a job that was just started may take to show in its own files and on its GPU."""

QUEUE = "dq"

NEW_HOST = frozenset({"a new host"})
"""A made-up feature of future hosts. A job excludes it if its range of hosts omits the next new one."""

# Keeps the state file below the size that `DispatchState.load` accepts.
_MAX_TRIED_JOBS = 5000


@dataclass(frozen=True)
class Occupancy:
    state: DispatchState
    """The stored state, without the pending starts that have completed or expired."""
    queued: list[str]
    running: list[DqJob]
    """The jobs that run or are being started."""
    probes: Mapping[str, Probe]

    @classmethod
    def read(cls, folder: Folder, probes: Mapping[str, Probe], now: float) -> "Occupancy":
        """Reads `queue/` before `active/`, so that without the lock a job may be seen twice, but is never missed."""
        state = DispatchState.load(folder.queue)
        queued = folder.queued_ids()
        active = {job.id: job for job in folder.active()}
        without_gpu = {*queued, *active} - {job.id for job in active.values() if job.gpu is not None}
        recent = {job: start for job, start in state.pending_starts.items() if now - start.at < START_GRACE}
        state.pending_starts = {job: start for job, start in recent.items() if job in without_gpu}
        tried = state.last_tried_at
        state.last_tried_at = {job: tried[job] for job in queued[:_MAX_TRIED_JOBS] if job in tried}
        for id, start in state.pending_starts.items():
            active[id] = replace(active.get(id, DqJob(id, "", start.at, start.at)), host=start.host, gpu=start.gpu)

        def has_ended(job: DqJob) -> bool:
            """Whether a job in `active/` is over. After a host's crash, its link stays until someone runs `dq-jobs`."""
            if job.finished or now - job.state_since < START_GRACE:
                return job.finished
            unseen = not job.host or job.gpu in probes.get(job.host, Probe()).free
            return unseen and not folder.is_alive(job.id)

        running = [job for job in active.values() if not has_ended(job)]
        return cls(state, [job for job in queued if job not in active], running, probes)

    def jobs_on(self, host: str) -> list[DqJob]:
        """Returns the jobs that may be on the host, including those whose files name no host yet."""
        return [job for job in self.running if job.host in (host, "")]

    def free_gpus(self, host: str) -> list[int]:
        taken = {job.gpu for job in self.jobs_on(host)}
        return [] if None in taken else sorted(self.probes.get(host, Probe()).free - taken)


def open_hosts(settings: DqSettings, state: DispatchState) -> set[str]:
    if state.closed:
        return set()
    return {*settings.fixed_hosts, *state.admitted.intersection(settings.added_hosts)} - state.drained


def view_of(occupancy: Occupancy, queued: list[DqJob], errors: Mapping[str, str], settings: DqSettings) -> ClusterView:
    members = {*settings.fixed_hosts, *occupancy.state.admitted}
    in_use = {job.host for job in occupancy.running}
    shown = (h for h in reversed(settings.all_hosts) if h in members or h in in_use or not occupancy.probes[h].error)
    nodes = tuple(_node(occupancy, host, admitted=host in members) for host in shown)
    names = frozenset(node.name for node in nodes)
    next_host = next((host for host in settings.added_hosts if host not in members), None)

    def waiting(job: DqJob) -> Job:
        constraint = () if next_host in job.allowed else (Features(none_of=NEW_HOST),)
        needs = Needs(ONE_GPU, constraint=constraint, excluded_nodes=names.difference(job.allowed))
        fault = job.fault or errors.get(job.id, "")
        hold = Hold.BLOCKED if fault else Hold.QUEUE_CLOSED if occupancy.state.closed else None
        return _job(job, needs)._replace(hold=hold, note=fault)

    def running(job: DqJob) -> Job:
        return _job(job, Needs(ONE_GPU))._replace(nodes=(job.host,), started_at=job.state_since)

    still_queued = set(occupancy.queued)
    jobs = [waiting(job) for job in queued if job.id in still_queued]
    jobs += [running(job) for job in occupancy.running if job.host in names]
    queues = (Queue(QUEUE, open=not occupancy.state.closed),)
    return ClusterView(tuple(jobs), nodes, queues, counts_scratch=False, new_node_features=NEW_HOST)


def _job(job: DqJob, needs: Needs) -> Job:
    return Job(job.id, (needs,), name=job.name, user=job.owner, submitted_at=job.submitted_at, requeueable=False)


def _node(occupancy: Occupancy, host: str, *, admitted: bool) -> Node:
    probe = occupancy.probes[host]
    used = Resources(gpus=probe.size.gpus - len(occupancy.free_gpus(host)))
    drain = Drain.OURS if host in occupancy.state.drained else None
    node = Node(host, probe.size, used, busy=bool(used.gpus or occupancy.jobs_on(host)), drain=drain, admitted=admitted)
    # A silent host may be running work from outside dq, so its idle time must not count.
    return replace(node, state=NodeState.UNRESPONSIVE, note=probe.error, reserved=True) if probe.error else node
