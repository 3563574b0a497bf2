"""Corrects the node sizes that release 1.0 learnt, which include the memory and cores that Slurm keeps from jobs."""

from collections.abc import Sequence
from dataclasses import replace

from controller.model.resources import Resources
from controller.policy import Policy
from controller.state.offerings import estimated_size
from controller.state.records import State
from controller.state.roster import Member


def correct_old_sizes(state: State, members: Sequence[Member], policy: Policy) -> State:
    corrected = {
        flavor: replace(shape, size=_true_size(flavor, state, members, policy), excludes_reserved=True)
        for flavor, shape in state.shapes.items()
        if not shape.excludes_reserved
    }
    if any(not shape.size.holds(state.shapes[flavor].size) for flavor, shape in corrected.items()):
        # Jobs were kept from buying because they did not start on nodes that only seemed large enough.
        state = replace(state, stalls={}, has_room_since={})
    return replace(state, shapes={**state.shapes, **corrected}) if corrected else state


def _true_size(flavor: str, state: State, members: Sequence[Member], policy: Policy) -> Resources:
    """That of a node of the flavor. Without one, the memory falls back to the estimate if that is lower."""
    for member in members:
        if member.record.flavor == flavor and member.record.joined and member.node:
            return member.node.size
    size = state.shapes[flavor].size
    if flavor not in state.flavors:
        return size
    return size._replace(mem_mib=min(size.mem_mib, estimated_size(state.flavors[flavor], policy).mem_mib))
