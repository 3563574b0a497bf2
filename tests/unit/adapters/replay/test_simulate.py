import itertools
import json
import textwrap
from pathlib import Path
from types import SimpleNamespace

import matplotlib.font_manager  # noqa: F401 - before HOME is replaced, or it would search for fonts again
import pytest

from adapters.replay import runs
from adapters.simulation import replay
from tests.support.denbi import write_their_file
from tests.support.terminal import fleetkeeper

FLAVORS = {"flavors": [{"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 3600}]}
SACCT = """JobID|Submit|Start|End|AllocTRES|JobName
7|2026-03-07T10:00:00|2026-03-07T11:00:00|2026-03-07T11:01:40|cpu=4,mem=1000M,node=1|align
"""
SWF = "; JobID, Submit, ...\n7 500 9 100 4 -1 -1 4 -1 256000 1 1 1 1 1 -1 -1 -1\n"


def job(number, *, submit=0, runtime=100, cpus=4, after=""):
    return f"{number},align,{submit},{runtime},{cpus},1000,{after}"


@pytest.fixture(autouse=True)
def files(a_plain_shell):
    Path("flavors.json").write_text(json.dumps(FLAVORS))
    write_jobs(job(7))


def write_jobs(*rows):
    Path("jobs.csv").write_text("\n".join(["id,name,submit_s,runtime_s,cpus,mem_mib,after", *rows]))


def simulate(*options, workload="jobs.csv"):
    return fleetkeeper("simulate", workload, "--flavors", "flavors.json", *options)


def figures(*options, **workload):
    """Each mode's simulated figures, which are the same whether or not the workload has real waits."""
    return {mode["mode"]: mode | {"real": None} for mode in simulate("--json", *options, **workload).json["modes"]}


def events_in(name):
    return {event["event"]: event["t"] for event in map(json.loads, Path(name).read_text().splitlines())}


def test_with_no_settings_it_replays_the_default_mode_and_its_figures_match_its_events():
    balanced = figures("--events", "events.jsonl")["balanced"]

    at = events_in("events.jsonl")
    assert balanced["cost"] == at["worker_deleted"] - at["worker_requested"]
    assert balanced["mean_wait_seconds"] == balanced["p95_wait_seconds"] == at["job_started"] >= 210
    assert (balanced["launched"], at["job_finished"] - at["job_started"]) == (1, 100)
    assert balanced["utilisation"] == pytest.approx(100 / balanced["cost"])


@pytest.mark.parametrize("text", [SACCT, SWF, "\ufeff" + SWF.replace("\n", "\r\n")])
def test_the_format_is_told_from_the_content(text):
    Path("log").write_bytes(text.encode())
    assert figures("--mode", "speed", workload="log") == figures("--mode", "speed")


def test_modes_stand_side_by_side_and_each_gets_a_file_of_events():
    outcome = simulate("--mode", "Speed", "--mode", "economy,speed", "--events", "run.jsonl")

    assert "SPEED ECONOMY Cost" in outcome.words
    assert "Workers started 1 1" in outcome.words
    assert sorted(path.name for path in Path().glob("run*")) == ["run-economy.jsonl", "run-speed.jsonl"]


def test_a_long_replay_tells_its_progress_beside_the_result(monkeypatch):
    monkeypatch.setattr(runs, "time", SimpleNamespace(monotonic=itertools.count(step=10).__next__))
    outcome = simulate("--json")
    assert outcome.json["jobs"] == 1
    assert outcome.err.splitlines()[0] == "balanced: 0 of 1 jobs have finished."
    assert outcome.err.splitlines()[-1] == "balanced: 1 of 1 jobs have finished."


def test_a_policy_that_allows_no_flavor_is_refused_and_not_shown_as_free():
    Path("fleetkeeper.yaml").write_text("policy: {allowed_flavors: [smal]}")
    outcome = simulate()
    assert (outcome.status, outcome.out) == (2, "")
    assert "The policy allows none of the flavors: small." in outcome.err


def test_boot_and_playbook_times_can_be_set():
    usual, quick = figures()["balanced"], figures("--boot-time", "1m", "--playbook-time", "10")["balanced"]
    assert usual["mean_wait_seconds"] - quick["mean_wait_seconds"] == 210 - 70


def test_the_operators_keys_stay_on_top_of_a_typed_mode_and_need_no_provider(monkeypatch):
    write_jobs(job(1), job(2))
    Path("fleetkeeper.yaml").write_text("policy: {mode: economy, max_workers: 1, flavors: {small: {price: 0}}}")
    assert list(figures()) == ["economy"]
    monkeypatch.setenv("FLEETKEEPER_POLICY__MODE", "balanced")

    speed = figures("--mode", "speed")["speed"]

    assert (speed["launched"], speed["cost"]) == (1, 0)
    assert "under the policy of fleetkeeper.yaml" in simulate().words


def test_the_limit_of_an_account_makes_its_jobs_take_turns_and_delays_no_other():
    rows = [f"{id},0,1000,4,1000,{account}" for id, account in enumerate(["lab", "lab", "other", "other"], 1)]
    Path("jobs.csv").write_text("\n".join(["id,submit_s,runtime_s,cpus,mem_mib,account", *rows]))
    Path("fleetkeeper.yaml").write_text("policy: {mode: speed, accounts: {lab: {max_cost_per_hour: 3600}}}")

    simulate("--events", "events.jsonl")

    events = map(json.loads, Path("events.jsonl").read_text().splitlines())
    started = {event["job"]: event["t"] for event in events if event["event"] == "job_started"}
    assert started[1] == started[3] == started[4] <= started[2] - 1000


def test_a_limit_that_no_job_has_an_owner_for_is_noted():
    Path("fleetkeeper.yaml").write_text("policy: {accounts: {'*': {max_cost_per_hour: 1}}}")

    assert "policy.accounts does not apply" in simulate().err


def test_a_typed_mode_takes_nothing_over_from_the_operators_mode():
    alone = figures("--mode", "speed")
    Path("fleetkeeper.yaml").write_text("policy: {mode: economy}")
    assert figures("--mode", "speed") == alone


def test_a_typed_mode_that_de_nbis_file_defines_is_read_from_it_with_its_limits(monkeypatch):
    write_jobs(*(job(number, runtime=3000) for number in range(4)))
    modes = {"min": {"limit_workers": 2}, "Night": {"limit_workers": 1}, "a/b": {}}
    file = write_their_file(Path("theirs"), {"limit_workers": 3}, modes)
    monkeypatch.setenv("FLEETKEEPER_POLICY__MODE", "economy")

    found = figures("--config", file, "--mode", "basic,min,night,a/b,speed", "--events", "run.jsonl")

    launched = {mode: each["launched"] for mode, each in found.items()}
    assert launched == {"basic": 3, "min": 2, "night": 1, "a_b": 3, "speed": 3}
    assert "night" in simulate("--config", file, "--mode", "nihgt").err


def test_a_wrong_key_in_a_typed_mode_of_de_nbis_file_is_refused_with_its_line():
    file = write_their_file(Path("theirs"), modes={"min": {"limit_workers": "x"}})
    outcome = simulate("--config", file, "--mode", "min")
    assert (outcome.status, "line 9: scaling.mode.min.limit_workers is wrong" in outcome.err) == (2, True)


def test_a_schedule_goes_by_the_dates_in_the_accounting():
    Path("sacct.txt").write_text(SACCT)
    Path("fleetkeeper.yaml").write_text("policy: {schedule: [{days: [sat], hours: 09:00-12:00, min_workers: 3}]}")
    assert figures(workload="sacct.txt")["balanced"]["launched"] == 3
    assert figures()["balanced"]["launched"] == 1


def test_rows_that_are_of_no_use_are_counted_by_column_and_cost_nothing():
    row = SACCT.splitlines()[1]
    bad = [row.replace("cpu=4", "cpu=x")] * 2 + [row.replace("7|2026", "8|1971")]
    Path("sacct.txt").write_text("\n".join([SACCT.strip(), *bad, row.replace("2026-03-07T11:01:40", "Unknown")]))

    shown, result = simulate(workload="sacct.txt").words, simulate("--json", workload="sacct.txt").json

    assert (
        "Skipped: 3 of the rows, by the column at fault AllocTRES 2 line 3: 'x' is not a number; also line 4" in shown
    )
    assert "Submit 1 job 8: the job is not within" in shown
    assert "Passed over: 1 of the rows" in shown
    assert result["skipped"][0] == {
        "line": 3,
        "id": None,
        "column": "AllocTRES",
        "detail": "AllocTRES: 'x' is not a number.",
    }
    assert [(row["line"], row["id"]) for row in result["skipped"]] == [(3, None), (4, None), (None, "8")]
    assert (result["jobs"], result["unfinished"], figures(workload="sacct.txt")) == (1, 1, figures())


def test_an_export_without_a_usable_row_is_a_mistake_that_names_the_first_fault():
    Path("sacct.txt").write_text(SACCT.replace("2026-03-07T", "Ystday "))
    outcome = simulate(workload="sacct.txt")
    assert (outcome.status, outcome.out) == (2, "")
    assert "The first is line 2, for End: 'Ystday 11:01:40' is not a time" in " ".join(outcome.err.split())


def test_what_an_export_leaves_open_is_said_with_the_result():
    Path("sacct.txt").write_text(
        "JobID|Eligible|End|Elapsed|NCPUS|NNodes|ReqMem\n7|1772877600|1772877700|01:40|4|1|1G\n"
    )
    (assumption,) = simulate("--json", workload="sacct.txt").json["assumptions"]
    assert "no job needs a GPU" in assumption
    assert assumption in simulate(workload="sacct.txt").words


def test_a_name_that_is_not_utf_8_does_not_cost_the_export():
    Path("sacct.txt").write_bytes(SACCT.replace("align", "größe").encode("latin-1"))
    assert figures(workload="sacct.txt") == figures()


def test_jobs_that_fit_no_flavor_are_listed_with_their_successors_and_cost_nothing():
    alone = figures()
    write_jobs(job(7), job(8, cpus=64), job(9, after=8), job(10, after="9 7"))

    assert figures() == alone
    assert [unfit["id"] for unfit in simulate("--json").json["unfit"]] == ["8", "9", "10"]
    assert "8 needs 64 CPUs, 1000 MiB, which no flavor has 9, 10 depends on job 8" in simulate().words


def test_jobs_that_the_policy_gives_no_worker_are_listed(monkeypatch):
    monkeypatch.setattr(replay, "GIVE_UP_AFTER", 600)
    Path("fleetkeeper.yaml").write_text("policy: {max_workers: 0}")
    assert "allowed no worker for them balanced 7 Boot time" in simulate().words


def test_without_a_file_the_flavors_are_the_providers(settings_file, portal, tmp_path):
    settings_file(provider=portal.settings(tmp_path / "password.json"))

    assert fleetkeeper("simulate", "jobs.csv", "--events", "events.jsonl").status == 0

    assert json.loads(Path("events.jsonl").read_text().splitlines()[0])["flavor"] == "small"
    assert portal.cloud.launched == []


def test_a_run_is_drawn():
    assert simulate("--report", "run.html").status == 0
    assert "jobs.csv, simulated in mode balanced" in Path("run.html").read_text()


def test_a_report_that_cannot_be_drawn_is_refused_before_the_replay():
    outcome = simulate("--report", "run.gif")
    assert (outcome.status, outcome.out, "End its name with .png" in outcome.err) == (2, "", True)


def test_an_id_cannot_steer_the_terminal():
    write_jobs(job(7), job("\x1b[2J[red]", cpus=64))
    assert "\\x1b[2J[red]" in simulate().out


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--flavors flavors.json", "either a workload's file or --last"),
        ("jobs.csv --last 1d", "either a workload's file or --last"),
        ("jobs.csv", "Give --flavors FILE"),
        ("absent.csv --flavors flavors.json", "Cannot read absent.csv"),
        ("flavors.json --flavors flavors.json", "no header that is known"),
        ("jobs.csv --flavors jobs.csv", "Invalid JSON"),
        ("jobs.csv --flavors flavors.json --mode fast", "Choose from speed, balanced, economy"),
        ("jobs.csv --flavors flavors.json --events jobs.csv", "would be overwritten"),
        ("jobs.csv --flavors flavors.json --events absent/events", "Cannot write absent/events"),
        ("jobs.csv --flavors flavors.json --boot-time 0", "--boot-time must be from 1s"),
        ("jobs.csv --flavors flavors.json --boot-time 30m", "policy.boot_timeout"),
        ("jobs.csv --flavors flavors.json --spot-life 1d", "no flavor has a spot price"),
        ("jobs.csv --flavors flavors.json --spot-life 24", "--spot-life must be at least 1m"),
    ],
)
def test_a_mistake_is_named_before_anything_is_replayed(line, complaint):
    outcome = fleetkeeper("simulate", *line.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert complaint in outcome.err


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [([], "no job to replay"), ([job(1, cpus=5)], "No job can run"), ([job(1, runtime="soon")], "jobs.csv, line 2")],
)
def test_a_workload_that_cannot_be_replayed_is_a_mistake(rows, complaint):
    write_jobs(*rows)
    outcome = simulate()
    assert (outcome.status, complaint in outcome.err) == (2, True)


def test_a_wrong_policy_is_named_with_its_line():
    Path("fleetkeeper.yaml").write_text("policy:\n  max_worker: 1")
    assert "fleetkeeper.yaml, line 2: policy.max_worker is not a setting" in simulate("--mode", "speed").err


def test_the_examples_in_the_manual_run():
    manual = (Path(__file__).parents[4] / "docs/simulating.md").read_text()
    blocks = [textwrap.dedent(block) for block in manual.split("\n\n") if block.startswith("    ")]
    for name, beginning in ("jobs.csv", "id,"), ("flavors.json", '{"quota_cpus"'):
        Path(name).write_text(next(block for block in blocks if block.startswith(beginning)))

    assert "4 of 4 jobs replayed" in simulate().words


@pytest.mark.parametrize(
    ("start", "filler"),
    [("", "x"), ("id,submit_s,runtime_s,cpus,mem_mib\n", "1,"), (SWF, "1 "), (SACCT, "7|"), (SACCT * 10_000, "|")],
    ids=["no header", "table", "swf", "sacct", "late"],
)
def test_a_line_of_10_mb_is_refused_with_its_number(start, filler):
    Path("jobs.txt").write_text(start + filler * (10**7 // len(filler)) + "\n")
    outcome = simulate(workload="jobs.txt")
    assert outcome.status == 2
    assert f"line {len(start.splitlines()) + 1}: it is longer than 1 MiB" in outcome.err


def test_a_file_of_flavors_of_10_mb_is_refused():
    Path("flavors.json").write_text(json.dumps({"flavors": FLAVORS["flavors"] * 140_000}))
    outcome = simulate()
    assert (outcome.status, "flavors.json is larger than" in outcome.err) == (2, True)
