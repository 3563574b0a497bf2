import pytest

from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.requests import RequestKind
from controller.model.units import HOUR, MINUTE
from tests.support.builders import LARGE, SMALL
from tests.support.embedded.world import Defect


def test_workers_that_become_ready_together_share_one_run(new_fleet):
    fleet = new_fleet(SMALL, LARGE)
    jobs = [fleet.submit(cpus=cpus) for cpus in (16, 16, 4)]

    fleet.until(lambda: all(job.runs for job in jobs))

    assert fleet.playbook.runs == [{"w1", "w2", "w3"}]


def test_workers_that_boot_during_a_run_share_the_next(fleet):
    fleet.playbook.seconds = 2 * MINUTE
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)

    fleet.submit()
    fleet.wait(20)
    fleet.run_job()

    assert fleet.playbook.runs == [{"w1"}, {"w1", "w2", "w3"}]


def test_a_job_is_bought_for_within_seven_seconds_also_while_a_playbook_runs(fleet):
    fleet.playbook.seconds = 5 * MINUTE
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)

    fleet.submit()
    fleet.until(lambda: len(fleet.workers) == 2, within=7)


def test_the_scheduler_is_nudged_once_for_a_worker_that_joins(fleet):
    fleet.run_job()
    fleet.wait(MINUTE)

    assert [call.args for call in fleet.calls["scheduler.admit"]] == [(("w1",),)]


def test_a_deleted_workers_node_goes_at_once_and_without_a_run(fleet):
    fleet.leave_idle(1)
    fleet.until(lambda: not fleet.workers)

    fleet.until(lambda: not fleet.world.nodes, within=10)

    assert len(fleet.playbook.runs) == 1


def test_a_deleted_workers_node_goes_also_where_workers_join_by_themselves(fleet):
    fleet.playbook = None
    job = fleet.submit(MINUTE)
    fleet.wait(MINUTE)

    fleet.world.join(fleet.world.machine("w1"))
    fleet.world.changed()
    fleet.until(lambda: fleet.is_empty)

    assert job.ended_at


def test_a_node_that_only_a_playbook_can_remove_waits_for_half_an_hour_of_an_empty_queue(fleet):
    fleet.scheduler.static_nodes = True
    fleet.leave_idle(1)

    fleet.wait(29 * MINUTE)
    assert (fleet.workers, len(fleet.playbook.runs)) == ([], 1)
    fleet.until(lambda: fleet.is_empty, within=2 * MINUTE)
    fleet.wait(10 * MINUTE)

    assert len(fleet.playbook.runs) == 2


def test_a_node_that_only_a_playbook_can_remove_goes_with_the_next_run(fleet):
    fleet.scheduler.static_nodes = True
    fleet.leave_idle(1)
    fleet.until(lambda: not fleet.workers)

    fleet.run_job()

    assert fleet.playbook.runs == [{"w1"}, {"w2"}]


def test_a_changed_placeholder_calls_for_one_run(fleet):
    fleet.run_job()

    fleet.cloud.revision = "a larger placeholder"
    fleet.wait(3 * MINUTE)
    fleet.restart_controller()
    fleet.wait(MINUTE)

    assert fleet.playbook.runs == [{"w1"}, {"w1"}]


def test_no_run_leaves_out_a_busy_node_that_the_cloud_has_stopped_listing(fleet):
    job = fleet.run_job()
    fleet.world.machines.clear()
    fleet.wait(3 * MINUTE)

    fleet.have(RequestKind.CONFIGURE)

    assert fleet.playbook.runs[-1] == {"w1"}
    assert job.nodes


def test_a_partition_that_our_playbook_reopened_is_closed_again_until_its_administrator_opens_it(fleet):
    fleet.world.set_queue(is_open=False)
    fleet.playbook.at_end = lambda: fleet.world.set_queue(is_open=True)

    fleet.have(RequestKind.CONFIGURE)
    fleet.wait(10)
    assert not fleet.world.queue_open

    fleet.world.set_queue(is_open=True)
    fleet.wait(MINUTE)
    assert fleet.world.queue_open


def test_the_remedy_for_a_closed_partition_says_to_wait_for_the_playbook_and_then_works(fleet):
    fleet.world.set_queue(is_open=False)
    fleet.playbook.seconds = 5 * MINUTE
    fleet.ask(RequestKind.CONFIGURE)
    fleet.until(lambda: fleet.playbook.running and fleet.problem(Trouble.QUEUES_CLOSED))
    assert "If a playbook is running, wait for its end" in fleet.problem(Trouble.QUEUES_CLOSED).remedy

    fleet.until(lambda: fleet.logged(Event.PLAYBOOK_FINISHED))
    fleet.world.set_queue(is_open=True)
    fleet.wait(MINUTE)

    assert fleet.world.queue_open
    assert not fleet.problem(Trouble.QUEUES_CLOSED)


def test_reads_that_fail_while_our_playbook_restarts_the_scheduler_alarm_nobody(fleet):
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)

    fleet.calls.fail("scheduler.observe", Unavailable("Unable to contact slurm controller."), times=1)
    fleet.wait(MINUTE)

    assert fleet.world.running
    assert not fleet.logged(Event.PROBLEM_FOUND)


def test_a_request_made_while_our_playbook_restarts_the_scheduler_is_served(fleet):
    fleet.run_job()
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)
    fleet.calls.fail("scheduler.observe", Unavailable("Unable to contact slurm controller."), times=2)
    fleet.wait(6)

    assert fleet.answer_to(fleet.ask(RequestKind.KEEP, "w1")).ok


@pytest.mark.parametrize("ending", ["send_sigterm", "kill_controller"])
def test_an_interrupted_playbook_is_repeated_at_the_next_start_even_while_the_scheduler_is_down(fleet, ending):
    fleet.run_job()
    fleet.playbook.seconds = 10 * MINUTE
    job = fleet.submit()
    fleet.until(lambda: fleet.playbook.running)
    fleet.calls.fail("scheduler", Unavailable("Unable to contact slurm controller."))
    getattr(fleet, ending)()
    fleet.until(lambda: not fleet.controller_runs)

    fleet.playbook.seconds, fleet.playbook.at_end = 20, lambda: fleet.calls.mend("scheduler")
    fleet.run_controller()
    fleet.until(lambda: job.runs)
    fleet.wait(2 * MINUTE)

    assert fleet.playbook.runs == [{"w1"}, {"w1", "w2"}, {"w1", "w2"}]


@pytest.mark.parametrize("on", ["the head node", "every host"])
def test_a_run_that_fails_as_a_whole_counts_once_and_is_retried_on_the_same_workers(new_fleet, on):
    fleet = new_fleet(playbook_attempts=1, fleet={"protected_after": 3})
    if on == "every host":
        fleet.cloud.next_defects += [Defect.UNREACHABLE] * 4
    else:
        fleet.playbook.error = "The head node has no space left."
    jobs = [fleet.submit() for _ in range(4)]
    fleet.until(lambda: fleet.playbook.finished == 2)
    assert fleet.problem(Trouble.PLAYBOOK_FAILING)

    fleet.playbook.error, fleet.world.defects = "", {}
    fleet.until(lambda: all(job.runs for job in jobs))

    assert len(fleet.bought) == 4
    assert not fleet.logged(Event.PERSON_NEEDED)


def test_a_playbook_that_never_works_does_not_leave_workers_costing_money(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 2})
    fleet.playbook.error = "The head node has no space left."
    fleet.submit()

    fleet.until(lambda: fleet.world.deleted and fleet.is_empty)

    assert "no space left" in fleet.problem(Trouble.PROTECTED).detail


def test_without_protection_a_worker_that_no_run_can_join_goes_once_its_job_has_gone(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 0})
    fleet.playbook.error = "It failed on the head node."
    job = fleet.submit()
    fleet.wait(2 * HOUR)
    assert fleet.workers == ["w1"]

    fleet.world.waiting.remove(job)
    fleet.world.changed()
    fleet.wait(15 * MINUTE)

    assert not fleet.workers


def test_no_run_leaves_out_a_busy_worker_that_is_being_removed(fleet):
    job = fleet.run_job()
    fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(MINUTE)

    fleet.have(RequestKind.CONFIGURE)

    assert fleet.playbook.runs[-1] == {"w1"}
    assert job.nodes


def test_a_run_that_fails_only_on_workers_that_we_deleted_meanwhile_is_no_failing_playbook(fleet):
    fleet.leave_idle(2)
    fleet.playbook.seconds = 5 * MINUTE
    fleet.ask(RequestKind.CONFIGURE)

    fleet.until(lambda: fleet.playbook.finished == 2)
    fleet.wait(10)

    assert (fleet.workers, len(fleet.logged(Event.PLAYBOOK_HOST_FAILED))) == ([], 2)
    assert fleet.logged(Event.PROBLEM_FOUND) == []
