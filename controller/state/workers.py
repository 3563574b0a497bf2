"""Moves each worker along its life by what the cloud and the scheduler show of it."""

from collections.abc import Mapping
from dataclasses import replace

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, NodeState
from controller.model.phase import Phase
from controller.model.snapshot import Snapshot
from controller.model.status import STOP_STATUSES, FleetStatus
from controller.model.units import DAY, MINUTE
from controller.policy import Policy
from controller.state import health
from controller.state.backoff import without
from controller.state.lifecycle import ARRIVING, LEAVING, Trigger, advance
from controller.state.records import Backoff, NodeShape, State, WorkerRecord
from controller.state.roster import Member, build_roster
from controller.state.sizes import correct_old_sizes

# A listing from a lagging replica can show a deleted worker again.
GONE_IS_REMEMBERED = 5 * MINUTE
NEWEST_BOOT_WEIGHT = 0.3


def follow(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    roster = build_roster(snapshot, state.workers, policy.ignore_workers)
    state = correct_old_sizes(state, roster.members, policy)
    elapsed = now - state.at if state.watching and state.at is not None else 0
    for member in roster.members:
        before = member.record
        member.record = _tie_to_node(member, snapshot)
        member.record = _excuse_delay(member, snapshot, policy, elapsed, now)
        member.record = _move_on(member, now)
        member.record = _time_idleness(member, now)
        if member.record.phase is not before.phase:
            state = _note_arrival(state, member, before, snapshot, policy, now)
    if not state.paused:
        state = health.condemn(state, roster.members, policy, now)

    records = {member.name: member.record for member in roster.members if not _is_over(member, snapshot, now)}
    for node in roster.others:
        if node.drain is Drain.OURS and not (node.busy or node.state is NodeState.UP):
            # Our drain ties it to a worker that the journal has lost.
            records[node.name] = WorkerRecord(node.name, "", Phase.GONE, now, now, now, node.name, in_playbook=True)
    # A flavor that once came out too small must get another chance, in case the cluster has been put right.
    present = {record.flavor for record in records.values()}
    shapes = {flavor: s for flavor, s in state.shapes.items() if flavor in present or now < s.seen_at + DAY}
    return replace(state, workers=records, shapes=shapes)


def _tie_to_node(member: Member, snapshot: Snapshot) -> WorkerRecord:
    record, node = member.record, member.node
    if node is not None and node.name != record.node:
        record = replace(record, node=node.name)
    taken_over = member.state is WorkerState.ACTIVE and not snapshot.abilities.configures
    harmless = node is None or not (member.responds or node.drain or member.busy)
    if record.inherited_node and (taken_over or harmless):
        record = replace(record, inherited_node=False)
    if node is None and record.forgotten_at is not None and not record.lost_a_job:
        # A restart can bring a node back from the scheduler's configuration.
        record = replace(record, forgotten_at=None)
    return record


def _excuse_delay(member: Member, snapshot: Snapshot, policy: Policy, elapsed: float, now: float) -> WorkerRecord:
    record = member.record
    booted = record.phase is Phase.CONFIGURING and member.state is WorkerState.ACTIVE
    awaits_playbook = booted and snapshot.abilities.configures and not record.configured
    unwanted = record.ordered_away or snapshot.fleet.status in STOP_STATUSES
    if record.phase in ARRIVING and (awaits_playbook or (member.state is WorkerState.UNKNOWN and not unwanted)):
        return replace(record, boot_by=min(record.boot_by + elapsed, now + policy.boot_timeout))
    return record


def _move_on(member: Member, now: float) -> WorkerRecord:
    record, node = member.record, member.node
    if member.worker is None and (record.delete_accepted or (record.phase is Phase.DELETING and not member.responds)):
        return advance(record, Trigger.VANISHED, now)
    if record.phase in LEAVING:
        return record
    invalid = node is not None and node.drain is Drain.SCHEDULER and not member.busy
    if node is not None and (record.joined or (member.responds and not record.inherited_node and not invalid)):
        return advance(record, Trigger.DRAINED if node.drain else Trigger.SERVING, now)
    return advance(record, Trigger.BOOTED, now) if member.state is WorkerState.ACTIVE else record


def _time_idleness(member: Member, now: float) -> WorkerRecord:
    record, node = member.record, member.node
    idle = record.phase in (Phase.READY, Phase.DRAINING) and node is not None and not (member.busy or node.reserved)
    if idle == (record.idle_since is not None):
        return record
    return replace(record, idle_since=now if idle else None)


def _note_arrival(
    state: State, member: Member, before: WorkerRecord, snapshot: Snapshot, policy: Policy, now: float
) -> State:
    record, node = member.record, member.node
    timed = state.watching and not record.adopted
    if record.phase is Phase.CONFIGURING and timed:
        return replace(state, boot_seconds=_blend(state.boot_seconds, now - record.requested_at, policy))
    if record.joined or record.phase not in (Phase.READY, Phase.DRAINING) or node is None:
        return state

    by_hand = record.adopted or record.request
    keep_until = max(record.keep_until or 0, now + policy.keep_added) if by_hand else record.keep_until
    member.record = replace(record, joined=True, in_playbook=True, keep_until=keep_until)
    if timed:
        # Self-joining workers can skip CONFIGURING, and then the whole time was their boot.
        boot = state.boot_seconds if before.phase is Phase.CONFIGURING else None
        joining = now - before.since if boot is not None else 0
        boot = boot if boot is not None else _blend(state.boot_seconds, now - record.requested_at, policy)
        state = replace(state, boot_seconds=boot, join_seconds=_blend(state.join_seconds, joining, policy))
    if not before.inherited_node or record.configured:
        others = snapshot.cluster.view.queue_names - node.queues
        shape = NodeShape(node.size, node.queues, node.features, node.gpu_type, now, others, excludes_reserved=True)
        state = replace(state, shapes={**state.shapes, record.flavor: shape})
    return replace(
        state,
        boot_failures=state.boot_failures if record.adopted or state.fleet.status is FleetStatus.PROTECTED else (),
        resting=_rested(state, record, now),
        largest_launch={flavor: n for flavor, n in state.largest_launch.items() if flavor != record.flavor},
    )


def _rested(state: State, record: WorkerRecord, now: float) -> Mapping[str, Backoff]:
    rest = state.resting.get(record.flavor)
    return without(state.resting, record.flavor) if rest and rest.until <= now else state.resting


def _blend(known: float | None, seconds: float, policy: Policy) -> float:
    seconds = min(seconds, policy.boot_timeout)
    return seconds if known is None else known + NEWEST_BOOT_WEIGHT * (seconds - known)


def _is_over(member: Member, snapshot: Snapshot, now: float) -> bool:
    record = member.record
    return (
        record.phase is Phase.GONE
        and member.node is None
        and not member.jobs
        and not (record.in_playbook and snapshot.abilities.configures)
        and now >= record.since + GONE_IS_REMEMBERED
    )
