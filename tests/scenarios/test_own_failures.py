import pytest

from controller.model.errors import CannotWrite
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.units import DAY, HOUR, MINUTE
from controller.state.records import State
from tests.support.embedded.world import Defect

FULL = CannotWrite("The disk is full.", "Make room.")


def test_a_shutdown_leaves_the_workers_running(fleet):
    job = fleet.run_job()

    fleet.send_sigterm()
    fleet.until(lambda: not fleet.controller_runs, within=1)

    assert (bool(job.nodes), fleet.world.nodes["w1"].drain) == (True, None)
    assert fleet.log[-1][0] is Event.CONTROLLER_STOPPED


def test_a_shutdown_lets_a_scaling_call_end_and_starts_nothing_new(fleet):
    fleet.calls.delay_replies("provider.launch", 2 * MINUTE)
    fleet.submit()
    fleet.until(lambda: fleet.workers)

    fleet.send_sigterm()
    fleet.submit()
    fleet.until(lambda: not fleet.controller_runs)

    assert fleet.logged(Event.ACTION_DONE, action="launch 1 x small")
    assert (len(fleet.bought), fleet.playbook.runs) == (1, [])


@pytest.mark.parametrize(("seconds", "finished"), [(20, 1), (HOUR, 0)])
def test_a_shutdown_gives_a_playbook_a_while_and_then_ends_it(fleet, seconds, finished):
    fleet.playbook.seconds = seconds
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)

    fleet.send_sigterm()
    fleet.until(lambda: not fleet.controller_runs, within=5 * MINUTE)
    assert (fleet.playbook.running, fleet.playbook.finished) == (False, finished)

    fleet.run_controller()
    fleet.wait(10)
    assert fleet.playbook.running is not bool(finished)


@pytest.mark.parametrize(
    "call",
    ["provider.launch", "playbook.run", "scheduler.admit", "scheduler.drain", "provider.release", "scheduler.forget"],
)
def test_killed_in_any_call_it_carries_on(fleet, call):
    fleet.calls.delay_replies(call, 5)
    job = fleet.submit(30)
    fleet.until(lambda: fleet.calls[call])

    fleet.restart_controller()
    fleet.until(lambda: job.ended_at and fleet.is_empty)

    assert (job.runs, len(fleet.bought)) == (1, 1)


def test_without_its_journal_it_rebuilds_from_what_it_observes(new_fleet):
    fleet = new_fleet(keep_added=MINUTE)
    jobs = [fleet.run_job(4 * MINUTE), fleet.submit(MINUTE)]
    fleet.until(lambda: len(fleet.workers) == 2)

    fleet.kill_controller()
    fleet.journal.state = State()
    fleet.run_controller()
    fleet.until(lambda: fleet.is_empty)

    assert ([job.runs for job in jobs], len(fleet.bought)) == ([1, 1], 2)


def test_with_a_journal_that_cannot_be_written_nothing_is_launched_or_deleted_until_it_can(fleet):
    fleet.leave_idle(1)
    fleet.calls.fail("journal.save", FULL)
    fleet.wait(2 * MINUTE)
    job = fleet.submit(nodes=2)
    fleet.wait(2 * MINUTE)
    assert fleet.workers == ["w1"]

    fleet.calls.mend("journal.save")
    fleet.until(lambda: job.runs)

    assert len(fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.CANNOT_WRITE, remedy="Make room.")) == 1
    assert len(fleet.bought) == 2


def test_a_status_file_that_cannot_be_written_does_not_hold_up_a_stop(fleet):
    fleet.leave_idle(1)
    fleet.calls.fail("status.replace", FULL)

    fleet.stop()
    fleet.until(lambda: fleet.is_empty, within=30)

    assert len(fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.CANNOT_WRITE)) == 1


@pytest.mark.parametrize("jump", [DAY, HOUR, -HOUR, -DAY])
def test_a_clock_that_jumps_neither_shortens_nor_stretches_idle_time(new_fleet, jump):
    fleet = new_fleet(idle_timeout=4 * MINUTE)
    fleet.leave_idle(1)

    fleet.clock_error = jump
    fleet.wait(3 * MINUTE)

    assert fleet.workers == ["w1"]
    fleet.until(lambda: fleet.is_empty, within=2 * MINUTE)


@pytest.mark.parametrize("jump", [DAY, -DAY])
def test_a_clock_that_jumps_neither_fails_a_booting_worker_nor_orders_it_twice(fleet, jump):
    fleet.cloud.listing_lag = 25
    jobs = [fleet.submit()]
    fleet.wait(35)
    jobs.append(fleet.submit())
    fleet.wait(7)

    fleet.clock_error = jump
    fleet.until(lambda: all(job.runs for job in jobs), within=3 * MINUTE)

    assert len(fleet.bought) == 2


def test_a_clock_that_is_set_back_does_not_lengthen_a_back_off(fleet):
    fleet.cloud.next_defects.append(Defect.ERROR)
    job = fleet.submit()
    fleet.until(lambda: fleet.world.deleted)

    fleet.clock_error = -DAY

    fleet.until(lambda: job.runs, within=5 * MINUTE)


def test_a_clock_that_jumps_ahead_does_not_use_up_a_stops_grace(new_fleet):
    fleet = new_fleet(fleet={"stop_grace": HOUR})
    job = fleet.run_job()
    fleet.stop()
    fleet.wait(20)

    fleet.clock_error = DAY
    fleet.wait(11 * MINUTE)

    assert job.nodes


def test_after_a_long_suspension_it_looks_before_it_acts(fleet):
    fleet.leave_idle(1)
    job = fleet.submit(DAY)

    fleet.suspend_controller(6 * HOUR)
    fleet.wait(2 * MINUTE)

    assert job.nodes
    assert not fleet.calls["scheduler.drain"]


def test_a_long_suspension_fails_no_booting_worker(fleet):
    job = fleet.submit()
    fleet.wait(15)

    fleet.suspend_controller(6 * HOUR)
    fleet.until(lambda: job.runs)

    assert fleet.bought == ["small"]


@pytest.mark.parametrize(
    "call",
    [
        "scheduler.observe",
        "scheduler.history",
        "scheduler.drain",
        "provider.observe",
        "provider.launch",
        "provider.inventory",
        "provider.release",
        "playbook.run",
        "status.read",
        "status.replace",
        "journal.save",
        "journal.open_requests",
        "publisher.publish",
        "publisher.beat",
    ],
)
def test_a_bug_in_an_adapter_is_logged_and_the_work_goes_on(fleet, call):
    bug, fleet.expects_crashes = KeyError("a bug"), True
    fleet.calls.fail(call, bug, times=1)
    job = fleet.submit(10)

    fleet.until(lambda: job.ended_at and fleet.is_empty)

    assert [crash["exception"] for crash in fleet.logged(Event.TASK_CRASHED)] == [bug]
