"""Nothing is ordered twice, and nothing that was ordered leaks."""

import pytest

from controller.model.cluster import Hold
from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.events import Event
from controller.model.requests import RequestKind
from controller.model.units import MINUTE
from tests.support.builders import GPU, SMALL

LOST = OutcomeUnknown("The reply was lost.")


def test_a_launch_is_in_the_journal_before_the_call(fleet):
    journalled = []
    fleet.calls.before_next("provider.launch", lambda: journalled.extend(fleet.journal.state.pending_launches))

    fleet.run_jobs(3)

    assert [(launch.flavor, launch.awaited) for launch in journalled] == [("small", 3)]


def test_accepted_workers_are_supply_long_before_they_are_listed(fleet):
    fleet.cloud.listing_lag = 5 * MINUTE

    fleet.run_jobs(2)

    assert len(fleet.bought) == 2


@pytest.mark.parametrize("error", [LOST, KeyError("a bug")])
def test_a_launch_whose_reply_is_lost_is_not_made_again(fleet, error):
    fleet.cloud.listing_lag, fleet.expects_crashes = 90, True
    fleet.calls.fail("provider.launch", error, times=1, takes_effect=True)

    fleet.run_jobs(2)

    assert len(fleet.calls["provider.launch"]) == 1
    assert len(fleet.logged(Event.WORKER_LISTED, adopted=False)) == 2
    assert not fleet.logged(Event.LAUNCH_ABANDONED)


def test_a_launch_during_which_we_were_killed_is_not_made_again(fleet):
    fleet.cloud.listing_lag = 90
    fleet.calls.delay_replies("provider.launch", 10)
    job = fleet.submit()
    fleet.until(lambda: fleet.workers)

    fleet.restart_controller()
    fleet.until(lambda: job.runs)

    assert len(fleet.bought) == 1


def test_a_launch_of_unknown_outcome_is_made_again_after_two_minutes_of_listings_without_it(fleet):
    fleet.calls.fail("provider.launch", LOST, times=1)

    fleet.run_job()

    first, second = fleet.calls["provider.launch"]
    assert 2 * MINUTE <= second.at - first.at < 3 * MINUTE
    assert fleet.logged(Event.LAUNCH_ABANDONED) == [{"pool": "default", "flavor": "small", "count": 1}]


def test_listings_that_fail_do_not_show_that_a_launch_came_to_nothing(fleet):
    fleet.cloud.listing_lag = 6 * MINUTE + 30
    fleet.calls.fail("provider.launch", LOST, times=1, takes_effect=True)
    fleet.calls.before_next("provider.launch", lambda: fleet.calls.fail("provider.observe", Unavailable("Down.")))
    job = fleet.submit()

    fleet.wait(5 * MINUTE)
    fleet.calls.mend("provider.observe")
    fleet.until(lambda: job.runs)

    assert len(fleet.bought) == 1


def test_a_latecomer_is_adopted_and_in_the_end_deleted(new_fleet):
    fleet = new_fleet(keep_added=MINUTE)
    fleet.calls.fail("provider.launch", LOST, times=1)
    fleet.run_job(1)

    fleet.cloud.create(fleet.world.site.flavors[0])
    fleet.until(lambda: fleet.is_empty)

    assert fleet.logged(Event.WORKER_LISTED, worker="w2", adopted=True)


def test_an_accepted_launch_that_is_never_listed_is_given_up_at_the_boot_timeout(new_fleet):
    fleet = new_fleet(boot_timeout=4 * MINUTE)
    fleet.calls.delay_replies("provider.launch", 2)
    job = fleet.submit()
    fleet.until(lambda: fleet.workers)
    fleet.cloud.listing_lag = 20

    fleet.world.vanish("w1")
    fleet.until(lambda: job.runs)

    first, second = fleet.calls["provider.launch"]
    assert 4 * MINUTE <= second.at - first.at < 6 * MINUTE
    assert fleet.logged(Event.LAUNCH_ABANDONED)


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_launch_with_a_token_is_repeated_with_that_token_without_the_wait(fleet, took_effect):
    fleet.cloud.repeats_launches, fleet.cloud.listing_lag = True, 40
    fleet.calls.fail("provider.launch", LOST, times=1, takes_effect=took_effect)

    fleet.run_jobs(2)

    first, second = fleet.calls["provider.launch"]
    assert first.args == second.args
    assert second.at - first.at < 30
    assert len(fleet.bought) == 2


def test_a_launch_of_unknown_outcome_is_not_repeated_once_its_request_has_failed(fleet):
    fleet.cloud.repeats_launches = True
    fleet.calls.fail("provider.launch", LOST, times=1)
    request = fleet.ask(RequestKind.ADD, flavor="small", count=2)
    fleet.until(lambda: fleet.calls["provider.launch"])
    fleet.calls.fail("provider.launch", Unavailable("It is down."), times=1)

    answer = fleet.answer_to(request)
    fleet.wait(5 * MINUTE)

    assert (answer.ok, fleet.bought) == (False, [])


def test_a_launch_of_unknown_outcome_is_not_repeated_once_no_job_needs_it(fleet):
    fleet.cloud.repeats_launches = True
    fleet.calls.fail("provider.launch", LOST, times=1)
    job = fleet.submit()
    fleet.until(lambda: fleet.calls["provider.launch"])
    fleet.kill_controller()

    fleet.world.holds[job.spec.id] = Hold.HELD
    fleet.world.changed()
    fleet.run_controller()
    fleet.wait(5 * MINUTE)

    assert fleet.bought == []


def test_a_launch_that_surely_failed_is_made_again_without_the_wait(fleet):
    fleet.calls.fail("provider.launch", Unavailable("Connection refused."), times=1)
    fleet.submit()

    fleet.until(lambda: fleet.workers, within=20)


def test_the_rest_of_a_partial_launch_is_ordered_later(fleet):
    fleet.cloud.most_per_launch = 2

    fleet.run_jobs(3)

    assert [call.args[1] for call in fleet.calls["provider.launch"]] == [3, 1]


def test_an_accepted_delete_is_repeated_only_minutes_later(fleet):
    fleet.leave_idle(1)
    fleet.cloud.undeletable.add("w1")

    fleet.until(lambda: len(fleet.calls["provider.release"]) == 2)

    first, second = fleet.calls["provider.release"]
    assert second.at - first.at >= 2 * MINUTE


def test_a_worker_whose_delete_may_have_happened_is_never_resumed(fleet):
    fleet.leave_idle(1)
    fleet.calls.fail("provider.release", LOST)
    fleet.until(lambda: fleet.calls["provider.release"])

    job = fleet.run_job()

    assert job.nodes[0].machine.name == "w2"
    assert not fleet.answer_to(fleet.ask(RequestKind.RESUME, "w1")).ok


def test_a_read_that_began_before_the_drain_ended_does_not_allow_the_delete(fleet):
    fleet.leave_idle(1)
    fleet.calls.delay_replies("scheduler.observe", 20)

    fleet.until(lambda: fleet.calls["provider.release"])

    (drain,), (release,) = fleet.calls["scheduler.drain"], fleet.calls["provider.release"]
    assert any(drain.at <= read.at <= release.at - 19.9 for read in fleet.calls["scheduler.observe"])


def test_a_slow_listing_that_began_within_the_doubt_does_not_end_it(fleet):
    fleet.wait(20)
    fleet.cloud.listing_lag = 100
    fleet.calls.fail("provider.launch", OutcomeUnknown("504"), times=1, takes_effect=True)
    fleet.calls.before_next("provider.launch", lambda: fleet.calls.delay_replies("provider.observe", 35))

    fleet.submit()
    fleet.wait(10 * MINUTE)

    assert len(fleet.bought) == 1


def test_the_launch_of_a_gpu_worker_is_not_repeated_for_jobs_that_need_no_gpu(new_fleet):
    fleet = new_fleet(SMALL, GPU, running=False)
    fleet.cloud.repeats_launches = True
    fleet.calls.fail("provider.launch", OutcomeUnknown("The call timed out."), times=1)
    fleet.run_controller()
    cancelled = fleet.submit(gpus=1)
    fleet.until(lambda: fleet.calls["provider.launch"])
    fleet.kill_controller()
    fleet.world.waiting.remove(cancelled)
    fleet.run_controller()

    fleet.run_job()

    assert fleet.bought == ["small"]
