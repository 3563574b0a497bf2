"""A replay skips time only where the live controller would decide nothing."""

import random
from dataclasses import replace

import pytest

from adapters.simulation.replay import GIVE_UP_AFTER, replay
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.resources import Resources
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import FLAVORS, SMALL, rules

SIZES = Resources(1, 1024), Resources(4, 6000), Resources(16, 200_000), Resources(2, 4096, gpus=1)
POLICIES = (
    {},
    {"max_workers": 2},
    {"spare_workers": 1},
    {"budget_per_day": 1000},
    {"launch_delay": 45, "max_launches_per_minute": 1},
    {"schedule": [{"hours": "01:00-01:30", "min_workers": 1}]},
)


class Passes(list):
    def publish(self, publication):
        self.append(publication)

    def beat(self, heartbeat):
        pass


def workload(draw):
    """Bursts with gaps in which the fleet empties. Half of the times fall on a poll."""

    def seconds(most):
        return draw.choice((draw.randint(1, most), 10 * draw.randint(1, most // 10)))

    jobs = []
    for burst in range(3):
        for _ in range(draw.randint(1, 6)):
            kind, at = draw.randrange(len(SIZES)), burst * 2 * HOUR + seconds(5 * MINUTE)
            after = (jobs[-1].id,) if jobs and draw.random() < 0.2 else ()
            jobs.append(WorkloadJob(str(len(jobs)), f"kind {kind}", at, seconds(20 * MINUTE), SIZES[kind], after=after))
    return jobs


def what_was_seen(passes):
    """Of each pass with a job or a worker."""
    return [
        (each.at, each.snapshot.cluster, each.snapshot.clouds, each.snapshot.finished, each.plan.actions)
        for each in passes
        if each.snapshot.cluster.view.jobs or each.state.workers
    ]


@pytest.mark.parametrize("seed", range(18))
def test_launches_drains_and_deletes_come_at_the_same_times_as_with_every_poll(seed):
    draw = random.Random(seed)
    jobs, site = workload(draw), Site(FLAVORS, draw.choice((None, 32)), draw.choice((47, 120)), draw.choice((33, 90)))
    chosen = rules(("speed", "balanced", "economy")[seed // len(POLICIES)], **POLICIES[seed % len(POLICIES)])
    chosen = replace(chosen, scheduler_interval=draw.choice((5, 5, 3.3)))
    few, every = Passes(), Passes()

    skipping = replay(jobs, site, chosen, publishers=[few], heartbeat_every=HOUR)
    polling = replay(jobs, site, chosen, publishers=[every], skips=False)

    assert {"worker_requested", "worker_drained", "worker_deleted"} <= {event["event"] for event in polling.events}
    assert skipping == polling
    assert what_was_seen(few) == what_was_seen(every)


def test_years_without_a_job_take_no_more_passes_than_hours():
    def passes(gap):
        jobs, made = [WorkloadJob(str(n), "align", n * gap, 100, SIZES[0]) for n in range(3)], Passes()
        assert replay(jobs, Site([SMALL]), rules(), publishers=[made], heartbeat_every=gap).workers_started == 3
        return len(made)

    assert passes(400 * DAY) <= passes(2 * HOUR)


def test_a_replay_gives_up_on_a_job_that_never_starts_only_a_day_after_the_last_has_ended():
    jobs = [WorkloadJob("1", "long", 0, 2 * DAY, SIZES[0]), WorkloadJob("2", "too large", 0, 100, SIZES[2])]

    outcome = replay(jobs, Site([SMALL]), rules())

    ended_at = next(event["t"] for event in outcome.events if event["event"] == "job_finished")
    assert (outcome.never_ran, outcome.seconds) == (("2",), ended_at + GIVE_UP_AFTER)


def test_the_progress_goes_up_with_every_job():
    jobs, shown = [WorkloadJob(str(n), "align", n * DAY, 100, SIZES[0]) for n in range(5)], []

    replay(jobs, Site([SMALL]), rules(), progress=shown.append)

    assert list(dict.fromkeys(shown)) == [0, 1, 2, 3, 4, 5]
