"""The single-node jobs that are yet to be placed, indexed so that the next to fit is found without trying each."""

import copy
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from operator import or_
from typing import Self

from controller.model.resources import Resources
from controller.planning.scale_up.demand import PendingGroup, Urgency
from controller.state.node_specs import NodeSpec


class JobQueue:
    """A set of its groups is the bits of an integer, so that a search is a few lookups and ANDs."""

    def __init__(self, tasks: Mapping[PendingGroup, int]) -> None:
        self.left = {group: count for group, count in tasks.items() if count}
        """How many tasks of each group have no place yet, in the queue's order."""
        self._groups = list(self.left)
        self._bits = {group: 1 << index for index, group in enumerate(self._groups)}
        self._waiting = (1 << len(self._groups)) - 1
        self._patient = sum(bit for group, bit in self._bits.items() if group.urgency < Urgency.OVERDUE)
        sizes = [group.shape.needs.size for group in self._groups]
        self._cpus = _AtMost(size.cpus for size in sizes)
        self._memory = _AtMost(size.mem_mib for size in sizes)
        self._unsuited: dict[NodeSpec, int] = defaultdict(int)

    def copy(self) -> Self:
        clone = copy.copy(self)
        clone.left = self.left.copy()
        return clone

    def take(self, group: PendingGroup, tasks: int) -> None:
        self.left[group] -= tasks
        if not self.left[group]:
            self._waiting &= ~self._bits[group]

    @contextmanager
    def part(self, tasks: Mapping[PendingGroup, int]) -> Iterator["JobQueue"]:
        """Yields a queue of no more than these tasks, in their order. What is taken from it is taken from this one."""
        before = {group: min(count, self.left.get(group, 0)) for group, count in tasks.items()}
        yield (part := JobQueue(before))
        for group, left in part.left.items():
            self.take(group, before[group] - left)

    @property
    def may_wait(self) -> bool:
        """Whether any job is left that may be asked to wait for a forecast."""
        return bool(self._waiting & self._patient)

    def next_that_fits(
        self, spec: NodeSpec, free: Resources, after: PendingGroup | None, *, forecast: bool
    ) -> tuple[PendingGroup, Resources] | None:
        """Returns the next group of which `free` holds a task, and what that task takes of such a node."""
        found = self._waiting & self._cpus(free.cpus) & self._memory(free.mem_mib) & ~self._unsuited[spec]
        found &= self._patient if forecast else found
        found &= -2 * self._bits[after] if after else found
        while found:
            bit = found & -found
            group = self._groups[bit.bit_length() - 1]
            if (size := group.shape.taken_on(spec)) is None:
                self._unsuited[spec] |= bit
            elif free.holds(size):
                return group, size
            found ^= bit
        return None


class _AtMost:
    """For any amount, the set of the groups that ask for no more."""

    def __init__(self, amounts: Iterable[float]) -> None:
        exactly: dict[float, int] = defaultdict(int)
        for index, amount in enumerate(amounts):
            exactly[amount] |= 1 << index
        self._amounts = sorted(exactly)
        self._sets = list(accumulate(map(exactly.__getitem__, self._amounts), or_, initial=0))

    def __call__(self, amount: float) -> int:
        return self._sets[bisect_right(self._amounts, amount)]
