"""Whether a job can run on a node, and what it takes of it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable

from controller.model.cores import CoreNeeds, Topology
from controller.model.resources import GPU_PARTS, Needs, Resources
from controller.state.node_specs import NodeSpec

_ANY_CORES = CoreNeeds()


def allocated_on(spec: NodeSpec, needs: Needs) -> Resources | None:
    """Returns what the scheduler gives one node's part of the job. None if it cannot run even on an empty node."""
    size, asked = spec.size, needs.size
    if not size.holds(asked if spec.counts_scratch else asked._replace(tmp_mib=0)) or not suits(spec, needs):
        return None
    topology, cores = spec.topology, needs.cores or _ANY_CORES
    cpus = size.cpus if needs.exclusive else asked.cpus
    if topology and (needs.cores or topology.threads > 1 or topology.whole_sockets):
        cpus = max(cpus, _in_whole_cores(asked.cpus, cores, topology))
    if cpus > min(size.cpus, cores.max_cpus or size.cpus, needs.max_cpus or size.cpus):
        return None
    memory = asked.mem_mib
    if needs.mem_scales and spec.counts_memory:
        memory = math.ceil(memory * _got_for_asked(spec, needs, cpus) - 1e-6)
    if memory > size.mem_mib:
        return None
    memory = size.mem_mib if needs.whole_memory else memory
    if needs.exclusive:
        return size._replace(mem_mib=memory, tmp_mib=0)
    is_as_asked = (cpus, memory, 0) == (asked.cpus, asked.mem_mib, asked.tmp_mib)
    return asked if is_as_asked else asked._replace(cpus=cpus, mem_mib=memory, tmp_mib=0)


def taken_on(spec: NodeSpec, needs: Needs) -> Resources | None:
    """Returns what one node's part of the job leaves unusable for others. None if it cannot run on such a node."""
    taken, size = allocated_on(spec, needs), spec.size
    if taken is None:
        return None
    if needs.exclusive:
        taken = size._replace(tmp_mib=0)
    elif needs.cores and 0 < needs.cores.max_cpus < size.cpus:
        taken = taken._replace(cpus=_nth(size.cpus, needs.cores.max_cpus / taken.cpus))
    if size.generic and size.gpus and not needs.exclusive:
        taken = _on_whole_gpus(size, taken)
    return taken if spec.counts_memory or not taken else taken._replace(mem_mib=0)


def with_parts_of_gpus(size: Resources, used: Resources) -> Resources:
    """Adds to what is used of a node the shards of the GPUs among that."""
    parts = {name: amount * used.gpus // size.gpus for name, amount in size.generic if name in GPU_PARTS and size.gpus}
    return used.plus(Resources.of(parts)) if parts else used


def suits(spec: NodeSpec, needs: Needs) -> bool:
    """Whether the node has the partition, the GPU type and the features that the job asks for, whatever its size."""
    if needs.queues and spec.queues is not None and needs.queues.isdisjoint(spec.queues):
        return False
    if needs.excluded_queues and (spec.queues is None or not needs.excluded_queues.isdisjoint(spec.queues)):
        return False
    if needs.gpu_type and spec.gpu_type is not None and needs.gpu_type.lower() != spec.gpu_type.lower():
        return False
    has = spec.features
    return not needs.constraint or any(way.all_of <= has and way.none_of.isdisjoint(has) for way in needs.constraint)


def spread_to_fit(needs: Needs, specs: Iterable[NodeSpec]) -> Needs | None:
    """Splits a job over the fewest equal nodes of one of these kinds. None if it may not have enough of any."""
    most = max((tasks_held(spec, needs, needs.tasks) for spec in specs), default=0)
    if most < fewest_tasks(needs):
        return None
    if most == needs.tasks:
        return needs
    nodes = math.ceil(needs.all_tasks / most)
    return part_of(needs, math.ceil(needs.all_tasks / nodes))._replace(nodes=nodes)


def fewest_tasks(needs: Needs) -> int:
    """Returns how many tasks a node must hold if the job is split over as many nodes as it may have."""
    return min(needs.tasks, math.ceil(needs.all_tasks / needs.max_nodes)) if needs.max_nodes else 1


def most_memory(spec: NodeSpec, needs: Needs, tasks: int) -> int:
    """Returns the most memory that the request could ask for, if such a node is to hold this many of its tasks."""
    part = needs if tasks == needs.tasks else part_of(needs, tasks)
    if not allocated_on(spec, part):
        return 0
    if not needs.mem_scales:
        return spec.size.mem_mib

    def is_held(mib: int) -> bool:
        return allocated_on(spec, part._replace(size=part.size._replace(mem_mib=mib))) is not None

    return most_that(is_held, spec.size.mem_mib) * needs.tasks // tasks


def tasks_held(spec: NodeSpec, needs: Needs, at_most: int) -> int:
    return most_that(lambda tasks: taken_on(spec, part_of(needs, tasks)) is not None, at_most)


def part_of(needs: Needs, tasks: int) -> Needs:
    """Returns what this many of the job's tasks need of the node that they share."""
    size = needs.size

    def share(amount: float) -> int:
        return math.ceil(amount * tasks / needs.tasks)

    memory = share(size.mem_mib) if needs.mem_scales else size.mem_mib
    gpus = size.gpus if needs.gpus_per_node else share(size.gpus)
    size = size._replace(cpus=max(share(size.cpus), needs.min_cpus), mem_mib=memory, gpus=gpus)
    return needs._replace(size=size, nodes=1, tasks=1, total_tasks=0)


def evenly(tasks: int, nodes: int) -> list[int]:
    """Returns each node's number of tasks, the larger first."""
    return [(tasks + nodes - 1 - node) // nodes for node in range(nodes)]


def most_that(fits: Callable[[int], bool], at_most: int) -> int:
    """Returns the largest number that fits, or 0. Every smaller one must fit too."""
    return bisect_left(range(1, at_most + 1), True, key=lambda number: not fits(number))


def _got_for_asked(spec: NodeSpec, needs: Needs, cpus: float) -> float:
    """Memory comes with each CPU or GPU that the job may use, whether or not it has asked for that one."""
    if needs.mem_per_gpu:
        return spec.size.gpus / needs.size.gpus if needs.exclusive else 1
    if spec.topology and needs.cores and needs.cores.threads:
        cpus = cpus * needs.cores.threads / spec.topology.threads
    return cpus / needs.size.cpus if needs.size.cpus else 1


def _in_whole_cores(cpus: float, needs: CoreNeeds, topology: Topology) -> float:
    """Returns the CPUs that the job gets, or infinity if the node's topology does not allow the job."""
    if needs.sockets > topology.sockets or needs.cores > topology.cores or needs.threads > topology.threads:
        return math.inf
    threads = needs.threads or topology.threads
    if needs.tasks_per_core == 1:
        cores = math.ceil(cpus / needs.cpus_per_task) * math.ceil(needs.cpus_per_task / threads)
    else:
        cores = math.ceil(cpus / min(threads, needs.tasks_per_core * needs.cpus_per_task or threads))
    if needs.tasks_per_socket and cpus // needs.cpus_per_task > needs.tasks_per_socket * topology.sockets:
        return math.inf
    if topology.whole_sockets:
        cores = math.ceil(cores / topology.cores) * topology.cores
    return cores * topology.threads


def _on_whole_gpus(size: Resources, taken: Resources) -> Resources | None:
    """A job's shards must all be of one GPU, so what they leave of it counts as taken unless a like job fits there."""
    amounts = dict(taken.generic)
    for name, total in size.generic:
        if name in GPU_PARTS and name in amounts:
            if not (sharing := total // size.gpus // amounts[name]):
                return None
            amounts[name] = _nth(total // size.gpus, sharing)
    return with_parts_of_gpus(size, taken._replace(generic=tuple(amounts.items())))


def _nth(total: float, parts: float) -> float:
    """Rounds down to a binary fraction, so that the parts add up exactly, and to no more than the total."""
    return math.floor(total / parts * 1024) / 1024
