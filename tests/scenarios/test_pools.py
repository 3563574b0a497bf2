"""Two pools behind one scheduler: `own` is cheap and holds two workers, and `overflow` is dear and has no bounds."""

from dataclasses import replace

import pytest

from controller.model.cloud import Worker, WorkerState
from controller.model.cluster import Drain
from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetState, FleetStatus
from controller.model.units import HOUR, MINUTE
from tests.support.builders import LARGE
from tests.support.embedded.world import Defect

DOWN = Unavailable("The cloud is down.")


@pytest.fixture
def new_fleet(new_two_pools):
    return new_two_pools


def test_the_cheaper_pool_is_filled_up_to_the_quota_that_it_states_and_the_other_takes_the_rest(fleet):
    fleet.run_jobs(5)

    assert sorted(fleet.workers) == ["overflow1", "overflow2", "overflow3", "own1", "own2"]
    assert [call.args[:2] for call in fleet.calls["own.launch"]] == [("small", 2)]
    assert {(row.pool, row.price) for row in fleet.plan.nodes} == {("own", 1), ("overflow", 5)}
    assert fleet.plan.cost_per_hour == 2 * 1 + 3 * 5


def test_each_pool_deletes_its_own_workers(fleet):
    fleet.leave_idle(4)

    fleet.until(lambda: fleet.is_empty)

    assert sorted(name for call in fleet.calls["own.release"] for name in call.args[0]) == ["own1", "own2"]


def test_a_launch_that_hangs_in_one_pool_holds_up_none_in_the_other(fleet):
    fleet.calls.delay_replies("own.launch", HOUR)
    fleet.submit()
    fleet.submit()
    fleet.until(lambda: fleet.calls["own.launch"])

    job = fleet.submit()

    fleet.until(lambda: job.runs, within=3 * MINUTE)


def test_a_job_goes_to_the_other_pool_while_the_launches_of_the_cheaper_one_fail(fleet):
    fleet.calls.fail("own.launch", Unavailable("Slow down."))

    fleet.run_job()

    assert (fleet.workers, fleet.troubles()) == (["overflow1"], {(Trouble.UNAVAILABLE, "own/provider")})


def test_a_job_does_not_wait_for_ever_for_a_worker_whose_pool_went_stale(fleet):
    job = fleet.submit()
    fleet.until(lambda: fleet.own.machines)
    fleet.calls.fail("own", DOWN)

    fleet.wait(2 * MINUTE)

    assert (fleet.why(job).reason, fleet.overflow.machines) == (JobReason.WORKER_COMING, [])
    fleet.until(lambda: job.runs, within=4 * MINUTE)


def test_a_pool_whose_playbook_is_broken_gives_its_worker_up_and_the_job_goes_to_the_other(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 2})
    fleet.playbooks["own"].error = "It does not parse."

    fleet.run_job()

    fleet.until(lambda: fleet.workers == ["overflow1"])


def test_after_a_start_the_cheaper_pool_gets_the_job_although_the_other_answers_sooner(fleet):
    fleet.calls.delay_replies("own.observe", 5)
    fleet.restart_controller()

    fleet.run_job()

    assert fleet.workers == ["own1"]


def test_a_run_without_a_view_of_the_scheduler_names_a_worker_that_the_other_pool_has_just_got(fleet):
    fleet.run_jobs(2)
    playbook = fleet.playbooks["own"]
    playbook.error = "It may have left the scheduler down."
    fleet.ask(RequestKind.CONFIGURE)
    # By the eighth failure, the next run is minutes away.
    fleet.until(lambda: playbook.finished > 8, within=HOUR)
    fleet.run_job()
    assert "overflow1" not in fleet.calls["own.inventory"][-1].args[0]

    fleet.calls.fail("scheduler", DOWN)
    fleet.wait(10 * MINUTE)

    assert fleet.calls["own.inventory"][-1].args == ({"own1", "own2", "overflow1"},)


def test_a_request_for_the_playbook_is_answered_once_that_of_every_pool_has_run(fleet):
    fleet.have(RequestKind.CONFIGURE)

    assert [playbook.finished for playbook in fleet.playbooks.values()] == [1, 1]


@pytest.mark.parametrize("own_is", ["full", "stale"])
def test_a_worker_is_added_in_the_other_pool_if_the_cheaper_one_cannot(fleet, own_is):
    fleet.run_jobs(2 if own_is == "full" else 1)
    if own_is == "stale":
        fleet.calls.fail("own", DOWN)
        fleet.wait(15)

    assert fleet.have(RequestKind.ADD, flavor="small", count=1).message == "Added overflow1."


def test_while_one_cloud_cannot_be_read_the_other_pool_buys_and_removes(fleet):
    fleet.calls.fail("own", DOWN)

    fleet.run_job(runtime=MINUTE)

    assert (fleet.workers, fleet.troubles()) == (["overflow1"], {(Trouble.UNAVAILABLE, "own/provider")})
    fleet.until(lambda: fleet.is_empty)


def test_only_the_workers_of_a_stale_pool_freeze_and_their_idle_time_counts_again_afterwards(new_fleet):
    fleet = new_fleet(idle_timeout=5 * MINUTE)
    fleet.leave_idle(3)
    fleet.calls.fail("own.observe", DOWN)

    fleet.wait(20 * MINUTE)

    assert (fleet.workers, fleet.row("own1").reason) == (["own1", "own2"], NodeReason.NO_VIEW)
    assert not any(node.drain for node in fleet.world.nodes.values())
    fleet.calls.mend("own.observe")
    fleet.wait(4 * MINUTE)
    assert fleet.workers == ["own1", "own2"]
    fleet.until(lambda: fleet.is_empty, within=3 * MINUTE)


def test_the_workers_of_a_stale_pool_still_count_against_the_limits(new_fleet):
    fleet = new_fleet(max_workers=3)
    fleet.run_jobs(2)
    fleet.calls.fail("own", DOWN)
    fleet.wait(MINUTE)

    first, second = fleet.submit(), fleet.submit()
    fleet.wait(10 * MINUTE)

    assert (fleet.workers, first.runs, second.runs) == (["own1", "own2", "overflow1"], 1, 0)
    assert not fleet.calls["own.launch"][1:]


def test_a_stop_is_not_over_while_a_pool_cannot_be_read(fleet):
    fleet.leave_idle(3)
    fleet.calls.fail("own", DOWN)
    fleet.wait(15)

    fleet.stop()
    fleet.wait(10 * MINUTE)

    assert (fleet.status, fleet.workers) == (FleetStatus.STOPPING, ["own1", "own2"])
    fleet.calls.mend("own")
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)


def test_a_request_fails_only_if_its_own_pool_cannot_be_read(new_fleet):
    fleet = new_fleet(idle_timeout=HOUR)
    fleet.leave_idle(3)
    fleet.calls.fail("own", DOWN)
    fleet.wait(15)

    fleet.have(RequestKind.REMOVE, "overflow1")

    assert fleet.answer_to(fleet.ask(RequestKind.REMOVE, "own1")).message == "Pool own: The cloud is down."
    assert fleet.workers == ["own1", "own2"]


def test_boot_failures_protect_their_own_pool_and_the_fleet_only_once_every_pool_is(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 2})
    fleet.own.next_defects.extend([Defect.ERROR] * 99)
    fleet.run_jobs(2)
    fleet.wait(20 * MINUTE)

    fleet.run_job()

    assert (fleet.status, len(fleet.calls["own.launch"])) == (FleetStatus.RUNNING, 1)
    assert (Trouble.PROTECTED, "own/fleet") in fleet.troubles()
    fleet.overflow.next_defects.extend([Defect.ERROR] * 99)
    job = fleet.submit()
    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED)
    assert fleet.why(job).reason is JobReason.PROTECTED


def test_a_protected_pool_stays_so_when_a_late_worker_joins_and_a_start_ends_that(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 1})
    fleet.own.next_defects.extend([Defect.ERROR, None])

    fleet.run_jobs(2)

    assert "own2" in fleet.world.nodes
    assert (Trouble.PROTECTED, "own/fleet") in fleet.troubles()
    fleet.status_file.state = FleetState(FleetStatus.START_REQUESTED)
    fleet.wait(10)
    assert fleet.run_job().nodes[0].machine.name == "own3"


@pytest.mark.parametrize("limit", [{"max_workers": 1}, {"max_cost_per_hour": 1.5}], ids=str)
def test_a_limit_of_one_pool_binds_that_pool_alone(new_fleet, limit):
    fleet = new_fleet(own_limits=limit)

    fleet.run_jobs(3)

    assert sorted(fleet.workers) == ["overflow1", "overflow2", "own1"]


def test_each_pool_learns_its_own_boot_time(fleet):
    fleet.run_jobs(2)
    fleet.world.site = replace(fleet.world.site, boot_s=300)

    fleet.run_job()

    boots = {name: pool.boot_seconds for name, pool in fleet.journal.state.pools.items()}
    assert boots == {"own": pytest.approx(30, abs=11), "overflow": pytest.approx(300, abs=11)}


def test_a_worker_with_a_price_of_its_own_is_charged_and_limited_at_that_price(new_fleet):
    fleet = new_fleet(max_cost_per_hour=4)
    fleet.own.worker_price = 3.5
    fleet.run_job(runtime=2 * HOUR)
    before = fleet.journal.state.spending.today

    job = fleet.submit()
    fleet.wait(HOUR)

    assert (fleet.plan.cost_per_hour, fleet.why(job).reason) == (3.5, JobReason.LIMIT)
    assert fleet.journal.state.spending.today - before == pytest.approx(3.5, abs=0.6)


def test_a_name_that_a_second_pool_lists_too_is_reported_and_stays_with_the_first(fleet):
    job = fleet.run_job()
    fleet.overflow.twins.append(Worker("own1", "small", WorkerState.FAILED))

    fleet.wait(10 * MINUTE)

    assert (Trouble.DUPLICATE_WORKER, "own1") in fleet.troubles()
    assert (fleet.row("own1").pool, job.runs, fleet.calls["overflow.release"]) == ("own", 1, [])


def test_a_name_passes_to_the_second_pool_once_the_first_pools_worker_is_gone(fleet):
    fleet.leave_idle(1)
    fleet.overflow.twins.append(Worker("own1", "small", WorkerState.BOOTING))

    fleet.until(lambda: not fleet.own.machines)
    fleet.wait(30)

    assert (fleet.row("own1").pool, fleet.row("own1").reason) == ("overflow", NodeReason.ON_ITS_WAY)
    assert fleet.calls["overflow.release"] == []


def test_a_pool_that_keeps_getting_new_workers_does_not_keep_the_playbook_from_the_other(fleet):
    fleet.own.most, fleet.overflow.flavors = None, [LARGE]
    fleet.playbooks["own"].seconds = MINUTE
    fleet.run_job()
    for _ in range(3):
        fleet.submit()
        fleet.wait(30)

    large = fleet.submit(cpus=LARGE.size.cpus)
    for _ in range(8):
        fleet.submit(gib=8)
        fleet.wait(30)

    assert large.runs


def test_a_repeated_launch_and_the_other_pools_together_keep_to_the_rate(new_fleet):
    fleet = new_fleet(max_launches_per_minute=1)
    fleet.overflow.flavors, fleet.overflow.repeats_launches = [LARGE], True
    fleet.restart_controller()
    fleet.calls.fail("overflow.launch", OutcomeUnknown("The call timed out."), times=1)
    fleet.calls.before_next("overflow.launch", lambda: fleet.calls.fail("overflow.observe", DOWN, times=3))
    fleet.submit(cpus=LARGE.size.cpus)
    fleet.until(lambda: fleet.calls["overflow.launch"])

    fleet.run_job()
    fleet.until(lambda: fleet.overflow.machines)

    first, second = sorted(machine.created_at for machine in fleet.world.machines)
    assert second - first >= MINUTE


def test_an_outage_of_its_pool_gives_no_all_clear_for_a_worker(fleet):
    fleet.leave_idle(1)
    fleet.world.set_node("own1", drain=Drain.ADMIN)
    fleet.until(lambda: fleet.logged(Event.PERSON_NEEDED, subject="own1"), within=15 * MINUTE)

    fleet.calls.fail("own", DOWN)
    fleet.wait(5 * MINUTE)

    assert fleet.logged(Event.PROBLEM_CLEARED, subject="own1", needed_a_person=True) == []


def test_after_a_restart_in_its_outage_a_pools_ready_worker_is_still_the_minimum(new_fleet):
    fleet = new_fleet(min_workers=1)
    fleet.wait(3 * MINUTE)
    fleet.calls.fail("own", DOWN)

    fleet.restart_controller()
    fleet.wait(10 * MINUTE)

    assert fleet.workers == ["own1"]
