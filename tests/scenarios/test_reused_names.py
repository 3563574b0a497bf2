"""A cloud gives a new worker the name of one whose node the scheduler still has."""

import pytest

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.requests import RequestKind
from controller.model.units import MINUTE
from controller.state.records import State
from tests.support.embedded.world import Defect


def replace_the_worker_under_its_node(fleet):
    """Someone deletes w1, and a waiting job gets its successor before the scheduler has noticed."""
    fleet.cloud.reuses_names = True
    fleet.world.machines.remove(fleet.world.machine("w1"))
    fleet.world.changed()
    fleet.wait(15)
    fleet.submit()
    fleet.until(lambda: fleet.workers == ["w1"], within=MINUTE)


def test_the_job_of_its_forerunner_does_not_make_a_new_worker_count_as_joined(fleet):
    fleet.run_job()
    runs = len(fleet.playbook.runs)
    replace_the_worker_under_its_node(fleet)

    fleet.until(lambda: fleet.world.machine("w1").state is WorkerState.ACTIVE)
    fleet.wait(15)

    assert fleet.playbook.runs[runs:] == [{"w1"}]


def test_a_job_stuck_on_the_node_of_a_successor_that_never_boots_is_requeued(new_fleet):
    fleet = new_fleet(boot_timeout=5 * MINUTE)
    stuck = fleet.run_job()
    fleet.cloud.next_defects.append(Defect.NEVER_BOOTS)
    replace_the_worker_under_its_node(fleet)
    fleet.world.set_node("w1", responds=False)

    fleet.wait(6 * MINUTE)
    assert not fleet.calls["scheduler.evict"]
    fleet.wait(2 * MINUTE)

    (eviction,) = fleet.calls["scheduler.evict"]
    assert [job.id for job in eviction.args[0]] == [stuck.spec.id]


def test_the_node_of_a_worker_that_joined_before_its_listing_says_so_is_not_cleaned_up(new_fleet):
    fleet = new_fleet(running=False)
    fleet.playbook = None
    fleet.run_controller()
    first = fleet.submit()
    fleet.wait(MINUTE)
    fleet.world.join(fleet.world.machine("w1"))
    fleet.world.changed()
    fleet.wait(10)
    fleet.cloud.next_defects.append(Defect.NEVER_BOOTS)
    replace_the_worker_under_its_node(fleet)
    fleet.wait(15)

    fleet.world.evict(first)
    fleet.world.join(fleet.world.machine("w1"))
    fleet.world.set_node("w1", drain=Drain.OURS)
    fleet.wait(15)

    assert not fleet.calls["scheduler.forget"]


def test_the_successor_of_a_worker_that_failed_to_boot_is_not_deleted_in_its_place(fleet):
    fleet.cloud.reuses_names = True
    fleet.cloud.next_defects.append(Defect.ERROR)
    fleet.cloud.undeletable.add("w1")
    job = fleet.submit()
    fleet.until(lambda: fleet.calls["provider.release"])

    fleet.calls.before_next("provider.launch", lambda: (fleet.cloud.undeletable.clear(), fleet.world.vanish("w1")))
    fleet.wait(15 * MINUTE)

    assert job.runs


def test_a_run_that_began_with_its_forerunner_does_not_count_for_a_new_worker(fleet):
    fleet.run_job()
    fleet.playbook.seconds = 5 * MINUTE
    fleet.ask(RequestKind.CONFIGURE)
    fleet.until(lambda: fleet.playbook.running)
    runs = len(fleet.playbook.runs)
    replace_the_worker_under_its_node(fleet)

    fleet.wait(5 * MINUTE)

    assert fleet.playbook.runs[runs:] == [{"w1"}]


@pytest.mark.parametrize("static_nodes", [False, True])
def test_a_new_worker_serves_although_an_administrator_had_drained_the_one_whose_name_it_gets(fleet, static_nodes):
    fleet.cloud.reuses_names, fleet.scheduler.static_nodes = True, static_nodes
    fleet.run_job(15 * MINUTE)
    fleet.wait(12 * MINUTE)
    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.until(lambda: not fleet.world.running)

    fleet.ask(RequestKind.REMOVE, "w1")
    fleet.until(lambda: fleet.world.deleted)
    job = fleet.submit()

    fleet.until(lambda: job.runs, within=3 * MINUTE)
    assert (fleet.workers, len(fleet.bought)) == (["w1"], 2)


def test_a_listing_that_omits_a_worker_which_cannot_be_deleted_does_not_make_it_a_new_one(new_fleet):
    fleet = new_fleet(boot_timeout=10 * MINUTE)
    fleet.cloud.next_defects.append(Defect.NEVER_BOOTS)
    fleet.cloud.locked.add("w1")
    fleet.submit()
    fleet.until(lambda: fleet.calls["provider.release"], within=11 * MINUTE)
    fleet.cloud.listing_lag = 5 * MINUTE
    fleet.until(lambda: len(fleet.workers) == 2)

    fleet.cloud.omits_once.add("w1")
    fleet.wait(MINUTE)

    assert not fleet.cloud.omits_once
    assert fleet.row("w1").phase is Phase.DELETING


def test_a_listing_that_omits_a_dead_worker_does_not_make_it_its_own_replacement(fleet):
    job = fleet.run_job()
    fleet.cloud.listing_lag = MINUTE
    fleet.wait(MINUTE)
    fleet.world.power_off("w1")
    fleet.calls.before_next("scheduler.drain", lambda: fleet.cloud.omits_once.add("w1"))
    fleet.calls.delay_replies("scheduler.evict", 10)

    fleet.until(lambda: job.runs == 2)

    assert (fleet.workers, len(fleet.bought)) == (["w2"], 2)


def test_a_new_worker_does_not_count_as_joined_by_a_node_that_a_lost_journal_left(fleet):
    fleet.cloud.reuses_names = True
    fleet.run_job()
    fleet.kill_controller()
    fleet.journal.state = State()
    fleet.world.machines.clear()
    fleet.submit()

    fleet.run_controller()
    fleet.wait(15)

    assert fleet.row("w1").phase is Phase.BOOTING
