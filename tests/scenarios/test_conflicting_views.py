"""Doubtful views of a worker, which must neither end a job nor buy or keep a worker without end."""

from controller.model.cloud import HostFailure, PlaybookRun, WorkerState
from controller.model.cluster import Drain
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.requests import RequestKind
from controller.model.units import HOUR, MINUTE
from tests.support.embedded.world import Defect


def test_a_status_word_that_we_do_not_know_does_not_buy_without_end(fleet):
    create = fleet.cloud.create

    def with_a_new_word(flavor, market):
        machine = create(flavor, market)
        machine.state = WorkerState.UNKNOWN
        return machine

    fleet.cloud._create = with_a_new_word
    fleet.calls.delay_replies("provider.launch", 1)
    fleet.submit()
    fleet.wait(2 * MINUTE)
    assert len(fleet.bought) == 1


def test_one_silent_read_does_not_end_the_job_of_a_worker_that_is_not_listed(fleet):
    fleet.run_job()
    fleet.cloud.listing_lag = 10 * MINUTE
    fleet.wait(3 * MINUTE)
    fleet.world.set_node("w1", responds=False)
    fleet.wait(6)
    assert not fleet.logged(Event.JOB_EVICTED)
    fleet.world.set_node("w1", responds=True)
    fleet.wait(MINUTE)
    assert not fleet.logged(Event.JOB_EVICTED)


def test_one_incomplete_listing_does_not_end_the_job_of_a_silent_worker(fleet):
    fleet.run_job()
    fleet.world.set_node("w1", responds=False)
    fleet.wait(3 * MINUTE)
    fleet.cloud.listing_lag = 10 * MINUTE
    fleet.wait(10)
    assert not fleet.logged(Event.JOB_EVICTED)
    fleet.cloud.listing_lag = 0
    fleet.world.set_node("w1", responds=True)
    fleet.wait(MINUTE)
    assert not fleet.logged(Event.JOB_EVICTED)


def test_a_worker_that_falls_back_to_booting_still_has_a_deadline(fleet):
    fleet.cloud.next_defects.append(Defect.UNREACHABLE)
    job = fleet.submit()
    fleet.until(lambda: fleet.playbook.running)
    fleet.world.machine("w1").state = WorkerState.BOOTING
    fleet.wait(2 * HOUR)
    assert job.runs and "w1" not in fleet.workers, fleet.why(job)


def test_a_worker_that_an_administrator_drained_before_it_joined_is_not_supply(fleet):
    fleet.cloud.next_defects.append(Defect.SILENT)
    job = fleet.submit()
    fleet.until(lambda: "w1" in fleet.world.nodes)
    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.wait(2 * HOUR)
    assert job.runs, (fleet.why(job), fleet.plan.problems)


def test_a_run_repeated_blind_keeps_a_worker_that_someone_else_joined(fleet):
    fleet.submit()
    fleet.until(lambda: fleet.playbook.running)
    fleet.kill_controller()
    machine = fleet.cloud.create(fleet.world.site.flavors[0])
    fleet.wait(MINUTE)
    fleet.world.join(machine)
    fleet.world.changed()
    fleet.wait(MINUTE)
    assert fleet.world.nodes["w2"].jobs
    fleet.calls.fail("scheduler.observe", Unavailable("timeout"), times=1)
    fleet.run_controller()
    fleet.wait(MINUTE)

    assert "w2" in fleet.playbook.runs[1]


def test_a_worker_that_fails_every_run_as_a_whole_is_replaced_and_the_others_join(fleet):
    run = fleet.playbook.run

    async def with_any_errors_fatal(inventory):
        if "w1" in inventory.hosts:
            return PlaybookRun({"w1": HostFailure("Gathering Facts", "No route to host")}, "No more hosts left.")
        return await run(inventory)

    fleet.playbook.run = with_any_errors_fatal
    fleet.submit()
    fleet.submit()
    fleet.wait(10 * MINUTE)

    assert [event["worker"] for event in fleet.logged(Event.WORKER_FAILED)] == ["w1"]
    assert fleet.logged(Event.WORKER_READY, worker="w2")


def test_a_worker_that_lingers_unlisted_keeps_its_drained_node_while_a_run_names_it(fleet):
    fleet.leave_idle(1)
    fleet.cloud.undeletable.add("w1")
    fleet.playbook.seconds = 5 * MINUTE
    fleet.ask(RequestKind.CONFIGURE)
    fleet.until(lambda: fleet.calls["provider.release"])

    fleet.cloud.listing_lag = HOUR
    fleet.until(lambda: not fleet.playbook.running)

    assert all(node.drain for node in fleet.world.nodes.values())
