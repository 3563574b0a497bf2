import pytest

from controller.model.cluster import Drain
from controller.model.errors import Misconfigured, Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from controller.state.records import State
from tests.support.builders import SMALL
from tests.support.embedded.world import Defect


def stop_and_wait(fleet, **how):
    fleet.stop(**how)
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)


def start_and_wait(fleet):
    fleet.start()
    fleet.until(lambda: fleet.status is FleetStatus.RUNNING, within=30)


def test_a_stop_deletes_each_worker_as_it_empties_and_ends_with_nothing_left(fleet):
    short, long = fleet.submit(MINUTE), fleet.submit(4 * MINUTE)
    fleet.until(lambda: long.runs)

    fleet.stop()
    fleet.until(lambda: short.ended_at)
    fleet.wait(10)
    assert (fleet.status, fleet.workers, fleet.world.queue_open) == (FleetStatus.STOPPING, ["w2"], False)
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)

    assert fleet.is_empty
    assert long.ended_at
    assert not fleet.calls["scheduler.evict"]


def test_one_listing_that_lacks_a_lingering_worker_does_not_end_a_stop(fleet):
    fleet.cloud.undeletable = {"w1"}
    fleet.submit()
    fleet.until(lambda: fleet.workers)
    fleet.stop()
    fleet.until(lambda: fleet.calls["provider.release"])
    fleet.wait(1)

    listings = len(fleet.calls["provider.observe"])
    fleet.cloud.listing_lag = HOUR
    fleet.until(lambda: len(fleet.calls["provider.observe"]) > listings)
    fleet.cloud.listing_lag = 0
    fleet.wait(MINUTE)

    assert FleetStatus.STOPPED not in fleet.statuses


def test_a_job_waits_while_the_fleet_is_stopped_and_a_start_serves_it(fleet):
    fleet.wait(1)
    stop_and_wait(fleet)
    job = fleet.submit()
    fleet.wait(2 * MINUTE)
    assert (fleet.bought, fleet.why(job).reason) == ([], JobReason.FLEET_STOPPED)

    fleet.start()
    fleet.until(lambda: job.runs)

    assert [change["status"] for change in fleet.logged(Event.FLEET_STATUS_CHANGED)] == [
        "STOP_REQUESTED",
        "STOPPING",
        "STOPPED",
        "START_REQUESTED",
        "STARTING",
        "RUNNING",
    ]


def test_a_waiting_stop_says_for_which_jobs_and_at_what_cost(fleet):
    fleet.run_jobs(2)

    fleet.stop()
    fleet.wait(MINUTE)

    (told,) = fleet.logged(Event.PROBLEM_FOUND, trouble=Trouble.STOP_WAITING)
    assert told["detail"] == fleet.problem(Trouble.STOP_WAITING).detail
    assert "2 jobs (1, 2)" in told["detail"]
    assert f"{2 * SMALL.price:g} credits an hour" in told["detail"]


@pytest.mark.parametrize(("submitter", "warned"), [("ada", True), ("bob", False)])
def test_a_stop_warns_when_a_running_jobs_owner_has_waiting_jobs(fleet, submitter, warned):
    fleet.run_job(user="ada")
    fleet.stop()
    fleet.wait(10)

    fleet.submit(user=submitter)
    fleet.wait(10)

    assert ["ada" in told["detail"] for told in fleet.logged(Event.PERSON_NEEDED)] == [True] * warned


@pytest.mark.parametrize("after_a_plain_stop", [False, True])
def test_stop_now_requeues_what_it_can_and_names_what_it_cancels(fleet, after_a_plain_stop):
    batch, interactive = fleet.submit(), fleet.run_job(requeueable=False, user="ada")
    if after_a_plain_stop:
        fleet.stop()
        fleet.wait(MINUTE)

    stop_and_wait(fleet, now=True)

    assert fleet.world.waiting == [batch]
    assert batch.runs == 1
    assert fleet.logged(Event.JOB_EVICTED, job=interactive.spec.id, user="ada", requeued=False)


def test_stop_now_deletes_a_worker_that_joins_by_itself_only_once_the_partition_is_closed(new_fleet):
    fleet = new_fleet(running=False)
    fleet.playbook = None
    fleet.run_controller()
    fleet.submit()
    fleet.until(lambda: fleet.workers)
    fleet.calls.fail("scheduler.close_queues", Unavailable("It timed out."))

    fleet.stop(now=True)
    fleet.wait(20)
    assert fleet.workers == ["w1"]

    fleet.calls.mend("scheduler.close_queues")
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED, within=MINUTE)


def test_stop_grace_ends_the_wait_also_across_a_restart(new_fleet):
    fleet = new_fleet(fleet={"stop_grace": "5m"})
    job = fleet.run_job()

    fleet.stop()
    fleet.wait(4 * MINUTE)
    fleet.send_sigterm()
    fleet.until(lambda: not fleet.controller_runs)
    fleet.run_controller()
    fleet.wait(50)
    assert job.nodes

    fleet.until(lambda: not job.nodes, within=30)


def test_a_new_stop_gets_its_whole_grace(new_fleet):
    fleet = new_fleet(fleet={"stop_grace": "3m"})
    job = fleet.run_job()
    fleet.stop()
    fleet.wait(2 * MINUTE)
    start_and_wait(fleet)

    fleet.stop()
    fleet.wait(2 * MINUTE)

    assert job.nodes


def test_a_start_in_mid_stop_takes_the_draining_workers_back(fleet):
    fleet.run_job(cpus=2)
    fleet.stop()
    fleet.until(lambda: fleet.world.nodes["w1"].drain)
    job = fleet.submit(cpus=2)

    fleet.start()
    fleet.until(lambda: job.runs, within=30)
    fleet.wait(10)

    assert (fleet.status, fleet.bought) == (FleetStatus.RUNNING, ["small"])


def test_a_start_that_overtakes_the_last_write_of_a_stop_is_not_overwritten(fleet):
    fleet.run_job(MINUTE)
    fleet.stop()
    fleet.until(lambda: fleet.status is FleetStatus.STOPPING)

    fleet.calls.before_next("status.replace", fleet.start)
    fleet.until(lambda: fleet.status is FleetStatus.RUNNING)

    assert FleetStatus.STOPPED not in fleet.statuses
    assert fleet.world.queue_open


def test_a_partition_that_is_reopened_during_a_stop_is_closed_again_and_starts_no_job(fleet):
    fleet.run_job(cpus=2)
    fleet.stop()
    fleet.wait(20)
    job = fleet.submit(cpus=2)
    fleet.wait(1)

    fleet.world.set_queue(is_open=True)
    fleet.until(lambda: not fleet.world.queue_open, within=10)

    assert not job.runs


def test_a_partition_that_is_reopened_while_stopped_is_closed_again_until_a_start(fleet):
    stop_and_wait(fleet)

    fleet.world.set_queue(is_open=True)
    fleet.until(lambda: not fleet.world.queue_open, within=10)
    start_and_wait(fleet)

    assert fleet.world.queue_open


def test_a_stray_worker_is_deleted_while_stopped_and_never_joined(fleet):
    stop_and_wait(fleet)

    fleet.cloud.create(SMALL)
    fleet.until(lambda: fleet.is_empty, within=MINUTE)
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED, within=MINUTE)

    assert not any(fleet.playbook.runs)


def test_a_stop_waits_for_workers_that_are_ordered_and_not_listed_yet(fleet):
    fleet.cloud.listing_lag = 90
    fleet.submit()
    fleet.until(lambda: fleet.workers)

    stop_and_wait(fleet)

    assert fleet.is_empty


def test_a_stop_is_not_over_while_the_cloud_lists_a_worker(fleet):
    fleet.leave_idle(1)
    fleet.cloud.undeletable.add("w1")

    fleet.stop()
    fleet.wait(3 * MINUTE)
    assert fleet.status is FleetStatus.STOPPING

    fleet.cloud.undeletable.clear()
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)


def test_a_stop_closes_the_partitions_during_an_outage_of_the_cloud_but_is_not_over(fleet):
    fleet.calls.fail("provider", Unavailable("It is down."))

    fleet.stop()
    fleet.wait(2 * MINUTE)

    assert (fleet.status, fleet.world.queue_open) == (FleetStatus.STOPPING, False)


def test_a_stop_takes_the_minimum_the_kept_and_what_an_administrator_drained(new_fleet):
    fleet = new_fleet(min_workers=3)
    fleet.leave_idle(3)
    fleet.have(RequestKind.KEEP, "w1")
    fleet.world.set_node("w2", drain=Drain.ADMIN)

    stop_and_wait(fleet)

    assert fleet.is_empty


def test_a_stop_leaves_an_ignored_worker_alone(new_fleet):
    fleet = new_fleet(ignore_workers=["w1"])
    fleet.world.join(fleet.cloud.create(SMALL))

    stop_and_wait(fleet, now=True)

    assert (fleet.workers, fleet.world.nodes["w1"].drain) == (["w1"], None)


@pytest.mark.parametrize("reopened_by_a_restart", [False, True])
def test_a_start_does_not_reopen_a_partition_that_an_administrator_closed(fleet, reopened_by_a_restart):
    fleet.world.set_queue(is_open=False)
    stop_and_wait(fleet)
    if reopened_by_a_restart:
        fleet.world.set_queue(is_open=True)
    fleet.wait(20)

    start_and_wait(fleet)
    fleet.wait(20)

    assert not fleet.world.queue_open


def test_an_administrator_may_close_a_partition_after_a_start(fleet):
    stop_and_wait(fleet)
    start_and_wait(fleet)

    fleet.world.set_queue(is_open=False)
    fleet.wait(MINUTE)

    assert not fleet.world.queue_open


@pytest.mark.parametrize("call", ["scheduler.close_queues", "scheduler.drain", "provider.release", "scheduler.forget"])
def test_a_stop_that_is_interrupted_goes_on_after_a_restart_and_a_start_undoes_it(fleet, call):
    fleet.leave_idle(2)
    fleet.calls.delay_replies(call, 5)
    fleet.stop()
    fleet.until(lambda: fleet.calls[call])

    fleet.restart_controller()
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    assert fleet.is_empty

    start_and_wait(fleet)
    assert fleet.world.queue_open


def test_a_start_that_is_interrupted_goes_on_after_a_restart(fleet):
    stop_and_wait(fleet)
    fleet.calls.fail("scheduler.open_queues", Unavailable("It is down."))
    fleet.start()
    fleet.wait(20)
    assert fleet.status is FleetStatus.STARTING

    fleet.restart_controller()
    fleet.calls.mend("scheduler.open_queues")
    fleet.until(lambda: fleet.status is FleetStatus.RUNNING)

    assert fleet.world.queue_open


@pytest.mark.parametrize("file", ["missing", "garbled"])
def test_a_status_file_that_cannot_be_read_does_not_start_a_stopped_fleet(fleet, file):
    stop_and_wait(fleet)
    fleet.submit()

    if file == "missing":
        fleet.status_file.state = None
    else:
        fleet.calls.fail("status", Misconfigured("The status file holds no status."))
    fleet.restart_controller()
    fleet.wait(MINUTE)

    assert (fleet.plan.fleet_status, fleet.bought) == (FleetStatus.STOPPED, [])


def test_a_stop_ends_beside_a_node_that_neither_we_nor_a_playbook_can_remove(fleet):
    fleet.scheduler.static_nodes = True
    fleet.leave_idle(1)
    fleet.playbook = None
    fleet.restart_controller()

    fleet.stop()

    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    assert (fleet.workers, list(fleet.world.nodes), fleet.calls["scheduler.forget"]) == ([], ["w1"], [])


def test_a_stop_ends_while_the_playbook_fails_and_its_nodes_go_once_that_is_mended(fleet):
    fleet.scheduler.static_nodes = True
    fleet.leave_idle(1)
    fleet.playbook.error = "broken"

    fleet.stop()

    fleet.until(lambda: fleet.status is FleetStatus.STOPPED, within=5 * MINUTE)
    assert (fleet.workers, list(fleet.world.nodes)) == ([], ["w1"])
    fleet.playbook.error = ""
    fleet.until(lambda: fleet.is_empty)
    assert fleet.status is FleetStatus.STOPPED


def test_a_stop_ends_beside_a_node_that_the_playbook_leaves_in_place(fleet):
    fleet.scheduler.static_nodes = True
    fleet.leave_idle(1)
    nodes = dict(fleet.world.nodes)
    fleet.playbook.at_end = lambda: fleet.world.nodes.update(nodes)

    fleet.stop()

    fleet.until(lambda: fleet.status is FleetStatus.STOPPED, within=5 * MINUTE)
    assert (fleet.workers, fleet.playbook.runs) == ([], [{"w1"}, set()])


def test_one_listing_that_omits_a_worker_ends_no_stop_after_the_journal_is_lost(fleet):
    fleet.cloud.next_defects += [Defect.NEVER_BOOTS]
    fleet.submit()
    fleet.until(lambda: fleet.workers)
    fleet.kill_controller()
    fleet.journal.state, fleet.cloud.omits_once = State(), set(fleet.workers)
    fleet.stop()

    fleet.run_controller()
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)

    assert fleet.workers == []
