"""The state folder is deleted, or turns read-only, under a controller on real Slurm."""

import signal

import pytest

from adapters.storage.heartbeat import read_heartbeat
from tests.support.fleet import fleet_on_rig
from tests.support.portal.server import UP
from tests.support.state_folder import MISHAPS


@pytest.fixture
def fleet():
    with fleet_on_rig() as fleet:
        yield fleet


def test_a_second_controller_is_refused_after_the_lock_or_the_folder_is_deleted(fleet):
    fleet.cloud.boot_seconds = None
    jobs = [fleet.submit("--cpus-per-task=8", held=True) for _ in range(3)]
    fleet.start()
    fleet.wait_for(lambda: fleet.cloud.launched, "the launch")

    for mishap in ("lock deleted", "folder deleted"):
        # The worst case: the second starts before the first can notice anything.
        fleet.rig.signal(fleet.controller, signal.SIGSTOP)
        MISHAPS[mishap](fleet.state_dir)
        second = fleet.attempt("run")
        fleet.rig.signal(fleet.controller, signal.SIGCONT)
        # The rig's wrapper stops when its child does.
        fleet.controller.send_signal(signal.SIGCONT)
        assert (second.returncode, "already running" in second.stderr) == (1, True)
        fleet.wait_for(
            lambda: all((fleet.state_dir / name).exists() for name in ("controller.lock", "journal.sqlite")),
            "the files",
        )

    fleet.wait_for_polls(4)
    fleet.cloud.finish_boots()
    fleet.wait_until_running(*jobs)
    fleet.release_jobs()
    fleet.wait_until_done(*jobs)
    assert sorted(fleet.starts()) == sorted(jobs)
    assert len(fleet.portal.calls_to(UP)) == 1


def test_a_read_only_folder_is_named_and_nothing_is_ordered_until_it_can_be_written(fleet):
    fleet.start()
    fleet.wait_for(lambda: (beat := read_heartbeat(fleet.state_dir)) and beat.cloud_read_at, "the first read")

    fleet.rig.run("mount", "--bind", "-o", "ro", fleet.state_dir, fleet.state_dir)
    health = fleet.attempt("health", "--strict")
    assert (health.returncode, "Read-only file system" in health.stdout) == (1, True)
    assert "Read-only file system" in " ".join(fleet.command("status").split())
    job = fleet.submit()
    fleet.wait_for(lambda: "Read-only file system" in str(fleet.events("person_needed")), "a person to be called")
    fleet.wait_for_polls(6)
    assert fleet.cloud.launched == []

    fleet.rig.run("umount", "--lazy", fleet.state_dir)
    fleet.wait_until_done(job)
    assert fleet.flavors_launched() == ["small"]
    assert fleet.command("health", "--strict").startswith("Healthy.")
