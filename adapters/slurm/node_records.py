"""Parses `scontrol show node`, for what sinfo leaves out: reserved resources, the topology and FUTURE nodes."""

import re
from typing import NamedTuple

from adapters.slurm.config import SlurmConfig
from adapters.slurm.values import count, generic, gpus, mib, names
from controller.model.cores import Topology
from controller.model.resources import Resources

COMMAND = ("scontrol", "--all", "--future", "--oneliner", "show", "node")

# Free text, such as a drain's reason, comes after all of these keys, and may repeat them.
_KEY = re.compile(
    r"(?:^| )(NodeName|CPUTot|CPUEfctv|Sockets|CoresPerSocket|RealMemory|MemSpecLimit|TmpDisk|Gres"
    r"|AvailableFeatures|State|Partitions|Weight)=(\S*)"
)
_FREE_TEXT = " CfgTRES="


class NodeRecord(NamedTuple):
    name: str
    total: Resources
    reserved: Resources
    """The cores and memory that Slurm keeps for the system: `CoreSpecCount` or `CpuSpecList`, and `MemSpecLimit`."""
    gpu_type: str
    features: frozenset[str]
    flags: frozenset[str]
    """The node's state and its flags, in lower case as sinfo prints them."""
    partitions: frozenset[str]
    topology: Topology | None = None
    weight: int = 0
    """22.05's sinfo prints only its first seven digits."""

    @property
    def size(self) -> Resources:
        """The resources that jobs can get."""
        return self.total.minus(self.reserved)


def read_node_records(output: bytes, config: SlurmConfig) -> dict[str, NodeRecord]:
    *lines, rest = output.decode(errors="replace").split("\n")
    if rest:
        raise ValueError("the list of nodes is cut off")
    records = (_record(line, config) for line in lines if line.startswith("NodeName="))
    return {record.name: record for record in records}


def _record(line: str, config: SlurmConfig) -> NodeRecord:
    shown = dict(reversed(_KEY.findall(line.partition(_FREE_TEXT)[0])))
    cpus, gres = count(shown.get("CPUTot", "")), gpus(shown.get("Gres", ""))
    # Where memory is not a consumable resource, Slurm checks a job against the node's whole memory.
    reserved_mib = mib(shown.get("MemSpecLimit", "")) if config.counts_memory else 0
    sockets, cores = count(shown.get("Sockets", "")), count(shown.get("CoresPerSocket", ""))
    # Where a node's CPUs are its cores, its threads are not handed out.
    threads = max(1, cpus // (sockets * cores or 1))
    total = Resources(cpus, mib(shown.get("RealMemory", "")), gres.amount, mib(shown.get("TmpDisk", "")))
    return NodeRecord(
        name=shown["NodeName"],
        total=total._replace(generic=generic(shown.get("Gres", "")).amounts),
        reserved=Resources(cpus - count(shown.get("CPUEfctv", str(cpus))), reserved_mib),
        gpu_type=gres.type,
        features=names(shown.get("AvailableFeatures", "")),
        flags=frozenset(shown.get("State", "").lower().split("+")),
        partitions=names(shown.get("Partitions", "")),
        topology=Topology(sockets, cores, threads, config.allocates_sockets) if sockets * cores else None,
        weight=count(shown.get("Weight", "")),
    )
