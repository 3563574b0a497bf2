"""What an operator asks for by hand, and what comes of it."""

from dataclasses import dataclass
from enum import StrEnum, auto


class RequestKind(StrEnum):
    ADD = auto()
    """Answered when the workers take jobs, or cannot be had."""
    REMOVE = auto()
    """Answered when the workers are gone."""
    DRAIN = auto()
    RESUME = auto()
    """Also ends a `KEEP`, and calls off a `REMOVE` that still waits for jobs."""
    KEEP = auto()
    CONFIGURE = auto()
    """Answered when a run that began after the request has ended."""
    PAUSE = auto()
    """Answered when no playbook or scaling call is running."""
    UNPAUSE = auto()


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    ask: RequestKind
    workers: tuple[str, ...] = ()
    flavor: str = ""
    count: int = 0
    force: bool = False
    """A removal ends the workers' jobs instead of waiting for them."""
    duration: float | None = None
    """How long to keep the workers. None: until they are resumed or removed."""


@dataclass(frozen=True, slots=True)
class Answer:
    request: str
    ok: bool
    message: str
