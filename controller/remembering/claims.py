"""What must be in the journal before an action begins, so that a crash in its middle loses nothing."""

from collections.abc import Callable, Collection
from dataclasses import replace

from controller.lifecycle import Sign, advance
from controller.model.actions import Action, Configure, Delete, Launch, SetQueues
from controller.model.memory import Intent, Memory, WorkerRecord
from controller.model.snapshot import Snapshot
from controller.policy import Policy


def claim(memory: Memory, action: Action, snapshot: Snapshot, policy: Policy, now: float) -> Memory:
    match action:
        case Launch() if all(intent.token != action.token for intent in memory.intents):
            return _claim_launch(memory, action, policy, now)
        case Delete(workers):
            return update_workers(memory, workers, lambda record: advance(record, Sign.DELETE_CLAIMED, now))
        case Configure():
            return _claim_run(memory, action, snapshot)
        case SetQueues(queues, open=False):
            return replace(memory, closed_queues=memory.closed_queues | (set(queues) - memory.admin_closed_queues))
    return memory


def update_workers(memory: Memory, names: Collection[str], change: Callable[[WorkerRecord], WorkerRecord]) -> Memory:
    chosen = set(names)
    return replace(memory, workers={n: change(r) if n in chosen else r for n, r in memory.workers.items()})


def _claim_launch(memory: Memory, launch: Launch, policy: Policy, now: float) -> Memory:
    boot_by = now + policy.boot_timeout
    intent = Intent(launch.token, launch.flavor, launch.count, launch.count, now, boot_by, request=launch.request)
    recent = tuple(entry for entry in memory.launches if entry[0] > now - policy.launch_window)
    requests = {
        request: replace(progress, to_launch=0) if request == launch.request else progress
        for request, progress in memory.requests.items()
    }
    return replace(
        memory, intents=(*memory.intents, intent), launches=(*recent, (now, launch.count)), requests=requests
    )


def _claim_run(memory: Memory, run: Configure, snapshot: Snapshot) -> Memory:
    closed = {queue.name for queue in snapshot.cluster.view.queues if not queue.open}
    return replace(
        update_workers(memory, run.hosts, lambda record: replace(record, in_playbook=True)),
        playbook=replace(memory.playbook, hosts=run.hosts, unfinished=True),
        admin_closed_queues=memory.admin_closed_queues | (closed - memory.closed_queues),
        requests={request: replace(p, in_run=p.awaits_run) for request, p in memory.requests.items()},
    )
