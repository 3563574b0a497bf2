"""Whether a job can run on a node, and what it takes of it."""

import math
from collections.abc import Iterable

from controller.model.resources import Needs, Resources
from controller.state.offerings import NodeSpec


def taken_on(spec: NodeSpec, needs: Needs) -> Resources | None:
    """Returns what one node's part of the job uses up on such a node. None if it cannot run even on an empty one."""
    if not suits(spec, needs):
        return None
    size, asked = spec.size, needs.size
    if needs.exclusive and needs.mem_scales and asked.cpus:
        asked = asked._replace(mem_mib=math.ceil(asked.mem_mib * size.cpus / asked.cpus))
    if not size.holds(asked if spec.counts_scratch else asked._replace(tmp_mib=0)):
        return None
    if needs.exclusive:
        return Resources(size.cpus, size.mem_mib if spec.counts_memory else 0, size.gpus)
    memory = size.mem_mib if needs.whole_memory else asked.mem_mib
    return Resources(asked.cpus, memory if spec.counts_memory else 0, asked.gpus)


def suits(spec: NodeSpec, needs: Needs) -> bool:
    """Whether the node has the partition, the GPU type and the features that the job asks for, whatever its size."""
    if needs.queues and spec.queues is not None and needs.queues.isdisjoint(spec.queues):
        return False
    if needs.gpu_type and spec.gpu_type is not None and needs.gpu_type.lower() != spec.gpu_type.lower():
        return False
    met = (way.all_of <= spec.features and way.none_of.isdisjoint(spec.features) for way in needs.constraint)
    return not needs.constraint or any(met)


def share_of(spec: NodeSpec, taken: Resources) -> float:
    """Returns the largest share that `taken` is of the node's CPUs, memory or GPUs."""
    return max((used / has for used, has in zip(taken[:3], spec.size[:3], strict=True) if has), default=0)


def spread_to_fit(needs: Needs, specs: Iterable[NodeSpec]) -> Needs | None:
    """Splits a job over the fewest equal nodes of one of these kinds. None if no kind holds even one task."""
    most = max((_tasks_held(spec, needs) for spec in specs), default=0)
    if most in (0, needs.tasks):
        return needs if most else None
    parts = math.ceil(needs.tasks / most)
    return _part(needs, math.ceil(needs.tasks / parts))._replace(nodes=needs.nodes * parts)


def _tasks_held(spec: NodeSpec, needs: Needs) -> int:
    fits, too_many = 0, needs.tasks + 1
    while too_many - fits > 1:
        tried = (fits + too_many) // 2
        fits, too_many = (tried, too_many) if taken_on(spec, _part(needs, tried)) else (fits, tried)
    return fits


def _part(needs: Needs, tasks: int) -> Needs:
    def scaled(amount: float) -> int:
        return math.ceil(amount * tasks / needs.tasks)

    cpus, memory, gpus, scratch = needs.size
    size = Resources(scaled(cpus), scaled(memory) if needs.mem_scales else memory, scaled(gpus), scratch)
    return needs._replace(size=size, tasks=1)
