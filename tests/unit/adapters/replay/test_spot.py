"""`simulate --spot-life`, held against the benchmark's audit of its events."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from adapters.replay.inputs import read_flavors, read_workload
from adapters.simulation import replay
from adapters.simulation.cloud import SimCloud
from controller.model.units import HOUR
from tests.benchmarks.spot_audit import Violation, audit
from tests.support.builders import rules
from tests.support.terminal import fleetkeeper

SMALL = {"name": "small", "cpus": 4, "mem_mib": 8000, "gpus": 0, "credits_per_hour": 3600, "spot_per_hour": 360}
CATALOGUE = {"quota_cpus": 16, "flavors": [SMALL]}
JOBS = ["id,submit_s,runtime_s,cpus,mem_mib,gpus", *(f"{id},{id * 600},{HOUR},4,1000,0" for id in range(1, 7))]


@pytest.fixture(autouse=True)
def files(a_plain_shell):
    Path("flavors.json").write_text(json.dumps(CATALOGUE))
    Path("jobs.csv").write_text("\n".join(JOBS))


@pytest.fixture
def only_spot(monkeypatch):
    """The cloud sells every worker on spot, so that these tests do not depend on the planner's choice."""
    monkeypatch.setattr(SimCloud, "launch", SimCloud.launch_spot)


def simulate(*options):
    return fleetkeeper("simulate", "jobs.csv", "--flavors", "flavors.json", "--events", "events.jsonl", *options)


def events():
    return [*map(json.loads, Path("events.jsonl").read_text().splitlines())]


def test_the_figures_match_the_events_and_the_policys_price_is_not_the_spot_price(only_spot):
    Path("fleetkeeper.yaml").write_text("policy: {currency: EUR, flavors: {small: {price: 5000}}}")

    result = simulate("--spot-life", "2h", "--json").json

    (mode,), score = result["modes"], audit(csv.DictReader(JOBS), CATALOGUE, events())
    assert (mode["cost"], mode["mean_wait_seconds"], mode["spot"]["interruptions"]) == pytest.approx(score)
    assert (result["unit"], mode["spot"]["share"], mode["spot"]["lost_cpu_hours"] > 0) == ("EUR", 1, True)
    shown = simulate("--spot-life", "2h").words
    assert "Cost in EUR" in shown
    assert f"Worker-hours on spot 100% Interruptions {score.interruptions} CPU-hours lost" in shown


def test_a_spot_price_changes_nothing_without_a_spot_life():
    priced = simulate("--json").json, events()
    Path("flavors.json").write_text(json.dumps(CATALOGUE | {"flavors": [SMALL | {"spot_per_hour": None}]}))
    assert (simulate("--json").json, events()) == priced


def replay_on_spot(**options):
    site = replace(read_flavors(Path("flavors.json"), {}), spot_life=HOUR)
    return replay.replay(read_workload(Path("jobs.csv")).jobs, site, rules("balanced"), **options)


def test_no_poll_that_would_show_an_interruption_is_skipped(only_spot):
    outcome = replay_on_spot()
    assert outcome.spot.interruptions
    assert outcome.events == replay_on_spot(skips=False).events


def test_a_replay_does_not_give_up_on_jobs_that_are_interrupted_long_after_the_last_one_ended(only_spot, monkeypatch):
    monkeypatch.setattr(replay, "GIVE_UP_AFTER", 900)
    Path("jobs.csv").write_text(f"{JOBS[0]}\n1,0,{2 * HOUR},4,1000,0")

    outcome = replay_on_spot()

    assert (outcome.spot.interruptions > 0, outcome.never_ran) == (True, ())


def event(t, kind, worker="w1", **fields):
    return {"t": t, "event": kind, "worker": worker, **fields}


REQUEST = event(0, "worker_requested", flavor="small", market="spot")
RUNNING = [REQUEST, event(210, "worker_joined"), event(1200, "job_started", job=1)]
INTERRUPTED = [*RUNNING, event(1300, "worker_interrupted")]


@pytest.mark.parametrize(
    ("log", "complaint"),
    [
        ([*RUNNING, event(1200, "job_started", job=2)], "over-full"),
        ([*RUNNING, event(1300, "worker_deleted")], "under a job"),
        ([*RUNNING, event(1199 + HOUR, "job_finished", job=1)], "whole run time"),
        ([*INTERRUPTED, event(1200 + HOUR, "job_finished", job=1)], "not alive"),
        ([REQUEST | {"market": "on_demand"}, event(9, "worker_interrupted")], "on-demand worker is interrupted"),
        ([REQUEST, event(1200, "job_started", job=1)], "has not joined"),
        ([REQUEST | {"worker": f"w{number}"} for number in range(5)], "quota"),
        (RUNNING, "never ended"),
        (INTERRUPTED, r"never finished: \[1, "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_audit_refuses_a_log_that_breaks_a_rule(log, complaint):
    with pytest.raises(Violation, match=complaint):
        audit(csv.DictReader(JOBS), CATALOGUE, log)
