import pytest

from adapters.simulation.replay import replay
from adapters.simulation.workload import Site, WorkloadJob
from adapters.telemetry.load import load_in
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.timeline import MarkKind, Timeline, Usage
from adapters.telemetry.totals import Waits, totals_of
from controller.model.cluster import Hold
from controller.model.phase import Phase
from controller.model.problems import Problem, Trouble
from controller.model.resources import Resources
from controller.model.status import FleetStatus
from controller.model.units import HOUR
from controller.ports import Heartbeat
from tests.support.builders import SMALL, rules
from tests.support.publications import NOON, Machine, before_the_first_read, job, publication


def recorded(*passes, step=60, beats=True):
    samples = []
    recorder = Recorder(samples.append, step=step)
    for each, following in zip(passes, [*passes[1:], passes[-1]], strict=True):
        recorder.publish(each)
        for at in range(int(each.at), int(following.at), 10) if beats else ():
            recorder.beat(Heartbeat(at, at, at))
    recorder.flush()
    return Timeline("", samples)


def test_workers_are_counted_by_what_they_do_and_paid_for_from_when_they_are_listed():
    machines = [Machine(phase, phase) for phase in Phase]
    load = load_in(publication(NOON, *machines, jobs=[job("1", on="draining", cpus=3)]))

    assert (load.busy_workers, load.idle_workers, load.starting_workers, load.leaving_workers) == (1, 1, 2, 1)
    assert (load.cpus_used, load.cpus) == (3, 16)
    assert load.flavors == {"large": Usage(5, 300)}


def test_the_queue_counts_an_array_by_its_tasks_and_held_jobs_apart():
    load = load_in(publication(jobs=[job("1", copies=30), job("2", hold=Hold.DEPENDENCY)]))

    assert (load.running_jobs, load.waiting_jobs, load.held_jobs) == (0, 30, 1)


def test_users_share_a_whole_worker_by_the_resource_that_each_takes_most_of():
    jobs = [job("1", on="w1", user="ada", cpus=2), job("2", on="w1", user="bo", cpus=1, mem_mib=16384)]
    users = load_in(publication(NOON, Machine("w1"), Machine("w2"), jobs=jobs)).users

    assert users == {"ada": pytest.approx((1 / 3, 20)), "bo": pytest.approx((2 / 3, 40))}


def test_jobs_that_ask_for_nothing_share_their_worker_evenly():
    jobs = [job(user, on="w1", user=user, cpus=0, mem_mib=0) for user in ("ada", "bo")]

    assert load_in(publication(NOON, Machine("w1"), jobs=jobs)).users == {"ada": Usage(0.5, 30), "bo": Usage(0.5, 30)}


@pytest.mark.parametrize("step", [1, 60, 7000])
def test_the_totals_weigh_each_pass_by_how_long_it_held_whatever_the_step(step):
    timeline = recorded(
        publication(NOON),
        publication(NOON + 7, Machine("w1", Phase.BOOTING)),
        publication(NOON + 7 + 600, Machine("w1"), jobs=[job("1", on="w1", user="ada", cpus=4)]),
        publication(NOON + 7 + 2400),
        publication(NOON + HOUR),
        step=step,
    )
    totals = totals_of(timeline)

    assert (totals.cost, totals.idle_share, totals.cpu_share) == pytest.approx((40, 0.25, 0.5), rel=1e-4)
    assert [(user.name, round(user.cost, 2)) for user in totals.users] == [("ada", 30)]
    assert (totals.launched, totals.watched_hours) == (1, pytest.approx(1))


@pytest.mark.parametrize("jump", [8 * HOUR, -8 * HOUR])
def test_a_suspension_or_a_jump_of_the_clock_is_a_gap_and_costs_nothing(jump):
    passes = [publication(NOON + at, Machine("w1")) for at in (0, 30, jump, jump + 30)]

    assert totals_of(recorded(*passes, beats=False)).cost == pytest.approx(1)


def test_a_wait_is_counted_once_when_its_job_starts_and_not_again_after_a_restart():
    def running(*waits):
        return [job(str(wait), on="w1", submitted_at=NOON - wait, started_at=NOON) for wait in waits]

    timeline = recorded(
        before_the_first_read(NOON),
        publication(NOON + 1, Machine("w1"), jobs=running(9999)),
        publication(NOON + 2, Machine("w1"), jobs=running(9999, 5, 61)),
        publication(NOON + 99, Machine("w1"), jobs=running(61, 1234)),
    )

    assert totals_of(timeline).waits == Waits(jobs=3, median=61, p95=1200, longest=1200)


def test_each_change_leaves_one_mark():
    broken = Machine("w2", fault="It never joined.")
    trouble = {"fleet_status": FleetStatus.PROTECTED, "problems": (Problem(Trouble.PROTECTED, "fleet", "Too many."),)}
    timeline = recorded(
        publication(NOON, Machine("w0")),
        publication(NOON + 1, Machine("w0"), Machine("w1"), Machine("w2")),
        publication(NOON + 2, Machine("w0", Phase.GONE), Machine("w1"), broken, **trouble),
        publication(NOON + 3, Machine("w1"), broken, **trouble),
    )

    assert [(mark.at - NOON, mark.what, mark.detail, mark.count) for mark in timeline.samples[0].marks] == [
        (1, MarkKind.LAUNCHED, "large", 2),
        (2, MarkKind.DELETED, "large", 1),
        (2, MarkKind.FAILED, "w2: It never joined.", 1),
        (2, MarkKind.PROBLEM, "Too many.", 1),
        (2, MarkKind.FLEET_STATUS, "PROTECTED", 1),
    ]


def test_the_totals_of_a_simulated_run_agree_with_what_the_world_knows():
    jobs = [WorkloadJob(str(n), "align", 200 * n, 900, Resources(4), user=f"u{n % 2}") for n in range(8)]
    samples = []
    recorder = Recorder(samples.append)
    truth = replay(jobs, Site([SMALL]), rules(), publishers=[recorder])
    recorder.flush()
    totals = totals_of(Timeline("", samples))

    assert totals.cost == pytest.approx(truth.credits, rel=0.02)
    assert 1 - totals.idle_share == pytest.approx(truth.utilisation, rel=0.02)
    assert [user.worker_hours for user in totals.users] == pytest.approx([1, 1], rel=0.02)
    assert (totals.launched, totals.waits.jobs) == (truth.workers_started, 8)
    assert totals.waits.longest == pytest.approx(truth.p95_wait_s, rel=0.05)
