"""What the end of an action means for the memory."""

from dataclasses import replace

from controller.model.actions import AdmitNodes, Configure, Delete, Evict, ForgetNodes, Lane, Launch, Park, Result
from controller.model.cloud import PlaybookRun, WarmPoolGoal
from controller.model.problems import Problem, Trouble
from controller.model.snapshot import Snapshot
from controller.model.status import FleetStatus
from controller.model.units import DAY, MINUTE
from controller.state.backoff import count_boot_failure, delay, rest_flavor, without
from controller.state.claims import update_workers
from controller.state.lifecycle import LEAVING
from controller.state.records import Backoff, State, WorkerRecord

DELETE_AGAIN_AFTER = 5 * MINUTE
REPEAT_AFTER = 3
# An operator who adds workers hears of a broken playbook after this many retries.
OPERATOR_WAITS_RUNS = 2
# With `protected_after: 0`, nothing else ends the wait of workers whose jobs have gone.
UNNEEDED_WAIT_RUNS = 10


def note(state: State, result: Result, snapshot: Snapshot, now: float) -> State:
    action = result.action
    match action:
        case Launch():
            return _launch_ended(state, action, result, now)
        case Configure():
            return _run_ended(state, action, result, snapshot, now)
        case Delete(workers):
            state = update_workers(state, workers, lambda record: _delete_ended(record, result, now))
        case _ if result.problem:
            pass
        case AdmitNodes(nodes):
            state = update_workers(state, _owners(state, nodes), lambda record: replace(record, admitted=True))
        case ForgetNodes():
            state = _forgotten(state, action, now)
        case Evict(jobs):
            # Until the scheduler has cleaned up, it still shows the jobs; ending them twice could end a rerun.
            state = replace(state, evicted={**state.evicted, **{job.id: job.started_at for job in jobs}})
        case Park(goal):
            state = replace(state, pool_tended_at=now, pool_emptied=goal is WarmPoolGoal.EMPTY)
    return _pace(state, result, result.problem, now)


def _pace(state: State, result: Result, problem: Problem | None, now: float) -> State:
    kind = type(result.action).__name__
    if problem is None:
        just_done = {action: at for action, at in state.just_done.items() if 0 <= now - at < REPEAT_AFTER}
        just_done |= {str(result.action): now} if result.action.lane is Lane.SCHEDULER else {}
        return replace(state, retries=without(state.retries, kind), just_done=just_done)
    failures = state.retries[kind].failures + 1 if kind in state.retries else 1
    wait = max(result.retry_after, delay(failures, 5, 5 * MINUTE) * result.jitter)
    return replace(state, retries={**state.retries, kind: Backoff(failures, now + wait, problem)})


def _owners(state: State, nodes: tuple[str, ...]) -> list[str]:
    return [name for name, record in state.workers.items() if (record.node or name) in nodes]


def _forgotten(state: State, action: ForgetNodes, now: float) -> State:
    kept = {name: until for name, until in state.kept_names.items() if name not in action.nodes}
    if action.keep_names:
        kept |= {name: state.kept_names.get(name, now + DAY) for name in action.nodes}
    state = replace(state, kept_names=kept)
    return update_workers(state, _owners(state, action.nodes), lambda record: replace(record, forgotten_at=now))


def _delete_ended(record: WorkerRecord, result: Result, now: float) -> WorkerRecord:
    if result.problem:
        return replace(record, delete_failures=record.delete_failures + 1)
    return replace(record, delete_accepted=True, delete_again_at=now + DELETE_AGAIN_AFTER)


def _launch_ended(state: State, launch: Launch, result: Result, now: float) -> State:
    problem = result.problem
    refused = problem is not None and problem.trouble in (Trouble.NO_CAPACITY, Trouble.MISCONFIGURED)
    intents = []
    for intent in state.intents:
        if intent.token != launch.token:
            intents.append(intent)
        elif result.launched is not None:
            awaited = intent.count - (intent.ordered - result.launched)
            intents += [replace(intent, count=awaited, accepted=True, doubted_since=None)] if awaited > 0 else []
        elif result.outcome_unknown:
            intents.append(replace(intent, doubted_since=now))
        elif intent.accepted or (intent.doubted_since is not None and not refused):
            # A repeat that failed says nothing about the first call.
            intents.append(intent)
    state = replace(state, intents=tuple(intents))

    if problem and problem.trouble is Trouble.NO_CAPACITY and launch.count > 1 and not launch.request:
        # A cloud refuses a launch as a whole, although it may have room for a part.
        return replace(state, largest_launch={**state.largest_launch, launch.flavor: launch.count // 2})
    if result.launched is not None and result.launched < launch.count:
        detail = f"The cloud started {result.launched} of {launch.count} workers of {launch.flavor}."
        problem, refused = Problem(Trouble.NO_CAPACITY, launch.flavor, detail), True
    if problem and not result.outcome_unknown and launch.request in state.requests:
        failed = replace(state.requests[launch.request], error=str(problem))
        state = replace(state, requests={**state.requests, launch.request: failed})
    if problem and refused:
        return _pace(rest_flavor(state, launch.flavor, replace(problem, subject=launch.flavor), now), result, None, now)
    return _pace(state, result, problem, now)


def _run_ended(state: State, action: Configure, result: Result, snapshot: Snapshot, now: float) -> State:
    # What the run did under these names says nothing of the workers that have them now.
    successors = action.hosts - state.playbook.hosts
    run = result.run or PlaybookRun(error=str(result.problem))
    error = run.error
    # A run takes minutes, and fails on the workers that we delete meanwhile. That says nothing of the playbook.
    hosts = {name for name, record in state.workers.items() if name in action.hosts and record.phase not in LEAVING}
    on_every_worker = hosts <= run.failures.keys()
    if on_every_worker and len(hosts) > 1:
        error = error or f"It failed on every worker, such as with {next(iter(run.failures.values()))}"
    told = error or "; ".join(f"{name}: {failure}" for name, failure in run.failures.items())
    requests = {
        request: replace(progress, awaits_run=False, in_run=False, error=told) if progress.in_run else progress
        for request, progress in state.requests.items()
    }
    state = replace(state, requests=requests)

    if error:
        if not on_every_worker:
            # Under `any_errors_fatal` one bad worker fails every run, until it has been replaced.
            state = update_workers(state, run.failures.keys() - successors, lambda r: _after_run(r, action, run))
        problem = result.problem or Problem(
            Trouble.PLAYBOOK_FAILING, "playbook", f"The playbook failed: {error}", "Mend that; the run is retried."
        )
        return _pace(_whole_run_failed(state, action, problem, snapshot, now), result, problem, now)

    workers = {name: r if name in successors else _after_run(r, action, run) for name, r in state.workers.items()}
    playbook = replace(state.playbook, revision=action.revision, unfinished=False)
    state = replace(state, workers=workers, playbook=playbook)
    failed = next((name for name in run.failures if name in workers and not workers[name].joined), None)
    problem_with_host = failed and Problem(Trouble.UNAVAILABLE, "playbook", f"The playbook failed on {told}")
    return _pace(state, result, problem_with_host or None, now)


def _whole_run_failed(state: State, action: Configure, problem: Problem, snapshot: Snapshot, now: float) -> State:
    """It counts once, and is no fault of the workers. They go only when nobody would try again for them."""
    waiting = [r for name, r in state.workers.items() if name in action.hosts and not r.joined and not r.fault]
    if not waiting:
        return state
    retry = state.retries.get(Configure.__name__)
    failed_runs = retry.failures if retry else 0
    protected = snapshot.fleet.status is FleetStatus.PROTECTED
    unneeded = failed_runs >= UNNEEDED_WAIT_RUNS and all(job.nodes or job.hold for job in snapshot.cluster.view.jobs)
    given_up = [r.name for r in waiting if protected or unneeded or (r.request and failed_runs >= OPERATOR_WAITS_RUNS)]
    state = update_workers(state, given_up, lambda record: replace(record, fault=problem.detail, failed_at=now))
    return state if protected else count_boot_failure(state, problem.detail, now)


def _after_run(record: WorkerRecord, action: Configure, run: PlaybookRun) -> WorkerRecord:
    if record.name not in action.hosts:
        return replace(record, in_playbook=False, forgotten_at=None)
    if failure := run.failures.get(record.name):
        return replace(record, playbook_failures=record.playbook_failures + 1, playbook_error=str(failure))
    return replace(record, configured=True, inherited_node=False)
