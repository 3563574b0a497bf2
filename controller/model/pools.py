"""A pool is one provider, with the playbook that joins its workers and limits of its own."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from controller.model.problems import Problem

DEFAULT_POOL = "default"


class OfferingId(NamedTuple):
    """A flavor in a pool. Two pools may have flavors of the same name."""

    pool: str
    flavor: str

    def __str__(self) -> str:
        return f"{self.pool}/{self.flavor}"

    def is_named(self, name: str | None) -> bool:
        """Whether an operator means this offering by `name`: the flavor in any pool, or `pool/flavor`."""
        return name in (self.flavor, str(self))

    def matches(self, pattern: str) -> bool:
        """A pattern sees the pool's name only if it has a slash, or `i*` would match all of the pool `institute`."""
        in_pool = "/" in pattern and fnmatchcase(str(self), pattern)
        return in_pool or self.is_named(pattern) or fnmatchcase(self.flavor, pattern)


@dataclass(frozen=True, slots=True)
class PoolSpec:
    """What a pool can do and may hold, so that no code asks which adapter it has."""

    configures: bool = True
    """Whether a playbook joins the workers to the cluster. Otherwise they join by themselves."""
    repeats_launches: bool = False
    """Whether a launch that is repeated with its token orders nothing twice."""
    has_warm_pool: bool = False
    max_workers: int | None = None
    max_cost_per_hour: float | None = None

    @property
    def retired(self) -> bool:
        """Whether the pool is to be emptied, so that it can leave the settings."""
        return self.max_workers == 0


def in_pool(problem: Problem, pool: str) -> Problem:
    """Puts the pool's name before the problem's subject, so that like problems of two pools stay apart."""
    subject = problem.subject if pool in ("", DEFAULT_POOL) else f"{pool}/{problem.subject}"
    return replace(problem, subject=subject, pool=pool)
