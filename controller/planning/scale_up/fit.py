"""Whether a job can run on a node, and what it takes of it."""

import math
from collections.abc import Iterable

from controller.model.resources import Needs, Resources
from controller.state.offerings import NodeSpec


def taken_on(spec: NodeSpec, needs: Needs) -> Resources | None:
    """Returns what one node's part of the job uses up on such a node. None if it cannot run even on an empty one."""
    size, asked = spec.size, needs.size
    if needs.exclusive and needs.mem_scales and asked.cpus:
        asked = asked._replace(mem_mib=math.ceil(asked.mem_mib * size.cpus / asked.cpus))
    if not (size.holds(asked if spec.counts_scratch else asked._replace(tmp_mib=0)) and suits(spec, needs)):
        return None
    if needs.exclusive:
        asked = size
    memory = (size.mem_mib if needs.whole_memory else asked.mem_mib) if spec.counts_memory else 0
    return asked if memory == asked.mem_mib and not asked.tmp_mib else asked._replace(mem_mib=memory, tmp_mib=0)


def suits(spec: NodeSpec, needs: Needs) -> bool:
    """Whether the node has the partition, the GPU type and the features that the job asks for, whatever its size."""
    if needs.queues and spec.queues is not None and needs.queues.isdisjoint(spec.queues):
        return False
    if needs.gpu_type and spec.gpu_type is not None and needs.gpu_type.lower() != spec.gpu_type.lower():
        return False
    has = spec.features
    return not needs.constraint or any(way.all_of <= has and way.none_of.isdisjoint(has) for way in needs.constraint)


def spread_to_fit(needs: Needs, specs: Iterable[NodeSpec]) -> Needs | None:
    """Splits a job over the fewest equal nodes of one of these kinds. None if no kind holds even one task."""
    most = max((_tasks_held(spec, needs) for spec in specs), default=0)
    if most in (0, needs.tasks):
        return needs if most else None
    parts = math.ceil(needs.tasks / most)
    return _part(needs, math.ceil(needs.tasks / parts))._replace(nodes=needs.nodes * parts)


def most_memory(spec: NodeSpec, needs: Needs, tasks: int) -> int:
    """Returns the most memory that the request could ask for, if such a node is to hold this many of its tasks."""
    part = needs if tasks == needs.tasks else _part(needs, tasks)
    if not taken_on(spec, part):
        return 0
    most: float = spec.size.mem_mib
    if needs.exclusive and needs.mem_scales and part.size.cpus:
        most = most * part.size.cpus // spec.size.cpus
    return int(most * needs.tasks // tasks if needs.mem_scales else most)


def _tasks_held(spec: NodeSpec, needs: Needs) -> int:
    fits, too_many = 0, needs.tasks + 1
    while too_many - fits > 1:
        tried = (fits + too_many) // 2
        fits, too_many = (tried, too_many) if taken_on(spec, _part(needs, tried)) else (fits, tried)
    return fits


def _part(needs: Needs, tasks: int) -> Needs:
    unscaled = ("tmp_mib",) if needs.mem_scales else ("tmp_mib", "mem_mib")
    whole = needs.size.amounts()
    scaled = {name: math.ceil(amount * tasks / needs.tasks) for name, amount in whole.items() if name not in unscaled}
    return needs._replace(size=Resources.of(whole | scaled), tasks=1)
