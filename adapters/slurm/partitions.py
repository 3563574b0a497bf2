"""Parses `scontrol show partition`, and says which of a partition's own limits keeps a job out."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from adapters.slurm.values import count, keys_of, names, time_limit
from controller.model.units import format_duration

COMMAND = ("scontrol", "--all", "--oneliner", "show", "partition")

_PARTITION = re.compile(r"PartitionName=\S+ .*\bState=(?:UP|DOWN|DRAIN|INACTIVE) .*")


class Access(NamedTuple):
    """The accounts or QOS that may use a partition."""

    allowed: frozenset[str]
    denied: frozenset[str]

    def admits(self, names: Collection[str]) -> bool:
        """`names` are the job's QOS, or its account with those above it. None means that they are not known."""
        return not names or (not self.allowed.isdisjoint(names) if self.allowed else self.denied.isdisjoint(names))


class Partition(NamedTuple):
    """A limit of 0 is none."""

    name: str
    state: str
    nodes: int
    min_nodes: int
    max_nodes: int
    max_time: float
    max_cpus_per_node: int
    max_mem_per_node: int
    exclusive: bool
    needs_reservation: bool
    qos: str
    """The QOS whose limits apply to all of the partition's jobs."""
    for_accounts: Access
    for_qos: Access

    @property
    def closed(self) -> bool:
        """Whether its waiting jobs cannot start. One that is DRAIN only refuses new jobs."""
        return self.state in ("DOWN", "INACTIVE")

    def refusal(self, *, min_nodes: int, max_nodes: int, seconds: float | None, cpus: float, mem_mib: int) -> str:
        """Names the limit that a job breaks, or returns "". `cpus` and `mem_mib` are the least that it needs on a node.

        Slurm wants both ends of a job's range of nodes to be within the partition's.
        """
        broken = (
            (0 < self.max_nodes < max_nodes, f"MaxNodes={self.max_nodes}"),
            (min_nodes < self.min_nodes, f"MinNodes={self.min_nodes}"),
            (self.max_time and (seconds or 0) > self.max_time, f"MaxTime={format_duration(self.max_time)}"),
            (0 < self.max_cpus_per_node < cpus, f"MaxCPUsPerNode={self.max_cpus_per_node}"),
            (0 < self.max_mem_per_node < mem_mib, f"MaxMemPerNode={self.max_mem_per_node}"),
        )
        return self._first(broken)

    def ban(self, *, accounts: Collection[str], qos: Collection[str], has_reservation: bool) -> str:
        """Names the rule on access that keeps a job out, or returns "". Unlike with limits, no job is exempt."""
        broken = (
            (not self.for_accounts.admits(accounts), "AllowAccounts or DenyAccounts"),
            (not self.for_qos.admits(qos), "AllowQos or DenyQos"),
            (self.needs_reservation and not has_reservation, "ReqResv"),
        )
        return self._first(broken)

    def may_be_behind(self, reason: str) -> bool:
        """Whether the partition has a limit or a rule of the kind that Slurm gives as a job's reason."""
        limits = {"PartitionTimeLimit": self.max_time, "MaxMemPerLimit": self.max_mem_per_node}
        return bool(limits.get(reason, any((*self.for_accounts, *self.for_qos))))

    def _first(self, broken: Iterable[tuple[object, str]]) -> str:
        return next((f"{limit} of the partition {self.name}" for is_broken, limit in broken if is_broken), "")


def read_partitions(output: bytes) -> dict[str, Partition]:
    *lines, rest = output.decode(errors="replace").split("\n")
    records = [line for line in lines if line and line != "No partitions in the system"]
    if rest or not lines or not all(map(_PARTITION.fullmatch, records)):
        raise ValueError("the list of partitions is cut off or garbled")
    return {partition.name: partition for partition in map(_partition, records)}


def _partition(line: str) -> Partition:
    shown = keys_of(line)

    def access(of: str) -> Access:
        return Access(names(shown.get(f"Allow{of}", "").lower()) - {"all"}, names(shown.get(f"Deny{of}", "").lower()))

    return Partition(
        name=line.removeprefix("PartitionName=").partition(" ")[0],
        state=shown.get("State", ""),
        nodes=count(shown.get("TotalNodes", "")),
        min_nodes=count(shown.get("MinNodes", "")),
        max_nodes=count(shown.get("MaxNodes", "")),
        max_time=time_limit(shown.get("MaxTime", "")) or 0,
        max_cpus_per_node=count(shown.get("MaxCPUsPerNode", "")),
        max_mem_per_node=count(shown.get("MaxMemPerNode", "")),
        exclusive=shown.get("OverSubscribe") == "EXCLUSIVE" or shown.get("Exclusive") in ("NODE", "TOPO"),
        needs_reservation=shown.get("ReqResv") == "YES",
        qos=shown.get("QoS", ""),
        for_accounts=access("Accounts"),
        for_qos=access("Qos"),
    )
