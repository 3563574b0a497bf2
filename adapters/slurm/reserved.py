"""Whether the size that we assume for a flavor allows for the cores and memory that Slurm reserves on its nodes."""

from collections.abc import Collection, Sequence

from adapters._shared.findings import Finding, Grade
from adapters.slurm.node_records import NodeRecord
from controller.model.cloud import Flavor
from controller.model.units import counted

CHECK = "slurm_reserved"

_COST = "The first worker of a flavor may be bought for a job that it cannot run; its real size counts from then on."


def judge(nodes: Sequence[NodeRecord], heads: Collection[str], flavors: Sequence[Flavor]) -> Finding:
    """While there is no worker, the placeholders show whether anything is reserved, and all nodes how much.

    A head node that alone reserves memory does so for its own daemons, which says nothing of workers.
    """
    like_workers = [node for node in nodes if node.name not in heads and any(node.reserved)]
    if not like_workers:
        return Finding(CHECK, Grade.OK, "Slurm reserves no memory or cores on workers.")
    for flavor in flavors:
        witness = max(nodes, key=lambda node: _least_reserved_mib(node, flavor))
        if flavor.size.mem_mib > flavor.ram_mib - _least_reserved_mib(witness, flavor):
            detail = (
                f"Slurm reserves {witness.reserved.mem_mib} of {witness.total.mem_mib} MiB on {witness.name}, but jobs "
                f"are expected to get {flavor.size.mem_mib} of the {flavor.ram_mib} MiB of {flavor.name}. {_COST}"
            )
            remedy = "Set policy.usable_memory so that it leaves out the nodes' MemSpecLimit."
            return Finding(CHECK, Grade.WARNING, detail, remedy)
    if node := next((node for node in like_workers if node.reserved.cpus), None):
        detail = f"Slurm reserves {counted(node.reserved.cpus, 'CPU')} on {node.name}. {_COST}"
        return Finding(CHECK, Grade.WARNING, detail, "Accept that, or drop CoreSpecCount and CpuSpecList for workers.")
    return Finding(CHECK, Grade.OK, "Slurm reserves memory on each node, and the flavors' sizes allow for that.")


def _least_reserved_mib(node: NodeRecord, flavor: Flavor) -> float:
    """A larger machine is taken to reserve at least as much as the node, and a smaller one at least the same share."""
    return node.reserved.mem_mib * min(1, flavor.ram_mib / max(1, node.total.mem_mib))
