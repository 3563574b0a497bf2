"""What the judge needs to know of a plan, and a planner that gives a fixed one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tests.agreement.case import Machine


class Statement(NamedTuple):
    """What a plan says about one waiting job, or about the waiting rest of an array."""

    job: str
    with_room: int
    """How many of its tasks the plan has bought or counted room for."""
    words: str


@dataclass(frozen=True)
class Advice:
    launches: tuple[str, ...]
    """The flavor of each worker to buy."""
    statements: tuple[Statement, ...]


class Planner(Protocol):
    def watch(self, workers: Mapping[str, Machine]) -> None:
        """Takes note of the cluster as it is now."""

    def advise(self, workers: Mapping[str, Machine], waiting: Collection[str]) -> Advice: ...


@dataclass(frozen=True)
class FixedPlanner:
    """Buys the same in every round, for all waiting jobs. It shows that the judge finds fault with a wrong plan."""

    launches: tuple[str, ...]

    def watch(self, workers: Mapping[str, Machine]) -> None:
        pass

    def advise(self, workers: Mapping[str, Machine], waiting: Collection[str]) -> Advice:
        return Advice(self.launches, tuple(Statement(job, 1 if self.launches else 0, "fixed") for job in waiting))
