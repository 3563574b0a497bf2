"""Whether the cloud may be read less often, because no decision waits for news from it."""

from collections.abc import Mapping, Sequence

from controller.model.actions import Action
from controller.model.cloud import WorkerState
from controller.model.phase import Phase
from controller.model.reasons import JobReason, NodeReason
from controller.model.status import FleetStatus
from controller.planning.removal import Fate
from controller.planning.reserve import Reserve
from controller.planning.scaling import Scaling
from controller.planning.situation import Situation
from controller.roster import Member

_STEADY_STATUSES = frozenset({FleetStatus.RUNNING, FleetStatus.STOPPED, FleetStatus.PROTECTED})
_NOT_UP_TO_THE_CLOUD = frozenset(
    {
        JobReason.HELD,
        JobReason.DEFERRED,
        JobReason.DEPENDENCY,
        JobReason.THROTTLED,
        JobReason.QUEUE_CLOSED,
        JobReason.BLOCKED,
        JobReason.NOT_STARTING,
        JobReason.NAMED_NODE,
        JobReason.LIMIT,
        JobReason.BUDGET,
        JobReason.FLEET_STOPPED,
        JobReason.PROTECTED,
        JobReason.PAUSED,
    }
)


def is_steady(
    situation: Situation, actions: Sequence[Action], scaling: Scaling, fates: Mapping[str, Fate], reserve: Reserve
) -> bool:
    snapshot = situation.snapshot
    return (
        snapshot.fleet.status in _STEADY_STATUSES
        and not (actions or snapshot.under_way or snapshot.requests or situation.memory.intents)
        and all(verdict.reason in _NOT_UP_TO_THE_CLOUD for verdict in scaling.jobs)
        and all(_is_settled(member) for member in situation.roster.members)
        and (situation.stopping or not _lacks_reserve(scaling, fates, reserve))
    )


def _is_settled(member: Member) -> bool:
    if member.record.phase is Phase.GONE:
        return True
    at_work = member.record.phase in (Phase.READY, Phase.DRAINING)
    return at_work and member.state is WorkerState.ACTIVE and member.responds


def _lacks_reserve(scaling: Scaling, fates: Mapping[str, Fate], reserve: Reserve) -> bool:
    """The minimum and the spares may be waiting for the cloud's quota, as jobs do."""
    workers = sum(room.offer is not None for room in scaling.rooms)
    spares = sum(fate.reason is NodeReason.SPARE for fate in fates.values())
    return workers < reserve.minimum or spares < reserve.spares
