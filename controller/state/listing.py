"""New workers in the cloud's listing, and the launches that they settle."""

from collections.abc import Mapping
from dataclasses import replace

from controller.model.actions import Launch
from controller.model.cloud import Worker, WorkerState
from controller.model.phase import Phase
from controller.model.snapshot import Snapshot
from controller.model.units import MINUTE
from controller.policy import Policy
from controller.state.backoff import count_boot_failure
from controller.state.lifecycle import Trigger, advance
from controller.state.records import PendingLaunch, State, WorkerRecord
from controller.state.roster import listed_workers

DOUBT_LASTS = 2 * MINUTE
_ALIVE = (WorkerState.BOOTING, WorkerState.ACTIVE)


def note(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    cloud = snapshot.cloud.view
    listed = listed_workers(cloud, policy.ignore_workers)
    ignored = {*policy.ignore_workers, *(worker.name for worker in cloud.workers if worker.name not in listed)}
    records = {name: record for name, record in state.workers.items() if name not in ignored}
    intents, playbook = list(state.intents), state.playbook

    for name, worker in listed.items():
        earlier = records.get(name)
        if earlier and not _is_successor(worker, earlier, intents):
            records[name] = advance(earlier, Trigger.RELISTED, now)
            continue
        records.pop(name, None)
        records[name] = _first_record(worker, intents, policy, now)
        if earlier:
            records[name] = _inherit(records[name], earlier)
            playbook = replace(playbook, hosts=playbook.hosts - {name})
    _hand_over_nodes(records, listed)

    in_use = {*state.shapes, *(record.flavor for record in records.values()), *(intent.flavor for intent in intents)}
    flavors = {flavor.name: flavor for flavor in cloud.flavors}
    flavors |= {
        name: replace(state.flavors[name], available=0)
        for name in sorted(in_use - flavors.keys())
        if name in state.flavors
    }
    state = replace(state, workers=records, intents=tuple(intents), flavors=flavors, playbook=playbook)
    return _expire_intents(state, snapshot, now) if intents else state


def _is_successor(worker: Worker, earlier: WorkerRecord, intents: list[PendingLaunch]) -> bool:
    """Whether the cloud has reused a name, rather than being slow to drop it from its listings."""
    awaited = any(intent.flavor == worker.flavor for intent in intents) and worker.state is not WorkerState.LEAVING
    if earlier.phase is Phase.GONE:
        return awaited or not earlier.delete_accepted or worker.state is WorkerState.BOOTING
    boots_again = earlier.phase is not Phase.BOOTING and worker.state is WorkerState.BOOTING
    if earlier.delete_accepted:
        was_past_booting = earlier.joined or (awaited and earlier.odd_since is not None)
        return worker.flavor != earlier.flavor or (boots_again and was_past_booting)
    return awaited and earlier.odd_since is not None and (boots_again or worker.flavor != earlier.flavor)


def _inherit(record: WorkerRecord, forerunner: WorkerRecord) -> WorkerRecord:
    return replace(record, node=forerunner.node, inherited_node=True, in_playbook=forerunner.in_playbook)


def _hand_over_nodes(records: dict[str, WorkerRecord], listed: Mapping[str, Worker]) -> None:
    """A cloud can give a lost worker's address, and with it the name of its node, to a new one."""
    for name, worker in listed.items():
        if records[name].node or not worker.aliases or worker.state not in _ALIVE:
            continue
        for other in list(records.values()):
            lost = other.name not in listed or listed[other.name].state not in (*_ALIVE, WorkerState.UNKNOWN)
            if lost and other.node in worker.aliases:
                records[name] = _inherit(records[name], other)
                records[other.name] = replace(other, node="", lost_a_job=False)


def _first_record(worker: Worker, intents: list[PendingLaunch], policy: Policy, now: float) -> WorkerRecord:
    """Takes the worker off the oldest intent of its flavor. Without one, it is adopted."""
    for index, intent in enumerate(intents):
        if intent.flavor == worker.flavor and worker.state is not WorkerState.LEAVING:
            # It may in truth be from a later launch, so it gets the time of the latest.
            boot_by = max(other.boot_by for other in intents if other.flavor == worker.flavor)
            rest = replace(intent, count=intent.count - 1, accepted=True, doubted_since=None)
            intents[index : index + 1] = [rest] if rest.count else []
            return WorkerRecord(
                worker.name, worker.flavor, Phase.BOOTING, intent.at, now, boot_by, request=intent.request
            )
    return WorkerRecord(worker.name, worker.flavor, Phase.BOOTING, now, now, now + policy.boot_timeout, adopted=True)


def _expire_intents(state: State, snapshot: Snapshot, now: float) -> State:
    calling = {action.token for action in snapshot.under_way if isinstance(action, Launch)}
    listed_at, intents = snapshot.cloud.read_at or 0, []
    for intent in state.intents:
        if intent.token in calling:
            intents.append(intent)
        elif intent.accepted and now >= intent.boot_by:
            error = f"The cloud accepted {intent.count} x {intent.flavor} and never listed them."
            state = count_boot_failure(state, error, intent.at)
        elif not intent.accepted and intent.doubted_since is None:
            # We were killed during the call.
            intents.append(replace(intent, doubted_since=now))
        elif intent.accepted or intent.doubted_since is None or listed_at < intent.doubted_since + DOUBT_LASTS:
            intents.append(intent)
    return replace(state, intents=tuple(intents))
