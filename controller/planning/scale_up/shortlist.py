"""Finds the first of many sizes that fits into some free room, without trying each."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import or_

from controller.model.resources import Resources


class _AtMost:
    def __init__(self, amounts: Sequence[float]) -> None:
        order = sorted(range(len(amounts)), key=amounts.__getitem__)
        self._amounts = [amounts[index] for index in order]
        self._sets = list(accumulate((1 << index for index in order), or_, initial=0))

    def __call__(self, amount: float) -> int:
        return self._sets[bisect_right(self._amounts, amount)]


class Shortlist:
    """An index over sizes. A set of them is the bits of an integer, so that a search is three lookups and ANDs."""

    def __init__(self, sizes: Sequence[Resources]) -> None:
        self._open = (1 << len(sizes)) - 1
        self._cpus = _AtMost([size.cpus for size in sizes])
        self._memory = _AtMost([size.mem_mib for size in sizes])
        self._gpus = _AtMost([size.gpus for size in sizes])

    def __bool__(self) -> bool:
        return bool(self._open)

    def first_that_fits(self, free: Resources, start: int) -> int | None:
        fitting = (self._open & self._cpus(free.cpus) & self._memory(free.mem_mib) & self._gpus(free.gpus)) >> start
        return start + (fitting & -fitting).bit_length() - 1 if fitting else None

    def strike(self, index: int) -> None:
        self._open &= ~(1 << index)
