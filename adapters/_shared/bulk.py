"""Actions on many nodes, jobs or machines, of which one that is refused must hold up no other."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import anyio

from controller.model.errors import PortError, Unavailable

T = TypeVar("T")


class Refused(Unavailable):
    """A call failed for its own subject. Unlike an outage, that says nothing about the next call."""


def batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))


async def for_each(subjects: Iterable[T], act: Callable[[T], Awaitable[object]], *, at_once: int = 1) -> None:
    """Acts on the subjects in order. A `Refused` is raised only once all have had their turn; other errors end it."""
    waiting = iter(subjects)
    refusals: list[Refused] = []
    outages: list[PortError] = []

    async def work() -> None:
        for subject in waiting:
            try:
                await act(subject)
            except Refused as error:
                refusals.append(error)
            except PortError as error:
                outages.append(error)
            if outages:
                return

    async with anyio.create_task_group() as workers:
        for _ in range(at_once):
            workers.start_soon(work)
    if errors := [*outages, *refusals]:
        raise errors[0]


async def in_turn(*steps: Callable[[], Awaitable[object]]) -> None:
    """Takes each step, also after one that was refused."""
    await for_each(steps, lambda step: step())
