"""Moves each worker through its lifecycle by what the cloud and the scheduler show of it."""

from dataclasses import replace

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, NodeState
from controller.model.phase import Phase
from controller.model.pools import OfferingId, PoolSpec
from controller.model.snapshot import Snapshot
from controller.model.status import STOP_STATUSES, FleetStatus
from controller.model.units import DAY, MINUTE
from controller.policy import Policy
from controller.state.backoff import without
from controller.state.changes import updated
from controller.state.health import check_health
from controller.state.interruptions import learn_from_spot_worker
from controller.state.lifecycle import ARRIVING, LEAVING, Trigger, advance
from controller.state.probation import judge
from controller.state.records import NodeTemplate, PoolState, State
from controller.state.roster import Member, build_roster
from controller.state.sizes import correct_old_sizes
from controller.state.timers import Timer, Timestamp
from controller.state.worker_record import Joining, JoinStage, WorkerRecord

# A gone worker's record stays this long, because a listing from a lagging replica can show the worker again.
GONE_IS_REMEMBERED = 5 * MINUTE
NEWEST_BOOT_WEIGHT = 0.3


def update_workers(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    """Updates the workers of every fresh pool."""
    roster = build_roster(snapshot, state, policy.ignore_workers)
    for name in filter(snapshot.is_fresh, snapshot.pools):
        members = roster.members_of(name)
        state = correct_old_sizes(state, name, members, policy)
        state = state.with_pool(name, _update_pool(state, name, members, snapshot, policy, now))
    others = roster.others if all(map(snapshot.is_fresh, snapshot.pools)) else []
    leftovers = [n.name for n in others if n.drain is Drain.OURS and not (n.busy or n.state is NodeState.UP)]
    return _with_leftover_nodes(state, leftovers, snapshot, Timestamp(now)) if leftovers else state


def _update_pool(
    state: State, name: str, members: list[Member], snapshot: Snapshot, policy: Policy, now: float
) -> PoolState:
    pool, spec = state.pools[name], snapshot.pools[name]
    elapsed = now - state.at if pool.watching and state.at is not None else 0
    earlier = [member.record for member in members]
    for member, before in zip(members, earlier, strict=True):
        member.record = _tie_to_node(member, spec)
        if excused := _excused_delay(member, spec, snapshot, elapsed):
            deadline = Timer(min(before.joining.deadline + excused, now + policy.boot_timeout))
            member.record = replace(member.record, joining=replace(member.record.joining, deadline=deadline))
        member.record = _advance_phase(member, now)
        member.record = _update_idle_timer(member, now)
        if member.worker and member.worker.reclaimed:
            member.record = updated(member.record, reclaimed=True)
        if before.joined and member.busy:
            member.record = member.record.without_purpose()
        if member.record.phase is not before.phase and pool.watching and not before.adopted:
            pool = _learn_boot_times(pool, member.record, before, policy, now)
        if member.record.joined and not before.joined:
            member.record = _just_joined(member.record, policy, now)
            pool = _learn_from_join(pool, member, before, snapshot, now)
    if not state.paused:
        check_health(members, policy, now)
    protected = pool.protected or snapshot.fleet.status is FleetStatus.PROTECTED
    for member, before in zip(members, earlier, strict=True):
        pool = judge(pool, member, before, policy, now, protected=protected)
        pool = learn_from_spot_worker(pool, member.record, before, now)

    records = {member.name: member.record for member in members if not _may_be_dropped(member, spec, now)}
    # A flavor that once came out too small must get another chance, in case the cluster has been put right.
    present = {record.flavor for record in records.values()}
    templates = {flavor: t for flavor, t in pool.node_templates.items() if flavor in present or now < t.seen_at + DAY}
    return updated(pool, workers=records, node_templates=templates)


def _with_leftover_nodes(state: State, nodes: list[str], snapshot: Snapshot, now: Timestamp) -> State:
    """Records silent nodes with our drain but no worker as `GONE`, so that they are cleaned up after a lost journal."""
    name = max(snapshot.pools, key=lambda name: snapshot.pools[name].configures)
    joining = Joining(Timer(now), in_playbook=True, judged=True)
    gone = {node: WorkerRecord(node, OfferingId(name, ""), Phase.GONE, now, now, joining, node=node) for node in nodes}
    return state.with_pool(name, replace(state.pools[name], workers={**state.pools[name].workers, **gone}))


def _tie_to_node(member: Member, spec: PoolSpec) -> WorkerRecord:
    record, node = member.record, member.node
    if node is not None and node.name != record.node:
        record = replace(record, node=node.name)
    taken_over = member.cloud_state is WorkerState.ACTIVE and not spec.configures
    harmless = node is None or not (member.responds or node.drain or member.busy)
    if record.joining.inherited_node and (taken_over or harmless):
        record = replace(record, joining=replace(record.joining, inherited_node=False))
    if node is None and record.removal.forgotten_at is not None and not record.health.lost_a_job:
        # A restart can bring the node back from the scheduler's configuration, and then it must be forgotten at once.
        record = replace(record, removal=replace(record.removal, forgotten_at=None))
    return record


def _excused_delay(member: Member, spec: PoolSpec, snapshot: Snapshot, elapsed: float) -> float:
    """How long an arriving worker's deadline has stood still: it waits for our playbook, or its state is unknown."""
    record = member.record
    if spec.configures and member.awaits_playbook:
        return elapsed
    unwanted = record.removal.requested or snapshot.fleet.status in STOP_STATUSES
    unknown = record.phase in ARRIVING and member.cloud_state is WorkerState.UNKNOWN and not unwanted
    # While the state is unknown, passes are a minute apart. Before a longer gap, it was still known.
    return min(elapsed, MINUTE + 1) if unknown else 0


def _advance_phase(member: Member, now: float) -> WorkerRecord:
    record, node = member.record, member.node
    deleted = record.removal.delete_accepted or (record.phase is Phase.DELETING and not member.responds)
    if member.worker is None and deleted:
        return advance(record, Trigger.VANISHED, now)
    if record.phase in LEAVING:
        return record
    # A node that the scheduler drains as soon as it registers, as for too little memory, has not joined.
    invalid = node is not None and node.drain is Drain.SCHEDULER and not member.busy
    if node is not None and (record.joined or (member.responds and not record.joining.inherited_node and not invalid)):
        return advance(record, Trigger.NODE_DRAINED if node.drain else Trigger.NODE_SERVING, now)
    return advance(record, Trigger.BOOTED, now) if member.cloud_state is WorkerState.ACTIVE else record


def _update_idle_timer(member: Member, now: float) -> WorkerRecord:
    record, node = member.record, member.node
    idle = record.phase in (Phase.READY, Phase.DRAINING) and node is not None and not (member.busy or node.reserved)
    if idle == (record.removal.idle_since is not None):
        return record
    return replace(record, removal=replace(record.removal, idle_since=Timer(now) if idle else None))


def _just_joined(record: WorkerRecord, policy: Policy, now: float) -> WorkerRecord:
    """A worker that a person added stays for `keep_added`, counted from the moment that it can first take a job."""
    removal = record.removal
    if record.adopted or record.request:
        removal = replace(removal, keep_until=Timestamp(max(removal.keep_until or 0, now + policy.keep_added)))
    return replace(record, joining=replace(record.joining, in_playbook=True), removal=removal)


def _learn_boot_times(
    pool: PoolState, record: WorkerRecord, before: WorkerRecord, policy: Policy, now: float
) -> PoolState:
    def average(known: float | None, seconds: float) -> float:
        seconds = min(seconds, policy.boot_timeout)
        return seconds if known is None else known + NEWEST_BOOT_WEIGHT * (seconds - known)

    boot_seconds = average(pool.boot_seconds, now - record.requested_at)
    if record.phase is Phase.CONFIGURING:
        return replace(pool, boot_seconds=boot_seconds)
    if before.joined or not record.joined:
        return pool
    if before.phase is Phase.CONFIGURING and pool.boot_seconds is not None:
        return replace(pool, join_seconds=average(pool.join_seconds, now - before.since))
    # A worker that joins by itself can skip CONFIGURING, and then the whole time was its boot.
    return replace(pool, boot_seconds=boot_seconds, join_seconds=average(pool.join_seconds, 0))


def _learn_from_join(
    pool: PoolState, member: Member, before: WorkerRecord, snapshot: Snapshot, now: float
) -> PoolState:
    """A worker that has joined shows what its flavor's nodes are like, and that the flavor can be had."""
    node, flavor = member.node, before.flavor
    if node and (not before.joining.inherited_node or before.joining.stage is JoinStage.CONFIGURED):
        others = snapshot.cluster.view.queue_names - node.queues
        traits = node.size, node.queues, node.features, node.gpu_type
        seen = NodeTemplate(*traits, Timestamp(now), others, excludes_reserved=True)
        seen = replace(seen, topology=node.topology, for_system=node.for_system)
        pool = replace(pool, node_templates={**pool.node_templates, flavor: seen})
    return replace(pool, largest_launch=without(pool.largest_launch, flavor))


def _may_be_dropped(member: Member, spec: PoolSpec, now: float) -> bool:
    """Whether nothing is left of a gone worker in the scheduler or in the playbook's files."""
    record = member.record
    has_traces = member.node is not None or member.jobs or (record.joining.in_playbook and spec.configures)
    return record.phase is Phase.GONE and not has_traces and now >= record.since + GONE_IS_REMEMBERED
