"""What a machine offers and what a job asks of it.

These are named tuples because a pass builds and hashes them by the hundred thousand.
"""

from typing import NamedTuple

from controller.model.units import counted, format_mib


class Resources(NamedTuple):
    cpus: float = 0
    mem_mib: int = 0
    gpus: int = 0
    tmp_mib: int = 0
    """Scratch disk is checked against the machine, but jobs do not use it up."""

    def holds(self, other: "Resources") -> bool:
        fits = other.cpus <= self.cpus and other.mem_mib <= self.mem_mib and other.gpus <= self.gpus
        return fits and other.tmp_mib <= self.tmp_mib

    def plus(self, other: "Resources", times: int = 1) -> "Resources":
        return Resources(
            self.cpus + other.cpus * times,
            self.mem_mib + other.mem_mib * times,
            self.gpus + other.gpus * times,
            self.tmp_mib,
        )

    def minus(self, other: "Resources", times: int = 1) -> "Resources":
        return self.plus(other, -times)

    def times_held(self, other: "Resources", *, at_most: int) -> int:
        for has, takes in ((self.cpus, other.cpus), (self.mem_mib, other.mem_mib), (self.gpus, other.gpus)):
            if takes * at_most > has:
                at_most = int(has // takes)
        return at_most

    def __str__(self) -> str:
        parts = [counted(self.cpus, "CPU")]
        parts += [format_mib(self.mem_mib)] if self.mem_mib else []
        parts += [counted(self.gpus, "GPU")] if self.gpus else []
        parts += [f"{format_mib(self.tmp_mib)} scratch"] if self.tmp_mib else []
        return ", ".join(parts)


NOTHING = Resources()


class Features(NamedTuple):
    """One way to satisfy a constraint: a node with all of these features and none of those."""

    all_of: frozenset[str] = frozenset()
    none_of: frozenset[str] = frozenset()


class Needs(NamedTuple):
    """A request for `nodes` different nodes, each with room for `size`."""

    size: Resources
    nodes: int = 1
    tasks: int = 1
    """The number of equal tasks in each node's part. Above 1, the part may be split over more nodes."""
    mem_scales: bool = False
    """Whether memory was asked for each CPU or GPU, and so follows them when the job is split or gets a whole node."""
    whole_memory: bool = False
    exclusive: bool = False
    gpu_type: str = ""
    queues: frozenset[str] = frozenset()
    """The partitions of which any one will do. Empty: any node will."""
    constraint: tuple[Features, ...] = ()
    """The sets of features of which any one will do. Empty: any node will."""
    named_nodes: frozenset[str] = frozenset()
    """Each of these nodes must be among the job's, so no new worker can take their place."""
    excluded_nodes: frozenset[str] = frozenset()
    max_per_node: int | None = None
    """How many jobs with these needs may share a node."""
