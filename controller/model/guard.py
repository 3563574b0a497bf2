"""Keeps a bug in one stage of a pass from halting the others."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from controller.model.problems import Problem, Trouble

T = TypeVar("T")


class Guard:
    def __init__(self, *, catches: bool) -> None:
        """Only the running controller `catches`. Anywhere else, a bug must not pass for an empty result."""
        self._catches = catches
        self.crashes: dict[str, Exception] = {}

    def run(self, stage: str, work: Callable[[], T], fallback: Any) -> T:
        """Returns the result of `work`, or else `fallback`, which must be of the same type."""
        try:
            return work()
        except Exception as error:
            if not self._catches:
                raise
            self.crashes.setdefault(stage, error)
            return cast(T, fallback)

    @property
    def problems(self) -> list[Problem]:
        return [bug_in(stage, error) for stage, error in self.crashes.items()]


UNGUARDED = Guard(catches=False)


def bug_in(stage: str, error: Exception) -> Problem:
    detail = f"The stage `{stage}` of each pass meets a bug ({type(error).__name__})."
    return Problem(Trouble.BUG, stage, detail, "Please report it, with the log.", blocks_jobs=True)
