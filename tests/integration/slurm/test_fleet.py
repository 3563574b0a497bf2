"""From no workers to a finished queue and back."""

import signal
import subprocess

import pytest

from tests.support.bibigrid.cluster import bibigrid_cluster
from tests.support.fleet import PATIENCE, fleet_on_rig
from tests.support.portal.server import UP, Held


@pytest.mark.parametrize("dynamic", [True, False], ids=["dynamic", "slurm.conf"])
@pytest.mark.parametrize("generation", [1, 2], ids=["v1", "v2"])
def test_a_mixed_batch_runs_once_and_leaves_no_worker_or_node(generation, dynamic):
    with fleet_on_rig(generation, dynamic=dynamic) as fleet:
        # The job that needs a whole worker comes first. Otherwise, if that worker registers before the others,
        # Slurm gives it to an earlier small job, and another has to be bought.
        needs = ["--cpus-per-task=16", "--cpus-per-task=1", "--mem=200G", "--gres=gpu:1", "--tmp=50G"]
        jobs = [fleet.submit(need) for need in needs]

        fleet.start()

        fleet.wait_for(lambda: not fleet.cloud.workers and len(fleet.starts()) >= len(jobs), "the jobs and workers")
        if not dynamic:
            # Only a run can remove these nodes, and that waits for the next occasion.
            fleet.command("stop", "--wait")
        fleet.wait_until_done(*jobs)
        fleet.wait_until_empty()
        assert sorted(fleet.starts()) == sorted(jobs)
        assert fleet.flavors_launched() == ["gpu", "highmem", "large", "scratch"]
        assert fleet.end() == 0


def test_a_stop_lets_a_job_finish_a_start_serves_the_next_and_stop_now_requeues_it():
    with bibigrid_cluster() as fleet:
        fleet.start()
        first = fleet.submit(held=True)
        fleet.wait_until_running(first)

        fleet.rig.run("sh", "-c", f"echo stop_requested > {fleet.state_dir}/fleet-status.json")
        fleet.wait_for(lambda: all("drain" in flags for flags in fleet.nodes().values()), "the drain")
        assert (fleet.status(), fleet.rig.jobs()) == ("STOPPING", {first: "RUNNING"})
        fleet.release_jobs()
        fleet.wait_for(lambda: fleet.status() == "STOPPED", "the stop")
        assert (fleet.rig.job_state(first), fleet.cloud.workers, fleet.nodes()) == ("COMPLETED", {}, {})

        second = fleet.rig.submit("--mem=100")
        fleet.wait_for(lambda: any(second in event["jobs"] for event in fleet.events("jobs_waiting")), "its reason")
        assert (fleet.rig.jobs(), fleet.cloud.workers) == ({second: "PENDING"}, {})

        fleet.command("start", "--wait")
        fleet.wait_for(lambda: fleet.rig.jobs() == {second: "RUNNING"}, "the second job")

        fleet.command("stop", "--now", "--wait")
        assert (fleet.status(), fleet.cloud.workers, fleet.nodes()) == ("STOPPED", {}, {})
        assert fleet.rig.jobs() == {second: "PENDING"}
        assert [(event["job"], event["requeued"]) for event in fleet.events("job_evicted")] == [(second, True)]


def test_a_job_that_lands_between_the_decision_and_the_drain_finishes():
    with bibigrid_cluster() as fleet:
        gate = fleet.home / "gate"
        gate.write_text(
            f'case "$*" in *[Ss]tate=[Dd][Rr][Aa][Ii][Nn]*)\n'
            f"  touch {gate}.reached; until test -e {gate}.open; do sleep 0.1; done\n"
            f'esac; exec "$@"\n'
        )
        fleet.settings["scheduler"]["change_prefix"] = ["sh", str(gate), "sudo", "-n"]
        fleet.start()
        first = fleet.submit()

        fleet.wait_for(gate.with_suffix(".reached").exists, "the decision to drain")
        late = fleet.submit(held=True)
        fleet.wait_until_running(late)
        gate.with_suffix(".open").touch()
        fleet.wait_for(lambda: any(e["kind"] == "drain" for e in fleet.events("action_done")), "the drain")
        fleet.wait_for_polls(4)
        fleet.release_jobs()

        fleet.wait_until_done(first, late)
        fleet.wait_until_empty()
        assert (fleet.starts(), fleet.flavors_launched()) == ([first, late], ["small"])


def test_sigterm_during_a_scaling_call_saves_the_password_and_leaves_the_worker():
    with bibigrid_cluster() as fleet:
        fleet.portal.fail(held := Held(), UP, times=1)
        fleet.start()
        job = fleet.submit()
        fleet.wait_for(held.served.is_set, "the scaling call")

        fleet.rig.signal(fleet.controller, signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            fleet.controller.wait(1)
        held.release.set()
        assert fleet.controller.wait(PATIENCE) == 0

        fleet.start()
        fleet.wait_until_done(job)
        assert fleet.flavors_launched() == ["small"]
