"""Decides whether the clouds may be read less often, because no decision waits for news from them."""

from collections.abc import Mapping, Sequence

from controller.model.cloud import WorkerState
from controller.model.phase import Phase
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason, NodeReason
from controller.model.status import FleetStatus
from controller.planning.inputs import PlanInput
from controller.planning.scale_down.decisions import WorkerDecision
from controller.planning.scale_up.reserve import Reserve
from controller.planning.scale_up.scaling import Scaling
from controller.state.roster import Member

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
        JobReason.SPENDING_LIMIT,
        JobReason.FLEET_STOPPED,
        JobReason.PROTECTED,
        JobReason.PAUSED,
    }
)


def is_steady(
    inputs: PlanInput,
    jobs: Sequence[JobVerdict],
    scaling: Scaling,
    decisions: Mapping[str, WorkerDecision],
    reserve: Reserve,
) -> bool:
    snapshot = inputs.snapshot
    return (
        snapshot.fleet.status in _STEADY_STATUSES
        and not (snapshot.under_way or snapshot.requests or inputs.state.pending_launches)
        and all(verdict.reason in _NOT_UP_TO_THE_CLOUD for verdict in jobs)
        and all(_is_settled(member) for member in inputs.roster.members)
        and (inputs.stopping or not _lacks_reserve(scaling, decisions, reserve))
    )


def _is_settled(member: Member) -> bool:
    if member.record.phase is Phase.GONE:
        return member.record.removal.surely_gone
    at_work = member.record.phase in (Phase.READY, Phase.DRAINING)
    return at_work and member.cloud_state is WorkerState.ACTIVE and member.responds


def _lacks_reserve(scaling: Scaling, decisions: Mapping[str, WorkerDecision], reserve: Reserve) -> bool:
    """Whether the minimum or the spares are short of workers, and so may wait for the cloud's quota, as jobs do."""
    workers = sum(bin.offering is not None for bin in scaling.bins)
    spares = sum(decision.reason is NodeReason.SPARE for decision in decisions.values())
    return workers < reserve.minimum or spares < reserve.spares
