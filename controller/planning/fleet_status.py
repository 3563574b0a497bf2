"""What follows from the fleet status for the queues, the warm pool and the status itself."""

from collections.abc import Iterator

from controller.model.actions import Action, Configure, Park, SetQueues
from controller.model.cloud import WarmPoolGoal
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.status import Fact, FleetStatus, next_status
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.limits import budget_left

SECOND_LISTING_AFTER = 5


def queue_steps(inputs: PlanInput) -> Iterator[Action]:
    """They need no view of the cloud, so a stop takes hold during an outage of the cloud too."""
    state = inputs.state
    if not inputs.snapshot.cluster.fresh or state.paused:
        return
    queues = inputs.cluster.queues
    if reopened := tuple(q.name for q in queues if q.open and (inputs.stopping or q.name in state.admin_closed_queues)):
        yield SetQueues(reopened, open=False)
    if not inputs.stopping and (ours := tuple(q.name for q in queues if not q.open and q.name in state.closed_queues)):
        yield SetQueues(ours, open=True)


def pool_steps(inputs: PlanInput) -> Iterator[Park]:
    """Also in a pause and without the scheduler: a machine that warms up is paid for, unseen, until it is stopped."""
    state, snapshot = inputs.state, inputs.snapshot
    if not (snapshot.abilities.parks and snapshot.cloud.fresh) or snapshot.on_request_only:
        return
    goal = _pool_goal(inputs)
    if (goal is WarmPoolGoal.EMPTY and not state.pool_emptied) or inputs.reached(state.pool_tended_at + MINUTE):
        yield Park(goal)


def _pool_goal(inputs: PlanInput) -> WarmPoolGoal:
    if not inputs.may_act:
        return WarmPoolGoal.HOLD
    if inputs.stopping:
        return WarmPoolGoal.EMPTY
    return WarmPoolGoal.HOLD if inputs.protected or budget_left(inputs) == 0 else WarmPoolGoal.FILL


def following_status(inputs: PlanInput) -> FleetStatus | None:
    state, snapshot = inputs.state, inputs.snapshot
    facts = set()
    if inputs.protected:
        facts.add(Fact.TOO_MANY_BOOT_FAILURES)
    if snapshot.cluster.fresh and not state.closed_queues and not state.paused:
        facts.add(Fact.QUEUES_REOPENED)
    if snapshot.cloud.fresh and any(member.record.phase is not Phase.GONE for member in inputs.roster.members):
        facts.add(Fact.STRAY_WORKER)
    elif inputs.stopping and _is_swept(inputs):
        facts.add(Fact.NOTHING_LEFT)
    return next_status(snapshot.fleet.status, facts)


def _is_swept(inputs: PlanInput) -> bool:
    state, snapshot = inputs.state, inputs.snapshot
    return (
        snapshot.fresh
        and not (state.intents or snapshot.under_way)
        and not any(queue.open for queue in inputs.cluster.queues)
        and not _awaits_clean_up(inputs)
        and (state.pool_emptied or not snapshot.abilities.parks)
        and _stay_unlisted(inputs)
    )


def _awaits_clean_up(inputs: PlanInput) -> bool:
    """Whether a node of ours is yet to be removed.

    One in the scheduler's own configuration goes only with a playbook run. It is drained and costs nothing, so a stop
    does not wait for it if there is no playbook, the playbook fails, or a run has left it there.
    """
    roster = inputs.roster
    playbook_works = inputs.snapshot.abilities.configures and Configure.__name__ not in inputs.state.retries
    nodes = [(member.node, member.record.in_playbook) for member in roster.members if member.node]
    nodes += [(node, True) for node in roster.others if node.drain is Drain.OURS]
    return any(node.removable or (in_playbook and playbook_works) for node, in_playbook in nodes)


def _stay_unlisted(inputs: PlanInput) -> bool:
    """One listing can lack a worker that is still being deleted, so a later one has to agree."""
    due = max((member.record.since + SECOND_LISTING_AFTER for member in inputs.roster.members), default=0)
    if (inputs.snapshot.cloud.read_at or 0) >= due:
        return True
    # A listing that shows no change begins no pass.
    inputs.wake_at(max(due, inputs.now) + 1)
    return False
