"""Records the new workers in each fresh listing, and matches them to the launches that ordered them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from controller.model.actions import Launch
from controller.model.cloud import Worker, WorkerState
from controller.model.cluster import NodeState
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.snapshot import Snapshot
from controller.model.units import MINUTE
from controller.policy import Policy
from controller.state.backoff import retry_key
from controller.state.changes import updated
from controller.state.failures import count_failure
from controller.state.lifecycle import Trigger, advance
from controller.state.probation import as_judged
from controller.state.records import PendingLaunch, PoolState, State
from controller.state.roster import listed_workers
from controller.state.timers import Timer, Timestamp
from controller.state.worker_record import Condition, Joining, WorkerRecord

# A launch of unknown outcome counts as failed once a listing this much later still shows none of its workers.
UNKNOWN_OUTCOME_WAIT = 2 * MINUTE
SECOND_LISTING_AFTER = 5
_ALIVE = (WorkerState.BOOTING, WorkerState.ACTIVE)


def apply_listings(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    all_listed: dict[str, Worker] = {}
    for pool in (pool for pool, cloud in snapshot.clouds.items() if cloud.fresh):
        listed = listed_workers(snapshot.clouds[pool].view, policy.ignore_workers)
        state = _take_over_free_names(state, pool, listed)
        # A node's name could not tell two workers of one name apart, so the name stays with the pool that had it first.
        taken = state.workers.keys() - state.pools[pool].workers.keys()
        listed = {name: worker for name, worker in listed.items() if name not in taken}
        state = state.with_pool(pool, _apply_listing(state, pool, listed, snapshot, policy, now))
        all_listed |= listed
    return _hand_over_nodes(state, all_listed)


def _take_over_free_names(state: State, pool: str, listed: Mapping[str, Worker]) -> State:
    """Moves the record of another pool's worker that is gone into the pool that lists its name now.

    It arrives without a flavor, as that of a leftover node does, so the listed worker counts as its successor.
    """
    for other in state.pools.keys() - {pool}:
        records = state.pools[other].workers
        gone = (record for record in records.values() if record.phase is Phase.GONE and record.name in listed)
        for_good = (record for record in gone if record.removal.surely_gone or not record.flavor)
        if free := {record.name: replace(record, offering=OfferingId(pool, "")) for record in for_good}:
            rest = {name: record for name, record in records.items() if name not in free}
            state = state.with_pool(other, replace(state.pools[other], workers=rest))
            state = state.with_pool(pool, replace(state.pools[pool], workers={**state.pools[pool].workers, **free}))
    return state


def _apply_listing(
    state: State, pool_name: str, listed: Mapping[str, Worker], snapshot: Snapshot, policy: Policy, now: float
) -> PoolState:
    pool, cloud = state.pools[pool_name], snapshot.clouds[pool_name].view
    ignored = {*policy.ignore_workers, *(worker.name for worker in cloud.workers if worker.name not in listed)}
    records = {name: record for name, record in pool.workers.items() if name not in ignored}
    pending, reused_names = list(pool.pending_launches), set()
    listed_at = snapshot.clouds[pool_name].read_at or 0
    responding = {node.name for node in snapshot.cluster.view.nodes if node.state is NodeState.UP}
    for name, record in records.items():
        if record.phase is Phase.GONE and name not in listed and listed_at >= record.since + SECOND_LISTING_AFTER:
            records[name] = _surely_gone(record, holds=True)
    for name, worker in listed.items():
        earlier = records.get(name)
        if earlier and not _is_successor(worker, earlier, pending):
            repriced = earlier if earlier.price == worker.price else replace(earlier, price=worker.price)
            records[name] = advance(_surely_gone(repriced, holds=False), Trigger.RELISTED, now)
            continue
        records.pop(name, None)
        records[name] = _first_record(worker, pool_name, pending, pool.started_at, policy, Timestamp(now))
        if records[name].adopted and not _may_be_ours(worker, pool_name, state):
            # A stranger's failure is no boot failure.
            records[name] = as_judged(records[name])
        if earlier:
            records[name] = _inherit_node(records[name], earlier)
            reused_names.add(name)
        elif worker.state is WorkerState.BOOTING and name in responding and not records[name].adopted:
            # The scheduler has yet to notice the loss of a worker of this name, of which we have no record.
            records[name] = replace(records[name], joining=replace(records[name].joining, inherited_node=True))

    in_use = {*pool.node_templates, *(each.flavor for each in records.values()), *(each.flavor for each in pending)}
    flavors = {flavor.name: flavor for flavor in cloud.flavors}
    hidden = sorted(in_use & pool.flavors.keys() - flavors.keys())
    flavors |= {name: replace(pool.flavors[name], available=0) for name in hidden}
    playbook = replace(pool.playbook, hosts=pool.playbook.hosts - reused_names) if reused_names else pool.playbook
    pool = updated(pool, workers=records, pending_launches=tuple(pending), flavors=flavors, playbook=playbook)
    return _expire_launches(pool, snapshot, listed_at, now) if pending else pool


def _may_be_ours(worker: Worker, pool: str, state: State) -> bool:
    """Whether we may have ordered a worker that no launch awaits: in a call that failed, or before a lost journal."""
    is_first_listing = not state.pools[pool].flavors
    may_be_booting = worker.state in (WorkerState.BOOTING, WorkerState.UNKNOWN)
    return retry_key(Launch.kind, pool) in state.retries or (is_first_listing and may_be_booting)


def _surely_gone(record: WorkerRecord, *, holds: bool) -> WorkerRecord:
    if record.removal.surely_gone == holds:
        return record
    return replace(record, removal=replace(record.removal, surely_gone=holds))


def _is_successor(worker: Worker, earlier: WorkerRecord, pending: list[PendingLaunch]) -> bool:
    """Whether the cloud has given the earlier worker's name to a new one, rather than being slow to drop it."""
    awaited = any(launch.flavor == worker.flavor for launch in pending) and worker.state is not WorkerState.LEAVING
    if earlier.phase is Phase.GONE:
        removal, is_booting = earlier.removal, worker.state is WorkerState.BOOTING
        was_deleted = removal.delete_accepted or removal.delete_failures > 0
        may_be_new = not was_deleted and (removal.surely_gone or worker.state in _ALIVE)
        if worker.flavor != earlier.flavor or may_be_new or (is_booting and earlier.joined):
            return True
        # To take a worker that is being deleted for a new one could put a job on it.
        if removal.surely_gone:
            # One that the cloud never agreed to delete may only have been left out of two listings.
            return is_booting or (awaited and removal.delete_accepted)
        return awaited and is_booting and removal.delete_accepted
    boots_again = earlier.phase is not Phase.BOOTING and worker.state is WorkerState.BOOTING
    if awaited and worker.flavor != earlier.flavor and not earlier.joined:
        # Nobody resizes a worker that has yet to join, and it has no job to lose.
        return True
    was_being_replaced = awaited and earlier.health.condition is not Condition.HEALTHY
    if earlier.removal.delete_accepted:
        return worker.flavor != earlier.flavor or (boots_again and (earlier.joined or was_being_replaced))
    # A worker that cannot be deleted may never have finished its first boot.
    still_boots = earlier.phase is Phase.DELETING and not earlier.joined
    return was_being_replaced and ((boots_again and not still_boots) or worker.flavor != earlier.flavor)


def _inherit_node(record: WorkerRecord, earlier: WorkerRecord) -> WorkerRecord:
    joining = replace(record.joining, inherited_node=True, in_playbook=earlier.joining.in_playbook)
    return replace(record, node=earlier.node, joining=joining)


def _hand_over_nodes(state: State, listed: Mapping[str, Worker]) -> State:
    """Passes a lost worker's node to the new worker, in any pool, that has been given its address and so its name."""
    records = state.workers
    heirs = [each for name, each in listed.items() if not records[name].node and each.aliases and each.state in _ALIVE]
    if not heirs:
        return state
    lost_by_node = defaultdict(list)
    for position, (name, record) in enumerate(records.items()):
        if name not in listed or listed[name].state not in (*_ALIVE, WorkerState.UNKNOWN):
            lost_by_node[record.node].append((position, record))
    for heir in heirs:
        # Of several lost workers, the one that was recorded last has the last word.
        for _, lost in sorted(each for alias in heir.aliases for each in lost_by_node.pop(alias, ())):
            records[heir.name] = _inherit_node(records[heir.name], lost)
            records[lost.name] = replace(lost, node="", health=replace(lost.health, lost_a_job=False))
    return state.with_workers(records, lambda record: records[record.name])


def _first_record(
    worker: Worker, pool: str, pending: list[PendingLaunch], started_at: float, policy: Policy, now: Timestamp
) -> WorkerRecord:
    """Counts the worker off the oldest launch of its flavor in `pending`, in place. Without one, it is adopted.

    A launch in the worker's own market comes first.
    """
    offering, joining = OfferingId(pool, worker.flavor), Joining(Timer(now + policy.boot_timeout))
    record = WorkerRecord(worker.name, offering, Phase.BOOTING, now, now, joining, price=worker.price, spot=worker.spot)
    for index, launch in sorted(enumerate(pending), key=lambda each: each[1].spot != worker.spot):
        if launch.flavor == worker.flavor and worker.state is not WorkerState.LEAVING:
            # The worker may in truth come from a later launch. So it gets the latest deadline, and a launch from before
            # the last start does not excuse its failure.
            alike = [other for other in pending if other.flavor == worker.flavor]
            deadline = max(other.join_deadline for other in alike)
            requested_at = next((other.at for other in alike if other.at >= started_at), launch.at)
            rest = replace(
                launch, awaited=launch.awaited - 1, purposes=launch.purposes[1:], accepted=True, unknown_since=None
            )
            pending[index : index + 1] = [rest] if rest.awaited else []
            joining = Joining(deadline, purpose=launch.purpose(0))
            return replace(record, requested_at=requested_at, joining=joining, request=launch.request)
    return replace(record, adopted=True)


def _expire_launches(pool: PoolState, snapshot: Snapshot, listed_at: float, now: float) -> PoolState:
    calling = {action.token for action in snapshot.under_way if isinstance(action, Launch)}
    pending = []
    for launch in pool.pending_launches:
        if launch.token in calling or (launch.accepted and now < launch.join_deadline):
            pending.append(launch)
        elif launch.accepted:
            error = f"The cloud accepted {launch.awaited} x {launch.flavor} and never listed them."
            pool = count_failure(pool, launch.flavor, error, launch.at)
        elif launch.unknown_since is None:
            # The controller was killed during the call.
            pending.append(replace(launch, unknown_since=Timer(now)))
        elif listed_at < launch.unknown_since + UNKNOWN_OUTCOME_WAIT:
            pending.append(launch)
        else:
            pool = replace(pool, lost_launch_at=Timestamp(now))
    return replace(pool, pending_launches=tuple(pending))
