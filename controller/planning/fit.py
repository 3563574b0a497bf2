"""Whether a job can run on a machine, and what it takes of it."""

import math
from collections.abc import Iterable

from controller.catalogue import Machine
from controller.model.resources import Needs, Resources


def taken_on(machine: Machine, needs: Needs) -> Resources | None:
    """What one node's part of the job uses up there. None if it cannot run even on the empty machine."""
    if not suits(machine, needs):
        return None
    size, asked = machine.size, needs.size
    if needs.exclusive and needs.mem_scales and asked.cpus:
        asked = asked._replace(mem_mib=math.ceil(asked.mem_mib * size.cpus / asked.cpus))
    if not size.holds(asked if machine.counts_scratch else asked._replace(tmp_mib=0)):
        return None
    if needs.exclusive:
        return Resources(size.cpus, size.mem_mib if machine.counts_memory else 0, size.gpus)
    memory = size.mem_mib if needs.whole_memory else asked.mem_mib
    return Resources(asked.cpus, memory if machine.counts_memory else 0, asked.gpus)


def suits(machine: Machine, needs: Needs) -> bool:
    """Size apart."""
    if needs.queues and machine.queues is not None and needs.queues.isdisjoint(machine.queues):
        return False
    if needs.gpu_type and machine.gpu_type is not None and needs.gpu_type.lower() != machine.gpu_type.lower():
        return False
    return not needs.constraint or any(
        way.all_of <= machine.features and way.none_of.isdisjoint(machine.features) for way in needs.constraint
    )


def share_of(machine: Machine, taken: Resources) -> float:
    """The share of the machine's scarcest resource."""
    return max((used / has for used, has in zip(taken[:3], machine.size[:3], strict=True) if has), default=0)


def spread_to_fit(needs: Needs, machines: Iterable[Machine]) -> Needs | None:
    """Split a job over the fewest equal nodes that one of the machines can be. None if none holds even one task."""
    most = max((_tasks_held(machine, needs) for machine in machines), default=0)
    if most in (0, needs.tasks):
        return needs if most else None
    parts = math.ceil(needs.tasks / most)
    return _part(needs, math.ceil(needs.tasks / parts))._replace(nodes=needs.nodes * parts)


def _tasks_held(machine: Machine, needs: Needs) -> int:
    fits, too_many = 0, needs.tasks + 1
    while too_many - fits > 1:
        tried = (fits + too_many) // 2
        fits, too_many = (tried, too_many) if taken_on(machine, _part(needs, tried)) else (fits, tried)
    return fits


def _part(needs: Needs, tasks: int) -> Needs:
    def scaled(amount: float) -> int:
        return math.ceil(amount * tasks / needs.tasks)

    cpus, memory, gpus, scratch = needs.size
    size = Resources(scaled(cpus), scaled(memory) if needs.mem_scales else memory, scaled(gpus), scratch)
    return needs._replace(size=size, tasks=1)
