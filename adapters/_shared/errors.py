"""The expected errors of a command. Each is shown as one or two lines: the cause, and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from controller.model.errors import Misconfigured


class Failure(Exception):
    exit_status: ClassVar[int] = 1

    def __init__(self, detail: str, remedy: str = "") -> None:
        super().__init__(f"{detail} {remedy}".strip())
        self.detail = detail
        self.remedy = remedy


class UsageError(Failure):
    """Wrong usage or settings."""

    exit_status = 2


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Misconfigured as error:
        raise UsageError(error.detail, error.remedy) from None
