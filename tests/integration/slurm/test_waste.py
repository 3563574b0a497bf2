"""`cost --waste` on the accounting of real jobs, of which the controller has paid for one."""

import csv
import json
import sys
from datetime import UTC, datetime

import pytest

from tests.support.fleet import fleet_on_rig
from tests.support.rig import wait_for

SAMPLING = ["JobAcctGatherType=jobacct_gather/linux", "JobAcctGatherFrequency=task=1"]
FORMULA = "=A+B\x1b[H"


def holding(mib, seconds=4):
    return f"""{sys.executable} -c 'import time; held = b"x" * ({mib} << 20); time.sleep({seconds})'"""


@pytest.fixture(scope="module")
def fleet():
    """The controller buys a `large`, with 16 CPUs and 32 GiB, for `greedy`, and the others run there without it."""
    with fleet_on_rig(accounting=True, conf=SAMPLING) as fleet:
        rig = fleet.rig
        fleet.settings["policy"] |= {"allowed_flavors": ["large"], "idle_timeout": "1h"}
        rig.submit("--job-name=greedy", "--mem=8G", script=holding(200))
        fleet.start()
        fleet.wait_for(lambda: not rig.jobs(), "the job to end")
        fleet.end()
        rig.submit("--job-name=early_peak", "--mem=8G", script=f"srun {holding(300, 3)}; srun {holding(1, 5)}")
        rig.submit(f"--job-name={FORMULA}", "--mem=4G", script=holding(1))
        rig.submit("--job-name=brief", "--mem=4G", script="true")
        rig.submit("--job-name=broken", "--mem=4G", script=f"{holding(1)}; exit 1")
        ended = [["COMPLETED"]] * 4 + [["FAILED"]]
        wait_for(lambda: sorted(rig.accounted("State")) == ended, "the accounting", timeout=120, interval=0.5)
        yield fleet


def kinds(fleet, *options):
    return {row["name"]: row for row in json.loads(fleet.command("cost", "--waste", "--json", *options))["rows"]}


def test_a_job_that_asked_for_8_gib_and_used_under_one_is_found_and_its_advice_would_do(fleet):
    found = kinds(fleet, "--since", "1h")
    greedy = found["greedy"]
    charged = json.loads(fleet.command("cost", "--since", "1h", "--by", "job", "--json"))["rows"]

    assert greedy["mem_mib"] == 8192 and 200 < greedy["peak_mem_mib"] < 250
    assert 1.25 * greedy["peak_mem_mib"] <= greedy["advised_mem_mib"] < 1024
    assert 0 < greedy["saving"] < greedy["cost"] and not greedy["estimated"]
    assert greedy["cost"] == pytest.approx(next(row["cost"] for row in charged if row["name"] == "1"), rel=0.3)
    assert (found["brief"]["no_advice"], found["broken"]["no_advice"]) == ("no_usage", "not_completed")
    assert greedy["options"] == f"--mem={greedy['advised_mem_mib']}M"
    fleet.rig.run("sbatch", "--test-only", greedy["options"], "--wrap=true")


def test_a_step_that_ended_before_the_period_still_counts(fleet):
    ended = fleet.rig.run("sacct", "-XnP", "--name=early_peak", "-Snow-1hour", "-oEnd", env={"SLURM_TIME_FORMAT": "%s"})
    moment = datetime.fromtimestamp(int(ended), UTC).isoformat()

    assert 300 < kinds(fleet, "--since", moment)["early_peak"]["peak_mem_mib"] < 350
    assert "early_peak" not in kinds(fleet, "--since", "1h", "--until", moment)


def test_names_stay_text_and_a_job_without_usage_gets_the_remedy(fleet):
    shown, table = (fleet.command("cost", "--waste", "--since", "1h", *more) for more in ([], ["--csv"]))

    assert "\x1b" not in shown + table and max(map(len, shown.splitlines())) <= 80
    assert "JobAcctGatherFrequency" in shown
    assert any(row["name"].startswith("'=A+B") for row in csv.DictReader(table.splitlines()))
