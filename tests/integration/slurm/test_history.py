"""Run times are learnt from real jobs, and `simulate` replays the cluster's accounting."""

import json
from datetime import datetime
from statistics import mean

import pytest

from adapters.slurm.accounting import COLUMNS
from tests.support.fleet import fleet_on_rig
from tests.support.rig import wait_for

SECONDS = 3


@pytest.fixture(scope="module")
def fleet():
    """Three jobs have run, on a node that was not ours, before fleetkeeper is ever started."""
    with fleet_on_rig(accounting=True) as fleet:
        rig = fleet.rig
        rig.add_node("earlier")
        for sample in range(3):
            rig.submit("--mem=100", f"--job-name=align_{sample}", script=f"sleep {SECONDS}")
        wait_for(lambda: rig.accounted("State") == [["COMPLETED"]] * 3, "the jobs to be accounted", timeout=120)
        rig.delete_node("earlier")
        yield fleet


def learnt(fleet, name):
    records = json.loads(fleet.command("jobs", "--history", "--json"))
    return next((record for record in records if name in record["key"]), None)


def test_run_times_are_learnt_from_the_accounting_and_then_from_new_jobs(fleet):
    ran = [int(seconds) for name, seconds in fleet.rig.accounted("JobName", "ElapsedRaw") if "align" in name]

    fleet.start()
    recalled = fleet.wait_for(lambda: learnt(fleet, "align"), "the accounting to be read")
    job = fleet.submit("--job-name=assemble", held=True)
    fleet.wait_until_running(job)
    fleet.wait_for_polls(4)
    fleet.release_jobs()
    watched = fleet.wait_for(lambda: learnt(fleet, "assemble"), "the new job to be learnt")
    fleet.wait_until_empty()
    fleet.end()
    fleet.start()
    fleet.wait_for_polls(4)

    assert (recalled["runs"], watched["runs"]) == (3, 1)
    assert SECONDS <= min(ran) <= recalled["mean_seconds"] <= max(ran)
    assert (learnt(fleet, "align"), learnt(fleet, "assemble")) == (recalled, watched)
    assert "align" in fleet.command("jobs", "--history")


def test_simulate_replays_the_accounting_whether_fetched_or_saved(fleet):
    saved, events = fleet.home / "sacct.txt", fleet.home / "events.jsonl"
    wait_for(lambda: {state for (state,) in fleet.rig.accounted("State")} == {"COMPLETED"}, "the accounting")
    ran = {int(job): int(seconds) for job, seconds in fleet.rig.accounted("JobID", "ElapsedRaw")}
    saved.write_text(fleet.rig.run("sacct", "-a", "-X", "-P", "-S", "now-7days", "-o", ",".join(COLUMNS)))
    launched = fleet.flavors_launched()

    fetched = json.loads(fleet.command("simulate", "--last", "1d", "--json", "--events", events))

    assert json.loads(fleet.command("simulate", saved, "--json")) == fetched
    assert (fetched["jobs"], fetched["unfit"], fetched["modes"][0]["never_ran"]) == (len(ran), [], [])
    assert fetched["modes"][0]["cost"] > 0
    waits = [datetime.fromisoformat(b) - datetime.fromisoformat(a) for a, b in fleet.rig.accounted("Eligible", "Start")]
    assert fetched["real"]["mean_wait_seconds"] == pytest.approx(mean(wait.total_seconds() for wait in waits))
    assert fetched["boot_time"]["source"] == "learnt"
    times = {(e["event"], e.get("job")): e["t"] for e in map(json.loads, events.read_text().splitlines())}
    assert {job: times["job_finished", job] - times["job_started", job] for job in ran} == ran
    assert fleet.flavors_launched() == launched
