"""However new workers fail to serve, buying them comes to an end, and a person is called."""

from dataclasses import replace

import pytest

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.requests import RequestKind
from controller.model.status import FleetState, FleetStatus
from controller.model.units import HOUR, MINUTE
from controller.state.worker_record import Joining
from tests.support.builders import GPU, SMALL
from tests.support.embedded.world import Defect

FOR_EVER = 100


@pytest.fixture
def fleet(new_fleet):
    return new_fleet(fleet={"protected_after": 3}, boot_timeout=5 * MINUTE, unresponsive_timeout=MINUTE)


def test_workers_that_are_only_ever_listed_as_offline_are_ordered_once(fleet):
    fleet.cloud.next_defects += [Defect.OFFLINE] * FOR_EVER
    for _ in range(5):
        fleet.submit()

    fleet.wait(HOUR)

    (told,) = fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.PROTECTED)
    assert (fleet.status, len(fleet.bought)) == (FleetStatus.PROTECTED, 5)
    assert "still shows it as" in told["detail"]


@pytest.mark.parametrize("defect", [Defect.DRAINED, Defect.SILENT, Defect.NEVER_REGISTERS])
def test_workers_that_never_take_a_job_count_toward_protected(fleet, defect):
    fleet.cloud.next_defects += [defect] * FOR_EVER
    fleet.submit()

    fleet.wait(2 * HOUR)

    assert (fleet.status, len(fleet.bought)) == (FleetStatus.PROTECTED, 3)


def test_workers_that_power_off_count_once_their_loss_is_confirmed(fleet):
    fleet.cloud.next_defects += [Defect.POWERS_OFF] * FOR_EVER
    fleet.submit()

    fleet.wait(2 * HOUR)

    # The job does not wait for the two minutes of confirmation, in which two more are ordered.
    assert (fleet.status, len(fleet.bought)) == (FleetStatus.PROTECTED, 3 + 2)


def kill_each_worker_under_the_job(fleet, job, times, kill):
    for run in range(1, times + 1):
        fleet.until(lambda run=run: job.runs == run, within=HOUR)
        fleet.wait(20)
        kill(job.nodes[0].machine.name)


def test_workers_that_die_under_their_first_job_count_although_each_has_joined(fleet):
    kill_each_worker_under_the_job(fleet, fleet.submit(), 3, fleet.world.power_off)

    fleet.wait(HOUR)

    assert (fleet.status, len(fleet.bought)) == (FleetStatus.PROTECTED, 3)


def test_spot_workers_that_are_taken_back_do_not_count(fleet):
    def take_back(name):
        fleet.cloud.reclaimed.add(name)
        fleet.world.power_off(name)

    job = fleet.submit()
    kill_each_worker_under_the_job(fleet, job, 5, take_back)

    fleet.until(lambda: job.runs == 6, within=HOUR)
    assert fleet.statuses == [FleetStatus.RUNNING]


@pytest.mark.parametrize("fate", ["dies", "is drained"])
def test_workers_that_fail_after_a_long_service_do_not_count(fleet, fate):
    for _ in range(4):
        (node,) = fleet.run_job(15 * MINUTE).nodes
        fleet.wait(11 * MINUTE)
        if fate == "dies":
            fleet.world.power_off(node.machine.name)
        else:
            fleet.world.set_node(node.machine.name, drain=Drain.ADMIN)
        fleet.until(lambda: not fleet.world.unfinished, within=HOUR)

    assert fleet.statuses == [FleetStatus.RUNNING]


def test_a_spell_in_which_the_cloud_shows_working_machines_as_offline_does_not_count(fleet):
    fleet.run_jobs(3)

    for machine in fleet.world.machines:
        machine.state = WorkerState.UNKNOWN
    fleet.wait(20 * MINUTE)

    assert (fleet.statuses, len(fleet.bought)) == ([FleetStatus.RUNNING], 3)


@pytest.mark.parametrize("seconds", [20, 8 * MINUTE])
def test_nor_does_a_spell_that_meets_new_idle_workers(new_fleet, seconds):
    fleet = new_fleet(fleet={"protected_after": 3}, min_workers=3, max_workers=3)
    fleet.wait(200)

    for state in WorkerState.UNKNOWN, WorkerState.ACTIVE:
        for machine in fleet.world.machines:
            machine.state = state
        fleet.wait(seconds)

    assert fleet.statuses == [FleetStatus.RUNNING]


def test_one_useless_flavor_is_stopped_while_the_others_go_on_and_a_start_lifts_that(new_fleet):
    fleet = new_fleet(SMALL, GPU, fleet={"protected_after": 3})
    fleet.cloud.flavor_defects["gpu"] = Defect.DRAINED
    on_a_gpu = fleet.submit(gpus=1)
    for _ in range(30):
        fleet.run_job(10)
        fleet.until(lambda: "small" not in [machine.flavor.name for machine in fleet.world.machines])

    assert (fleet.bought.count("gpu"), fleet.status) == (3, FleetStatus.RUNNING)
    assert fleet.why(on_a_gpu).reason is JobReason.PROTECTED
    assert len(fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.PROTECTED, subject="gpu")) == 1

    fleet.cloud.flavor_defects.clear()
    fleet.status_file.state = FleetState(FleetStatus.START_REQUESTED)
    fleet.until(lambda: on_a_gpu.runs)


def test_failures_in_a_journal_of_an_earlier_release_are_not_counted_again(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 3}, keep_failed=HOUR, max_workers=2)
    fleet.cloud.next_defects += [Defect.ERROR] * 2
    fleet.submit(nodes=2)
    fleet.wait(2 * MINUTE)
    fleet.kill_controller()

    stored = fleet.journal.state
    fleet.journal.state = stored.with_workers(stored.workers, lambda r: replace(r, joining=Joining(r.joining.deadline)))
    fleet.run_controller()
    fleet.wait(MINUTE)

    assert len(fleet.journal.state.pools["default"].boot_failures) == 2


def test_a_useless_worker_that_an_operator_has_withdrawn_does_not_end_the_run_by_joining(fleet):
    fleet.cloud.next_defects += [Defect.DRAINED] * FOR_EVER
    fleet.submit()
    fleet.until(lambda: len(fleet.workers) == 3)
    fleet.wait(15)

    fleet.ask(RequestKind.DRAIN, "w3")
    fleet.wait(2 * HOUR)

    assert (fleet.status, len(fleet.bought)) == (FleetStatus.PROTECTED, 3 + 1)


def test_a_flavor_that_keeps_failing_needs_a_person_although_the_workers_of_another_join(new_fleet):
    fleet = new_fleet(SMALL, GPU)
    fleet.cloud.flavor_defects["gpu"] = Defect.DRAINED
    fleet.submit(gpus=1)

    while fleet.bought.count("gpu") < 7:
        fleet.run_job(10)
        fleet.until(lambda: "small" not in [machine.flavor.name for machine in fleet.world.machines])
    fleet.run_job(10)

    assert len(fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.BOOTS_FAILING)) == 1
    assert "boot failures of gpu in a row" in fleet.problem(Trouble.BOOTS_FAILING).detail
