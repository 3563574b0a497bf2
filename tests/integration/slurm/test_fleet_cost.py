"""`cost` against the stand-in cloud's own count, and against Slurm's accounting."""

import getpass
import json
import signal
import time

import pytest

from tests.support.fleet import fleet_on_rig
from tests.support.portal.cloud import Flavor
from tests.support.rig import wait_for

# One credit a second.
FLAVOR = Flavor("small", 4, 8, 3600)
# A poll, a pass and a busy machine, at each end of a worker's life. Slurm's times are whole seconds.
SECONDS_OFF = 3


def test_the_total_agrees_with_the_clouds_count_across_a_kill_and_the_gap_goes_to_its_jobs():
    with fleet_on_rig(accounting=True) as fleet:
        rig, fleet.cloud.flavors = fleet.rig, [FLAVOR]
        first = fleet.submit("--cpus-per-task=4", held=True)
        fleet.start()
        fleet.wait_until_seen_running(1)
        fleet.wait_for_polls(6)

        fleet.end(signal.SIGKILL)
        killed_at = time.time()
        fleet.release_jobs()
        unseen = rig.submit("--mem=100", "--cpus-per-task=4", "--requeue", script="sleep 600")
        wait_for(lambda: rig.jobs().get(unseen) == "RUNNING", "the second job to start")
        started_at = time.time()
        wait_for(lambda: time.time() > started_at + 3 * SECONDS_OFF, "the second job to cost something")
        # Its one run is then an earlier run, which sacct hides unless asked.
        rig.run("scontrol", "requeuehold", unseen)
        ran_for = time.time() - started_at
        wait_for(lambda: rig.jobs().get(unseen) == "PENDING", "the second job to be requeued")
        rig.run("scancel", unseen)
        away_for = time.time() - killed_at
        fleet.start()
        fleet.wait_until_empty()

        def cost(by):
            return json.loads(fleet.command("cost", "--since", "1d", "--by", by, "--json"))

        fleet.wait_for(lambda: cost("job")["no_job"]["unknown"] == pytest.approx(0, abs=1e-6), "the gap to be settled")
        fleet.end()

        by_job, by_user = cost("job"), cost("user")
        jobs = {row["name"]: row for row in by_job["rows"]}
        assert len(fleet.cloud.launched) == 1
        assert by_job["total"] == pytest.approx(fleet.cloud.bill(), abs=SECONDS_OFF)
        assert away_for <= by_job["estimated"] < by_job["total"]
        assert jobs.keys() == {first, unseen, "(no job)"}
        assert jobs[unseen]["cost"] == jobs[unseen]["estimated"] == pytest.approx(ran_for, abs=SECONDS_OFF)
        assert {row["name"] for row in by_user["rows"]} == {getpass.getuser(), "(no job)"}
        assert json.loads(fleet.command("report", "--since", "1d", "--json"))["cost"] == pytest.approx(by_user["total"])
        print(f"The ledger has {by_job['total']:.2f}, and the cloud {fleet.cloud.bill():.2f}.")
