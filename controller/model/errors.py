"""How a port fails. Messages are whole sentences for an operator, and never hold a secret."""

from typing import ClassVar

from controller.model.problems import Problem, Trouble


class PortError(Exception):
    """A call to a port failed. A launch or release has then changed nothing, unless this is an `OutcomeUnknown`."""

    trouble: ClassVar[Trouble] = Trouble.UNAVAILABLE

    def __init__(self, detail: str, remedy: str = "", *, retry_after: float = 0) -> None:
        super().__init__(f"{detail} {remedy}".strip())
        self.detail = detail
        self.remedy = remedy
        self.retry_after = retry_after

    def problem(self, subject: str) -> Problem:
        return Problem(self.trouble, subject, self.detail, self.remedy)


class Unavailable(PortError):
    """The other side is down, slow or throttled, or its reply makes no sense. The call is worth trying again."""


class OutcomeUnknown(PortError):
    """The call may have taken effect."""


class NoCapacity(PortError):
    """A launch was refused for quota or capacity."""

    trouble = Trouble.NO_CAPACITY


class LockedOut(PortError):
    trouble = Trouble.LOCKED_OUT


class VersionRefused(PortError):
    trouble = Trouble.VERSION_REFUSED


class Misconfigured(PortError):
    trouble = Trouble.MISCONFIGURED


class CannotWrite(PortError):
    trouble = Trouble.CANNOT_WRITE
