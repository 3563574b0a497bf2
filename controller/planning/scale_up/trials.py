"""Lets one job try for all that are like it, where there is doubt that a new worker would start them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from controller.model.cluster import Job
from controller.model.reasons import JobReason
from controller.model.resources import Needs
from controller.model.units import format_duration
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import Withheld
from controller.planning.scale_up.fit import spread_to_fit
from controller.planning.scale_up.shapes import Shapes
from controller.planning.scale_up.supply import Bin
from controller.state.records import Stall
from controller.state.stalls import stalled_jobs


@dataclass
class Trials:
    jobs: list[Job]
    """The jobs that still count as demand, in their order."""
    withheld: list[Withheld] = field(default_factory=list)
    trying: dict[str, Stall] = field(default_factory=dict)
    """The stall of each job that tries for its kind."""


def with_trials(
    jobs: list[Job], stalls: Mapping[str, Stall], shapes: Shapes, bins: Sequence[Bin], inputs: PlanInput
) -> Trials:
    trials = Trials(jobs)
    changed = dict(_in_doubtful_queues(jobs, trials, shapes, inputs))
    counted = [job for job in jobs if changed.get(job.id, job)] if changed else jobs
    changed |= _of_stalled_kinds(counted, stalls, trials, shapes, bins, inputs)
    if changed:
        trials.jobs = [kept for job in jobs if (kept := changed.get(job.id, job))]
    return trials


def in_words(stall: Stall) -> str:
    """Says what has happened to a kind of job, as a clause."""
    said = f" (the scheduler said: {stall.reason})" if stall.reason else ""
    return f"such a job did not start on an empty {f'{stall.flavor} ' if stall.flavor else ''}worker{said}"


def _of_stalled_kinds(
    jobs: list[Job], stalls: Mapping[str, Stall], trials: Trials, shapes: Shapes, bins: Sequence[Bin], inputs: PlanInput
) -> Iterator[tuple[str, Job | None]]:
    by_kind = defaultdict[str, list[Job]](list)
    for job, kind in stalled_jobs(stalls, jobs):
        by_kind[kind].append(job)
    for kind, alike in by_kind.items():
        stall, first = stalls[kind], alike[0]
        # A job that no worker can run buys nothing anyway, and is better told so.
        if not all(shapes.of(needs).offerings or _fits_a_worker(bins, needs) for needs in first.needs):
            continue
        paused = not inputs.deadlines.passed_or_add(stall.until)
        needs = tuple(each._replace(excluded_offerings=stall.excluded) for each in first.needs)
        if not paused or (stall.trials_left and all(shapes.of(each).offerings for each in needs)):
            yield first.id, first._replace(copies=1, needs=needs if paused else first.needs)
            trials.trying[first.id], alike = stall, alike[1:]
            detail = f"waits while a job of its kind tries one worker: {in_words(stall)}"
        else:
            detail = f"gets no new worker for {format_duration(stall.until - inputs.now)}: {in_words(stall)}"
        trials.withheld += [Withheld(JobReason.NOT_STARTING, detail, alike)] if alike else []
        yield from ((job.id, None) for job in alike)


def _fits_a_worker(bins: Sequence[Bin], needs: Needs) -> bool:
    return spread_to_fit(needs, {bin.spec for bin in bins if bin.offering}) is not None


def _in_doubtful_queues(
    jobs: list[Job], trials: Trials, shapes: Shapes, inputs: PlanInput
) -> Iterator[tuple[str, Job | None]]:
    """A queue without a placeholder may be for the site's own machines. The first worker shows whether it is."""
    doubtful = {queue.name for queue in inputs.cluster.queues if not queue.expects_workers}
    for offering in inputs.offerings.values() if doubtful else ():
        doubtful -= set() if offering.spec.queues_in_doubt else offering.spec.queues or set()
    by_queues: Mapping[frozenset[str], list[Job]] = defaultdict(list)
    for job in jobs if doubtful else ():
        if (queues := job.needs[0].queues) and queues <= doubtful and _could_buy(job, shapes):
            by_queues[queues].append(job)
    for queues, (first, *others) in by_queues.items():
        yield first.id, first._replace(copies=1)
        yield from ((job.id, None) for job in others)
        detail = f"asks for {' or '.join(sorted(queues))}, which no worker is known to join. Another job tries one"
        trials.withheld += [Withheld(JobReason.NO_FLAVOR, detail, others)] if others else []


def _could_buy(job: Job, shapes: Shapes) -> bool:
    return all(shapes.of(needs).offerings and not needs.named_nodes for needs in job.needs)
