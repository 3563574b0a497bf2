"""The stages of a worker's life. `controller.state.lifecycle` has the moves between them."""

from enum import StrEnum, auto


class Phase(StrEnum):
    REQUESTED = auto()
    BOOTING = auto()
    CONFIGURING = auto()
    READY = auto()
    DRAINING = auto()
    DELETING = auto()
    GONE = auto()
