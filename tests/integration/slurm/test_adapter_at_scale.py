"""Actions on thousands of nodes and jobs, against a real slurmctld. The nodes have no slurmd."""

from collections import Counter

import pytest

from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from controller.model.cluster import Drain
from tests.support.rig import running, wait_for

STEM = "bibigrid-worker-with-a-long-name-k3x9m2p7q4w8z5a-"
NAMES = [f"{STEM}{number}" for number in range(1, 4001)]
# Jobs start on nodes that Slurm believes it is powering up, and wait there.
POWER_SAVING = ["SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=3600", "ResumeTimeout=3600"]


def slurm_after(rig, script, before):
    """An adapter whose first change with the word `before` is preceded by the script, as in a race."""
    once = f'case " $* " in *" {before} "*) mkdir {rig.folder}/raced 2>/dev/null && {script};; esac; exec "$@"'
    return Slurm(SlurmSettings(command_prefix=rig.prefix, change_prefix=(*rig.prefix, "sh", "-c", once, "sh")))


async def drains(slurm):
    return [node.drain for node in (await slurm.observe()).nodes]


@pytest.fixture
def rig():
    quick = "SchedulerParameters=batch_sched_delay=0,sched_interval=1,default_queue_depth=5000"
    with running(conf=["MaxNodeCount=4100", "SlurmdTimeout=0", "PrivateData=cloud", quick, *POWER_SAVING]) as rig:
        yield rig


async def test_4000_nodes_are_drained_resumed_and_forgotten_though_one_vanishes_meanwhile(rig):
    rig.run("scontrol", "create", f"NodeName={STEM}[1-4000]", "CPUs=2", "RealMemory=100", "State=CLOUD")
    slurm = slurm_after(rig, f"scontrol delete NodeName={STEM}10", before="State=DRAIN")

    await slurm.drain(NAMES)
    assert await drains(slurm) == [Drain.OURS] * 3999
    await slurm.resume(NAMES)
    assert await drains(slurm) == [None] * 3999

    await slurm.drain(NAMES)
    await slurm.forget(NAMES, keep_names=True)
    assert await drains(slurm) == []
    assert rig.run("scontrol", "--future", "--oneliner", "show", "node").count("State=FUTURE") == 4000
    await slurm.forget(NAMES)
    assert STEM not in rig.run("scontrol", "--future", "--oneliner", "show", "node")


async def test_4000_jobs_are_evicted_though_one_is_cancelled_meanwhile(rig):
    rig.run("scontrol", "create", f"NodeName={STEM}[1-40]", "CPUs=100", "RealMemory=100", "State=CLOUD")
    again = rig.submit("--mem=1", "--array=1-2000")
    only_once = rig.submit("--mem=1", "--array=1-2000", "--no-requeue")
    wait_for(lambda: list(rig.jobs().values()) == ["CONFIGURING"] * 4000, "the jobs to get their nodes")
    slurm = slurm_after(rig, f"scancel {again}_1", before="requeue")

    # There is no drain first, since on a node that is being powered up that alone would end the jobs.
    await slurm.evict((await slurm.observe()).jobs)

    shown = rig.run("squeue", "--noheader", "--array", "--states=all", "--Format=ArrayJobID,RestartCnt,State")
    rows = map(str.split, shown.splitlines())
    fates = Counter((array, restarts, state == "CANCELLED") for array, restarts, state in rows)
    assert fates == {(again, "1", False): 1999, (again, "0", True): 1, (only_once, "0", True): 2000}
