"""What went wrong for operators of other autoscalers, between a launch and a worker that takes jobs."""

from itertools import pairwise

import pytest

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.errors import OutcomeUnknown
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import MINUTE
from tests.support.builders import worker
from tests.support.embedded.fleet import BOOT
from tests.support.embedded.world import REPLACED_AT_BOOT, Defect


def test_workers_in_error_are_deleted_and_launches_resume_after_a_growing_back_off(fleet):
    fleet.cloud.next_defects += [Defect.ERROR] * 3
    job = fleet.submit()

    fleet.until(lambda: fleet.world.deleted)
    fleet.wait(1)
    assert fleet.why(job).reason is JobReason.FLAVOR_RESTING
    fleet.until(lambda: job.runs, within=20 * MINUTE)

    first, second, third = (b.at - a.at for a, b in pairwise(fleet.calls["provider.launch"]))
    assert BOOT < first < second < third
    assert fleet.workers == ["w4"]


def test_a_host_that_the_playbook_cannot_reach_is_named_retried_and_replaced_while_the_others_work(new_fleet):
    fleet = new_fleet(playbook_attempts=3)
    fleet.cloud.next_defects += [None] * 4 + [Defect.UNREACHABLE]
    jobs = [fleet.submit() for _ in range(5)]

    fleet.until(lambda: fleet.playbook.finished)
    assert len(fleet.world.running) == 4
    fleet.until(lambda: all(job.runs for job in jobs))

    assert len(fleet.logged(Event.PLAYBOOK_HOST_FAILED, worker="w5", message="No route to host")) == 3
    assert fleet.workers == ["w1", "w2", "w3", "w4", "w6"]


@pytest.mark.parametrize("twin", [WorkerState.ACTIVE, WorkerState.FAILED, WorkerState.OFF])
def test_a_name_that_is_listed_twice_is_reported_and_not_deleted_under_its_job(fleet, twin):
    fleet.calls.fail("provider.launch", OutcomeUnknown("The reply was lost."), times=1, takes_effect=True)
    job = fleet.run_job(6 * MINUTE)

    fleet.cloud.twins.append(worker("w1", state=twin))
    fleet.until(lambda: job.ended_at)

    assert (job.runs, len(fleet.calls["provider.launch"])) == (1, 1)
    assert len(fleet.logged(Event.PROBLEM_FOUND, trouble=Trouble.DUPLICATE_WORKER, subject="w1")) == 1


def test_a_worker_that_never_joins_is_deleted_after_its_deadline_with_all_the_others(new_fleet):
    fleet = new_fleet(boot_timeout=5 * MINUTE)
    fleet.cloud.next_defects += [None] * 9 + [Defect.NEVER_REGISTERS]
    fleet.run_jobs(10, 20)

    fleet.until(lambda: fleet.workers == ["w10"])
    fleet.until(lambda: fleet.is_empty)

    assert len(fleet.bought) == 10
    assert 5 * MINUTE <= fleet.world.deleted[-1].deleted_at < 7 * MINUTE


@pytest.mark.parametrize("defect", REPLACED_AT_BOOT)
def test_a_failed_boot_is_counted_however_it_shows(new_fleet, defect):
    fleet = new_fleet(boot_timeout=2 * MINUTE, fleet={"protected_after": 1})
    fleet.cloud.next_defects.append(defect)
    fleet.submit()

    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED and fleet.is_empty)

    assert "w1" in fleet.problem(Trouble.PROTECTED).detail


def test_a_start_does_not_fall_back_into_protected_for_workers_that_were_half_booted(new_fleet):
    fleet = new_fleet(boot_timeout=3 * MINUTE, fleet={"protected_after": 2})
    fleet.cloud.next_defects += [Defect.ERROR] * 2 + [Defect.NEVER_BOOTS] * 2
    jobs = [fleet.submit() for _ in range(4)]
    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED)
    fleet.cloud.refused.add("small")

    fleet.start()
    fleet.until(lambda: len(fleet.world.deleted) == 4)
    fleet.cloud.refused.clear()
    fleet.until(lambda: all(job.runs for job in jobs))

    assert fleet.statuses.count(FleetStatus.PROTECTED) == 1


@pytest.mark.parametrize("static_nodes", [False, True])
def test_a_worker_with_a_reused_name_does_not_inherit_our_drain(fleet, static_nodes):
    fleet.cloud.reuses_names, fleet.scheduler.static_nodes = True, static_nodes
    fleet.leave_idle(1)
    fleet.have(RequestKind.REMOVE, "w1")

    fleet.run_job()

    assert (fleet.workers, len(fleet.bought)) == (["w1"], 2)
    assert fleet.world.nodes["w1"].drain is None


@pytest.mark.parametrize("static_nodes", [False, True])
def test_a_worker_with_a_reused_name_does_not_inherit_the_schedulers_drain(fleet, static_nodes):
    fleet.cloud.reuses_names, fleet.scheduler.static_nodes = True, static_nodes
    fleet.leave_idle(1)
    fleet.world.set_node("w1", drain=Drain.SCHEDULER)
    fleet.until(lambda: not fleet.workers)

    fleet.run_job()

    assert (fleet.workers, len(fleet.bought)) == (["w1"], 2)


@pytest.mark.parametrize("static_nodes", [False, True])
def test_a_worker_with_a_reused_name_does_not_inherit_an_administrators_drain(fleet, static_nodes):
    fleet.cloud.reuses_names, fleet.scheduler.static_nodes = True, static_nodes
    fleet.leave_idle(1)
    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.wait(10)
    fleet.world.vanish("w1")
    fleet.wait(20)

    fleet.run_job()
    fleet.wait(5 * MINUTE)

    assert (fleet.workers, len(fleet.bought)) == (["w1"], 2)
