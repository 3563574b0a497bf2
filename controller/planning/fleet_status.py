"""What follows from the fleet status for the queues, the warm pools and the status itself."""

from collections.abc import Iterator

from controller.model.actions import Configure, SetQueues, TendWarmPool
from controller.model.cloud import WarmPoolGoal
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.status import FleetFact, FleetStatus, next_status
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput, PoolInput
from controller.state.backoff import retry_key
from controller.state.listing import SECOND_LISTING_AFTER


def queue_steps(inputs: PlanInput) -> Iterator[SetQueues]:
    """Closes the queues for a stop, and reopens ours afterwards. That needs no cloud, so it works in an outage too."""
    state, queues = inputs.state, inputs.cluster.queues
    if not inputs.snapshot.cluster.fresh or state.paused:
        return
    if to_close := tuple(q.name for q in queues if q.open and (inputs.stopping or q.name in state.admin_closed_queues)):
        yield SetQueues(to_close, open=False)
    to_open = tuple(q.name for q in queues if not q.open and q.name in state.closed_queues)
    if to_open and not inputs.stopping:
        yield SetQueues(to_open, open=True)


def warm_pool_steps(inputs: PlanInput) -> Iterator[TendWarmPool]:
    """Tends the warm pools, also in a pause or without the scheduler: a machine is paid for until it is stopped."""
    cluster = inputs.snapshot.cluster
    # The cloud may answer first at a start. A call to hold the pool would then put off filling it for a minute.
    if cluster.read_at is None and cluster.problem is None:
        return
    for pool in inputs.pools.values():
        if pool.spec.has_warm_pool and pool.cloud.fresh:
            goal = _warm_pool_goal(pool, inputs)
            must_empty = goal is WarmPoolGoal.EMPTY and not pool.state.warm_pool_emptied
            if must_empty or inputs.deadlines.passed_or_add(pool.state.warm_pool_tended_at + MINUTE):
                yield TendWarmPool(goal, pool=pool.name)


def _warm_pool_goal(pool: PoolInput, inputs: PlanInput) -> WarmPoolGoal:
    if not pool.may_act:
        return WarmPoolGoal.HOLD
    if inputs.stopping:
        return WarmPoolGoal.EMPTY
    return WarmPoolGoal.HOLD if pool.protected or inputs.spent_budget else WarmPoolGoal.FILL


def following_status(inputs: PlanInput) -> FleetStatus | None:
    state, snapshot = inputs.state, inputs.snapshot
    facts = set()
    if inputs.protected:
        facts.add(FleetFact.TOO_MANY_BOOT_FAILURES)
    if snapshot.cluster.fresh and not state.closed_queues and not state.paused:
        facts.add(FleetFact.QUEUES_REOPENED)
    if any(m.record.phase is not Phase.GONE and inputs.pool_of(m).cloud.fresh for m in inputs.roster.members):
        facts.add(FleetFact.STRAY_WORKER)
    elif inputs.stopping and _nothing_is_left(inputs):
        facts.add(FleetFact.NOTHING_LEFT)
    return next_status(snapshot.fleet.status, facts)


def _nothing_is_left(inputs: PlanInput) -> bool:
    return (
        all(map(inputs.snapshot.is_fresh, inputs.pools))
        and inputs.state.pools.keys() == inputs.pools.keys()
        and not (inputs.state.pending_launches or inputs.snapshot.under_way)
        and not any(queue.open for queue in inputs.cluster.queues)
        and not any(_awaits_clean_up(pool, inputs) for pool in inputs.pools.values())
        and all(pool.state.warm_pool_emptied for pool in inputs.pools.values() if pool.spec.has_warm_pool)
        and all(member.record.removal.surely_gone for member in inputs.roster.members)
        and all(_is_listed_twice(pool, inputs) for pool in inputs.pools.values())
    )


def _is_listed_twice(pool: PoolInput, inputs: PlanInput) -> bool:
    """A single listing can omit workers, and after the loss of the journal no record would miss them."""
    if (pool.cloud.read_at or 0) >= (pool.cloud.good_since or 0) + SECOND_LISTING_AFTER:
        return True
    # A listing that shows no change begins no pass.
    inputs.deadlines.add(inputs.now + SECOND_LISTING_AFTER)
    return False


def _awaits_clean_up(pool: PoolInput, inputs: PlanInput) -> bool:
    """Whether a node of ours is yet to be removed.

    One in the scheduler's own configuration goes only with a playbook run. It is drained and costs nothing, so a stop
    does not wait for it if there is no playbook, the playbook fails, or a run has left it there.
    """
    playbook_works = pool.spec.configures and retry_key(Configure.kind, pool.name) not in inputs.state.retries
    nodes = [(m.node, m.record.joining.in_playbook) for m in inputs.roster.members_of(pool.name) if m.node]
    nodes += [(node, True) for node in inputs.roster.others if node.drain is Drain.OURS]
    return any(node.removable or (in_playbook and playbook_works) for node, in_playbook in nodes)
