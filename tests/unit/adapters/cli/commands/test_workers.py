import threading
from contextlib import ExitStack, nullcontext

import pytest

from adapters.storage.journal import RequestStore, SqliteJournal
from adapters.storage.lock import hold_folder
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper


@pytest.fixture(params=["with a controller", "without one"])
def either_way(request, site):
    return site.controller if request.param == "with a controller" else nullcontext


def workers(*arguments, **how):
    return fleetkeeper("workers", *arguments, "--timeout", "20", **how)


def listed():
    return {row["name"]: row for row in fleetkeeper("workers", "list", "--json").json}


def test_workers_are_added_drained_resumed_kept_and_removed(site, either_way):
    with either_way():
        added = workers("add", "large", "--count", "2")
        first, second = (worker.name for worker in site.cloud.listed())
        assert added.out == f"Added {first}, {second}.\n"
        assert (workers("drain", first).status, site.scheduler.drained) == (0, {first})
        assert (workers("resume", first).status, site.scheduler.drained) == (0, set())
        assert workers("keep", first).status == 0
        site.until(lambda: listed()[first]["until"] is None)
        assert workers("remove", second, second).out == f"Removed {second}.\n"
    assert [worker.name for worker in site.cloud.listed()] == [first]


def test_a_refusal_is_a_failure_with_the_controllers_words(site, either_way):
    with either_way():
        outcome = workers("add", "enormous")
    assert (outcome.status, outcome.out) == (1, "")
    assert "There is no flavor 'enormous'" in outcome.err


def test_a_command_that_serves_itself_does_nothing_else(site):
    name = site.worker(running="1")
    site.submit("7", cpus=16)
    assert workers("keep", name, "--for", "2h").status == 0
    assert len(site.cloud.launched) == 1
    assert fleetkeeper("health").status == 1


def test_removing_a_busy_worker_waits_for_its_job(site):
    name = site.worker(running="41")
    with site.controller():
        assert workers("remove", name, "--no-wait").status == 0
        site.until(lambda: listed()[name]["state"] == "draining")
        assert site.cloud.listed()
        site.scheduler.jobs.clear()
        site.until(lambda: not site.cloud.listed())
    assert site.scheduler.evicted == []


@pytest.mark.parametrize(("reply", "status", "evicted"), [(b"y\n", 0, ["41"]), (b"n\n", 1, []), (b"", 1, [])])
def test_force_names_the_jobs_and_asks_first(site, reply, status, evicted):
    name = site.worker(running="41")
    outcome = workers("remove", name, "--force", piped=reply)
    assert f"This would end on {name}: 41." in outcome.err
    assert (outcome.status, site.scheduler.evicted) == (status, evicted)


def test_a_command_that_gives_up_alone_leaves_no_request_for_a_later_controller(site):
    name = site.worker(running="41")
    outcome = fleetkeeper("workers", "remove", name, "--timeout", "0.2")
    assert outcome.status == 1
    assert RequestStore(site.state).unanswered() == []
    assert site.cloud.listed()


def test_a_request_behind_another_command_is_served_once_that_has_ended(site):
    other_command = ExitStack()
    other_command.enter_context(hold_folder(site.state, "fleetkeeper workers remove"))
    SqliteJournal(site.state, Logged()).load()

    def end_it():
        site.until(RequestStore(site.state).unanswered)
        other_command.close()

    threading.Thread(target=end_it).start()
    assert workers("add").status == 0
    assert [worker.flavor.name for worker in site.cloud.launched] == ["small"]


def test_configure_says_when_there_is_no_playbook(site):
    outcome = fleetkeeper("configure")
    assert outcome.status == 1
    assert "There is no playbook" in outcome.err


def test_an_ignored_worker_is_listed_as_such(site):
    name = site.worker()
    site.set_policy(ignore_workers=[name])
    assert listed()[name]["reason"] == "ignored"
