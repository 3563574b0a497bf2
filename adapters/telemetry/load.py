"""Computes the fleet's `Load` from what one pass of the controller published."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from adapters.telemetry.timeline import Load, Usage, summed
from controller.model.cluster import Job, Node
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.pools import OfferingId
from controller.model.shares import shares_of_price
from controller.ports import Publication

_PAID_FOR = {Phase.BOOTING, Phase.CONFIGURING, Phase.READY, Phase.DRAINING, Phase.DELETING}


def load_in(publication: Publication) -> Load:
    cluster = publication.snapshot.cluster.view
    nodes = {node.name: node for node in cluster.nodes}
    workers = [row for row in publication.plan.nodes if row.phase in _PAID_FOR]
    states = [_state(worker, nodes.get(worker.node)) for worker in workers]
    joined = [nodes[worker.node] for worker, state in zip(workers, states, strict=True) if state in ("busy", "idle")]
    running = [job for job in cluster.jobs if job.nodes]
    counts = Counter(states)
    offerings = summed((OfferingId(row.pool, row.flavor), 1, Usage(1, row.price or 0)) for row in workers)
    return Load(
        busy_workers=counts["busy"],
        idle_workers=counts["idle"],
        starting_workers=counts["starting"],
        leaving_workers=counts["leaving"],
        cpus=sum(node.size.cpus for node in joined),
        cpus_used=sum(node.used.cpus for node in joined),
        mem_mib=sum(node.size.mem_mib for node in joined),
        mem_mib_used=sum(node.used.mem_mib for node in joined),
        gpus=sum(node.size.gpus for node in joined),
        gpus_used=sum(node.used.gpus for node in joined),
        running_jobs=len(running),
        waiting_jobs=sum(job.copies for job in cluster.jobs if not job.nodes and not job.hold),
        held_jobs=sum(job.copies for job in cluster.jobs if not job.nodes and job.hold),
        cost_per_hour=sum(worker.price or 0 for worker in workers),
        users=summed(_user_shares(workers, nodes, running)),
    ).with_offerings(offerings, publication.snapshot.pools)


def _state(worker: NodeVerdict, node: Node | None) -> str:
    if node and node.busy:
        return "busy"
    if worker.phase in (Phase.BOOTING, Phase.CONFIGURING):
        return "starting"
    return "idle" if node and worker.phase is not Phase.DELETING else "leaving"


def _user_shares(
    workers: Sequence[NodeVerdict], nodes: Mapping[str, Node], running: Sequence[Job]
) -> Iterator[tuple[str, float, Usage]]:
    """Split each busy worker fully among its jobs' users, in proportion to each job's dominant resource share."""
    jobs_on: defaultdict[str, list[Job]] = defaultdict(list)
    for job in running:
        for name in job.nodes:
            jobs_on[name].append(job)
    for worker in workers:
        if node := nodes.get(worker.node):
            jobs, usage = jobs_on[node.name], Usage(1, worker.price or 0)
            shares = shares_of_price([job.needs[0].size for job in jobs], node.size)
            yield from ((job.user, share, usage) for job, share in zip(jobs, shares, strict=True))
