"""Every kind of job gets its workers from none, and no more than it needs."""

import subprocess

import pytest

from tests.support.fleet import PATIENCE, fleet_on_rig


@pytest.fixture
def fleet():
    with fleet_on_rig() as fleet:
        yield fleet


def serve(fleet, job, *, at_once):
    """Hold the job's parts until that many run side by side, so that each needs room of its own."""
    fleet.start()
    fleet.wait_for(lambda: list(fleet.rig.jobs().values()).count("RUNNING") == at_once, "the job to run")
    fleet.wait_for_polls(4)
    fleet.release_jobs()
    fleet.wait_until_done(job)
    fleet.wait_until_empty()


def test_an_array_gets_room_for_all_its_tasks(fleet):
    serve(fleet, fleet.submit("--array=1-6", "--cpus-per-task=2", held=True), at_once=6)

    assert len(fleet.starts()) == len(set(fleet.starts())) == 6
    assert fleet.flavors_launched() == ["small"] * 3


def test_a_throttled_array_gets_room_for_what_may_run(fleet):
    # Slurm takes a moment to let the next task follow, in which the worker is idle.
    fleet.settings["policy"]["idle_timeout"] = 5

    serve(fleet, fleet.submit("--array=1-6%2", "--cpus-per-task=4", held=True), at_once=2)

    assert len(fleet.starts()) == len(set(fleet.starts())) == 6
    assert fleet.flavors_launched() == ["small"] * 2


def test_a_job_of_three_nodes_gets_three_workers(fleet):
    serve(fleet, fleet.submit("--nodes=3", held=True), at_once=1)

    assert fleet.flavors_launched() == ["small"] * 3


def test_a_heterogeneous_job_gets_a_worker_for_each_part(fleet):
    job = fleet.submit("--cpus-per-task=4", ":", "--cpus-per-task=16", "--mem=100", held=True)

    serve(fleet, job, at_once=2)

    assert fleet.flavors_launched() == ["large", "small"]


def test_a_job_gets_the_type_of_gpu_that_it_asks_for(fleet):
    a100 = fleet.cloud.flavors[-1]
    fleet.cloud.flavors.append(a100._replace(name="cheaper", price=a100.price / 2))
    fleet.settings["policy"]["flavors"] = {"gpu": {"gpu_type": "a100"}, "cheaper": {"gpu_type": "t4"}}

    serve(fleet, fleet.submit("--gres=gpu:a100:1", held=True), at_once=1)

    assert fleet.flavors_launched() == ["gpu"]


def test_an_interactive_srun_gets_a_worker(fleet):
    fleet.start()

    srun = fleet.rig.spawn("srun", "--mem=100", "uname", "-n", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    output, _ = srun.communicate(timeout=PATIENCE)

    fleet.wait_until_empty()
    assert output.decode().split() == [worker.name for worker in fleet.cloud.launched]
    assert fleet.flavors_launched() == ["small"]
