"""A worker's state machine: one table each for its phase, its join stage and its condition.

A trigger that a row does not list leaves the worker in that state. Until the cloud lists a worker, there is only its
`PendingLaunch`.
"""

from dataclasses import replace
from enum import Enum, auto

from controller.model.phase import Phase
from controller.state.timers import Timer, Timestamp
from controller.state.worker_record import Condition, Health, JoinStage, WorkerRecord


class Trigger(Enum):
    BOOTED = auto()
    PLAYBOOK_SUCCEEDED = auto()
    NODE_SERVING = auto()
    NODE_DRAINED = auto()
    NODE_ADMITTED = auto()
    LOOKS_HEALTHY = auto()
    LOOKS_UNHEALTHY = auto()
    LOOKS_LOST = auto()
    LOSS_CONFIRMED = auto()
    DELETE_CLAIMED = auto()
    VANISHED = auto()
    RELISTED = auto()


_WORKS = {Trigger.NODE_SERVING: Phase.READY, Trigger.NODE_DRAINED: Phase.DRAINING}
_LEAVES = {Trigger.DELETE_CLAIMED: Phase.DELETING, Trigger.VANISHED: Phase.GONE}
# Nothing leads from DELETING back to work.
_PHASES = {
    Phase.BOOTING: {Trigger.BOOTED: Phase.CONFIGURING, **_WORKS, **_LEAVES},
    Phase.CONFIGURING: {**_WORKS, **_LEAVES},
    Phase.READY: {Trigger.NODE_DRAINED: Phase.DRAINING, **_LEAVES},
    Phase.DRAINING: {Trigger.NODE_SERVING: Phase.READY, **_LEAVES},
    Phase.DELETING: {Trigger.VANISHED: Phase.GONE},
    Phase.GONE: {Trigger.RELISTED: Phase.DELETING},
}

_JOINS = dict.fromkeys(_WORKS, JoinStage.JOINED)
_JOIN_STAGES = {
    JoinStage.WAITING: {Trigger.PLAYBOOK_SUCCEEDED: JoinStage.CONFIGURED, **_JOINS},
    JoinStage.CONFIGURED: _JOINS,
    JoinStage.JOINED: {Trigger.NODE_ADMITTED: JoinStage.ADMITTED},
    JoinStage.ADMITTED: {},
}

_REAPPEARS = {Trigger.LOOKS_HEALTHY: Condition.HEALTHY, Trigger.LOOKS_UNHEALTHY: Condition.UNHEALTHY}
_CONDITIONS = {
    Condition.HEALTHY: {Trigger.LOOKS_UNHEALTHY: Condition.UNHEALTHY, Trigger.LOOKS_LOST: Condition.LOST},
    Condition.UNHEALTHY: {Trigger.LOOKS_HEALTHY: Condition.HEALTHY, Trigger.LOOKS_LOST: Condition.LOST},
    Condition.LOST: {Trigger.LOSS_CONFIRMED: Condition.DEAD, **_REAPPEARS},
    Condition.DEAD: _REAPPEARS,
}

ARRIVING = frozenset({Phase.BOOTING, Phase.CONFIGURING})
LEAVING = frozenset({Phase.DELETING, Phase.GONE})


def advance(record: WorkerRecord, trigger: Trigger, now: float) -> WorkerRecord:
    if phase := _PHASES[record.phase].get(trigger):
        record = replace(record, phase=phase, since=Timestamp(now))
    if stage := _JOIN_STAGES[record.joining.stage].get(trigger):
        record = replace(record, joining=replace(record.joining, stage=stage))
    if condition := _CONDITIONS[record.health.condition].get(trigger):
        record = replace(record, health=_enter(condition, record.health, Timer(now)))
    return record


def _enter(condition: Condition, health: Health, now: Timer) -> Health:
    """Starts and stops the timers that go with the new condition."""
    if condition is Condition.HEALTHY:
        return Health(fault=health.fault, failed_at=health.failed_at)
    unhealthy_since = now if health.condition is Condition.HEALTHY else health.unhealthy_since
    lost_since = {Condition.LOST: now, Condition.DEAD: health.lost_since}.get(condition)
    return replace(health, condition=condition, unhealthy_since=unhealthy_since, lost_since=lost_since)
