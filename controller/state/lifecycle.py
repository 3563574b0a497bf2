"""A worker's life, as one table. Before its first listing, a worker is only part of an intent."""

from dataclasses import replace
from enum import Enum, auto

from controller.model.phase import Phase
from controller.state.records import WorkerRecord


class Trigger(Enum):
    BOOTED = auto()
    SERVING = auto()
    DRAINED = auto()
    DELETE_CLAIMED = auto()
    VANISHED = auto()
    RELISTED = auto()


_JOINS = {Trigger.SERVING: Phase.READY, Trigger.DRAINED: Phase.DRAINING}
_LEAVES = {Trigger.DELETE_CLAIMED: Phase.DELETING, Trigger.VANISHED: Phase.GONE}

# A sign that a row lacks changes nothing. So nothing leads from DELETING back to work.
_MOVES = {
    Phase.BOOTING: {Trigger.BOOTED: Phase.CONFIGURING, **_JOINS, **_LEAVES},
    Phase.CONFIGURING: {**_JOINS, **_LEAVES},
    Phase.READY: {Trigger.DRAINED: Phase.DRAINING, **_LEAVES},
    Phase.DRAINING: {Trigger.SERVING: Phase.READY, **_LEAVES},
    Phase.DELETING: {Trigger.VANISHED: Phase.GONE},
    Phase.GONE: {Trigger.RELISTED: Phase.DELETING},
}

ARRIVING = frozenset({Phase.BOOTING, Phase.CONFIGURING})
LEAVING = frozenset({Phase.DELETING, Phase.GONE})


def advance(record: WorkerRecord, trigger: Trigger, now: float) -> WorkerRecord:
    phase = _MOVES[record.phase].get(trigger)
    return record if phase is None else replace(record, phase=phase, since=now)
