import time
from dataclasses import replace
from datetime import datetime

import pytest

from adapters.storage.journal import SqliteJournal
from controller.model.cluster import FinishedJob, Hold, Node, Throttle
from controller.model.limits import JobLimit
from controller.model.resources import Resources
from controller.model.units import HOUR
from controller.policy import HistoryRules
from controller.state.history import History, learn_run_times
from controller.state.records import State
from tests.support.publications import Logged
from tests.support.site import Scheduler
from tests.support.terminal import fleetkeeper


@pytest.fixture
def site(site):
    """Its journal knows of 200 runs of `align` that took an hour."""
    finished = [FinishedJob("0", "align", Resources(2, 1024), 0, 0, HOUR)] * 200
    site.state.mkdir()
    SqliteJournal(site.state, Logged()).save(State(history=learn_run_times(History(), finished, HistoryRules())))
    return site


def test_a_held_array_is_estimated_as_if_released_now(site):
    site.set_policy(max_workers=1, budget_per_day=10**6, currency="EUR")
    site.submit("7", name="align", copies=100, hold=Hold.HELD, limits=(JobLimit("MaxJobs=5", 5),))

    words, answer = fleetkeeper("estimate", "7").words, fleetkeeper("estimate", "7", "--json").json

    for part in (
        "EUR for 100 waiting tasks",
        "if released now",
        "from 200 runs",
        "`policy.max_workers` (1)",
        "MaxJobs=5",
    ):
        assert part in words
    assert "the fleet has 1,000,000 EUR left for the day" in words
    assert (answer["tasks"], answer["unit"], answer["likeness"], answer["like_runs"]) == (100, "EUR", "kind", 200)
    assert answer["cost"]["low"] < 100 * answer["cost_per_task_hour"]["low"] < answer["cost"]["high"]
    assert answer["ends"]["low"] < answer["ends"]["high"]
    assert site.cloud.launched == []


def test_a_throttled_array_is_paid_for_in_full_and_ends_after_its_last_wave(site):
    site.submit("7", name="align", copies=10, throttle=Throttle(at_once=10, waiting=1000))

    answer = fleetkeeper("estimate", "7", "--json").json

    low, high = (datetime.fromisoformat(end).timestamp() - time.time() for end in answer["ends"].values())
    assert answer["tasks"] == 1000
    assert 80 * HOUR < low < 100 * HOUR < high < 120 * HOUR


def test_a_job_of_a_new_kind_says_how_little_is_known(site):
    site.submit("7", cpus=3, time_limit=HOUR)
    site.submit("8", cpus=3)

    assert "up to 1h, by its time limit" in fleetkeeper("estimate", "7").words
    assert "Cost unknown" in fleetkeeper("estimate", "8").words
    answer = fleetkeeper("estimate", "8", "--json").json
    assert (answer["cost"]["high"], answer["ends"]["high"], answer["likeness"]) == (None, None, "none")


@pytest.mark.parametrize("typed", ["7", " 7 ", "7_5", "7_[4-9]", "7_[4-9%2]"])
def test_an_array_is_all_its_like_tasks_that_wait(site, typed):
    site.worker(running="7_1")
    site.submit("7_2", name="align")
    site.submit("7_3", name="align", cpus=4)
    site.submit("7", name="align", copies=6, indexes=(range(4, 10),))
    site.submit("70", name="align")

    outcome = fleetkeeper("estimate", typed, "--json")

    assert (outcome.json["id"], outcome.json["tasks"], outcome.json["left_out"]) == ("7", 7, ["7_1", "7_3"])
    assert ("not listed by itself" in outcome.err) == ("_" in typed)
    assert fleetkeeper("estimate", "7_3", "--json").json["tasks"] == 1
    assert fleetkeeper("estimate", "7_10").err.startswith("There is no job 7_10")


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("1", "has been running for 10m"),
        ("2", "It needs"),
        ("3", "it has ended, or was never submitted"),
        ("1_4", "it has ended, or was never submitted"),
        ("", "it has ended, or was never submitted"),
    ],
)
def test_a_job_that_has_no_estimate_is_told_why(site, typed, words):
    site.submit("1", on=site.worker(), started_at=time.time() - 600.2)
    site.submit("2", cpus=9999, hold=Hold.HELD)

    outcome = fleetkeeper("estimate", typed)

    assert (outcome.status, outcome.out) == (1, "")
    assert words in outcome.err


def test_an_unknown_run_time_is_not_blamed_on_a_budget(site):
    site.set_policy(budget_per_day=10**6)
    site.submit("7", cpus=3)
    site.submit("8", cpus=3, copies=10**4, time_limit=1000 * HOUR)

    assert "how much later is not known" in fleetkeeper("estimate", "7").words
    assert "a budget may run out first" in fleetkeeper("estimate", "8").words


class WithOwnNode(Scheduler):
    async def observe(self):
        view = await super().observe()
        return replace(view, nodes=(*view.nodes, Node("own1", Resources(512, 4_000_000), queues=frozenset({"main"}))))


def test_the_sites_own_nodes_are_said_to_cost_nothing(site):
    site.scheduler = WithOwnNode(site.cloud)
    site.submit("7", name="align")
    site.submit("8", cpus=500)

    either, only_there = fleetkeeper("estimate", "7").words, fleetkeeper("estimate", "8")

    assert "Cost up to" in either and "the site's own nodes, which cost nothing" in either
    assert only_there.status == 1
    for part in ("no worker can be bought", "own nodes cost nothing", "has room on own1"):
        assert part in " ".join(only_there.err.split())
