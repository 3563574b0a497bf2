"""A row of `autoscaling.csv`: what happened, and the cluster at that moment."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum

from adapters._shared.text import printable
from controller.model.cluster import Node
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.ports import Publication

CsvRow = dict[str, object]
"""The cells of a row by column, in the order of the file's header."""
_NODE_STATES = ("alloc_drain", "alloc", "idle_drain", "idle", "mix_drain", "mix")


class RowKind(Enum):
    """What a row records, as the values of its columns `scale` and `reason`."""

    SAMPLE = "C", 0
    JOINED = "U", 5
    ADDED_BY_HAND = "U", 8
    DELETED = "D", 3
    DELETE_FAILED = "D", 4
    OVERSIZED_DELETED = "Y", 0
    RESUMED = "X", 1
    NO_CAPACITY = "L", 0
    BROKEN_DELETED = "E", 0
    STUCK = "E", 11
    BOOT_FAILED = "E", 12
    LAUNCH_REFUSED = "E", 13
    FLAVORS_UNREAD = "E", 14
    WORKERS_UNREAD = "E", 16
    DOWN = "E", 17
    PLAYBOOK_FAILED = "E", 20


def row_of(publication: Publication, at: float, kind: RowKind, change: int | str = 0) -> CsvRow:
    """Build a row from the published cluster. `change` is a number of workers, or a flavor's name."""
    cluster = publication.snapshot.cluster.view
    workers = [row for row in publication.plan.nodes if row.phase not in (None, Phase.REQUESTED, Phase.GONE)]
    ours = {worker.node for worker in workers}
    nodes = [node for node in cluster.nodes if node.name in ours]
    busy, idle = [node for node in nodes if node.busy], [node for node in nodes if not node.busy]
    memory, jobs, cpus, job_memory = Counter[str](), Counter[bool](), Counter[bool](), Counter[bool]()
    for node in nodes:
        memory[_state(node)] += node.size.mem_mib
    for job in cluster.jobs:
        runs = bool(job.nodes)
        jobs[runs] += job.copies
        for part in job.needs:
            cpus[runs] += round(part.size.cpus * part.nodes * job.copies)
            job_memory[runs] += part.size.mem_mib * part.nodes * job.copies
    return {
        "time": int(at),
        "scale": kind.value[0],
        "worker_cnt": len(nodes),
        "worker_cnt_use": len(busy),
        "worker_cnt_free": len(idle),
        "cpu_alloc": round(sum(node.size.cpus for node in busy)),
        "cpu_idle": round(sum(node.size.cpus for node in idle)),
        "mem_alloc": sum(node.size.mem_mib for node in busy),
        "mem_idle": sum(node.size.mem_mib for node in idle),
        "jobs_cnt_running": jobs[True],
        "job_cnt_pending": jobs[False],
        "jobs_cpu_alloc": cpus[True],
        "jobs_cpu_pending": cpus[False],
        "jobs_mem_alloc": job_memory[True],
        "jobs_mem_pending": job_memory[False],
        **{f"worker_mem_{state}": memory[state] for state in _NODE_STATES},
        "worker_drain_cnt": sum(node.drain is not None for node in nodes),
        "w_change": _as_text(change) if isinstance(change, str) else change,
        "reason": kind.value[1],
        **_cost_cells(workers if kind is RowKind.SAMPLE else []),
    }


def _cost_cells(workers: Sequence[NodeVerdict]) -> CsvRow:
    # Workers of one flavor's name differ in price if they are of two pools.
    prices = defaultdict(list)
    for worker in workers:
        prices[worker.flavor].append(worker.price or 0)
    by_flavor = {flavor: {"cnt": len(paid), "credit": round(sum(paid), 4)} for flavor, paid in prices.items()}
    credit = round(sum(worker.price or 0 for worker in workers), 4)
    return {"credit": credit, "cluster_worker": len(workers), "worker_credit_data": repr(by_flavor)}


def _state(node: Node) -> str:
    use = "idle" if not node.busy else "mix" if node.used.cpus < node.size.cpus else "alloc"
    return f"{use}_drain" if node.drain else use


def _as_text(name: str) -> str:
    """Escape a name that begins like a formula, which a spreadsheet would run."""
    text = printable(name).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
