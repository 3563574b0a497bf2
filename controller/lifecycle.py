"""A worker's life, as one table. Before its first listing, a worker is only part of an intent."""

from dataclasses import replace
from enum import Enum, auto

from controller.model.memory import WorkerRecord
from controller.model.phase import Phase


class Sign(Enum):
    BOOTED = auto()
    SERVING = auto()
    DRAINED = auto()
    DELETE_CLAIMED = auto()
    VANISHED = auto()
    RELISTED = auto()


_JOINS = {Sign.SERVING: Phase.READY, Sign.DRAINED: Phase.DRAINING}
_LEAVES = {Sign.DELETE_CLAIMED: Phase.DELETING, Sign.VANISHED: Phase.GONE}

# A sign that a row lacks changes nothing. So nothing leads from DELETING back to work.
_MOVES = {
    Phase.BOOTING: {Sign.BOOTED: Phase.CONFIGURING, **_JOINS, **_LEAVES},
    Phase.CONFIGURING: {**_JOINS, **_LEAVES},
    Phase.READY: {Sign.DRAINED: Phase.DRAINING, **_LEAVES},
    Phase.DRAINING: {Sign.SERVING: Phase.READY, **_LEAVES},
    Phase.DELETING: {Sign.VANISHED: Phase.GONE},
    Phase.GONE: {Sign.RELISTED: Phase.DELETING},
}

ARRIVING = frozenset({Phase.BOOTING, Phase.CONFIGURING})
LEAVING = frozenset({Phase.DELETING, Phase.GONE})


def advance(record: WorkerRecord, sign: Sign, now: float) -> WorkerRecord:
    phase = _MOVES[record.phase].get(sign)
    return record if phase is None else replace(record, phase=phase, since=now)
