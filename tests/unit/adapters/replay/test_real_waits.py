"""`simulate` shows what the jobs of a log really waited, beside what they wait in each mode."""

import json
from pathlib import Path

import pytest

from adapters.simulation import replay
from tests.support.terminal import fleetkeeper

AT = 1_772_877_600
ALL_TIMES = ("Submit", "Eligible", "Start", "End")


@pytest.fixture(autouse=True)
def flavors(a_plain_shell):
    sizes = [{"name": "small", "cpus": 4, "mem_mib": 8000}, {"name": "large", "cpus": 16, "mem_mib": 8000}]
    Path("flavors.json").write_text(json.dumps({"flavors": sizes}))


def job(*, wait, held=0, cpus=4):
    times = {"Submit": AT - held, "Eligible": AT, "Start": AT + wait, "End": AT + wait + 100}
    return times | {"Planned": f"{wait // 60:02}:{wait % 60:02}", "ElapsedRaw": 100, "AllocTRES": f"cpu={cpus},mem=1G"}


def export(*jobs, columns=ALL_TIMES, first_id=1):
    columns = ("JobID", *columns, "AllocTRES")
    rows = ([str((each | {"JobID": id})[column]) for column in columns] for id, each in enumerate(jobs, first_id))
    return "".join(f"{'|'.join(row)}\n" for row in (columns, *rows))


def swf(id, *, wait, submit=0, after=-1, think=-1):
    return f"{id} {submit} {wait} 100 4 -1 -1 4 -1 1000 1 1 1 1 1 -1 {after} {think}\n"


def simulate(log, *options, encoding="utf-8"):
    Path("log").write_text(log, encoding=encoding)
    return fleetkeeper("simulate", "log", "--flavors", "flavors.json", "--mode", "speed", *options)


def waits(mean, p95):
    return {"mean_wait_seconds": mean, "p95_wait_seconds": p95}


def test_the_real_waits_stand_beside_each_mode():
    log = export(*(job(wait=60 * minutes) for minutes in range(1, 21)))

    result, shown = simulate(log, "--json").json, simulate(log).words

    assert result["real"] == result["modes"][0]["real"] == waits(630, 19 * 60)
    assert "REAL SPEED Cost in credits" in shown
    assert "Mean wait 10m30s 3m30s 95th-percentile wait 19m 3m30s" in shown


@pytest.mark.parametrize("columns", [ALL_TIMES, ("Eligible", "End", "ElapsedRaw"), ("Planned", "Start", "End")])
def test_the_time_in_which_a_job_was_held_or_waited_for_another_is_no_wait(columns):
    result = simulate(export(job(wait=90, held=7200), columns=columns), "--json").json
    assert (result["real"], result["assumptions"]) == (waits(90, 90), [])


def test_an_export_that_cannot_tell_holds_from_waits_says_so():
    outcome = simulate(export(job(wait=90, held=7200), columns=("Submit", "Start", "End")))
    assert "Mean wait 2h1m" in outcome.words
    assert "the real waits include holds and dependencies" in outcome.words


@pytest.mark.parametrize("columns", [("Start", "End"), ("Eligible", "ElapsedRaw")])
@pytest.mark.parametrize("beside", ["", export(job(wait=90), first_id=5)], ids=["alone", "joined"])
def test_an_export_without_arrivals_or_starts_does_not_pass_for_one_without_waits(columns, beside):
    log = export(job(wait=90), columns=columns) + beside
    result = simulate(log, "--json").json
    assert (result["real"], result["modes"][0]["real"]) == (None, None)
    assert "REAL" not in simulate(log).out
    assert "The real waits are not shown" in result["assumptions"][0]


def test_a_job_that_is_left_out_of_the_replay_is_left_out_of_the_real_waits():
    assert simulate(export(job(wait=90), job(wait=3000, cpus=64)), "--json").json["real"] == waits(90, 90)


def test_a_mode_in_which_jobs_never_ran_is_compared_over_those_that_did(monkeypatch):
    monkeypatch.setattr(replay, "GIVE_UP_AFTER", 600)
    Path("fleetkeeper.yaml").write_text("policy: {denied_flavors: [large]}")
    log = export(job(wait=60), job(wait=3000, cpus=16))

    result = simulate(log, "--json").json

    assert (result["real"], result["modes"][0]["real"]) == (waits(1530, 3000), waits(60, 60))
    assert "Mean wait 25m30s 3m30s real, same jobs 1m 95th" in simulate(log).words


def test_three_modes_and_the_real_waits_fit_80_columns():
    flavor = {"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 10**6}
    Path("flavors.json").write_text(json.dumps({"flavors": [flavor]}))
    assert "\n95th-percentile wait  " in simulate(export(job(wait=90)), "--mode", "balanced,economy").out


def test_in_an_swf_log_a_wait_begins_after_the_preceding_job_and_the_think_time():
    log = swf(1, wait=50) + swf(2, submit=10, wait=190, after=1, think=20) + swf(3, submit=900, wait=10, after=1)
    assert simulate(log, "--json").json["real"] == waits((50 + 30 + 10) / 3, 50)


def test_an_swf_log_that_lacks_a_wait_names_the_job():
    result = simulate(swf(1, wait=50) + swf(2, wait=-1), "--json").json
    assert (result["real"], result["assumptions"][0].endswith("of the jobs 2.")) == (None, True)


def test_an_export_that_powershell_has_saved_gives_the_same():
    log = export(job(wait=90)).replace("\n", "\r\n")
    assert simulate(log, "--json", encoding="utf-16").json == simulate(log, "--json").json
