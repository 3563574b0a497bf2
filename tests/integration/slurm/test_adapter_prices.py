"""What steers Slurm by the workers' prices: weights, and the set-up that keeps some jobs off spot."""

import shutil

from adapters._shared.findings import Grade
from adapters.slurm.checks import diagnose
from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from controller.model.cloud import Flavor, Market, Worker, WorkerState
from controller.model.resources import Resources
from tests.support.rig import CHECKOUT, running, wait_for

SPOT_CHECKS = "slurm_on_demand_feature", "slurm_requeue", "slurm_job_submit"


def node_of(rig, job):
    return rig.run("squeue", "--noheader", f"--jobs={job}", "--format=%N")


def set_up_for_spot(rig):
    conf = rig.folder / "etc/slurm.conf"
    shutil.copy(CHECKOUT / "deploy/job_submit.lua", conf.parent)
    text = conf.read_text().replace("State=DOWN", "Feature=on_demand,a,b State=DOWN").replace("JobRequeue=0\n", "")
    conf.write_text(f"{text}JobSubmitPlugins=lua\n")
    rig.restart_slurmctld()


async def spot_grades(rig, spot_price=0.1, market=Market.ON_DEMAND, **is_spot):
    flavor = Flavor("small", Resources(4, 7000), 8192, market=market, spot_price=spot_price)
    workers = [Worker(f"i-{n}", "small", WorkerState.ACTIVE, aliases=(n,), spot=spot) for n, spot in is_spot.items()]
    findings = await diagnose(SlurmSettings(command_prefix=rig.prefix), [flavor], workers)
    return [finding.grade for finding in findings if finding.check in SPOT_CHECKS]


async def test_slurm_fills_the_lighter_node_first():
    with running() as rig:
        slurm = Slurm(SlurmSettings(command_prefix=rig.prefix))
        for name in ("w1", "w2"):
            rig.add_node(name)
        for light, heavy in (("w2", "w1"), ("w1", "w2")):
            weights = {light: 2, heavy: 4_000_000_000}
            await slurm.set_weights(weights | {"gone": 2})
            assert {node.name: node.weight for node in (await slurm.observe()).nodes} == weights
            job = rig.submit("--mem=10")
            assert wait_for(lambda job=job: node_of(rig, job), "the job to start") == light


def test_jobs_that_cannot_be_requeued_wait_for_an_on_demand_node():
    with running() as rig:
        set_up_for_spot(rig)
        wishes = [], ["-C", "a|b"], ["-C", "[a|b]"], ["--prefer=b"]
        kept_off = [rig.submit("--mem=10", "--no-requeue", *asked) for asked in wishes]
        kept_off.append(rig.submit("--mem=10", "--constraint=on_demand"))
        rig.add_node("spot", cpus=16, features=["a", "b"])
        plain = rig.submit("--mem=10")
        assert wait_for(lambda: node_of(rig, plain), "the requeueable job to start") == "spot"
        rig.wait_for_backfill_cycle()
        assert {rig.job_state(job) for job in kept_off} == {"PENDING"}
        assert rig.attempt("srun", "--immediate", "--mem=10", "true").returncode
        assert "no count" in rig.attempt("sbatch", "--no-requeue", "-C", "a*1", "--wrap=true").stderr

        rig.add_node("safe", cpus=16, features=["b", "on_demand"], spec="Weight=9")
        wait_for(lambda: {node_of(rig, job) for job in kept_off} == {"safe"}, "the other jobs to start")
        assert rig.run("srun", "--quiet", "--mem=10", "hostname") == "safe"


async def test_doctor_checks_the_set_up_for_spot_only_where_spot_may_be_bought():
    with running(conf=["JobRequeue=0"]) as rig:
        assert await spot_grades(rig, spot_price=None) == []
        assert await spot_grades(rig) == [Grade.WARNING] * 3

        set_up_for_spot(rig)
        rig.add_node("plain")
        rig.add_node("featured", features=["on_demand"])
        assert await spot_grades(rig, plain=True, featured=False) == [Grade.OK] * 3
        assert (await spot_grades(rig, plain=False, featured=False))[0] is Grade.WARNING
        assert (await spot_grades(rig, plain=True, featured=True))[0] is Grade.FAILED
        assert await spot_grades(rig, spot_price=None, market=Market.SPOT) == [Grade.WARNING, Grade.OK]
