"""What went wrong for operators of other autoscalers, when workers were removed or died."""

import pytest

from controller.model.actions import Delete, DrainNodes, Evict, ForgetNodes
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, NodeState
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.phase import Phase
from controller.model.reasons import NodeReason
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from controller.state.records import State
from controller.state.worker_record import Condition, Health
from tests.support.builders import NOW, job, node, plain_plan, record, row_of, with_pool, worker


def test_a_job_that_lands_between_the_decision_and_the_drain_finishes(fleet):
    fleet.leave_idle(1)
    landed = []
    fleet.calls.before_next("scheduler.drain", lambda: landed.append(fleet.submit(5 * MINUTE)))

    fleet.until(lambda: fleet.is_empty)

    assert landed[0].ended_at <= fleet.world.deleted[0].deleted_at
    assert (landed[0].runs, len(fleet.bought)) == (1, 1)


@pytest.mark.parametrize("journal_is_lost", [False, True])
def test_after_a_restart_our_drain_is_carried_through_and_an_administrators_is_untouched(new_fleet, journal_is_lost):
    fleet = new_fleet(keep_added=MINUTE)
    fleet.leave_idle(2)
    fleet.world.set_node("w2", drain=Drain.ADMIN)
    fleet.calls.delay_replies("scheduler.drain", 5)
    fleet.until(lambda: fleet.world.nodes["w1"].drain)

    fleet.kill_controller()
    if journal_is_lost:
        fleet.journal.state = State()
    fleet.run_controller()
    fleet.wait(4 * MINUTE)

    assert fleet.workers == list(fleet.world.nodes) == ["w2"]
    assert fleet.world.nodes["w2"].drain is Drain.ADMIN
    assert fleet.row("w2").reason is NodeReason.ADMIN_DRAIN


@pytest.mark.parametrize("queue", ["fails", "is empty"])
def test_an_incomplete_view_drains_nothing_and_starts_no_idle_clock(new_fleet, queue):
    fleet = new_fleet(idle_timeout=0)
    fleet.run_jobs(20)

    if queue == "fails":
        fleet.calls.fail("scheduler.observe", Unavailable("squeue failed."))
    else:
        fleet.scheduler.hides_jobs = True
    fleet.wait(2 * MINUTE)

    assert [problem.subject for problem in fleet.plan.problems] == ["scheduler"]
    assert not fleet.calls["scheduler.drain"]
    assert len(fleet.workers) == 20
    assert {each.removal.idle_since for each in fleet.journal.state.workers.values()} == {None}


@pytest.mark.parametrize("static_nodes", [False, True])
def test_a_stop_whose_machines_vanished_cleans_up_their_nodes_before_it_is_stopped(fleet, static_nodes):
    fleet.scheduler.static_nodes = static_nodes
    fleet.leave_idle(3)
    fleet.calls.delay_replies("scheduler.drain", 5)
    fleet.stop()
    fleet.until(lambda: fleet.calls["scheduler.drain"])
    fleet.kill_controller()
    for name in fleet.workers:
        fleet.world.vanish(name)

    fleet.run_controller()
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    assert not fleet.world.nodes

    fleet.start()
    fleet.run_job()
    assert fleet.workers == list(fleet.world.nodes) == ["w4"]


def test_a_powered_off_worker_is_replaced_and_its_job_requeued_once_the_scheduler_agrees(fleet):
    job = fleet.run_job()

    fleet.world.machine("w1").state = WorkerState.OFF
    fleet.wait(4 * MINUTE)
    assert job.nodes
    fleet.world.set_node("w1", responds=False)
    fleet.until(lambda: job.runs == 2)

    assert fleet.workers == ["w2"]
    assert fleet.logged(Event.JOB_EVICTED, job=job.spec.id, workers=["w1"], requeued=True)


@pytest.mark.parametrize("state", [WorkerState.OFF, WorkerState.UNKNOWN, WorkerState.FAILED, WorkerState.LEAVING])
def test_only_a_known_good_status_is_supply(state):
    running = job(on="w1")

    plan = plain_plan([running, job()], nodes=[node("w1", running=[running])], workers=[worker("w1", state=state)])

    assert [row.reason for row in plan.nodes] == [NodeReason.SUSPECT, NodeReason.PLANNED]


def test_a_stale_node_at_a_reused_address_costs_the_new_worker_no_job():
    running = job(on="new")
    stale = node("old", state=NodeState.UNRESPONSIVE, drain=Drain.OURS, address="192.0.2.5")
    live = node("new", running=[running], address="192.0.2.5")
    gone = record(
        "old", "small", Phase.GONE, node="old", joined=True, health=Health(Condition.DEAD, NOW - HOUR, NOW - HOUR)
    )

    plan = plain_plan(
        [running],
        nodes=[stale, live],
        workers=[worker("i-2", aliases=("192.0.2.5",))],
        state=with_pool(workers={"old": gone}),
    )

    assert (row_of(plan, "i-2").node, row_of(plan, "i-2").reason) == ("new", NodeReason.BUSY)
    assert plan.actions_of(Delete | DrainNodes | Evict | ForgetNodes) == [ForgetNodes(("old",))]


@pytest.mark.parametrize("down", ["scheduler", "provider", "controller"])
def test_downtime_does_not_count_as_idle_time(new_fleet, down):
    fleet = new_fleet(idle_timeout=5 * MINUTE)
    fleet.leave_idle(1)

    if down == "controller":
        fleet.kill_controller()
        fleet.wait(10 * MINUTE)
        fleet.run_controller()
    else:
        fleet.calls.fail(down, Unavailable("It is down."))
        fleet.wait(10 * MINUTE)
        fleet.calls.mend(down)
    fleet.wait(4 * MINUTE)

    assert fleet.workers == ["w1"]
    fleet.until(lambda: fleet.is_empty, within=3 * MINUTE)
