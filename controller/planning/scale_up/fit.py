"""Whether a job can run on a node, and what it takes of it."""

import math
from collections.abc import Iterable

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
    if cpus > min(size.cpus, cores.max_cpus or size.cpus):
        return None
    memory = asked.mem_mib
    if needs.mem_per_gpu and needs.exclusive:
        memory = math.ceil(memory * size.gpus / asked.gpus)
    elif needs.mem_scales and not needs.mem_per_gpu and asked.cpus:
        # Memory comes with each CPU that the job may use, whether or not it asked for that one.
        unused = topology.threads / cores.threads if topology and cores.threads else 1
        memory = math.ceil(memory * cpus / unused / asked.cpus)
    if memory > size.mem_mib:
        return None
    if needs.exclusive:
        return size._replace(tmp_mib=0)
    memory = size.mem_mib if needs.whole_memory else memory
    is_as_asked = (cpus, memory, 0) == (asked.cpus, asked.mem_mib, asked.tmp_mib)
    return asked if is_as_asked else asked._replace(cpus=cpus, mem_mib=memory, tmp_mib=0)


def taken_on(spec: NodeSpec, needs: Needs) -> Resources | None:
    """Returns what one node's part of the job leaves unusable for others. None if it cannot run on such a node."""
    taken, size = allocated_on(spec, needs), spec.size
    if taken is None:
        return None
    if needs.cores and 0 < needs.cores.max_cpus < size.cpus:
        taken = taken._replace(cpus=_nth(size.cpus, needs.cores.max_cpus // taken.cpus))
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
    if needs.gpu_type and needs.gpu_type.lower() != spec.gpu_type.lower():
        return False
    has = spec.features
    return not needs.constraint or any(way.all_of <= has and way.none_of.isdisjoint(has) for way in needs.constraint)


def spread_to_fit(needs: Needs, specs: Iterable[NodeSpec]) -> Needs | None:
    """Splits a job over the fewest equal nodes of one of these kinds. None if it may not have enough of any."""
    most = max((_tasks_held(spec, needs) for spec in specs), default=0)
    if most < fewest_tasks(needs):
        return None
    if most == needs.tasks:
        return needs
    nodes = math.ceil(needs.all_tasks / most)
    return _part(needs, math.ceil(needs.all_tasks / nodes))._replace(nodes=nodes)


def fewest_tasks(needs: Needs) -> int:
    """Returns how many tasks a node must hold if the job is split over as many nodes as it may have."""
    return min(needs.tasks, math.ceil(needs.all_tasks / needs.max_nodes)) if needs.max_nodes else 1


def most_memory(spec: NodeSpec, needs: Needs, tasks: int) -> int:
    """Returns the most memory that the request could ask for, if such a node is to hold this many of its tasks."""
    part = needs if tasks == needs.tasks else _part(needs, tasks)
    if not allocated_on(spec, part):
        return 0
    if not needs.mem_scales:
        return spec.size.mem_mib
    fits, too_much = 0, spec.size.mem_mib + 1
    while too_much - fits > 1:
        tried = (fits + too_much) // 2
        is_held = allocated_on(spec, part._replace(size=part.size._replace(mem_mib=tried)))
        fits, too_much = (tried, too_much) if is_held else (fits, tried)
    return fits * needs.tasks // tasks


def _in_whole_cores(cpus: float, needs: CoreNeeds, topology: Topology) -> float:
    """Returns the CPUs that the job gets, or infinity if the node's topology does not allow the job."""
    if needs.sockets > topology.sockets or needs.cores > topology.cores or needs.threads > topology.threads:
        return math.inf
    threads = needs.threads or topology.threads
    if needs.tasks_per_core == 1:
        cores = math.ceil(cpus / needs.cpus_per_task) * math.ceil(needs.cpus_per_task / threads)
    else:
        cores = math.ceil(cpus / min(threads, needs.tasks_per_core * needs.cpus_per_task or threads))
    per_socket = math.ceil(needs.tasks_per_socket * needs.cpus_per_task / threads)
    if per_socket and cores > per_socket * topology.sockets:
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
    """Rounds down to a binary fraction, so that so many parts add up exactly, and to no more than the total."""
    return math.floor(total / parts * 1024) / 1024


def _tasks_held(spec: NodeSpec, needs: Needs) -> int:
    fits, too_many = 0, needs.tasks + 1
    while too_many - fits > 1:
        tried = (fits + too_many) // 2
        fits, too_many = (tried, too_many) if taken_on(spec, _part(needs, tried)) else (fits, tried)
    return fits


def _part(needs: Needs, tasks: int) -> Needs:
    size = needs.size

    def share(amount: float) -> int:
        return math.ceil(amount * tasks / needs.tasks)

    memory = share(size.mem_mib) if needs.mem_scales else size.mem_mib
    gpus = size.gpus if needs.gpus_per_node else share(size.gpus)
    return needs._replace(size=size._replace(cpus=share(size.cpus), mem_mib=memory, gpus=gpus), tasks=1, total_tasks=0)
