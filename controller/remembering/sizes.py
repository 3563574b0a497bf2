"""Corrects the node sizes that release 1.0 learnt, which include the memory and cores that Slurm keeps from jobs."""

from collections.abc import Sequence
from dataclasses import replace

from controller.catalogue import estimated_size
from controller.model.memory import Memory
from controller.model.resources import Resources
from controller.policy import Policy
from controller.roster import Member


def correct_old_sizes(memory: Memory, members: Sequence[Member], policy: Policy) -> Memory:
    corrected = {
        flavor: replace(shape, size=_true_size(flavor, memory, members, policy), excludes_reserved=True)
        for flavor, shape in memory.shapes.items()
        if not shape.excludes_reserved
    }
    if any(not shape.size.holds(memory.shapes[flavor].size) for flavor, shape in corrected.items()):
        # Jobs were kept from buying because they did not start on nodes that only seemed large enough.
        memory = replace(memory, stalls={}, has_room_since={})
    return replace(memory, shapes={**memory.shapes, **corrected}) if corrected else memory


def _true_size(flavor: str, memory: Memory, members: Sequence[Member], policy: Policy) -> Resources:
    """That of a node of the flavor. Without one, the memory falls back to the estimate if that is lower."""
    for member in members:
        if member.record.flavor == flavor and member.record.joined and member.node:
            return member.node.size
    size = memory.shapes[flavor].size
    if flavor not in memory.flavors:
        return size
    return size._replace(mem_mib=min(size.mem_mib, estimated_size(memory.flavors[flavor], policy).mem_mib))
