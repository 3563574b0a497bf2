"""Set-ups in which it is easy to buy workers that Slurm would never use."""

import getpass
import json
from contextlib import contextmanager

import pytest

from tests.support.fleet import fleet_on_rig
from tests.support.portal.cloud import Flavor

MINI, SMALL, MEDIUM = Flavor("mini", 4, 8, 1.0), Flavor("small", 8, 16, 2.0), Flavor("medium", 14, 32, 4.0)
HIGHMEM, GPU = Flavor("highmem", 16, 256, 12.0, kind="hmf"), Flavor("gpu", 8, 32, 15.0, gpus=1, kind="GPU")
FILLING = ("--cpus-per-task=8", "--mem=2G")
MAIN = "PartitionName=main Nodes=ALL Default=YES"
PLACEHOLDERS = "NodeName=dummy[1-4] NodeAddr=192.0.2.[251-254] CPUs=128 RealMemory=1000000 State=DOWN"


@contextmanager
def site(*conf, flavors=(MINI, SMALL, MEDIUM, HIGHMEM, GPU), **options):
    with fleet_on_rig(conf=conf, **options) as fleet:
        fleet.cloud.flavors = list(flavors)
        yield fleet


def run(fleet, *options):
    fleet.wait_until_done(fleet.submit(*options))
    fleet.wait_until_empty()


def why(fleet, job):
    """The answer of a controller that has had the chance to buy."""
    fleet.wait_for_polls(6)
    return fleet.command("why", job)


def test_a_job_without_hyper_threads_gets_a_flavor_with_enough_cores():
    with site() as fleet:
        fleet.cloud.machines.threads = 2
        fleet.start()
        run(fleet, "--cpus-per-task=1")

        run(fleet, "--cpus-per-task=6", "--hint=nomultithread")

        assert fleet.flavors_launched() == ["medium", "mini"]


def test_a_job_for_a_shard_gets_a_gpu_flavor():
    with site("GresTypes=gpu,shard", f"{PLACEHOLDERS} Gres=gpu:a100:8,shard:32") as fleet:
        fleet.cloud.machines.gres["gpu"] += ",shard:4"
        fleet.start()

        run(fleet, "--gres=shard:1")

        assert fleet.flavors_launched() == ["gpu"]


@pytest.mark.parametrize("nodes", ["2-3", "2-4"])
def test_a_range_of_nodes_gets_the_fewest_that_hold_its_tasks(nodes):
    with site(flavors=[MINI, SMALL]) as fleet:
        fleet.start()

        run(fleet, f"--nodes={nodes}", "--ntasks=20")

        assert fleet.flavors_launched() == ["small"] * 3


def test_a_job_of_more_nodes_than_its_partition_allows_buys_nothing_and_is_told_the_limit():
    with site(f"{MAIN} MaxNodes=2", flavors=[MINI, SMALL]) as fleet:
        jobs = fleet.submit("--nodes=3"), fleet.submit("--ntasks=20")
        fleet.start()

        assert all("MaxNodes=2 of the partition main" in why(fleet, job) for job in jobs)
        assert fleet.flavors_launched() == []


def test_a_partition_of_the_sites_own_busy_machine_costs_one_worker():
    with site("NodeSet=own Feature=own", MAIN, "PartitionName=house Nodes=own") as fleet:
        fleet.rig.add_node("own1", cpus=4, features=["own"])
        fleet.wait_until_running(fleet.submit("--partition=house", "--cpus-per-task=4", held=True))
        jobs = [fleet.submit("--partition=house", "--cpus-per-task=4") for _ in range(3)]
        fleet.start()

        fleet.wait_for(lambda: fleet.cloud.launched and not fleet.cloud.workers, "a worker to come and go")

        assert "waits for a node to come free" in why(fleet, jobs[0])
        assert fleet.flavors_launched() == ["mini"]


def test_a_qos_for_two_jobs_at_once_gets_two_workers():
    with site("AccountingStorageEnforce=limits,qos", flavors=[MINI, SMALL], accounting=True) as fleet:
        fleet.rig.run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxJobsPerUser=2")
        jobs = [fleet.submit(*FILLING, held=True) for _ in range(8)]
        fleet.start()

        fleet.wait_for(lambda: len(fleet.starts()) == 2, "two jobs to start")

        assert "MaxJobsPerUser" in why(fleet, jobs[-1])
        assert fleet.flavors_launched() == ["small"] * 2


def test_a_job_that_is_too_long_for_one_of_its_partitions_gets_a_failed_worker_replaced():
    with site(MAIN, "PartitionName=brief Nodes=ALL MaxTime=30") as fleet:
        fleet.cloud.failing_boots = 1
        fleet.start()

        run(fleet, "--partition=main,brief", "--time=90")

        assert [worker.status for worker in fleet.cloud.launched] == ["deleting"] * 2
        assert not any(event["trouble"] == "jobs_not_starting" for event in fleet.events("problem_found"))


def test_an_idle_worker_stays_for_a_reservation_that_is_about_to_start():
    with site() as fleet:
        fleet.start()
        first = fleet.submit("--time=1", held=True)
        fleet.wait_until_running(first)
        where = f"Nodes={fleet.cloud.launched[0].name}", f"Users={getpass.getuser()}", "Flags=IGNORE_JOBS"
        fleet.rig.run("scontrol", "create", "ReservationName=course", "StartTime=now+15", "Duration=10", *where)
        fleet.release_jobs()
        job = fleet.submit("--reservation=course", "--time=1")

        fleet.wait_until_done(job)

        assert fleet.flavors_launched() == ["mini"]
        fleet.rig.run("scontrol", "delete", "ReservationName=course")
        fleet.wait_until_empty()


def test_a_type_of_gpu_that_no_flavor_is_known_to_have_buys_nothing_and_doctor_warns():
    with site(flavors=[SMALL, GPU._replace(name="GPU T4"), GPU._replace(name="GPU V100")]) as fleet:
        job = fleet.submit("--gres=gpu:a100:1")
        fleet.start()

        assert "no flavor is known to have an a100" in why(fleet, job)
        assert fleet.flavors_launched() == []
        findings = json.loads(fleet.attempt("doctor", "--json").stdout)["findings"]
        assert [each["grade"] for each in findings if each["check"] == "slurm_gpu_types"] == ["warning"]
