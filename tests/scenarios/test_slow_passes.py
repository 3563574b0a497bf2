"""The world goes on while a plan is being made."""

import anyio
import pytest

from controller.model.actions import Delete, Evict, Launch
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.phase import Phase
from controller.model.plan import Plan
from controller.model.problems import Trouble
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from controller.state.records import State


class SlowThread:
    """The port `in_thread`. It keeps back the results that a test picks, until the test lets them go."""

    def __init__(self, fleet):
        self._fleet, self._picks, self._let_go = fleet, lambda result: False, None

    async def __call__(self, work):
        result = work()
        if self._picks(result):
            self._let_go = anyio.Event()
            await self._let_go.wait()
        return result

    def hold(self, picks):
        self._picks, self._let_go = picks, None
        self._fleet.until(lambda: self._let_go, within=HOUR)

    def hold_plan(self, *, having=None):
        self.hold(lambda result: isinstance(result, Plan) and (having is None or result.actions_of(having)))

    def let_go(self):
        self._picks = lambda result: False
        self._let_go.set()
        self._fleet.wait(1)


@pytest.fixture
def new_fleet(new_fleet):
    def build(steady_interval=0, **settings):
        fleet = new_fleet(running=False, **settings)
        fleet.in_thread, fleet.steady_poll_interval = SlowThread(fleet), steady_interval
        fleet.run_controller()
        return fleet

    return build


def test_the_heartbeat_goes_on_and_after_five_minutes_a_person_is_called_once(fleet):
    job = fleet.submit()
    fleet.in_thread.hold_plan(having=Launch)

    fleet.wait(4 * MINUTE)
    assert (fleet.logged(Event.PERSON_NEEDED), fleet.heartbeat.problems) == ([], ())
    fleet.wait(HOUR)
    assert fleet.clock() - min(fleet.heartbeat.at, fleet.heartbeat.cluster_read_at) <= 15
    assert [problem.needs_a_person for problem in fleet.heartbeat.problems] == [True]
    assert len(fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.BUG, subject="pass")) == 1

    fleet.in_thread.let_go()
    fleet.until(lambda: job.runs)
    assert fleet.logged(Event.PROBLEM_CLEARED, subject="pass", needed_a_person=True)
    assert fleet.heartbeat.problems == ()


def test_the_time_of_the_publishers_never_runs_backward(fleet):
    fleet.submit()
    fleet.in_thread.hold_plan(having=Launch)
    fleet.wait(2 * MINUTE)
    last_beat, published = fleet.heartbeat.at, len(fleet.calls["publisher.publish"])

    fleet.in_thread.let_go()

    assert fleet.calls["publisher.publish"][published].args[0].at >= last_beat


@pytest.mark.parametrize("slow_stage", [State, Plan])
def test_a_shutdown_does_not_wait_for_the_pass_and_starts_nothing(fleet, slow_stage):
    fleet.wait(20)
    fleet.submit()
    fleet.in_thread.hold(lambda result: isinstance(result, slow_stage))

    fleet.send_sigterm()

    fleet.until(lambda: not fleet.controller_runs, within=1)
    assert (fleet.log[-1][0], fleet.bought) == (Event.CONTROLLER_STOPPED, [])


def test_a_plan_that_is_ready_just_after_the_signal_starts_nothing(fleet):
    fleet.submit()
    fleet.in_thread.hold_plan(having=Launch)

    fleet.send_sigterm()
    fleet.in_thread.let_go()

    assert (fleet.controller_runs, fleet.bought) == (False, [])


@pytest.mark.parametrize("signal_after", [5, 2 * MINUTE], ids=["during the launch", "after the launch"])
def test_a_shutdown_without_a_plan_still_saves_and_logs_the_result_of_a_launch(fleet, signal_after):
    fleet.cloud.listing_lag = HOUR
    fleet.calls.delay_replies("provider.launch", MINUTE)
    fleet.submit()
    fleet.until(lambda: fleet.workers)
    fleet.submit()
    fleet.in_thread.hold_plan()
    assert not fleet.logged(Event.ACTION_DONE)
    fleet.wait(signal_after)

    fleet.send_sigterm()
    fleet.until(lambda: not fleet.controller_runs, within=MINUTE)

    assert [launch.accepted for launch in fleet.journal.state.pending_launches] == [True]
    assert len(fleet.logged(Event.ACTION_DONE, action="launch 1 x small")) == 1


def test_a_lane_that_comes_free_meanwhile_gets_nothing_from_a_plan_that_lacks_its_result(fleet):
    fleet.calls.delay_replies("provider.launch", MINUTE)
    fleet.calls.fail("provider.launch", Unavailable("The cloud is busy.", retry_after=HOUR))
    fleet.submit()
    fleet.until(lambda: fleet.calls["provider.launch"])
    fleet.submit()
    fleet.in_thread.hold_plan(having=Launch)
    fleet.wait(2 * MINUTE)

    fleet.in_thread.let_go()

    assert (len(fleet.calls["provider.launch"]), len(fleet.logged(Event.ACTION_FAILED))) == (1, 1)


def test_the_launch_rate_counts_from_the_launch_and_not_from_the_snapshot(new_fleet):
    fleet = new_fleet(max_launches_per_minute=1)
    fleet.submit()
    fleet.submit()
    fleet.in_thread.hold_plan(having=Launch)
    fleet.wait(40)

    fleet.in_thread.let_go()

    fleet.until(lambda: len(fleet.workers) == 2)
    first, second = fleet.calls["provider.launch"]
    assert second.at - first.at >= MINUTE


def test_a_job_that_ends_meanwhile_is_learnt_from(fleet):
    job = fleet.run_job(MINUTE)
    fleet.submit()
    fleet.in_thread.hold_plan(having=Launch)
    fleet.until(lambda: job.ended_at)
    fleet.wait(10)

    fleet.in_thread.let_go()

    assert [times.count for times in fleet.journal.state.history.by_kind.values()] == [1]


def test_a_worker_that_is_resumed_by_hand_and_gets_a_job_meanwhile_is_spared_and_the_others_go(fleet):
    fleet.leave_idle(2)
    fleet.in_thread.hold(lambda plan: isinstance(plan, Plan) and "delete w1, w2" in map(str, plan.actions))
    fleet.world.set_node("w1", drain=None)
    job = fleet.submit()
    fleet.wait(MINUTE)

    fleet.in_thread.let_go()

    assert (fleet.calls["provider.release"][0].args, fleet.workers, bool(job.nodes)) == ((("w2",),), ["w1"], True)


def test_no_worker_is_deleted_if_the_scheduler_is_lost_meanwhile(fleet):
    fleet.leave_idle(1)
    fleet.in_thread.hold_plan(having=Delete)
    fleet.calls.fail("scheduler.observe", Unavailable("It is down."))
    fleet.wait(MINUTE)

    fleet.in_thread.let_go()
    assert fleet.workers == ["w1"]

    fleet.calls.mend("scheduler.observe")
    fleet.until(lambda: fleet.is_empty)


def test_a_busy_queue_does_not_keep_an_idle_worker_from_going(fleet):
    fleet.leave_idle(1)
    fleet.in_thread.hold_plan(having=Delete)
    fleet.submit(cpus=1000)
    fleet.wait(MINUTE)
    passes = len(fleet.calls["publisher.publish"])

    fleet.in_thread.let_go()

    assert fleet.calls["publisher.publish"][passes].args[0].state.workers["w1"].phase is Phase.DELETING


def test_the_job_of_a_worker_that_comes_back_meanwhile_is_not_ended(fleet):
    job = fleet.run_job(2 * HOUR)
    state = fleet.world.machine("w1").state
    fleet.world.power_off("w1")
    fleet.in_thread.hold_plan(having=Evict)
    fleet.world.machine("w1").state = state
    fleet.world.set_node("w1", responds=True)
    fleet.wait(MINUTE)

    fleet.in_thread.let_go()

    assert (job.runs, fleet.calls["scheduler.evict"]) == (1, [])


@pytest.mark.parametrize(("kind", "workers"), [(RequestKind.PAUSE, ()), (RequestKind.KEEP, ("w1",))])
def test_an_operator_who_asks_meanwhile_keeps_the_worker(fleet, kind, workers):
    fleet.leave_idle(1)
    fleet.in_thread.hold_plan(having=Delete)
    request = fleet.ask(kind, *workers)

    fleet.in_thread.let_go()
    fleet.wait(30)

    assert (fleet.workers, fleet.answer_to(request).ok) == (["w1"], True)


def test_a_stop_that_is_taken_back_meanwhile_ends_no_job(fleet):
    job = fleet.run_job()
    fleet.stop(now=True)
    fleet.in_thread.hold_plan(having=Evict)

    fleet.start()
    fleet.in_thread.let_go()

    fleet.until(lambda: fleet.status is FleetStatus.RUNNING)
    assert (job.runs, fleet.calls["scheduler.evict"]) == (1, [])


def test_a_request_that_comes_meanwhile_is_not_overwritten(fleet):
    fleet.wait(20)
    fleet.stop()
    fleet.in_thread.hold(lambda plan: isinstance(plan, Plan) and plan.next_status is FleetStatus.STOPPING)
    fleet.start()
    fleet.wait(10)

    fleet.in_thread.let_go()

    fleet.until(lambda: fleet.status is FleetStatus.RUNNING, within=MINUTE)


def test_a_launch_does_not_wait_for_a_read_of_the_cloud_that_was_made_meanwhile(new_fleet):
    fleet = new_fleet(steady_interval=MINUTE)
    fleet.wait(5 * MINUTE + 25)
    fleet.submit()
    fleet.in_thread.hold_plan()
    fleet.wait(MINUTE - 25)

    fleet.in_thread.let_go()

    assert fleet.workers == ["w1"]
