"""A real controller of release 1.0 is killed on the rig, and the present one carries on in its place."""

import json
import signal
from datetime import UTC, datetime
from pathlib import Path

import pytest

from adapters.portal.password import read_password
from tests.support.fleet import COMMAND, fleet_on_rig
from tests.support.portal.cloud import Flavor
from tests.support.portal.server import DOWN, answers

RELEASE_1_0 = Path(__file__).parents[3] / ".cache/release-1.0/bin/fleetkeeper"
# Each job fills a worker, which costs about one credit a second. No large job can use the drained, small worker.
FLAVORS = [Flavor("small", 4, 8, 3000), Flavor("large", 6, 12, 4000)]
SMALL, LARGE = "--cpus-per-task=4", "--cpus-per-task=6"
# A poll, a pass and a busy machine, at each end of the lives of four workers.
CREDITS_OFF = 12


@pytest.fixture
def fleet():
    if not RELEASE_1_0.exists():
        pytest.skip("needs release 1.0; run make test-upgrade")
    with fleet_on_rig() as fleet:
        fleet.cloud.flavors = FLAVORS
        # The day's spending must not start again during the test.
        fleet.settings["policy"]["timezone"] = "UTC" if datetime.now(UTC).hour < 23 else "Asia/Tokyo"
        yield fleet


def drained(fleet):
    return [name for name, flags in fleet.nodes().items() if "drain" in flags]


def order_a_worker_that_stays_booting(fleet):
    """Gives the job that the worker is for, once the controller has stored the password that came with the reply."""
    fleet.cloud.boot_seconds = None
    password = read_password(fleet.password_file)
    job = fleet.submit(LARGE, held=True)
    fleet.wait_for(lambda: read_password(fleet.password_file) != password, "the launch")
    return job


def drain_a_worker_that_cannot_be_deleted(fleet, its_job):
    fleet.portal.fail(answers(429, {}), DOWN)
    fleet.rig.run("scancel", its_job)
    (name,) = fleet.wait_for(lambda: drained(fleet), "the drain")
    return name


def test_a_job_a_boot_a_playbook_run_a_drain_and_the_spending_all_outlast_the_upgrade(fleet):
    fleet.program = RELEASE_1_0
    assert fleet.command("--version").split() == ["fleetkeeper", "1.0.0"]
    running, cancelled = fleet.submit(SMALL, held=True), fleet.submit(SMALL, held=True)
    fleet.start()
    fleet.wait_until_running(running, cancelled)
    fleet.wait_for(lambda: len(fleet.events("worker_ready")) == 2, "the playbook to end on both workers")

    with fleet.playbook_held() as wait_until_it_hangs:
        behind_the_playbook = fleet.submit(LARGE, held=True)
        wait_until_it_hangs()
        behind_the_boot = order_a_worker_that_stays_booting(fleet)
        idle_worker = drain_a_worker_that_cannot_be_deleted(fleet, cancelled)
        fleet.wait_for(lambda: fleet.cloud.bill() > 5 * CREDITS_OFF, "spending whose loss would show")
        runs = (fleet.rig.folder / "playbook-runs").read_text()

        fleet.end(signal.SIGKILL)
        assert fleet.rig.jobs() == {running: "RUNNING", behind_the_playbook: "PENDING", behind_the_boot: "PENDING"}
        assert [worker.status for worker in fleet.cloud.listed()] == ["active", "active", "active", "building"]
        assert drained(fleet) == [idle_worker]
        fleet.portal.recover()
        fleet.program = COMMAND
        fleet.start()

        fleet.wait_for_polls(12)
        assert (fleet.rig.folder / "playbook-runs").read_text() == runs, "The run of release 1.0 is still going."

    fleet.cloud.finish_boots()
    jobs = running, behind_the_playbook, behind_the_boot
    fleet.wait_until_running(*jobs)
    fleet.wait_for(lambda: idle_worker not in fleet.cloud.workers, "the drained worker to be deleted")
    fleet.release_jobs()
    fleet.wait_until_done(*jobs)
    fleet.wait_until_empty()
    fleet.wait_for_polls(4)
    fleet.end()

    assert sorted(fleet.starts()) == sorted([*jobs, cancelled])
    assert fleet.flavors_launched() == ["large", "large", "small", "small"]
    bill = pytest.approx(fleet.cloud.bill(), abs=CREDITS_OFF)
    in_the_ledger = json.loads(fleet.command("cost", "--since", "1d", "--json"))["total"]
    against_the_budget = json.loads(fleet.attempt("status", "--json").stdout)["spent_today"]
    print(f"The cloud bills {bill}. The ledger has {in_the_ledger:.1f}, and the budget {against_the_budget:.1f}.")
    assert (in_the_ledger, against_the_budget) == (bill, bill)
