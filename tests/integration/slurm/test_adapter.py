"""What is particular to Slurm, against real daemons."""

import os
import re
import time
from contextlib import suppress

import anyio
import pytest

from adapters.slurm.sacct_export import parse_sacct
from adapters.slurm.scheduler import DETAILS_PER_READ, Slurm
from adapters.slurm.settings import SlurmSettings
from controller.model.cluster import Drain, Hold, NodeState
from controller.model.cores import CoreNeeds
from controller.model.errors import Misconfigured, Unavailable
from controller.model.resources import Needs, Resources
from tests.support.builders import plain_plan, verdict_of
from tests.support.rig import running, wait_for

MAIN = frozenset({"main"})
AS_DAEMON = ("setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def rig():
    with running() as rig:
        yield rig


def slurm_of(rig, **settings):
    return Slurm(SlurmSettings(**{"command_prefix": rig.prefix, **settings}))


async def jobs_of(slurm):
    return {job.id: job for job in (await slurm.observe()).jobs}


async def nodes_of(slurm):
    return {node.name: node for node in (await slurm.observe()).nodes}


def start(rig, *options):
    job = rig.submit(*options)
    wait_for(lambda: set(rig.job_state(job).split()) == {"RUNNING"}, f"job {job} to start")
    return job


def partition_state(rig):
    return rig.run("sinfo", "--noheader", "--partition=main", "--format=%a")


REQUESTS = {
    "-c 4 --mem=8G --tmp=1G": Needs(Resources(4, 8192, 0, 1024)),
    "-c 4 --mem-per-cpu=1G": Needs(Resources(4, 4096), mem_scales=True),
    "--mincpus=9 --mem-per-cpu=10": Needs(Resources(9, 90), mem_scales=True),
    "--mincpus=9 --mem=10": Needs(Resources(9, 10)),
    "-c 2": Needs(Resources(2), whole_memory=True),
    "-n 8 --mem=10": Needs(Resources(8, 10), tasks=8),
    "-n 300 --mem=10": Needs(Resources(300, 10), tasks=300),
    "-N 1 -n 8 --mem=10": Needs(Resources(8, 10)),
    "-N 1-2 -n 8 --mem=10": Needs(Resources(8, 10), tasks=8, max_nodes=2),
    "-n 8 --mincpus=2 --mem=10": Needs(Resources(8, 10), tasks=8, min_cpus=2),
    "-N 2-4 -n 40 --mem=10": Needs(Resources(20, 10), nodes=2, tasks=20, max_nodes=4),
    "-n 40 --overcommit --mem=10": Needs(Resources(1, 10)),
    "-N 2 -n 8 -c 3 --overcommit --mem=10": Needs(Resources(3, 10), nodes=2),
    "-n 8 --ntasks-per-gpu=2 --mem=10": Needs(Resources(8, 10, 4), tasks=4),
    "-N 2 -n 8 --ntasks-per-gpu=2 --mem=10": Needs(Resources(4, 10, 2), nodes=2, tasks=2, max_nodes=2),
    "-N 2 -n 5 -c 3 --mem-per-cpu=10": Needs(
        Resources(9, 90), nodes=2, tasks=3, total_tasks=5, max_nodes=2, mem_scales=True
    ),
    "-n 7 --ntasks-per-node=6 --mem=10": Needs(Resources(6, 10), nodes=2),
    "--exclusive --mem=10": Needs(Resources(1, 10), exclusive=True),
    "--exclusive --mem-per-cpu=10": Needs(Resources(1, 10), exclusive=True, mem_scales=True),
    "-N 1 --gpus=a100:6 --mem=10": Needs(Resources(1, 10, 6), gpu_type="a100"),
    "--gpus=6 --mem=10": Needs(Resources(6, 10, 6), tasks=6),
    "--gpus=2 -c 8 --mem=10": Needs(Resources(8, 10, 2)),
    "--gpus=4 --ntasks-per-gpu=2 --mem=10": Needs(Resources(8, 10, 4), tasks=4),
    "-n 3 --gpus-per-task=a100:2 --mem-per-gpu=10": Needs(
        Resources(3, 60, 6), tasks=3, mem_scales=True, mem_per_gpu=True, gpu_type="a100"
    ),
    "--sockets-per-node=2 --gpus-per-socket=2 --mem=10": Needs(Resources(1, 10, 4), cores=CoreNeeds(sockets=2)),
    "-c 6 --threads-per-core=1 --mem=10": Needs(Resources(6, 10), cores=CoreNeeds(threads=1, cpus_per_task=6)),
    "-n 8 --gres=gpu:1 --mem=10": Needs(Resources(8, 10, 1), tasks=8, gpus_per_node=True),
    "--gpus-per-node=2 --cpus-per-gpu=5 --mem-per-cpu=10": Needs(
        Resources(10, 100, 2), mem_scales=True, gpus_per_node=True
    ),
    "-x dummy[1-2] --mem=10": Needs(Resources(1, 10), excluded_nodes=frozenset({"dummy1", "dummy2"})),
    "-a 1-9 -x dummy3 --mem=10": Needs(Resources(1, 10), excluded_nodes=frozenset({"dummy3"})),
    "-a 1-9 -n 4 --mem=10": Needs(Resources(4, 10), tasks=4),
    "-w dummy4 --mem=10": Needs(Resources(1, 10), named_nodes=frozenset({"dummy4"})),
}


async def test_each_kind_of_request_is_read_as_its_needs(rig):
    ids = {options: rig.submit(*options.split()) for options in REQUESTS}
    jobs = await jobs_of(slurm_of(rig))
    assert {options: (jobs[job].needs, jobs[job].hold) for options, job in ids.items()} == {
        options: ((needs._replace(queues=MAIN),), None) for options, needs in REQUESTS.items()
    }


async def test_reads_of_job_details_are_bounded_and_the_largest_come_first(rig):
    rig.run("sh", "-c", f"for n in $(seq 2 {DETAILS_PER_READ + 4}); do sbatch -n $n --mem=1 --wrap true; done")
    slurm = slurm_of(rig, request_timeout=600)
    assert [job.needs[0].size.cpus for job in (await slurm.observe()).jobs if job.needs[0].tasks == 1] == [2, 3, 4]
    assert all(job.needs[0].tasks > 1 for job in (await slurm.observe()).jobs)


async def test_a_throttled_array_asks_only_for_the_tasks_that_may_still_start(rig):
    rig.add_node("w1", cpus=2)
    array, slurm = rig.submit("-a", "1-99:2%3", "--mem=10"), slurm_of(rig)
    wait_for(lambda: len(rig.jobs()) == 3, "two tasks to start")
    assert ((await jobs_of(slurm))[array].copies, (await jobs_of(slurm))[array].hold) == (1, None)
    rig.add_node("w2", cpus=2)
    wait_for(lambda: len(rig.jobs()) == 4, "the third task to start")
    assert (await jobs_of(slurm))[array].hold is Hold.THROTTLED


async def test_jobs_beyond_the_free_licences_are_blocked_before_slurm_says_so():
    with running(conf=["Licenses=matlab:5"]) as rig:
        for _ in range(3):
            rig.submit("--mem=10", "-L", "matlab:2")
        plan = plain_plan(cluster=await slurm_of(rig).observe())
        assert [verdict_of(plan, job).reason for job in "123"] == ["launching", "launching", "blocked"]


async def test_names_and_comments_stay_text(rig):
    name, comment = "a|b\n7~F NumNodes=1-1", "größe\x1f'\""
    job = rig.submit("--mem=1", "-J", name, "--comment", comment)
    assert [(job.id, job.name, job.comment) for job in (await slurm_of(rig).observe()).jobs] == [(job, name, comment)]


async def test_the_users_own_squeue_settings_hide_no_job(rig, monkeypatch):
    job = rig.submit("--mem=1")
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    monkeypatch.setenv("PATH", f"{rig.folder}/bin:{os.environ['PATH']}")
    assert list(await jobs_of(Slurm(SlurmSettings()))) == [job]


async def test_a_prefix_that_drops_the_environment_still_gives_exact_times(rig):
    job = rig.submit("--mem=1")
    jobs = await jobs_of(slurm_of(rig, command_prefix=(*rig.prefix, "env", "-u", "SLURM_TIME_FORMAT")))
    assert jobs[job].submitted_at == pytest.approx(time.time(), abs=600)


async def test_a_node_shows_its_size_and_what_is_in_use(rig):
    address = rig.add_node("w1", cpus=8, mem=4000, tmp=500, gres="gpu:a100:2", features=["big", "ssd"])
    job = start(rig, "-c", 3, "--mem=1000", "--gres=gpu:1", "-t", 90)
    view = await slurm_of(rig).observe()
    (node,), (running_job,) = view.nodes, view.jobs
    assert (node.size, node.used) == (Resources(8, 4000, 2, 500), Resources(3, 1000, 1))
    assert (node.gpu_type, node.features, node.queues, node.address) == ("a100", {"big", "ssd"}, MAIN, address)
    assert (running_job.id, running_job.needs[0].size, running_job.time_limit) == (job, node.used, 5400)
    assert view.counts_memory and view.counts_scratch


async def test_a_cluster_that_allocates_no_memory_and_knows_no_scratch_says_so():
    with running(conf=["SelectTypeParameters=CR_Core", "NodeName=dummy CPUs=8 RealMemory=9000 State=DOWN"]) as rig:
        rig.submit()
        view = await slurm_of(rig).observe()
    assert (view.counts_memory, view.counts_scratch, view.jobs[0].needs[0].whole_memory) == (False, False, False)


async def test_placeholders_and_the_head_node_are_never_shown_or_changed():
    spared = ["head", "bibigrid-worker-autoscaling_dummy", "bibigrid-worker-autoscaling-dummy", "dummy1"]
    with running(conf=[f"NodeName={','.join(spared)} NodeAddr=192.0.2.[1,251-253] CPUs=4"]) as rig:
        slurm = slurm_of(rig)
        await slurm.drain(spared)
        await slurm.forget([*spared, "ALL", "dumm[y]1", "x,head"])
        assert await nodes_of(slurm) == {}
        states = rig.run("sinfo", "--Node", "--noheader", "--Format=StateComplete:").split()
    assert len(states) == len(spared) and not any("drain" in state for state in states)


async def test_the_node_of_a_suspended_job_is_busy_and_stays(rig):
    rig.add_node("w1")
    rig.run("scontrol", "suspend", start(rig, "--mem=1"))
    slurm = slurm_of(rig)
    await slurm.forget(["w1"])
    assert (await nodes_of(slurm))["w1"].busy


async def test_a_resumed_node_offers_room_at_once(rig):
    rig.add_node("w1")
    slurm = slurm_of(rig)
    before = await nodes_of(slurm)
    await slurm.drain(["w1"])
    await slurm.resume(["w1"])
    assert await nodes_of(slurm) == before


async def test_a_leftover_drain_is_ours_only_if_its_reason_is_adopted(rig):
    rig.add_node("w1")
    rig.run("scontrol", "update", "NodeName=w1", "State=DRAIN", "Reason=REPLACE")
    assert (await nodes_of(slurm_of(rig)))["w1"].drain is Drain.ADMIN
    await slurm_of(rig, adopted_drain_reasons=["REPLACE"]).resume(["w1"])
    assert "drain" not in rig.nodes()["w1"]


async def test_our_drain_is_recognised_after_slurmctld_restarts(rig):
    rig.add_node("w1")
    await slurm_of(rig).drain(["w1"])
    rig.restart_slurmctld()
    assert (await nodes_of(slurm_of(rig)))["w1"].drain is Drain.OURS


async def test_a_node_whose_prolog_fails_is_drained_by_the_scheduler():
    with running(conf=["Prolog=/bin/false"]) as rig:
        rig.add_node("w1")
        rig.submit("--mem=1")
        wait_for(lambda: "drain" in rig.nodes()["w1"], "Slurm to drain the node")
        assert (await nodes_of(slurm_of(rig)))["w1"].drain is Drain.SCHEDULER


async def test_a_dead_node_is_unresponsive_and_can_be_drained_and_forgotten():
    with running(conf=["SlurmdTimeout=3", "MessageTimeout=3"]) as rig:
        rig.add_node("w1")
        rig.pull_plug("w1")
        wait_for(lambda: "down" in rig.nodes()["w1"], "Slurm to give the node up")
        slurm = slurm_of(rig)
        node = (await nodes_of(slurm))["w1"]
        assert (node.state, node.drain) == (NodeState.UNRESPONSIVE, None)
        await slurm.drain(["w1"])
        assert (await nodes_of(slurm))["w1"].drain is Drain.OURS
        await slurm.forget(["w1"])
        assert rig.nodes() == {}


async def test_jobs_may_exclude_a_kept_name_until_it_is_forgotten_again(rig):
    rig.add_node("w1")
    rig.pull_plug("w1")
    slurm = slurm_of(rig)
    await slurm.forget(["w1"], keep_names=True)
    rig.restart_slurmctld()
    assert rig.attempt("sbatch", "-x", "w1", "--wrap", "true").returncode == 0
    assert await nodes_of(slurm) == {}
    await slurm.forget(["w1"])
    assert "Invalid node name" in rig.attempt("sbatch", "-x", "w1", "--wrap", "true").stderr


async def test_a_playbook_may_reuse_a_kept_name(rig):
    rig.add_node("w1", cpus=2)
    rig.pull_plug("w1")
    slurm = slurm_of(rig)
    await slurm.forget(["w1"], keep_names=True)
    await slurm.forget(["w1"])
    rig.add_node("w1", cpus=6, dynamic=False)
    assert (await nodes_of(slurm))["w1"].size.cpus == 6


@pytest.mark.parametrize("keep_names", [False, True])
async def test_a_node_from_slurm_conf_stays_so_that_slurmctld_survives_a_reconfigure(rig, keep_names):
    rig.add_node("w1", dynamic=False)
    rig.pull_plug("w1")
    await slurm_of(rig).forget(["w1"], keep_names=keep_names)
    rig.run("scontrol", "reconfigure")
    assert not (await nodes_of(slurm_of(rig)))["w1"].removable


@pytest.mark.parametrize(("state", "reason"), [("DRAIN", "Kill task failed"), ("DRAIN", "bad disk"), ("DOWN", "gone")])
async def test_the_drain_of_a_forgotten_node_from_slurm_conf_does_not_keep_its_next_worker_idle(rig, state, reason):
    rig.add_node("w1", dynamic=False)
    rig.run("scontrol", "update", "NodeName=w1", f"State={state}", f"Reason={reason}")
    rig.pull_plug("w1")
    slurm = slurm_of(rig)

    await slurm.forget(["w1"])
    assert (await nodes_of(slurm))["w1"].drain is Drain.OURS

    rig.add_node("w1", dynamic=False, join=False)
    rig.run_on("w1", rig.folder / "nodes/w1/start-slurmd")
    await slurm.resume(["w1"])
    start(rig, "--mem=1")


def plan_for_the_idle_node(rig):
    """Backfill sets `w2` aside for a job that also needs `w1`."""
    rig.add_node("w1")
    rig.add_node("w2")
    start(rig, "--mem=1", "--nodelist=w1", "--cpus-per-task=4", "--time=60")
    rig.submit("--mem=1", "--nodes=2", "--time=60")


async def test_a_node_that_backfill_has_planned_for_is_forgotten_only_once_a_drain_has_ended_that():
    with running(conf=["SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=5"]) as rig:
        plan_for_the_idle_node(rig)
        wait_for(lambda: "planned" in rig.nodes()["w2"], "backfill to plan")
        slurm = slurm_of(rig)
        await slurm.forget(["w2"])
        assert not (await nodes_of(slurm))["w2"].removable

        await slurm.drain(["w2"])
        wait_for(lambda: "planned" not in rig.nodes()["w2"], "backfill to drop it")
        assert (await nodes_of(slurm))["w2"].removable
        await slurm.forget(["w2"])

        rig.wait_for_backfill_cycle()
        assert list(rig.nodes()) == ["w1"]


async def test_slurmctld_survives_the_removal_of_a_node_that_the_running_backfill_cycle_has_planned_for():
    pauses_after_each_job = "bf_interval=2,bf_max_time=60,bf_continue,bf_yield_interval=1,bf_yield_sleep=1000000"
    with running(conf=[f"SchedulerParameters=batch_sched_delay=0,sched_interval=2,{pauses_after_each_job}"]) as rig:
        plan_for_the_idle_node(rig)
        for _ in range(2):
            rig.submit("--mem=1", "--nodes=2", "--time=60")
        rig.run("scontrol", "setdebugflags", "+Backfill")
        rig.run("scontrol", "setdebug", "verbose")  # Slurm 24.11 logs backfill's plan only at this level.
        log = rig.folder / "log/slurmctld.log"
        wait_for(lambda: re.search(r"JobId=2 to start at.* on nodes w\[1-2\]", log.read_text()), "backfill to plan")
        slurm = slurm_of(rig)

        await slurm.drain(["w2"])
        with anyio.fail_after(120):
            while "w2" in rig.nodes():
                with suppress(Unavailable):
                    await slurm.forget(["w2"])

        rig.wait_for_backfill_cycle()


@pytest.mark.parametrize(
    ("reserved", "conf", "size"),
    [
        ("MemSpecLimit=4976", [], Resources(8, 10930)),
        ("CoreSpecCount=2", [], Resources(6, 15906)),
        ("CpuSpecList=0,1,2 MemSpecLimit=906", [], Resources(5, 15000)),
        ("MemSpecLimit=4976", ["SelectTypeParameters=CR_Core"], Resources(8, 15906)),
    ],
)
async def test_a_nodes_size_is_the_largest_job_that_slurm_starts_on_it(reserved, conf, size):
    with running(conf=conf) as rig:
        rig.add_node("w1", cpus=8, mem=15906, spec=reserved)
        assert (await nodes_of(slurm_of(rig)))["w1"].size == size

        cpus, mib = int(size.cpus), size.mem_mib
        too_large = rig.submit(f"-c{cpus + 1}", "--mem=1"), rig.submit(f"--mem={mib + 1}")
        largest = start(rig, f"-c{cpus}", f"--mem={mib}")
        assert rig.jobs() == {largest: "RUNNING", **dict.fromkeys(too_large, "PENDING")}


async def test_a_cluster_without_dynamic_nodes_cannot_keep_a_name_and_that_is_no_failure():
    with running(conf=["MaxNodeCount=4"]) as rig:
        await slurm_of(rig).forget(["w1"], keep_names=True)
        assert rig.attempt("sbatch", "-x", "w1", "--wrap", "true").returncode


async def test_admitting_a_node_starts_a_job_that_would_wait_for_the_next_pass():
    with running(conf=["SchedulerParameters=sched_interval=3600,bf_interval=3600"]) as rig:
        job = rig.submit("--mem=1")
        rig.wait_for_first_scheduling_cycle()
        rig.add_node("w1")
        await slurm_of(rig).admit(["w1"])
        wait_for(lambda: rig.job_state(job) == "RUNNING", "the job to start")


@pytest.mark.parametrize(("state", "shown"), [("DOWN", "down"), ("DRAIN", "drain"), ("INACTIVE", "inact")])
async def test_a_partition_that_an_administrator_closed_stays_as_it_is(rig, state, shown):
    rig.add_node("w1")
    rig.run("scontrol", "update", "PartitionName=main", f"State={state}")
    await slurm_of(rig).admit(["w1"])
    await slurm_of(rig).close_queues(["main"])
    assert partition_state(rig).startswith(shown)


@pytest.mark.parametrize(("state", "accepts"), [("down", True), ("inactive", False)])
async def test_a_stopped_partition_accepts_or_refuses_submissions_as_set(rig, state, accepts):
    job = rig.submit("--mem=1")
    slurm = Slurm(SlurmSettings(command_prefix=rig.prefix), stopped_partitions=state)
    await slurm.close_queues(["main"])
    assert (rig.attempt("sbatch", "--wrap", "true").returncode == 0) == accepts
    assert (await jobs_of(slurm))[job].hold is Hold.QUEUE_CLOSED
    await slurm.open_queues(["main"])
    assert (await jobs_of(slurm))[job].hold is None


async def test_only_the_jobs_tasks_and_parts_that_ended_well_are_completed_without_accounting(rig):
    rig.add_node("w1", cpus=8)
    rig.add_node("w2", cpus=8)
    wait = "until [ -e go ]; do sleep 0.1; done"
    array = rig.submit("--mem=1", "-a", "0-1", script=f"{wait}; exit $SLURM_ARRAY_TASK_ID")
    parts = rig.submit("--mem=1", ":", "--mem=1", script=wait)
    cancelled = start(rig, "--mem=1")
    wait_for(lambda: list(rig.jobs().values()) == ["RUNNING"] * 5, "the jobs to start")
    slurm = slurm_of(rig)
    ids = list(await jobs_of(slurm))

    (rig.folder / "go").touch()
    rig.run("scancel", cancelled)
    wait_for(lambda: not rig.jobs(), "the jobs to end")

    assert set(await slurm.completed(ids)) == {f"{array}_0", f"{parts}+0", f"{parts}+1"}


async def test_eviction_requeues_what_can_be_and_cancels_the_rest(rig):
    rig.add_node("w1", cpus=8)
    rig.add_node("w2", cpus=8)
    parts = start(rig, "--mem=1", ":", "-c", 2, "--mem=2")
    array, once = start(rig, "--mem=1", "-a", "1-2"), start(rig, "--mem=1", "--no-requeue")
    interactive = rig.spawn("srun", "--quiet", "--mem=1", "sleep", 600)
    wait_for(lambda: list(rig.jobs().values()) == ["RUNNING"] * 6, "the interactive job to start")
    slurm = slurm_of(rig)
    jobs = await jobs_of(slurm)
    assert [job.requeueable for job in jobs.values()].count(False) == 2 and not jobs[once].requeueable

    await slurm.drain(["w1", "w2"])
    for _ in range(2):
        await slurm.evict(jobs.values())
    wait_for(lambda: set(rig.jobs().values()) == {"PENDING"}, "the jobs to leave the nodes")
    jobs = await jobs_of(slurm)
    assert set(jobs) == {parts, f"{array}_1", f"{array}_2"}
    assert [needs.size for needs in jobs[parts].needs] == [Resources(1, 1), Resources(2, 2)]
    assert interactive.wait(60) != 0


async def test_jobs_leave_a_dead_node_at_once_and_one_that_cannot_be_requeued_ends_as_a_node_failure(rig):
    rig.add_node("w1")
    again, once = start(rig, "--mem=1"), start(rig, "--mem=1", "--no-requeue")
    rig.pull_plug("w1")
    # A resumed node counts as silent until it answers, which saves waiting for Slurm's next ping.
    rig.run("scontrol", "update", "NodeName=w1", "State=DRAIN", "Reason=test")
    rig.run("scontrol", "update", "NodeName=w1", "State=RESUME")
    slurm = slurm_of(rig)
    await slurm.drain(["w1"])

    await slurm.evict((await slurm.observe()).jobs)

    wait_for(lambda: rig.jobs() == {again: "PENDING"}, "the jobs to leave the node", timeout=30)
    node = (await nodes_of(slurm))["w1"]
    assert (rig.job_state(once), node.busy, node.drain) == ("NODE_FAIL", False, Drain.OURS)


async def test_a_job_that_has_restarted_on_another_node_is_not_evicted_again(rig):
    rig.add_node("w1")
    job, slurm = start(rig, "--mem=1"), slurm_of(rig)
    (judged,) = (await slurm.observe()).jobs
    await slurm.drain(["w1"])
    rig.add_node("w2")
    rig.run("scontrol", "requeue", job)
    wait_for(lambda: rig.job_state(job) == "PENDING" and time.time() > judged.started_at + 1, "the job to wait")
    rig.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_for(lambda: rig.job_state(job) == "RUNNING", "the rerun")

    await slurm.evict([judged._replace(requeueable=False)])
    await slurm.evict([judged])

    assert (rig.job_state(job), (await jobs_of(slurm))[job].nodes) == ("RUNNING", ("w2",))


async def test_a_silent_node_is_not_set_down_under_a_run_that_was_not_judged(rig):
    rig.add_node("w1")
    job, slurm = start(rig, "--mem=1", "--no-requeue"), slurm_of(rig)
    rig.pull_plug("w1")
    rig.run("scontrol", "update", "NodeName=w1", "State=DRAIN", "Reason=test")
    rig.run("scontrol", "update", "NodeName=w1", "State=RESUME")
    await slurm.drain(["w1"])
    (run,) = (await slurm.observe()).jobs

    await slurm.evict([run._replace(started_at=run.started_at - 60)])

    assert (rig.job_state(job), rig.nodes()["w1"] & {"down", "not_responding"}) == ("RUNNING", {"not_responding"})


async def test_a_requeued_job_needs_what_it_asked_for_and_not_what_it_had(rig):
    rig.add_node("w1", cpus=8)
    job, slurm = start(rig, "--exclusive", "--mem=100"), slurm_of(rig)
    await slurm.drain(["w1"])
    await slurm.evict((await slurm.observe()).jobs)
    wait_for(lambda: rig.jobs() == {job: "PENDING"}, "the job to wait again")
    assert (await jobs_of(slurm))[job].needs == (Needs(Resources(1, 100), exclusive=True, queues=MAIN),)


async def test_slurmctld_that_does_not_answer_fails_the_read_at_the_deadline(rig):
    rig.stop_slurmctld()
    with pytest.raises(Unavailable, match="no answer within 1s"):
        await slurm_of(rig, request_timeout=1).observe()


@needs_root
async def test_a_user_without_rights_can_read_and_changes_only_through_the_change_prefix(rig):
    rig.add_node("w1")
    job = start(rig, "--mem=1", "--no-requeue")
    ordinary = slurm_of(rig, command_prefix=(*rig.prefix, *AS_DAEMON))
    jobs = await jobs_of(ordinary)
    for change in (ordinary.drain(["w1"]), ordinary.forget(["w1"]), ordinary.evict([jobs[job]])):
        with pytest.raises(Misconfigured, match="change_prefix"):
            await change
    await slurm_of(rig, command_prefix=(*rig.prefix, *AS_DAEMON), change_prefix=rig.prefix).drain(["w1"])
    assert "drain" in rig.nodes()["w1"]


@needs_root
async def test_a_queue_that_private_data_hides_is_refused_until_the_user_is_an_operator():
    with running(accounting=True, conf=["PrivateData=jobs"]) as rig:
        job = rig.submit("--mem=1")
        ordinary = slurm_of(rig, command_prefix=(*rig.prefix, *AS_DAEMON))
        with pytest.raises(Misconfigured, match="PrivateData hides jobs from the user daemon"):
            await ordinary.observe()
        assert list(await jobs_of(slurm_of(rig))) == [job]
        rig.run("sacctmgr", "-i", "add", "user", "daemon", "Account=root", "AdminLevel=Operator")
        wait_for(lambda: rig.run(*AS_DAEMON, "squeue", "--noheader"), "slurmctld to learn of the operator")
        assert list(await jobs_of(ordinary)) == [job]


async def test_history_and_a_saved_sacct_hold_the_same_jobs():
    with running(accounting=True, conf=["AccountingStoreFlags=job_comment"]) as rig:
        rig.add_node("w1", gres="gpu:a100:2")
        rig.run("scancel", rig.submit("--hold"))
        options = ("-c", 2, "--mem=300", "--gres=gpu:1", "-t", 5, "-J", "a|b\nc", "--comment=rule_x")
        job = rig.submit(*options, script="srun true; exit 1")
        wait_for(lambda: [job, "FAILED"] in rig.accounted("JobID", "State"), "the job to be accounted")
        (ended,) = await slurm_of(rig).history(time.time() - 7 * 86400)
        columns = "JobID,State,JobName,User,Submit,Eligible,Start,End,Timelimit,AllocTRES,Comment,Account"
        saved = rig.run("sacct", "-a", "-P", "-S", "now-1hour", "-o", columns, env={"TZ": "UTC"})
    assert (ended.id, ended.name, ended.comment, ended.time_limit) == (job, "a|b\nc", "rule_x", 300)
    assert (ended.size, ended.completed) == (Resources(2, 300, 1), False)
    # A replay has no use for the nodes' names, so they are not read from a saved file.
    assert (parse_sacct(saved).jobs, ended.ran_on) == ([ended._replace(ran_on=())], ("w1",))
