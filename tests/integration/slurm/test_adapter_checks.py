"""Each of doctor's checks of Slurm, seen to pass and to fail against real daemons."""

import os

import pytest

from adapters._shared.findings import Grade
from adapters.slurm.checks import diagnose
from adapters.slurm.settings import SlurmSettings
from controller.model.cloud import Flavor
from controller.model.resources import Resources
from tests.support.builders import worker
from tests.support.rig import running

AS_DAEMON = ("setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups")
SMALL = Flavor("small", Resources(4, 7000), 8192)
HUGE = Flavor("huge", Resources(256, 2_000_000, 0, 50_000), 2_100_000)
GPU = Flavor("gpu", Resources(16, 60_000, 2), 65536, gpu_type="t4")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


async def findings_of(rig, *prefix, timeout=60, **known):
    settings = SlurmSettings(command_prefix=(*rig.prefix, *prefix), request_timeout=timeout)
    return {finding.check: finding for finding in await diagnose(settings, **known)}


async def test_a_sound_cluster_passes_every_check_and_is_left_as_it_was():
    with running(accounting=True, conf=["AccountingStoreFlags=job_comment"]) as rig:
        before = rig.run("scontrol", "show", "partition")
        findings = await findings_of(rig, flavors=[SMALL])
        assert rig.run("scontrol", "show", "partition") == before
    assert [finding.grade for finding in findings.values()] == [Grade.OK] * 12
    assert "up to 4 nodes" in findings["slurm_placeholders"].detail


@pytest.mark.parametrize(("accounting", "remedy"), [(False, "slurmdbd"), (True, "job_comment")])
async def test_accounting_that_is_missing_or_keeps_no_comments_is_a_warning(accounting, remedy):
    with running(accounting=accounting) as rig:
        finding = (await findings_of(rig))["slurm_accounting"]
    assert finding.grade is Grade.WARNING and remedy in finding.remedy


async def test_the_lines_that_doctor_prints_make_sbatch_accept_jobs_for_every_flavor():
    known = {"flavors": [SMALL, HUGE, GPU], "features": ["ssd"]}
    jobs = (["-c256", "--mem=2000000", "--tmp=50000"], ["--gres=gpu:t4:2", "-C", "ssd"])
    with running() as rig:
        finding = (await findings_of(rig, **known))["slurm_placeholders"]
        assert finding.grade is Grade.WARNING and "huge, gpu" in finding.detail
        assert all(rig.attempt("sbatch", *job, "--wrap", "true").returncode for job in jobs)

        with (rig.folder / "etc" / "nodes.conf").open("a") as conf:
            conf.writelines(f"{line}\n" for line in finding.remedy.splitlines()[1:-1])
        rig.restart_slurmctld()
        assert (await findings_of(rig, **known))["slurm_placeholders"].grade is Grade.OK
        assert all(rig.submit(*job) for job in jobs)


async def test_a_cluster_without_placeholders_fails():
    with running(conf=["NodeName=spare CPUs=1 State=DOWN"]) as rig:
        finding = (await findings_of(rig, flavors=[SMALL]))["slurm_placeholders"]
    assert finding.grade is Grade.FAILED
    assert "CPUs=4 RealMemory=7000 State=DOWN" in finding.remedy and "template" in finding.remedy


@pytest.mark.parametrize(
    ("exemption", "grade"),
    [("SuspendExcNodes=dummy1", Grade.FAILED), ("SuspendExcParts=main", Grade.OK)],
)
async def test_slurms_power_saving_must_not_reach_our_workers(exemption, grade):
    with running(conf=["SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=9999", exemption]) as rig:
        rig.add_node("w1")
        assert (await findings_of(rig, workers=[worker("w1")]))["slurm_power_saving"].grade is grade


@needs_root
async def test_an_ordinary_user_lacks_rights_and_is_blinded_by_private_data():
    with running(conf=["PrivateData=jobs"]) as rig:
        findings = await findings_of(rig, *AS_DAEMON)
    failed = {check: finding.remedy for check, finding in findings.items() if finding.grade is Grade.FAILED}
    assert set(failed) == {"slurm_rights", "slurm_private_data"}
    assert "sudo" in failed["slurm_rights"] and "AdminLevel" in failed["slurm_private_data"]


async def test_a_missing_munge_socket_is_named():
    with running() as rig:
        (rig.folder / "run" / "munge.sock").unlink()
        (finding,) = (await findings_of(rig)).values()
    assert finding.grade is Grade.FAILED and "Start munge" in finding.remedy


async def test_a_missing_configuration_is_named():
    with running() as rig:
        (finding,) = (await findings_of(rig, "env", f"SLURM_CONF={rig.folder}/missing.conf", timeout=2)).values()
    assert finding.grade is Grade.FAILED and "slurm.conf is there" in finding.remedy


async def test_a_stopped_slurmctld_is_named():
    with running(conf=["MessageTimeout=3"]) as rig:
        rig.stop_slurmctld()
        (finding,) = (await findings_of(rig)).values()
    assert (finding.grade, finding.remedy) == (Grade.FAILED, "Check that slurmctld runs.")
