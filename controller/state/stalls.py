"""Pauses the kinds of job that do not start on empty workers, so that they do not buy one worker after the other.

This is the backstop for whatever the planner misjudges. It finds most of the evidence (`scale_up.unstarted`). Found
here is the cause that the scheduler names only once a worker stands idle, such as a licence.
"""

import hashlib
import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from controller.model.cluster import Hold, Job
from controller.model.plan import Plan, Unstarted
from controller.model.resources import Needs, memory_class
from controller.model.snapshot import Snapshot
from controller.model.units import HOUR, MINUTE
from controller.state.backoff import delay
from controller.state.changes import updated
from controller.state.records import Stall, State
from controller.state.timers import Timer, Timestamp
from controller.state.worker_record import WorkerRecord

TRIALS_PER_PAUSE = 3
LONGEST_PAUSE = 6 * HOUR
# A cause counts once a read this much later shows it again. For a job in several partitions, Slurm's reason alternates.
SEEN_AGAIN_AFTER = 10
_FOLLOWED = 20


def kind_of(job: Job) -> str:
    """Returns what like jobs share. A name plays no part, since the scheduler judges none."""
    return f"{job.user}/{_digest_of_request(job.needs, job.account, job.qos, job.other_needs, job.time_limit)}"


def stalled_jobs(stalls: Mapping[str, Stall], jobs: Iterable[Job]) -> Iterator[tuple[Job, str]]:
    """Yields each job of a stalled kind, with the key of its stall."""
    users = {kind.rpartition("/")[0] for kind in stalls}
    for job in jobs if stalls else ():
        if job.user in users and (kind := kind_of(job)) in stalls:
            yield job, kind
        elif job.id in stalls:
            yield job, job.id


def update_stalls(state: State, snapshot: Snapshot, last_plan: Plan | None, settings: str, now: float) -> State:
    state, causes = _with_named_causes(state, snapshot, now)
    evidence = [*(last_plan.unstarted if last_plan else ()), *causes]
    if not (evidence or state.stalls):
        return state
    stalls = _still_stalled(stalls_after(evidence, state, settings, now), snapshot.cluster.view.jobs, now)
    if evidence:
        state = state.with_workers([name for each in evidence for name in each.workers], WorkerRecord.without_purpose)
    return updated(state, stalls=stalls)


def stalls_after(evidence: Iterable[Unstarted], state: State, settings: str, now: float) -> dict[str, Stall]:
    """Returns the stalls with the evidence added, and without those that began under other `settings`, a digest."""
    workers = state.workers
    stalls = {kind: stall for kind, stall in state.stalls.items() if stall.settings in ("", settings)}
    for each in evidence:
        flavor = next((workers[name].flavor for name in each.workers if name in workers), "")
        if stall := _after(each, stalls.get(each.kind), now):
            stalls[each.kind] = replace(stall, flavor=flavor, reason=each.reason, settings=settings)
    return stalls


def _still_stalled(stalls: Mapping[str, Stall], jobs: Sequence[Job], now: float) -> dict[str, Stall]:
    waiting, running = defaultdict[str, list[Job]](list), defaultdict[str, list[Job]](list)
    for job, kind in stalled_jobs(stalls, jobs):
        (running if job.nodes else waiting)[kind].append(job)
    followed = {id: kind for kind, stall in stalls.items() for id in stall.jobs}
    for job in (job for job in jobs if job.nodes):
        # The tasks of an array and the parts of a heterogeneous job run under ids such as `45_3` and `48+0`.
        if its_kind := followed.get(job.id) or followed.get(re.split("[_+]", job.id)[0]):
            running[its_kind].append(job)
    kept = ((kind, _following(kind, stall, waiting[kind], running[kind], now)) for kind, stall in stalls.items())
    return {kind: stall for kind, stall in kept if stall}


def _following(kind: str, stall: Stall, waiting: list[Job], running: list[Job], now: float) -> Stall | None:
    """Returns what is left of the stall, given the jobs of its kind."""
    if started := [job for job in running if job.started_at >= int(stall.at)]:
        # If a later job has passed those that did not start, it differs from them unseen. They still try one by one.
        if min(job.submitted_at for job in started) <= stall.at or all(job.submitted_at > stall.at for job in waiting):
            return None
        stall = updated(stall, until=min(stall.until, now))
    # A kind is remembered for a while without a job, or each resubmission would begin with the shortest pause.
    if not waiting and now >= stall.until + LONGEST_PAUSE:
        return None
    first = heapq.nlargest(_FOLLOWED, waiting, key=lambda job: job.priority)
    return updated(stall, jobs=tuple(job.id for job in first if job.id != kind))


def _after(evidence: Unstarted, stall: Stall | None, now: float) -> Stall | None:
    """Returns the stall that follows from the evidence, or None if that is nothing new."""
    if stall is None or now >= stall.until:
        strikes = stall.strikes + 1 if stall else 1
        until = Timestamp(now + delay(strikes, 10 * MINUTE, LONGEST_PAUSE))
        # After the first pause, the worker that gave the evidence was itself a trial.
        stall = Stall(strikes, Timestamp(now), until, trials_left=TRIALS_PER_PAUSE - (strikes > 1))
    elif evidence.excluded <= stall.excluded:
        return None
    else:
        stall = replace(stall, trials_left=max(0, stall.trials_left - 1))
    trials_left = stall.trials_left if evidence.another_may_do else 0
    return replace(stall, excluded=stall.excluded | evidence.excluded, trials_left=trials_left)


def _with_named_causes(state: State, snapshot: Snapshot, now: float) -> tuple[State, list[Unstarted]]:
    """Notes each empty worker beside which a job that it was bought for is blocked. The second time is evidence."""
    records = (record for pool in state.pools.values() for record in pool.workers.values())
    empty = [record for record in records if record.joining.purpose.tasks and record.removal.idle_since is not None]
    blocked = {job.id: job for job in snapshot.cluster.view.jobs if job.hold is Hold.BLOCKED} if empty else {}
    first_seen, evidence = list[str](), list[Unstarted]()
    for record in empty:
        jobs = [blocked[each.job] for each in record.joining.purpose.tasks if each.job in blocked]
        since = record.joining.blocked_since
        if jobs and since is None:
            first_seen.append(record.name)
        elif since is not None and (snapshot.cluster.read_at or 0) >= since + SEEN_AGAIN_AFTER:
            offerings = frozenset({record.offering})
            evidence += (Unstarted(kind_of(job), (record.name,), offerings, job.note, False) for job in jobs)

    def noted(record: WorkerRecord) -> WorkerRecord:
        return replace(record, joining=replace(record.joining, blocked_since=Timer(now)))

    return state.with_workers(first_seen, noted) if first_seen else state, evidence


@lru_cache(maxsize=16384)
def _digest_of_request(parts: tuple[Needs, ...], *rest: object) -> str:
    text = json.dumps([list(map(_essentials, parts)), rest], default=sorted)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _essentials(needs: Needs) -> object:
    """Leaves out what reservations add to a request, and what a running job no longer shows of it."""
    size = float(needs.size.cpus), memory_class(needs.size.mem_mib), needs.size[2:]
    where = needs.queues, needs.constraint, needs.named_nodes, needs.gpu_type
    return size, where, needs.nodes, needs.exclusive, needs.whole_memory, needs.cores, needs.max_per_node
