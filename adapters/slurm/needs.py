"""Works out what a job needs of each node from the columns in which squeue shows its request."""

import re
import sys
from functools import lru_cache
from math import gcd
from typing import NamedTuple, Self

from adapters.slurm.constraints import alternatives
from adapters.slurm.hostlist import expand
from adapters.slurm.values import Tres, ceil_div, count, generic, gpus, mib, names, totals
from controller.model.cores import CoreNeeds
from controller.model.resources import Needs, Resources


class JobRequest(NamedTuple):
    """A job's resource request as squeue prints it, in the order of `jobs.columns`."""

    partition: str
    max_nodes: str
    min_cpus: str
    tasks: str
    cpus_per_task: str
    tasks_per_node: str
    sockets: str
    cores: str
    threads: str
    tasks_per_core: str
    tasks_per_socket: str
    memory: str
    memory_per_gpu: str
    cpus_per_gpu: str
    scratch: str
    per_node: str
    per_job: str
    per_task: str
    per_socket: str
    totals: str
    constraint: str
    named_nodes: str
    exclusive: str
    excluded_nodes: str


class JobDetails(NamedTuple):
    """The parts of a job's request that squeue leaves ambiguous, and only `scontrol show job` prints."""

    max_nodes: int = 0
    """The most nodes that the job may spread over, or 0 if unknown."""
    memory_per_cpu: bool = False
    tasks_per_gpu: int = 0

    @classmethod
    def parse(cls, shown: bytes) -> Self:
        # A job's name can forge any key, but that changes only how this one job is read.
        limits = re.findall(rb" NumNodes=[0-9]+(?:-([0-9]{1,9}))?\S* NumCPUs=", shown)
        if not limits:
            raise ValueError("a job's record has no count of nodes")
        max_nodes = min(map(int, filter(None, limits)), default=sys.maxsize)
        tasks_per_gpu = max(map(int, re.findall(rb" NtasksPerTRES=([0-9]{1,9})", shown)), default=0)
        return cls(max_nodes, b" MinMemoryNode=" not in shown, tasks_per_gpu)


class ParsedNeeds(NamedTuple):
    needs: Needs
    ambiguous: bool = False
    """Whether `JobDetails` could change the needs."""
    error_note: str = ""
    """Why no worker can be chosen for the request, or empty if one can."""


class AllocationRules(NamedTuple):
    """How this cluster allocates nodes, and the values by which its squeue marks a job as exclusive."""

    counts_memory: bool
    shares_nodes: bool
    exclusive_words: frozenset[str]
    one_task_per_core: bool = False
    has_threads: bool = False
    """Whether nodes are known to have several CPUs in a core, so that a job may get more CPUs than it asks for."""


@lru_cache(maxsize=16384)
def of_pending(request: JobRequest, rules: AllocationRules, details: JobDetails) -> ParsedNeeds:
    total = totals(request.totals)
    tasks, per_node = max(1, count(request.tasks)), count(request.tasks_per_node)
    # 22.05 counts one node for `-n 12 --ntasks-per-node=6`.
    nodes = max(1, total.nodes, ceil_div(tasks, per_node) if per_node else 0)
    node_tasks = per_node or ceil_div(tasks, nodes)
    node_gpus = _gpus(request, nodes, node_tasks)
    # Only scontrol shows `--ntasks-per-gpu`.
    ambiguous = tasks > 1 and not node_gpus
    if details.tasks_per_gpu:
        node_gpus = node_gpus or ceil_div(node_tasks, details.tasks_per_gpu)
    # With `--overcommit`, Slurm counts one CPU for each node, and the tasks share what one of them gets.
    if 0 < total.cpus <= nodes and not (per_node or node_gpus):
        node_tasks = 1
    cpus = max(
        1,
        count(request.min_cpus),
        ceil_div(total.cpus, nodes),
        count(request.cpus_per_task) * node_tasks,
        gpus(request.cpus_per_gpu).amount * node_gpus,
    )
    needs = _placement(request, rules)._replace(nodes=nodes, gpus_per_node=bool(gpus(request.per_node).amount))

    pieces = 1 if needs.named_nodes else _divisible_into(request, node_tasks, cpus, node_gpus)
    # For a job with no limit on its nodes, squeue shows an estimate: `-n 8` looks like `-N 1 -n 8`.
    ambiguous |= pieces * nodes > max(nodes, count(request.max_nodes))
    if pieces > 1 and (most := max(nodes, details.max_nodes or count(request.max_nodes))) > 1:
        total_tasks = tasks if pieces == node_tasks and tasks % nodes else 0
        needs = needs._replace(tasks=pieces, total_tasks=total_tasks, max_nodes=most if most < pieces * nodes else None)
        cpus = ceil_div(cpus, pieces) * pieces
        if count(request.min_cpus) > cpus // pieces:
            needs = needs._replace(min_cpus=count(request.min_cpus))

    # With one CPU counted for each node, the totals are the same for `--mem` and `--mem-per-cpu`.
    may_get_more = cpus > 1 or needs.exclusive or rules.has_threads
    ambiguous |= total.cpus <= total.nodes and mib(request.memory) > 0 and may_get_more
    memory, scales = _memory(request, total, details, cpus, node_gpus)
    per_gpu = bool(gpus(request.memory_per_gpu).amount and node_gpus)
    size = Resources(cpus, memory, node_gpus, mib(request.scratch), generic(request.per_node, of_job=True).amounts)
    if per_task := generic(request.per_task, of_job=True).amounts:
        size = size.plus(Resources(generic=per_task), node_tasks)
    needs = needs._replace(size=size, mem_scales=scales, mem_per_gpu=per_gpu)
    try:
        return ParsedNeeds(needs._replace(constraint=alternatives(request.constraint)), ambiguous)
    except ValueError as error:
        return ParsedNeeds(needs, error_note=f"The constraint cannot be planned for: {error}")


def of_running(request: JobRequest, rules: AllocationRules) -> Needs:
    """Returns a running job's allocation, spread evenly over its nodes, since squeue does not show each node's part."""
    total = totals(request.totals)
    asked = of_pending(request, rules, JobDetails()).needs
    nodes = max(1, total.nodes)
    held_gpus = ceil_div(total.gpus, nodes) or asked.size.gpus
    size = asked.size._replace(cpus=ceil_div(total.cpus, nodes), mem_mib=ceil_div(total.mem_mib, nodes), gpus=held_gpus)
    return asked._replace(size=size, nodes=nodes, tasks=1, total_tasks=0, max_nodes=None, min_cpus=0)


def _placement(request: JobRequest, rules: AllocationRules) -> Needs:
    spellings = (request.per_node, request.per_job, request.per_task, request.per_socket)
    return Needs(
        Resources(),
        whole_memory=rules.counts_memory and not mib(request.memory) and not gpus(request.memory_per_gpu).amount,
        exclusive=request.exclusive in rules.exclusive_words or not rules.shares_nodes,
        gpu_type=max(gpus(each).type or generic(each, of_job=True).gpu_type for each in spellings),
        queues=names(request.partition),
        named_nodes=frozenset(expand(request.named_nodes)),
        excluded_nodes=frozenset(expand(request.excluded_nodes)),
        cores=_cores(request, rules),
    )


def _cores(request: JobRequest, rules: AllocationRules) -> CoreNeeds | None:
    shown = request.sockets, request.cores, request.threads, request.tasks_per_core, request.tasks_per_socket
    sockets, cores, threads, per_core, per_socket = (0 if each == "UNLIMITED" else count(each) for each in shown)
    per_core = per_core or int(rules.one_task_per_core)
    if not (sockets or cores or threads or per_core or per_socket):
        return None
    return CoreNeeds(sockets, cores, threads, max(1, count(request.cpus_per_task)), per_core, per_socket)


def _gpus(request: JobRequest, nodes: int, node_tasks: int) -> int:
    return max(
        gpus(request.per_node).amount,
        gpus(request.per_socket).amount * max(1, count(request.sockets)),
        gpus(request.per_task).amount * node_tasks,
        ceil_div(gpus(request.per_job).amount, nodes),
    )


def _divisible_into(request: JobRequest, tasks: int, cpus: int, node_gpus: int) -> int:
    """Returns the number of equal parts into which Slurm may split one node's share of a job, to use more nodes."""
    if count(request.tasks_per_node) or gpus(request.per_socket).amount:
        return 1
    if gpus(request.per_node).amount:
        # Each further node would bring GPUs of its own, and CPUs and memory with them.
        if gpus(request.cpus_per_gpu).amount or gpus(request.memory_per_gpu).amount or gpus(request.per_job).amount:
            return 1
        node_gpus = 0
    least_cpus = max(1, count(request.min_cpus))
    # `--gpus=6` alone gets a task on each node, however few of the GPUs are there.
    pieces = node_gpus if tasks == 1 and gpus(request.per_job).amount else gcd(tasks, node_gpus)
    cpus_are_the_tasks = tasks > 1 and cpus == tasks * max(1, count(request.cpus_per_task))
    return pieces if cpus_are_the_tasks or ceil_div(cpus, pieces) >= least_cpus else 1


def _memory(request: JobRequest, total: Tres, details: JobDetails, cpus: int, node_gpus: int) -> tuple[int, bool]:
    """Returns the MiB that a job needs on one node, and whether that scales with its CPUs or GPUs."""
    if per_gpu := gpus(request.memory_per_gpu).amount:
        return per_gpu * node_gpus, True
    # squeue has one column for both `--mem` and `--mem-per-cpu`.
    shown = mib(request.memory)
    if shown and (details.memory_per_cpu or total.mem_mib > shown * max(1, total.nodes)):
        return shown * cpus, True
    return shown, False
