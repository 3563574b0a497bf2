import time

import pytest

from adapters.settings.model import MODES
from adapters.storage.journal import SqliteJournal
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.samples import SampleFiles
from controller.model.cluster import Hold
from controller.state.history import History, RunTimes
from controller.state.job_kinds import Kind
from controller.state.records import State
from tests.support.publications import NOON, Logged, Machine, publication
from tests.support.terminal import fleetkeeper


def test_flavors_come_cheapest_first_as_the_policy_corrects_them(site):
    site.set_policy(denied_flavors=["high*"], flavors={"large": {"price": 0.5}})
    flavors = fleetkeeper("flavors", "--json").json
    assert [(each["name"], each["price"]) for each in flavors[:2]] == [("large", 0.5), ("small", 1)]
    assert [each["name"] for each in flavors if not each["allowed"]] == ["highmem"]
    assert "12.00 denied" in fleetkeeper("flavors").words


def test_provider_none_lists_no_workers_and_no_flavors(site, settings_file):
    settings_file()
    assert fleetkeeper("flavors").out == "The provider offers no flavors.\n"
    assert fleetkeeper("workers", "list").out == "No workers.\n"


def test_jobs_lists_running_ones_first_and_cuts_a_long_table(site):
    site.submit("3", hold=Hold.HELD)
    site.submit("2", copies=50, user="ana", name="blast")
    site.worker(running="1")
    assert [(job["id"], job["state"]) for job in fleetkeeper("jobs", "--json").json] == [
        ("1", "running"),
        ("2", "waiting"),
        ("3", "held"),
    ]
    assert fleetkeeper("jobs", "--limit", "2").words.endswith(
        "2 blast ana waiting 2 1 50 tasks launching and 1 more; --limit 0 shows all"
    )


def test_a_jobs_name_stays_text(site):
    site.submit("1", name="[red]\x1b[2J:smile:\n")
    assert r"[red]\x1b[2J:smile:\n" in fleetkeeper("jobs").out


def test_the_history_comes_from_the_journal(state):
    of_ann = {Kind("ann", "4 CPUs", "sort").key: RunTimes(1, 5, NOON + 1)}
    SqliteJournal(state, Logged()).save(State(history=History({"blast": RunTimes(3, 90, NOON)}, by_kind=of_ann)))
    rows = "ann sort 4 CPUs 1 5s 2026-12-25T12:00:01Z (any) blast (any) 3 1m30s 2026-12-25T12:00:00Z"
    assert fleetkeeper("jobs", "--history").words.endswith(rows)


def test_modes_need_no_settings():
    assert [mode["name"] for mode in fleetkeeper("modes", "--json").json] == list(MODES)
    assert "balanced (default)" in fleetkeeper("modes").out


def test_a_modes_settings_are_spelt_as_in_a_settings_file():
    words = fleetkeeper("modes").words
    assert all(each in words for each in ("forecast=true", "launch_delay=1m,", "history.match_by=size,"))


@pytest.fixture
def an_hour_at_60(state, settings_file, monkeypatch):
    """From 12:00 UTC, which is 13:00 for the operator. It is now two hours later."""
    settings_file(policy={"timezone": "Europe/Berlin"})
    recorder = Recorder(SampleFiles(state, keep=10**9).add)
    for seconds in range(0, 3601, 10):
        recorder.publish(publication(NOON + seconds, Machine("w1", price=60)))
    recorder.flush()
    monkeypatch.setattr(time, "time", lambda: NOON + 7200)


@pytest.mark.parametrize(
    ("period", "cost"),
    [([], 60), (["--since", "2026-12-25 13:45"], 15), (["--until", "2026-12-25t12:10z"], 10), (["--since", "90m"], 30)],
)
def test_a_report_covers_the_chosen_time(an_hour_at_60, period, cost):
    assert fleetkeeper("report", "--json", *period).json["cost"] == pytest.approx(cost, abs=1)


def test_a_report_is_written_to_its_file(an_hour_at_60, tmp_path):
    assert fleetkeeper("report", "--output", "week.html").out == "Wrote week.html.\n"
    assert "</html>" in (tmp_path / "week.html").read_text()


@pytest.mark.parametrize(
    "arguments", [[], ["--json", "--since", "01/02/2026"], ["--json", "--since", "1h", "--until", "2h"]]
)
def test_a_report_with_no_place_or_no_clear_time_is_wrong_usage(state, arguments):
    assert fleetkeeper("report", *arguments).status == 2


@pytest.mark.parametrize("columns", [80, 120])
def test_each_job_has_one_line_with_its_worker_or_reason(site, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    site.submit("1234567_890", on=site.worker(), user="rfranklin", name="nf-NFCORE_RNASEQ_ALIGN_STAR_(sample_1)")
    site.submit("1234568", user="mwilkins", name="assemble", cpus=4000, copies=1800)
    _, running, waiting = lines = fleetkeeper("jobs").out.splitlines()
    assert max(map(len, lines)) <= columns
    assert running.endswith("-k3x9-0") and waiting.endswith("too_large")


def test_jobs_are_listed_while_the_cloud_is_down(site):
    site.submit("1", user="ana")
    site.submit("2", user="bo")
    site.password_file.unlink()
    assert [(job["id"], job["reason"]) for job in fleetkeeper("jobs", "--user", "bo", "--json").json] == [("2", None)]
