"""Parses sinfo's output into `Node`s."""

import re
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase

from adapters.slurm.config import SlurmConfig
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import Separators, format_option, rows
from adapters.slurm.values import NOTHING, count, generic, gpus, mib, names
from controller.model.cluster import Drain, Node, NodeState
from controller.model.resources import Resources

OUR_REASON = "drained by fleetkeeper"

COLUMNS = (
    *("NodeList", "Partition", "StateComplete", "CPUsState", "Memory", "AllocMem", "Disk"),
    *("Gres", "GresUsed", "Features", "NodeAddr", "Reason"),
)

_OUT_OF_SERVICE = frozenset({"drain", "down", "fail"})
_IN_USE = frozenset({"allocated", "mixed", "completing"})
_NOT_STARTED = frozenset({"unknown", "powered_down", "powering_up", "powering_down"})
_NOT_RESPONDING = "Not responding"
# Slurm's own drains name root or SlurmUser, like an administrator's, so only the reason tells them apart.
_SLURMS_REASONS = re.compile(
    r"Kill task failed( \(.*\))?|(Prolog|Epilog) (error|not responding)|batch job complete failure|Duplicate jobid"
    r"|Low (RealMemory|TmpDisk|CPUs|socket\*core\*thread count|socket\*core count)\b.*|gres/\S+ (count|GRES) .*"
    r"|Not responding|Node unexpectedly rebooted( .*)?|Node silently failed and came back|ResumeTimeout reached"
    r"|reboot timed out|SlurmdSpoolDir is full|NO NETWORK ADDRESS FOUND"
    r"|Prolog/Epilog failure|Job env setup error|CoreSpec differ|Bad core count|Could not unpack gres data.*"
    r"|gres/\S+ type .*|Reported active features .*|Job step not running"
)


def sinfo_command(separators: Separators) -> tuple[str, ...]:
    return "sinfo", "--all", "--Node", "--noheader", "--noconvert", format_option(COLUMNS, separators)


def node_list(nodes: Collection[str]) -> str:
    """Returns the argument that names these nodes to scontrol."""
    return f"NodeName={','.join(nodes)}"


def read_nodes(output: bytes, separators: Separators, adopted_reasons: Collection[str]) -> dict[str, Node]:
    """Returns all but the FUTURE nodes, by name. sinfo prints a node once for each of its partitions."""
    nodes: dict[str, Node] = {}
    for row in rows(output, len(COLUMNS), separators):
        if node := _node(row, adopted_reasons):
            earlier = nodes.get(node.name)
            nodes[node.name] = replace(node, queues=earlier.queues | node.queues) if earlier else node
    return nodes


def is_placeholder(name: str, settings: SlurmSettings) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in settings.placeholders)


def may_be_worker(name: str, settings: SlurmSettings, config: SlurmConfig) -> bool:
    return not is_placeholder(name, settings) and name.partition(".")[0] not in config.head_nodes


def is_removable(flags: frozenset[str]) -> bool:
    """Whether `scontrol delete` may be used on a node with these flags. On others it can crash slurmctld.

    Up to 22.05.8 and in 23.02.0, the backfill scheduler crashes when a node that it has planned for a job is gone. It
    drops a drained node from its plans in its next cycle. Before 23.11, a node of slurm.conf can be deleted too, and
    the next `scontrol reconfigure` is then fatal.
    """
    return "dynamic_norm" in flags and "planned" not in flags


def _node(row: list[str], adopted_reasons: Collection[str]) -> Node | None:
    name, partition, state, cpus, memory, used_memory, disk, gres, used_gres, features, address, reason = row
    if not name or not state or cpus.count("/") != 3:
        raise ValueError(f"the row of the node {name[:40]!r} is garbled")
    flags = frozenset(state.lower().split("+"))
    used_cpus, _, _, all_cpus = map(count, cpus.split("/"))
    # An old reason can stay on a node that is back in service.
    reason = reason if flags & _OUT_OF_SERVICE and reason != "none" else ""
    node = Node(
        name=name,
        size=Resources(all_cpus, mib(memory), gpus(gres).amount, mib(disk), generic(gres).amounts),
        used=Resources(used_cpus, mib(used_memory), gpus(used_gres).amount, 0, generic(used_gres).amounts),
        busy=bool(used_cpus or flags & _IN_USE),
        state=_state(flags),
        drain=_drain(flags, reason, adopted_reasons),
        note=reason,
        reserved=bool(flags & {"reserved", "maintenance"}),
        removable=is_removable(flags),
        queues=names(partition.removesuffix("*")),
        features=names(features),
        gpu_type=gpus(gres).type,
        address="" if address in NOTHING else address,
    )
    return None if "future" in flags else node


def _state(flags: frozenset[str]) -> NodeState:
    if flags & _NOT_STARTED:
        return NodeState.UNREGISTERED
    return NodeState.UNRESPONSIVE if "not_responding" in flags else NodeState.UP


def _drain(flags: frozenset[str], reason: str, adopted_reasons: Collection[str]) -> Drain | None:
    if not flags & _OUT_OF_SERVICE:
        return None
    # Slurm 24.11 appends to the existing reason: `drained by fleetkeeper : Not responding`.
    reason = reason.removesuffix(f" : {_NOT_RESPONDING}")
    # Only the DRAIN flag keeps jobs off: a node that is merely DOWN can return to service by itself.
    if reason == OUR_REASON or reason in adopted_reasons:
        return Drain.OURS if "drain" in flags else None if "not_responding" in flags else Drain.SCHEDULER
    if reason == _NOT_RESPONDING and "not_responding" in flags and "drain" not in flags:
        return None
    return Drain.SCHEDULER if _SLURMS_REASONS.fullmatch(reason) else Drain.ADMIN
