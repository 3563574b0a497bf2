"""Slurm acts between two of our steps."""

import pytest

from tests.support.fleet import fleet_on_rig

NODES, QUEUE, SIZES = "sinfo", "--sort=i", "show node"


def test_an_idle_worker_that_backfill_has_planned_for_is_removed_without_a_crash_of_slurmctld():
    # Backfill keeps its plan for longer than the removal takes, as it does with Slurm's default of 30 s.
    with fleet_on_rig(conf=["SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=10"]) as fleet:
        fleet.settings["policy"] |= {"idle_timeout": 3600, "max_workers": 2, "allowed_flavors": ["small"]}
        fleet.start()
        fleet.command("workers", "add", "--count=2")
        running = fleet.submit("--cpus-per-task=4", "--time=60", held=True)
        fleet.wait_until_running(running)
        wide = fleet.submit("--nodes=2", "--time=60")
        (idle,) = fleet.wait_for(lambda: [n for n, flags in fleet.nodes().items() if "planned" in flags], "the plan")

        fleet.command("workers", "remove", idle)

        fleet.wait_for(lambda: idle not in fleet.nodes(), "its node to go")
        fleet.rig.wait_for_backfill_cycle()
        fleet.release_jobs()
        fleet.wait_until_done(running, wide)


@pytest.mark.parametrize(
    ("joins_before", "starts_before"),
    [(NODES, NODES), (NODES, QUEUE), (NODES, SIZES), (QUEUE, QUEUE), (QUEUE, SIZES), (SIZES, SIZES)],
)
def test_a_job_that_starts_as_its_worker_joins_gets_no_second_one_whichever_reads_that_falls_between(
    joins_before, starts_before
):
    # With these timers, Slurm looks at the job once after it is submitted, and next when a partition is updated.
    with fleet_on_rig(conf=["SchedulerParameters=batch_sched_delay=0,sched_interval=3600,bf_interval=3600"]) as fleet:
        rig, gate, worker = fleet.rig.folder, fleet.home / "gate", "bibigrid-worker-k3x9-0"
        gate.write_text(f"""
            case "$*" in *"{joins_before}"*) if test -e {gate}.join; then
                {rig}/rig.sh _on {rig} {worker} {rig}/nodes/{worker}/start-slurmd
                until sinfo --noheader --nodes={worker} --format=%T | grep -qx idle; do sleep 0.1; done
                mv {gate}.join {gate}.start
            fi esac
            case "$*" in *"{starts_before}"*) if test -e {gate}.start; then
                scontrol update PartitionName=main State=UP
                until test -s {fleet.home}/starts; do sleep 0.1; done
                mv {gate}.start {gate}.done
            fi esac
            exec "$@"
        """)
        fleet.settings["configurator"] = {"kind": "none"}
        fleet.settings["scheduler"]["command_prefix"] = ["sh", str(gate)]
        job = fleet.submit("--cpus-per-task=16", held=True)
        fleet.start()
        fleet.wait_for(lambda: fleet.events("worker_booted"), "the boot")
        fleet.rig.wait_for_first_scheduling_cycle()

        gate.with_suffix(".join").touch()

        fleet.wait_for(gate.with_suffix(".done").exists, "the start")
        fleet.wait_for(lambda: fleet.events("worker_ready"), "the worker to be seen")
        fleet.wait_until_seen_running(1)
        fleet.release_jobs()
        fleet.wait_until_done(job)
        assert [event["flavor"] for event in fleet.events("launch_requested")] == ["large"]
