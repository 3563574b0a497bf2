"""Corrects the node sizes that release 1.0 learnt, which include the memory and cores that Slurm keeps from jobs."""

from collections.abc import Sequence
from dataclasses import replace

from controller.model.resources import Resources
from controller.policy import Policy
from controller.state.node_specs import estimated_size
from controller.state.records import PoolState, State
from controller.state.roster import Member


def correct_old_sizes(state: State, pool_name: str, members: Sequence[Member], policy: Policy) -> State:
    pool = state.pools[pool_name]
    old = {flavor: template for flavor, template in pool.node_templates.items() if not template.excludes_reserved}
    corrected = {f: replace(old[f], size=_true_size(f, pool, members, policy), excludes_reserved=True) for f in old}
    if not corrected:
        return state
    if any(not template.size.holds(pool.node_templates[flavor].size) for flavor, template in corrected.items()):
        # Jobs were kept from buying because they did not start on nodes that only seemed large enough.
        state = replace(state, stalls={}, has_room_since={})
    return state.with_pool(pool_name, replace(pool, node_templates={**pool.node_templates, **corrected}))


def _true_size(flavor: str, pool: PoolState, members: Sequence[Member], policy: Policy) -> Resources:
    """The size of a present node of the flavor. Without one, the stored size, with no more memory than estimated."""
    for member in members:
        if member.record.flavor == flavor and member.record.joined and member.node:
            return member.node.size
    size = pool.node_templates[flavor].size
    if flavor not in pool.flavors:
        return size
    return size._replace(mem_mib=min(size.mem_mib, estimated_size(pool.flavors[flavor], policy).mem_mib))
