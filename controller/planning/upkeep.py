"""What follows from the fleet status for the queues, the warm pool and the status itself."""

from collections.abc import Iterator

from controller.fleet import Fact, next_status
from controller.model.actions import Action, Configure, Park, SetQueues
from controller.model.cloud import PoolGoal
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.status import FleetStatus
from controller.planning.limits import budget_left
from controller.planning.situation import Situation
from controller.units import MINUTE

SECOND_LISTING_AFTER = 5


def queue_steps(situation: Situation) -> Iterator[Action]:
    """They need no view of the cloud, so a stop takes hold during an outage of the cloud too."""
    memory = situation.memory
    if not situation.snapshot.cluster.fresh or memory.paused:
        return
    queues = situation.cluster.queues
    if reopened := tuple(
        q.name for q in queues if q.open and (situation.stopping or q.name in memory.admin_closed_queues)
    ):
        yield SetQueues(reopened, open=False)
    if not situation.stopping and (
        ours := tuple(q.name for q in queues if not q.open and q.name in memory.closed_queues)
    ):
        yield SetQueues(ours, open=True)


def pool_steps(situation: Situation) -> Iterator[Park]:
    """Also in a pause and without the scheduler: a machine that warms up is paid for, unseen, until it is stopped."""
    memory, snapshot = situation.memory, situation.snapshot
    if not (snapshot.abilities.parks and snapshot.cloud.fresh) or snapshot.on_request_only:
        return
    goal = _pool_goal(situation)
    if (goal is PoolGoal.EMPTY and not memory.pool_emptied) or situation.reached(memory.pool_tended_at + MINUTE):
        yield Park(goal)


def _pool_goal(situation: Situation) -> PoolGoal:
    if not situation.may_act:
        return PoolGoal.HOLD
    if situation.stopping:
        return PoolGoal.EMPTY
    return PoolGoal.HOLD if situation.protected or budget_left(situation) == 0 else PoolGoal.FILL


def following_status(situation: Situation) -> FleetStatus | None:
    memory, snapshot = situation.memory, situation.snapshot
    facts = set()
    if situation.protected:
        facts.add(Fact.TOO_MANY_BOOT_FAILURES)
    if snapshot.cluster.fresh and not memory.closed_queues and not memory.paused:
        facts.add(Fact.QUEUES_REOPENED)
    if snapshot.cloud.fresh and any(member.record.phase is not Phase.GONE for member in situation.roster.members):
        facts.add(Fact.STRAY_WORKER)
    elif situation.stopping and _is_swept(situation):
        facts.add(Fact.NOTHING_LEFT)
    return next_status(snapshot.fleet.status, facts)


def _is_swept(situation: Situation) -> bool:
    memory, snapshot = situation.memory, situation.snapshot
    return (
        snapshot.sighted
        and not (memory.intents or snapshot.under_way)
        and not any(queue.open for queue in situation.cluster.queues)
        and not _awaits_clean_up(situation)
        and (memory.pool_emptied or not snapshot.abilities.parks)
        and _stay_unlisted(situation)
    )


def _awaits_clean_up(situation: Situation) -> bool:
    """Whether a node of ours is yet to be removed.

    One in the scheduler's own configuration goes only with a playbook run. It is drained and costs nothing, so a stop
    does not wait for it if there is no playbook, the playbook fails, or a run has left it there.
    """
    roster = situation.roster
    playbook_works = situation.snapshot.abilities.configures and Configure.__name__ not in situation.memory.retries
    nodes = [(member.node, member.record.in_playbook) for member in roster.members if member.node]
    nodes += [(node, True) for node in roster.others if node.drain is Drain.OURS]
    return any(node.removable or (in_playbook and playbook_works) for node, in_playbook in nodes)


def _stay_unlisted(situation: Situation) -> bool:
    """One listing can lack a worker that is still being deleted, so a later one has to agree."""
    due = max((member.record.since + SECOND_LISTING_AFTER for member in situation.roster.members), default=0)
    if (situation.snapshot.cloud.read_at or 0) >= due:
        return True
    # A listing that shows no change begins no pass.
    situation.wake_at(max(due, situation.now) + 1)
    return False
