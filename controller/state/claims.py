"""What must be in the journal before an action begins, so that a crash in its middle loses nothing."""

from collections.abc import Callable, Collection
from dataclasses import replace

from controller.model.actions import Action, Configure, Delete, Launch, SetQueues
from controller.model.snapshot import Snapshot
from controller.policy import Policy
from controller.state.lifecycle import Trigger, advance
from controller.state.records import PendingLaunch, State, WorkerRecord


def claim(state: State, action: Action, snapshot: Snapshot, policy: Policy, now: float) -> State:
    match action:
        case Launch() if all(intent.token != action.token for intent in state.intents):
            return _claim_launch(state, action, policy, now)
        case Delete(workers):
            return update_workers(state, workers, lambda record: advance(record, Trigger.DELETE_CLAIMED, now))
        case Configure():
            return _claim_run(state, action, snapshot)
        case SetQueues(queues, open=False):
            return replace(state, closed_queues=state.closed_queues | (set(queues) - state.admin_closed_queues))
    return state


def update_workers(state: State, names: Collection[str], change: Callable[[WorkerRecord], WorkerRecord]) -> State:
    chosen = set(names)
    return replace(state, workers={n: change(r) if n in chosen else r for n, r in state.workers.items()})


def _claim_launch(state: State, launch: Launch, policy: Policy, now: float) -> State:
    boot_by = now + policy.boot_timeout
    intent = PendingLaunch(
        launch.token, launch.flavor, launch.count, launch.count, now, boot_by, request=launch.request
    )
    recent = tuple(entry for entry in state.launches if entry[0] > now - policy.launch_window)
    requests = {
        request: replace(progress, to_launch=0) if request == launch.request else progress
        for request, progress in state.requests.items()
    }
    return replace(state, intents=(*state.intents, intent), launches=(*recent, (now, launch.count)), requests=requests)


def _claim_run(state: State, run: Configure, snapshot: Snapshot) -> State:
    closed = {queue.name for queue in snapshot.cluster.view.queues if not queue.open}
    return replace(
        update_workers(state, run.hosts, lambda record: replace(record, in_playbook=True)),
        playbook=replace(state.playbook, hosts=run.hosts, unfinished=True),
        admin_closed_queues=state.admin_closed_queues | (closed - state.closed_queues),
        requests={request: replace(p, in_run=p.awaits_run) for request, p in state.requests.items()},
    )
