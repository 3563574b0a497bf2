"""When a pool's playbook runs, and on which hosts. A run takes minutes and restarts the scheduler, so runs are few."""

from collections.abc import Iterator

from controller.model.actions import Configure
from controller.model.cloud import WorkerState
from controller.model.cluster import NodeState
from controller.model.phase import Phase
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput, PoolInput
from controller.state.lifecycle import LEAVING
from controller.state.roster import Member

# A run that only removes gone workers from the playbook's files waits until the queue has been empty for this long.
CLEAN_UP_AFTER = 30 * MINUTE


def playbook_runs(inputs: PlanInput) -> Iterator[Configure]:
    """Yields first the run for the worker that has waited longest, so that a busy pool cannot keep the lane."""

    def waiting_since(pool: PoolInput) -> float:
        members = inputs.roster.members_of(pool.name)
        return min((each.record.since for each in members if needs_run_to_join(each, inputs)), default=inputs.now)

    snapshot = inputs.snapshot
    if inputs.state.paused or snapshot.playbook_is_running:
        return
    for pool in sorted(inputs.pools.values(), key=waiting_since) if len(inputs.pools) > 1 else inputs.pools.values():
        if not (pool.spec.configures and pool.cloud.fresh):
            continue
        if snapshot.cluster.fresh and _is_due(pool, inputs):
            yield Configure(_hosts(pool, inputs), pool.cloud.view.revision, pool=pool.name)
        elif snapshot.cluster.problem and pool.state.playbook.unfinished:
            # The unfinished run may be why the scheduler is down.
            yield Configure(_all_known_hosts(pool, inputs), pool.cloud.view.revision, pool=pool.name)


def is_asked_for(pool: str, inputs: PlanInput) -> bool:
    return any(pool in progress.awaited_runs for progress in inputs.state.requests.values())


def needs_run_to_join(member: Member, inputs: PlanInput) -> bool:
    record = member.record
    return member.awaits_playbook and not (record.health.fault or record.removal.requested or _goes(member, inputs))


def _goes(member: Member, inputs: PlanInput) -> bool:
    return inputs.stopping or inputs.must_empty(member)


def _is_due(pool: PoolInput, inputs: PlanInput) -> bool:
    playbook, members = pool.state.playbook, inputs.roster.members_of(pool.name)
    outdated = playbook.unfinished or pool.cloud.view.revision != playbook.revision or _clean_up_is_due(members, inputs)
    return outdated or is_asked_for(pool.name, inputs) or any(needs_run_to_join(member, inputs) for member in members)


def _hosts(pool: PoolInput, inputs: PlanInput) -> frozenset[str]:
    """The hosts of a run. Leaving one out can remove its node, jobs or not, so nodes outside the pool stay in."""
    roster = inputs.roster
    hosts = {member.name for member in roster.members if _belongs_in_run(member, pool.name, inputs)}
    hosts |= {worker.name for worker in roster.ignored} | set(inputs.policy.ignore_workers)
    hosts |= {node.name for node in roster.others if node.state is NodeState.UP or node.busy}
    # A job may run on a node that the scheduler does not show.
    return frozenset(hosts | (roster.jobs_on.keys() - {member.record.node for member in roster.members}))


def _all_known_hosts(pool: PoolInput, inputs: PlanInput) -> frozenset[str]:
    """The hosts of a run without a view of the scheduler. Not knowing who is busy, we leave nobody out."""
    present = (member for member in inputs.roster.members if member.record.phase is not Phase.GONE)
    known = {member.name for member in present if member.record.joined or _may_join(member, pool.name)}
    known |= {worker.name for worker in inputs.roster.ignored}
    return pool.state.playbook.hosts | known


def _belongs_in_run(member: Member, pool: str, inputs: PlanInput) -> bool:
    record, node = member.record, member.node
    if member.busy or (node is not None and not node.drain and (record.phase is not Phase.GONE or member.responds)):
        return True
    # Such a worker may be deleted in this very pass, and must not join while that is under way.
    if record.phase in LEAVING or record.health.fault or record.removal.requested:
        return False
    return record.joined or (_may_join(member, pool) and not _goes(member, inputs))


def _may_join(member: Member, pool: str) -> bool:
    return member.record.pool == pool and member.cloud_state is WorkerState.ACTIVE


def _clean_up_is_due(members: list[Member], inputs: PlanInput) -> bool:
    gone = [member for member in members if member.record.phase is Phase.GONE]
    if not any(m.record.joining.in_playbook and not _belongs_in_run(m, m.record.pool, inputs) for m in gone):
        return False
    if inputs.stopping:
        return len(gone) == len(members)
    empty_since = inputs.state.queue_empty_since
    return empty_since is not None and inputs.deadlines.passed_or_add(empty_since + CLEAN_UP_AFTER)
