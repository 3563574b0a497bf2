"""What must be in the journal before an action begins, so that a crash in its middle loses nothing."""

from dataclasses import replace

from controller.model.actions import Action, CommentOnJobs, Configure, Delete, Launch, SetQueues
from controller.model.snapshot import Snapshot
from controller.policy import Policy
from controller.state.lifecycle import Trigger, advance
from controller.state.records import PendingLaunch, RecentLaunch, State
from controller.state.timers import Timer, Timestamp


def claim(state: State, action: Action, snapshot: Snapshot, policy: Policy, now: float) -> State:
    """Returns the state with the action noted as begun."""
    match action:
        case Launch(token=token):
            # A repeat counts toward the rate as well, since the first call may never have reached the cloud.
            recent = (each for each in state.recent_launches if each.at > now - policy.launch_window)
            state = replace(state, recent_launches=(*recent, RecentLaunch(Timestamp(now), action.count, token)))
            is_repeat = any(pending.token == token for pending in state.pending_launches)
            return state if is_repeat else _claim_launch(state, action, policy, Timestamp(now))
        case Delete(workers):
            return state.with_workers(workers, lambda record: advance(record, Trigger.DELETE_CLAIMED, now))
        case Configure():
            return _claim_run(state, action, snapshot)
        case CommentOnJobs():
            return replace(state, commented_at=Timestamp(now))
        case SetQueues(queues, open=False):
            return replace(state, closed_queues=state.closed_queues | (set(queues) - state.admin_closed_queues))
    return state


def _claim_launch(state: State, launch: Launch, policy: Policy, now: Timestamp) -> State:
    pool, deadline = state.pools[launch.pool], Timer(now + policy.boot_timeout)
    new = PendingLaunch(
        launch.token,
        launch.flavor,
        launch.count,
        launch.count,
        now,
        deadline,
        request=launch.request,
        purposes=launch.purposes,
        spot=launch.spot,
    )
    return replace(
        state.with_pool(launch.pool, replace(pool, pending_launches=(*pool.pending_launches, new))),
        requests={id: replace(p, to_launch=0) if id == launch.request else p for id, p in state.requests.items()},
    )


def _claim_run(state: State, run: Configure, snapshot: Snapshot) -> State:
    pool, closed = state.pools[run.pool], {queue.name for queue in snapshot.cluster.view.queues if not queue.open}
    state = state.with_pool(run.pool, replace(pool, playbook=replace(pool.playbook, hosts=run.hosts, unfinished=True)))
    hosts = run.hosts & pool.workers.keys()
    return replace(
        state.with_workers(hosts, lambda record: replace(record, joining=replace(record.joining, in_playbook=True))),
        admin_closed_queues=state.admin_closed_queues | (closed - state.closed_queues),
        requests={id: replace(each, in_run=run.pool in each.awaited_runs) for id, each in state.requests.items()},
    )
