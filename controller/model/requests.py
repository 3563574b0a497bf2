"""An operator's request, such as to add or remove workers, and its answer."""

from dataclasses import dataclass
from enum import StrEnum, auto

from controller.model.note import NO_NOTE, Note


class RequestKind(StrEnum):
    ADD = auto()
    """Launch workers. Answered when they take jobs, or cannot be had."""
    REMOVE = auto()
    """Drain and delete workers. Answered when they are gone."""
    DRAIN = auto()
    RESUME = auto()
    """Undo a `DRAIN`, end a `KEEP`, or call off a `REMOVE` that still waits for jobs."""
    KEEP = auto()
    CONFIGURE = auto()
    """Run the playbook. Answered when a run that began after the request has ended."""
    PAUSE = auto()
    """Stop acting. Answered when no playbook or scaling call is running."""
    UNPAUSE = auto()
    RELOAD = auto()
    """Read the settings again. Answered before the next pass, which no planner has a part in."""


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    kind: RequestKind
    workers: tuple[str, ...] = ()
    flavor: str = ""
    count: int = 0
    force: bool = False
    """Whether a removal ends the workers' jobs instead of waiting for them."""
    duration: float | None = None
    """How long to keep the workers, or to pause. None: until another request ends that."""
    note: Note = NO_NOTE


@dataclass(frozen=True, slots=True)
class Answer:
    request: str
    ok: bool
    message: str
