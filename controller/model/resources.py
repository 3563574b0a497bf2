"""What a machine offers and what a job asks of it.

These are named tuples because a pass builds and hashes them by the hundred thousand.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from controller.model.cores import CoreNeeds
from controller.model.units import counted, format_mib


class Resources(NamedTuple):
    """Amounts by name. The four that every scheduler knows are fields, because a pass is mostly sums of them."""

    cpus: float = 0
    mem_mib: int = 0
    gpus: int = 0
    tmp_mib: int = 0
    """Scratch disk is checked against the machine, but jobs do not use it up."""
    generic: tuple[tuple[str, float], ...] = ()
    """The amounts of any other name, such as shards of a GPU: sorted, and without zeros, so that equal ones compare."""

    @classmethod
    def of(cls, amounts: Mapping[str, Any]) -> "Resources":
        generic = sorted((name, amount) for name, amount in amounts.items() if amount and name not in _COMMON)
        return cls._make((*(amounts.get(name, 0) for name in _COMMON), tuple(generic)))

    @classmethod
    def largest(cls, sizes: Iterable["Resources"]) -> "Resources":
        """Returns the most that any of the sizes has of each resource."""
        each = [size.amounts() for size in sizes]
        return cls.of({name: max(other.get(name, 0) for other in each) for name in set[str]().union(*each)})

    def amounts(self) -> dict[str, float]:
        return dict((*zip(_COMMON, self[:4], strict=True), *self.generic))

    def holds(self, other: "Resources") -> bool:
        fits = other.cpus <= self.cpus and other.mem_mib <= self.mem_mib and other.gpus <= self.gpus
        if fits and other.generic:
            fits = all(takes <= has for has, takes in self._beside(other))
        return fits and other.tmp_mib <= self.tmp_mib

    def plus(self, other: "Resources", times: int = 1) -> "Resources":
        generic = self.generic
        if other.generic:
            own = dict(generic)
            generic = Resources.of(own | {name: own.get(name, 0) + n * times for name, n in other.generic}).generic
        cpus, memory = self.cpus + other.cpus * times, self.mem_mib + other.mem_mib * times
        return Resources(cpus, memory, self.gpus + other.gpus * times, self.tmp_mib, generic)

    def minus(self, other: "Resources", times: int = 1) -> "Resources":
        return self.plus(other, -times)

    def times_held(self, other: "Resources", *, at_most: int) -> int:
        for has, takes in self._beside(other):
            if takes and takes * at_most > has:
                at_most = max(0, int(has // takes))
        return at_most

    def share_taken_by(self, other: "Resources") -> float:
        """Returns the largest share that `other` takes of any resource that jobs use up."""
        share = 0.0
        for has, takes in self._beside(other):
            if has and takes > share * has:
                share = takes / has
        return share

    def _beside(self, other: "Resources") -> tuple[tuple[float, float], ...]:
        """Pairs each amount that `other` uses up with the amount that is here."""
        common = (self.cpus, other.cpus), (self.mem_mib, other.mem_mib), (self.gpus, other.gpus)
        if not other.generic:
            return common
        own = dict(self.generic)
        return *common, *((own.get(name, 0), takes) for name, takes in other.generic)

    def __str__(self) -> str:
        return ", ".join(in_words(name, amount) for name, amount in self.amounts().items() if amount or name == "cpus")


_COMMON = Resources._fields[:4]


def in_words(name: str, amount: float) -> str:
    match name:
        case "cpus" | "gpus":
            return counted(amount, name[:3].upper())
        case "mem_mib":
            return format_mib(amount)
        case "tmp_mib":
            return f"{format_mib(amount)} scratch"
    return f"{amount:g} {name}"


def memory_class(mib: int) -> int:
    """Returns a number that amounts of memory share only if they differ by less than a tenth."""
    return math.ceil(math.log(mib + 1, 1.1))


NOTHING = Resources()
# The generic resources that are parts of a node's GPUs: a job that gets a whole GPU takes its parts too.
GPU_PARTS = frozenset({"shard", "mps"})


class Features(NamedTuple):
    """One way to satisfy a constraint: a node with all of these features and none of those."""

    all_of: frozenset[str] = frozenset()
    none_of: frozenset[str] = frozenset()


class Needs(NamedTuple):
    """A request for `nodes` different nodes, each with room for `size`."""

    size: Resources
    nodes: int = 1
    tasks: int = 1
    """The number of equal tasks in each node's part. Above 1, they may be split over more nodes, and unevenly."""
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
    total_tasks: int = 0
    """The tasks on all nodes, if they do not divide evenly among them."""
    max_nodes: int | None = None
    """The most nodes that the job may be split over."""
    min_cpus: int = 0
    """The fewest CPUs on a node, however few tasks are there."""
    max_cpus: float | None = None
    """The most CPUs on a node, beyond which the tasks must be split over more."""
    gpus_per_node: bool = False
    """Whether each node needs the GPUs, however far the job is split. Generic resources are always needed so."""
    mem_per_gpu: bool = False
    """Whether memory that scales does so with the GPUs, and not with the CPUs."""
    cores: CoreNeeds | None = None
    excluded_queues: frozenset[str] = frozenset()
    """The partitions whose nodes are all reserved for others, including those that are yet to join."""
    excluded_offerings: frozenset[tuple[str, str]] = frozenset()
    """The pool and the flavor of the workers on which such a job has failed to start."""
    max_price: float | None = None
    """The dearest worker that the limits of the job's user and account allow it to buy."""

    @property
    def all_tasks(self) -> int:
        return self.total_tasks or self.tasks * self.nodes
