import pytest

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import MINUTE
from controller.state.records import State
from tests.support.builders import LARGE, SMALL
from tests.support.embedded.world import Defect

CHANGES = ("provider.launch", "provider.release", "scheduler.drain", "scheduler.close_queues", "playbook.run")


@pytest.fixture(params=["with a controller", "without one"])
def leave(request):
    """Called once the scene is set, it leaves the controller running or not."""
    return lambda fleet: fleet.kill_controller() if request.param == "without one" else None


def changes(fleet):
    return {call: len(fleet.calls[call]) for call in CHANGES}


def test_add_is_answered_when_the_workers_take_jobs(new_fleet, leave):
    fleet = new_fleet(SMALL, LARGE)
    fleet.wait(1)
    leave(fleet)

    answer = fleet.have(RequestKind.ADD, flavor="large", count=2)

    assert answer.message == "Added w1, w2."
    assert (fleet.bought, list(fleet.world.nodes)) == (["large"] * 2, ["w1", "w2"])


def test_add_says_which_worker_failed(fleet, leave):
    fleet.cloud.next_defects.append(Defect.ERROR)
    leave(fleet)

    answer = fleet.answer_to(fleet.ask(RequestKind.ADD, count=2))

    assert not answer.ok
    assert "1 of 2" in answer.message
    assert "w1" in answer.message


def test_a_worker_that_failed_for_a_command_is_not_left_behind_with_no_controller_to_delete_it(new_fleet):
    fleet = new_fleet(running=False)
    fleet.cloud.next_defects.append(Defect.ERROR)

    fleet.answer_to(fleet.ask(RequestKind.ADD, count=1))
    fleet.until(lambda: not fleet.controller_runs)

    assert not fleet.workers


def test_add_ends_when_the_playbook_keeps_failing(fleet, leave):
    fleet.playbook.error = "The head node has no space left."
    leave(fleet)

    answer = fleet.answer_to(fleet.ask(RequestKind.ADD, count=1), within=45 * MINUTE)

    assert not answer.ok
    assert "no space left" in answer.message


@pytest.mark.parametrize(
    ("policy", "order", "named"),
    [
        ({}, {"flavor": "huge", "count": 1}, "huge"),
        ({"max_workers": 1}, {"count": 2}, "max_workers"),
        ({"denied_flavors": ["small"]}, {"flavor": "small", "count": 1}, "small"),
        ({"quota_cpus": 4}, {"count": 2}, "quota"),
    ],
)
def test_add_is_refused_with_the_cause(new_fleet, policy, order, named):
    fleet = new_fleet(**policy)

    answer = fleet.answer_to(fleet.ask(RequestKind.ADD, **order))

    assert (answer.ok, fleet.bought) == (False, [])
    assert named in answer.message


def test_add_is_refused_while_stopped(fleet):
    fleet.stop()

    assert "fleetkeeper start" in fleet.answer_to(fleet.ask(RequestKind.ADD, count=1)).message
    assert not fleet.bought


def test_add_orders_once_across_a_restart(fleet):
    request = fleet.ask(RequestKind.ADD, count=2)
    fleet.until(lambda: fleet.workers)

    fleet.restart_controller()

    assert fleet.answer_to(request).ok
    assert len(fleet.bought) == 2


@pytest.mark.parametrize("added", ["by the command", "in the web page"])
def test_a_worker_added_by_hand_gets_its_grace_period(new_fleet, added):
    fleet = new_fleet(keep_added=5 * MINUTE, idle_timeout=0)
    if added == "by the command":
        fleet.ask(RequestKind.ADD, count=1)
    else:
        fleet.cloud.create(SMALL)
    fleet.until(lambda: fleet.world.nodes)

    fleet.wait(4 * MINUTE)
    assert fleet.row("w1").reason is NodeReason.KEPT
    fleet.until(lambda: fleet.is_empty, within=2 * MINUTE)


def test_removing_a_busy_worker_drains_it_and_waits(fleet, leave):
    job = fleet.run_job(3 * MINUTE)
    leave(fleet)

    request = fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(MINUTE)
    assert (fleet.world.nodes["w1"].drain, fleet.journal.answers) == (Drain.OURS, {})

    assert fleet.answer_to(request).ok
    assert fleet.is_empty
    assert job.ended_at


def test_a_forced_removal_requeues_the_jobs(fleet, leave):
    job = fleet.run_job()
    leave(fleet)

    fleet.have(RequestKind.REMOVE, "w1", force=True)

    assert fleet.world.waiting == [job]
    assert "w1" not in fleet.workers
    assert fleet.logged(Event.JOB_EVICTED, job=job.spec.id, requeued=True)


def test_a_worker_that_an_administrator_drained_can_be_removed_but_not_resumed(fleet, leave):
    fleet.leave_idle(1)
    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.wait(10)
    leave(fleet)

    assert not fleet.answer_to(fleet.ask(RequestKind.RESUME, "w1")).ok
    fleet.have(RequestKind.REMOVE, "w1")

    assert fleet.is_empty


def test_resume_calls_off_a_removal_that_still_waits(fleet):
    fleet.run_job()
    removal = fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(20)

    fleet.have(RequestKind.RESUME, "w1")

    assert not fleet.answer_to(removal).ok
    assert fleet.world.nodes["w1"].drain is None


@pytest.mark.parametrize("ask", [RequestKind.REMOVE, RequestKind.DRAIN, RequestKind.RESUME, RequestKind.KEEP])
def test_a_request_that_names_an_unknown_worker_changes_nothing(fleet, ask):
    fleet.run_job()

    answer = fleet.answer_to(fleet.ask(ask, "w1", "w9"))
    fleet.wait(10)

    assert (answer.ok, fleet.world.nodes["w1"].drain) == (False, None)
    assert "w9" in answer.message


def test_drain_and_resume_are_done_when_they_are_answered(fleet, leave):
    fleet.leave_idle(1)
    leave(fleet)

    fleet.have(RequestKind.DRAIN, "w1")
    assert fleet.world.nodes["w1"].drain is Drain.OURS
    fleet.have(RequestKind.RESUME, "w1")
    assert fleet.world.nodes["w1"].drain is None


def test_a_worker_drained_by_hand_is_neither_deleted_nor_taken_back_for_a_job(fleet):
    fleet.leave_idle(1)
    fleet.have(RequestKind.DRAIN, "w1")

    fleet.run_job()
    fleet.wait(2 * MINUTE)

    assert (fleet.workers, fleet.row("w1").reason) == (["w1", "w2"], NodeReason.DRAINED)


def test_a_worker_that_is_being_removed_cannot_be_kept(fleet):
    fleet.run_job()
    fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(10)

    answer = fleet.answer_to(fleet.ask(RequestKind.KEEP, "w1"))

    assert (answer.ok, "workers resume" in answer.message) == (False, True)


def test_keep_lasts_for_its_duration(fleet, leave):
    fleet.leave_idle(2)
    leave(fleet)

    fleet.have(RequestKind.KEEP, "w1", duration=4 * MINUTE)
    fleet.have(RequestKind.KEEP, "w2")
    fleet.restart_controller()
    fleet.wait(3 * MINUTE)
    assert fleet.workers == ["w1", "w2"]

    fleet.wait(12 * MINUTE)
    assert fleet.workers == ["w2"]


@pytest.mark.parametrize("error", ["", "The head node has no space left."])
def test_configure_runs_the_playbook_and_tells_how_it_ended(fleet, leave, error):
    fleet.run_job()
    fleet.playbook.error = error
    leave(fleet)

    answer = fleet.answer_to(fleet.ask(RequestKind.CONFIGURE))

    assert (answer.ok, fleet.playbook.finished) == (not error, 2)
    assert error in answer.message


def test_configure_is_not_answered_by_a_run_that_had_begun_before(fleet):
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)

    fleet.have(RequestKind.CONFIGURE)

    assert fleet.playbook.finished == 2


def test_a_command_without_a_controller_changes_nothing_else_and_ends(fleet):
    fleet.leave_idle(2)
    fleet.run_job()
    fleet.kill_controller()
    fleet.submit(nodes=5)
    before = changes(fleet)

    fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(5 * MINUTE)
    assert changes(fleet) == before | {"scheduler.drain": 1}

    fleet.world.evict(fleet.world.jobs["3"])
    fleet.until(lambda: not fleet.controller_runs)
    assert fleet.workers == ["w2"]


def test_a_command_without_a_controller_ends_when_the_cloud_cannot_be_read(new_fleet):
    fleet = new_fleet(running=False)
    fleet.calls.fail("provider", Unavailable("The portal is down."))

    answer = fleet.answer_to(fleet.ask(RequestKind.ADD, count=1))

    assert (answer.ok, fleet.controller_runs) == (False, False)
    assert "The portal is down." in answer.message


def test_a_pause_changes_nothing_until_unpause_also_across_a_restart(fleet, leave):
    fleet.leave_idle(1)
    leave(fleet)
    fleet.have(RequestKind.PAUSE)
    before = changes(fleet)
    job = fleet.submit(nodes=2)

    fleet.restart_controller()
    fleet.wait(3 * MINUTE)
    assert (changes(fleet), fleet.why(job).reason) == (before, JobReason.PAUSED)

    fleet.have(RequestKind.UNPAUSE)
    fleet.until(lambda: job.runs)


@pytest.mark.parametrize("call", ["provider.launch", "playbook.run"])
def test_a_pause_is_answered_once_no_playbook_or_scaling_call_is_running(fleet, call):
    fleet.calls.delay_replies(call, MINUTE)
    fleet.submit()
    fleet.until(lambda: fleet.calls[call])

    fleet.have(RequestKind.PAUSE)

    assert fleet.now >= fleet.calls[call][0].at + MINUTE


def test_a_dry_run_says_once_what_it_would_do_and_changes_nothing(new_fleet):
    fleet = new_fleet(running=False)
    fleet.submit()
    fleet.run_controller(dry_run=True)

    fleet.wait(2 * MINUTE)
    assert fleet.logged(Event.PLANNED) == [{"actions": ["launch 1 x small"]}]
    fleet.ask(RequestKind.PAUSE)
    fleet.stop()
    fleet.wait(MINUTE)

    assert not any(changes(fleet).values())
    assert (fleet.journal.state, fleet.journal.answers, fleet.status) == (State(), {}, FleetStatus.STOP_REQUESTED)


def test_a_booted_worker_that_is_removed_does_not_join_while_its_delete_lingers(new_fleet):
    fleet = new_fleet(max_workers=1)
    fleet.cloud.undeletable.add("w1")
    job = fleet.submit()
    fleet.until(lambda: fleet.logged(Event.WORKER_LISTED))
    fleet.kill_controller()
    fleet.wait(MINUTE)

    fleet.run_controller()
    fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(4 * MINUTE)

    assert fleet.calls["provider.release"]
    assert not job.runs


@pytest.mark.parametrize("by", ["stop", "remove"])
@pytest.mark.parametrize("shown_as", ["drained", "unknown"])
def test_a_worker_that_never_joins_and_is_not_ours_to_judge_goes_when_asked(fleet, shown_as, by):
    fleet.cloud.next_defects.append(Defect.SILENT)
    fleet.submit(60)
    fleet.until(lambda: "w1" in fleet.world.nodes)
    if shown_as == "drained":
        fleet.world.set_node("w1", drain=Drain.ADMIN)
    else:
        fleet.world.machine("w1").state = WorkerState.UNKNOWN
    fleet.wait(MINUTE)

    fleet.stop() if by == "stop" else fleet.ask(RequestKind.REMOVE, "w1")
    fleet.wait(22 * MINUTE)

    assert "w1" not in fleet.workers
