"""Parses `scontrol show reservation`, and says whom a reservation lets in and keeps out."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from adapters.slurm.hostlist import expand
from adapters.slurm.values import count, keys_of, licences, names
from controller.model.units import DAY

COMMAND = ("scontrol", "--oneliner", "show", "reservation")

_RECORD = re.compile(r"^ReservationName=(.*?) (StartTime=\S+ EndTime=.*)$", re.MULTILINE)
_YEAR = 365 * DAY


class Reservation(NamedTuple):
    """A reservation's present or next occurrence."""

    name: str
    start: float
    end: float
    nodes: frozenset[str]
    partition: str
    flags: frozenset[str]
    users: frozenset[str]
    accounts: frozenset[str]
    licences: Mapping[str, int]

    @property
    def is_of_all_nodes(self) -> bool:
        """Whether it is of all nodes, of the cluster or of its partition, and so needs no node in particular."""
        return bool(self.flags & {"ALL_NODES", "PART_NODES"})

    def is_active(self, now: float) -> bool:
        return self.start <= now < self.end

    def overlaps(self, now: float, seconds: float | None) -> bool:
        """Whether a job that starts now, and has this time limit, could run into it. Slurm takes none for a year."""
        return now < self.end and self.start < now + (seconds or _YEAR)

    def reaches_new_nodes(self, now: float, *, is_static: bool) -> bool:
        """Whether a job in it could start now on a node that has just joined."""
        has_them = "ANY_NODES" in self.flags or (self.is_of_all_nodes and is_static)
        return "FLEX" in self.flags or (has_them and self.is_active(now))

    def attracts(self, user: str, account: str, now: float) -> bool:
        """Whether a job that names no reservation may start in this one."""
        lists = [(listed, name) for listed, name in ((self.users, user), (self.accounts, account)) if listed]
        # One that lists only groups is taken to admit the job, since that costs a worker at worst.
        is_admitted = all(_admits(listed, name) for listed, name in lists)
        return "MAGNETIC" in self.flags and self.is_active(now) and is_admitted

    def overrides(self, other: "Reservation") -> bool:
        """Whether its jobs may use the nodes that it shares with the other."""
        may_overlap = "OVERLAP" in self.flags and "MAINT" not in other.flags
        return other.name == self.name or "MAINT" in self.flags or may_overlap


def read_reservations(output: bytes) -> dict[str, Reservation]:
    """Lines that begin no record are passed over: a comment may have several."""
    text = output.decode(errors="replace")
    if text and not text.endswith("\n"):
        raise ValueError("the list of reservations is cut off")
    return {name: _reservation(name, keys) for name, keys in _RECORD.findall(text)}


def _reservation(name: str, keys: str) -> Reservation:
    shown = keys_of(keys)
    return Reservation(
        name=name,
        start=count(shown.get("StartTime", "")),
        end=count(shown.get("EndTime", "")),
        nodes=frozenset(expand(shown.get("Nodes", ""))),
        partition=shown.get("PartitionName", ""),
        flags=names(shown.get("Flags", "")),
        users=names(shown.get("Users", "")),
        accounts=names(shown.get("Accounts", "")),
        licences=licences(shown.get("Licenses", "")),
    )


def _admits(listed: frozenset[str], name: str) -> bool:
    """A list names either those that it admits or, each with a minus, those that it does not."""
    return f"-{name}" not in listed if min(listed).startswith("-") else name in listed
