"""Reservations and limits are read seldom, but never too late."""

import getpass

import pytest

from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from tests.support.rig import running, wait_for


@pytest.fixture
def rig():
    with running(accounting=True, conf=["AccountingStorageEnforce=limits,qos"]) as rig:
        yield rig


def logging_slurm(rig):
    """The adapter, and a function that counts the commands with a word that it has run."""
    log = rig.folder / "commands"
    prefix = (*rig.prefix, "sh", "-c", f'echo "$*" >>{log}; exec "$@"', "sh")
    return Slurm(SlurmSettings(command_prefix=prefix)), lambda word: log.read_text().count(word)


async def test_a_new_reservation_is_seen_by_the_read_that_a_delete_would_follow(rig):
    rig.add_node("w1")
    slurm, reads_of = logging_slurm(rig)
    await slurm.observe()
    keys = "StartTime=now+600", "Duration=10", "Nodes=w1", f"Users={getpass.getuser()}"
    rig.run("scontrol", "create", "ReservationName=course", *keys)

    await slurm.observe()
    assert reads_of("show reservation") == 1
    await slurm.drain(["w1"])

    assert [node.reservation for node in (await slurm.observe()).nodes] == ["course"]


async def test_the_limits_are_read_again_only_for_a_job_of_an_unknown_qos(rig):
    slurm, reads_of = logging_slurm(rig)
    rig.submit()
    for _ in range(3):
        await slurm.observe()
    assert reads_of("assoc_mgr") == 1

    rig.run("sacctmgr", "--immediate", "add", "qos", "few", "MaxJobsPerUser=2")
    rig.run("sacctmgr", "--immediate", "modify", "user", getpass.getuser(), "set", "QOS+=few")
    wait_for(lambda: rig.attempt("sbatch", "--qos=few", "--wrap=true").returncode == 0, "Slurm to know the QOS")

    limits = [limit.left for job in (await slurm.observe()).jobs for limit in job.limits]
    assert (limits, reads_of("assoc_mgr")) == ([2], 2)
