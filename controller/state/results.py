"""Updates the state from the result of an action that has ended."""

from dataclasses import replace

from controller.model.actions import (
    AdmitNodes,
    Configure,
    Delete,
    Evict,
    ForgetNodes,
    Launch,
    Result,
    TendWarmPool,
)
from controller.model.cloud import PlaybookRun, WarmPoolGoal
from controller.model.pools import in_pool
from controller.model.problems import Problem, Trouble
from controller.model.snapshot import Snapshot
from controller.model.status import FleetStatus
from controller.model.units import DAY, MINUTE
from controller.state.backoff import back_off_flavor, launch_key, retry_key
from controller.state.failures import count_failure
from controller.state.health import with_fault
from controller.state.lifecycle import LEAVING, Trigger, advance
from controller.state.probation import as_judged
from controller.state.records import RequestProgress, State
from controller.state.retries import update_retries
from controller.state.timers import Timer, Timestamp
from controller.state.worker_record import WorkerRecord

DELETE_AGAIN_AFTER = 5 * MINUTE
# An operator who adds workers hears of a broken playbook after this many retries.
OPERATOR_WAITS_RUNS = 2
# After this many failed runs with no job waiting, the new workers go. With `protected_after: 0`, nothing else ends it.
UNNEEDED_WAIT_RUNS = 10


def apply_result(state: State, result: Result, snapshot: Snapshot, now: float) -> State:
    action = result.action
    match action:
        case Launch():
            return _launch_ended(state, action, result, now)
        case Configure():
            return _run_ended(state, action, result, snapshot, now)
        case Delete(workers):
            state = state.with_workers(workers, lambda record: _delete_ended(record, result, now))
        case _ if result.problem:
            pass
        case AdmitNodes(nodes):
            state = state.with_workers(_owners(state, nodes), lambda each: advance(each, Trigger.NODE_ADMITTED, now))
        case ForgetNodes():
            state = _nodes_forgotten(state, action, Timestamp(now))
        case Evict(jobs):
            # Until the scheduler has cleaned up, it still shows the jobs; ending them twice could end a rerun.
            state = replace(state, evicted={**state.evicted, **{job.id: job.started_at for job in jobs}})
        case TendWarmPool(goal):
            pool, emptied = state.pools[action.pool], goal is WarmPoolGoal.EMPTY
            pool = replace(pool, warm_pool_tended_at=Timestamp(now), warm_pool_emptied=emptied)
            state = state.with_pool(action.pool, pool)
    return update_retries(state, result, result.problem, now)


def _owners(state: State, nodes: tuple[str, ...]) -> list[str]:
    wanted = set(nodes)
    return [name for name, record in state.workers.items() if (record.node or name) in wanted]


def _nodes_forgotten(state: State, action: ForgetNodes, now: Timestamp) -> State:
    forgotten = set(action.nodes)
    kept = {name: until for name, until in state.kept_names.items() if name not in forgotten}
    if action.keep_names:
        kept |= {name: state.kept_names.get(name, Timestamp(now + DAY)) for name in action.nodes}
    state, owners = replace(state, kept_names=kept), _owners(state, action.nodes)
    return state.with_workers(owners, lambda record: replace(record, removal=replace(record.removal, forgotten_at=now)))


def _delete_ended(record: WorkerRecord, result: Result, now: float) -> WorkerRecord:
    if result.problem:
        return replace(record, removal=replace(record.removal, delete_failures=record.removal.delete_failures + 1))
    return replace(record, removal=replace(record.removal, delete_again_at=Timestamp(now + DELETE_AGAIN_AFTER)))


def _launch_ended(state: State, launch: Launch, result: Result, now: float) -> State:
    pool, problem = state.pools[launch.pool], result.problem
    refused = problem is not None and problem.trouble in (Trouble.NO_CAPACITY, Trouble.MISCONFIGURED)
    pending = []
    for each in pool.pending_launches:
        if each.token != launch.token:
            pending.append(each)
        elif result.launched is not None:
            awaited = each.awaited - (each.ordered - result.launched)
            pending += [replace(each, awaited=awaited, accepted=True, unknown_since=None)] if awaited > 0 else []
        elif result.outcome_unknown:
            pending.append(replace(each, unknown_since=Timer(now)))
        elif each.accepted or (each.unknown_since is not None and not refused):
            # A repeat that failed says nothing about the first call.
            pending.append(each)
    pool = replace(pool, pending_launches=tuple(pending))

    if problem and problem.trouble is Trouble.NO_CAPACITY and launch.count > 1 and not (launch.request or launch.spot):
        # A cloud refuses a launch as a whole, although it may have room for a part.
        halved = {**pool.largest_launch, launch.flavor: launch.count // 2}
        return state.with_pool(launch.pool, replace(pool, largest_launch=halved))
    if result.launched is not None and result.launched < launch.count:
        detail = f"The cloud started {result.launched} of {launch.count} workers of {launch.flavor}."
        problem, refused = Problem(Trouble.NO_CAPACITY, launch.flavor, detail), True
        if result.launched and not launch.request:
            # The call may only have run out of time. If the cloud has no more, it will refuse the rest.
            problem = None
    if problem and not result.outcome_unknown and launch.request in state.requests:
        failed = replace(state.requests[launch.request], error=str(problem))
        state = replace(state, requests={**state.requests, launch.request: failed})
    if problem and refused:
        # Only this flavor backs off, so that another can be launched at once.
        key = launch_key(launch.flavor, spot=launch.spot)
        pool, problem = back_off_flavor(pool, key, in_pool(replace(problem, subject=key), launch.pool), now), None
    return update_retries(state.with_pool(launch.pool, pool), result, problem, now)


def _run_ended(state: State, action: Configure, result: Result, snapshot: Snapshot, now: float) -> State:
    pool, run = state.pools[action.pool], result.run or PlaybookRun(error=str(result.problem))
    # What the run did under a name says nothing of a worker that has taken over the name since.
    concerned = pool.workers.keys() - (action.hosts - pool.playbook.hosts)
    # A run takes minutes, and fails on the workers that we delete meanwhile. That says nothing of the playbook.
    hosts = {name for name, record in pool.workers.items() if name in action.hosts and record.phase not in LEAVING}
    error, on_every_worker = run.error, hosts <= run.failures.keys()
    if on_every_worker and len(hosts) > 1:
        error = error or f"It failed on every worker, such as with {next(iter(run.failures.values()))}"
    summary = error or "; ".join(f"{name}: {failure}" for name, failure in run.failures.items())
    served = {id: progress.awaited_runs - {action.pool} for id, progress in state.requests.items() if progress.in_run}
    ended = {id: RequestProgress(awaited_runs=still_awaited, error=summary) for id, still_awaited in served.items()}
    state = replace(state, requests={**state.requests, **ended})

    if error:
        if not on_every_worker:
            # Under `any_errors_fatal` one bad worker fails every run, until it has been replaced.
            state = state.with_workers(concerned & run.failures.keys(), lambda each: _after_run(each, action, run, now))
        detail, remedy = f"The playbook failed: {error}", "Mend that; the run is retried."
        problem = result.problem or Problem(Trouble.PLAYBOOK_FAILING, "playbook", detail, remedy)
        return update_retries(_whole_run_failed(state, action, problem, snapshot, now), result, problem, now)

    pool = replace(pool, playbook=replace(pool.playbook, revision=action.revision, unfinished=False))
    state = state.with_pool(action.pool, pool).with_workers(concerned, lambda each: _after_run(each, action, run, now))
    must_retry = any(name in pool.workers and not pool.workers[name].joined for name in run.failures)
    on_a_host = Problem(Trouble.UNAVAILABLE, "playbook", f"The playbook failed on {summary}") if must_retry else None
    return update_retries(state, result, on_a_host, now)


def _whole_run_failed(state: State, action: Configure, problem: Problem, snapshot: Snapshot, now: float) -> State:
    """Counts one boot failure for the whole run. Its workers are not at fault, and go only if no retry would help."""
    pool = state.pools[action.pool]
    waiting = [r for name, r in pool.workers.items() if name in action.hosts and not (r.joined or r.health.fault)]
    if not waiting:
        return state
    retry = state.retries.get(retry_key(action.kind, action.pool))
    failed_runs = retry.failures if retry else 0
    protected = pool.protected or snapshot.fleet.status is FleetStatus.PROTECTED
    unneeded = failed_runs >= UNNEEDED_WAIT_RUNS and all(job.nodes or job.hold for job in snapshot.cluster.view.jobs)
    given_up = [r.name for r in waiting if protected or unneeded or (r.request and failed_runs >= OPERATOR_WAITS_RUNS)]
    if not protected:
        state = state.with_pool(action.pool, count_failure(pool, "", problem.detail, now))
    return state.with_workers(given_up, lambda record: as_judged(with_fault(record, problem.detail, now)))


def _after_run(record: WorkerRecord, action: Configure, run: PlaybookRun, now: float) -> WorkerRecord:
    joining = record.joining
    if record.name not in action.hosts:
        removal = replace(record.removal, forgotten_at=None)
        return replace(record, joining=replace(joining, in_playbook=False), removal=removal)
    if failure := run.failures.get(record.name):
        joining = replace(joining, playbook_failures=joining.playbook_failures + 1, playbook_error=str(failure))
        return replace(record, joining=joining)
    return advance(replace(record, joining=replace(joining, inherited_node=False)), Trigger.PLAYBOOK_SUCCEEDED, now)
