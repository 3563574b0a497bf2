"""Expected errors. Each is shown as one or two lines: the cause, and the remedy."""

from typing import ClassVar


class Failure(Exception):
    exit_status: ClassVar[int] = 1

    def __init__(self, detail: str, remedy: str = "") -> None:
        super().__init__(f"{detail} {remedy}".strip())
        self.detail = detail
        self.remedy = remedy


class Mistake(Failure):
    """Wrong usage or settings."""

    exit_status = 2
