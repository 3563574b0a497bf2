"""Our holds on real Slurm: what they cover, what they leave alone, and how the view shows them."""

import os
import re

import pytest

from adapters._shared.bulk import Refused
from adapters.slurm.holds import MARK
from adapters.slurm.job_holds import SlurmJobHolds
from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from controller.model.cluster import Hold, OurHold
from controller.model.errors import Misconfigured, Unavailable
from tests.support.rig import CHECKOUT, running, wait_for

AS_DAEMON = ("setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups")
OURS, FREE = ("JobHeldAdmin", MARK), ("", "")
CRON_REFUSAL = "Cannot modify scrontab jobs through scontrol"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def rig():
    with running(conf=["Licenses=matlab:1"]) as rig:
        yield rig


def holds_of(rig, script='exec "$@"'):
    """The port, whose every change goes through the script."""
    return SlurmJobHolds(
        SlurmSettings(command_prefix=rig.prefix, change_prefix=(*rig.prefix, "sh", "-c", script, "sh"))
    )


async def jobs_of(rig):
    return {job.id: job for job in (await Slurm(SlurmSettings(command_prefix=rig.prefix)).observe()).jobs}


def truth(rig):
    """Who holds each job and each single task, if anyone, and its AdminComment."""
    shown = rig.run("squeue", "--noheader", "--array", "--Format=JobArrayID:|,PriorityLong:|,Reason:|,admin_comment:|")
    rows = (row.split("|") for row in shown.splitlines())
    return {job: (reason * (rank == "0"), text.replace("(null)", "")) for job, rank, reason, text, _ in rows}


def records(rig):
    return len(set(rig.run("squeue", "--noheader", "--array", "--format=%A").split()))


async def test_a_held_job_looks_as_it_would_otherwise_and_starts_only_after_its_release(rig):
    with (rig.folder / "etc/slurm.conf").open("a") as conf:
        conf.write("PartitionName=closed Nodes=ALL State=DOWN\n")
    rig.restart_slurmctld()
    plain = rig.submit("--mem=10", "-c2", "-L", "matlab")
    kept_by = {
        plain: None,
        rig.submit("--mem=10", "-n1", ":", "--mem=20", "-n1"): None,
        rig.submit("--mem=10", "--array=1-50%4"): None,
        rig.submit(f"--dependency=afterok:{plain}"): Hold.DEPENDENCY,
        rig.submit("--begin=now+1hour"): Hold.DEFERRED,
        rig.submit("--partition=closed"): Hold.QUEUE_CLOSED,
    }
    before = await jobs_of(rig)

    for _ in range(2):
        await holds_of(rig).hold(before.values())
    rig.add_node("w1", cpus=16)
    rig.restart_slurmctld()
    later = rig.submit("--mem=10", script="true")
    wait_for(lambda: rig.job_state(later) == "COMPLETED", "a later job to run")

    held = await jobs_of(rig)
    assert set(truth(rig).values()) == {OURS}
    assert {job.id: (job.our_hold, job.hold) for job in held.values()} == {
        job: (OurHold.IN_FORCE, hold) for job, hold in kept_by.items()
    }
    for job in (job for job, hold in kept_by.items() if not hold):
        old, new = before[job], held[job]
        assert (new.needs, new.copies, new.limits) == (old.needs, old.copies, old.limits)
        assert new.submitted_at == pytest.approx(old.submitted_at, abs=10)

    for _ in range(2):
        await holds_of(rig).release([job._replace(copies=50) for job in held.values()])
    assert set(truth(rig).values()) == {FREE}
    wait_for(lambda: rig.job_state(plain) == "RUNNING", "the job to start")


@needs_root
async def test_an_ordinary_user_can_neither_make_our_hold_nor_release_it(rig):
    job = rig.run(*AS_DAEMON, "sbatch", "--parsable", "--wrap=true")
    jobs = (await jobs_of(rig)).values()
    with pytest.raises(Misconfigured):
        await SlurmJobHolds(SlurmSettings(command_prefix=(*rig.prefix, *AS_DAEMON))).hold(jobs)
    assert truth(rig) == {job: FREE}

    await holds_of(rig).hold(jobs)
    for command in (["release", job], ["uhold", job], ["release", job], ["update", f"JobId={job}", "AdminComment="]):
        rig.attempt(*AS_DAEMON, "scontrol", *command)
    assert truth(rig) == {job: OURS}


async def test_the_holds_of_others_stay_whether_they_came_before_or_after_ours(rig):
    by_user, by_admin, handed_over, gone = (rig.submit() for _ in range(4))
    parts, array = rig.submit("-n1", ":", "-n1"), rig.submit("--array=1-3")
    seen = await jobs_of(rig)
    rig.run("scontrol", "uhold", f"{by_user},{array}_2")
    rig.run("scontrol", "hold", f"{by_admin},{parts}+1")
    rig.run("scancel", gone)

    await holds_of(rig).hold(seen.values())
    rig.run("scontrol", "uhold", handed_over)
    held = await jobs_of(rig)
    assert {job.id: (job.hold, job.our_hold) for job in held.values()} == {
        **dict.fromkeys((by_user, by_admin, parts, f"{array}_2"), (Hold.HELD, None)),
        handed_over: (Hold.HELD, OurHold.MARK_ONLY),
        array: (None, OurHold.IN_FORCE),
    }

    await holds_of(rig).release(seen.values())
    assert truth(rig) == {
        **dict.fromkeys((by_user, handed_over, f"{array}_2"), ("JobHeldUser", "")),
        **dict.fromkeys((by_admin, f"{parts}+1"), ("JobHeldAdmin", "")),
        **dict.fromkeys((f"{parts}+0", f"{array}_1", f"{array}_3"), FREE),
    }


async def test_someone_elses_admin_comment_comes_back_byte_for_byte(rig):
    texts = [b"ticket 7", b" two\nlines | ~F %s Priority=9 ", b"\xff\xfe'\"$(id)", b"+=x"]
    jobs = {rig.submit(): text for text in texts}
    for job, text in jobs.items():
        rig.run("scontrol", "update", f"JobId={job}", f"AdminComment={os.fsdecode(text)}")

    def comment_of(job):
        return bytes.fromhex(rig.run("sh", "-c", f"squeue -h -j {job} -O admin_comment:. | od -An -v -tx1"))[:-1]

    before = {job: comment_of(job) for job in jobs}
    assert all(text in before[job] for job, text in jobs.items())
    await holds_of(rig).hold((await jobs_of(rig)).values())
    held = (await jobs_of(rig)).values()
    assert [job.our_hold for job in held] == [OurHold.IN_FORCE] * len(texts)
    assert all(text in comment_of(job) for job, text in jobs.items())

    await holds_of(rig).release(held)
    assert {job: comment_of(job) for job in jobs} == before


@pytest.mark.parametrize("tasks", [range(1, 5001), range(1, 5001, 2)], ids=["dense", "with-a-step"])
async def test_a_release_splits_only_the_first_tasks_off_an_array(rig, tasks):
    # `squeue --array` leaves out the last task of a list with a step, so one more task ends the step.
    tasks = [*tasks, 5004]
    array = rig.submit("--mem=10", f"--array=1-5000:{tasks[1] - 1},5004%10", "--exclude=dummy1")
    await holds_of(rig).hold((await jobs_of(rig)).values())
    assert records(rig) == 1

    await holds_of(rig).release([(await jobs_of(rig))[array]._replace(copies=3)])
    first = [f"{array}_{task}" for task in tasks[:3]]
    assert records(rig) == 4
    assert truth(rig) == {f"{array}_{task}": OURS for task in tasks} | dict.fromkeys(first, FREE)
    jobs = await jobs_of(rig)
    assert [(job.id, job.copies, job.hold, job.our_hold) for job in jobs.values()] == [
        *((task, 1, None, None) for task in first),
        (array, 7, None, OurHold.IN_FORCE),
    ]
    assert {job.needs for job in jobs.values()} == {jobs[array].needs}

    await holds_of(rig).hold([jobs[first[1]]])
    await holds_of(rig).release([jobs[array]._replace(copies=len(tasks))])
    assert records(rig) == 4
    assert truth(rig) == {f"{array}_{task}": FREE for task in tasks} | {first[1]: OURS}
    assert {job.id for job in (await jobs_of(rig)).values() if job.our_hold} == {first[1]}


async def test_hundreds_of_tasks_with_records_of_their_own_are_each_seen(rig):
    array = rig.submit("--array=1-600")
    rig.run("scontrol", "uhold", f"{array}_[1-500]")
    jobs = await jobs_of(rig)
    assert (jobs.pop(array).copies, [job.hold for job in jobs.values()]) == (100, [Hold.HELD] * 500)


@pytest.mark.parametrize("crash", [False, True])
async def test_jobs_that_start_just_before_their_hold_are_not_left_held(rig, crash):
    rig.add_node("w1", cpus=3)
    rig.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    job, array = rig.submit("--mem=10"), rig.submit("--mem=10", "--array=1-9")
    start = "scontrol update PartitionName=main State=UP; until [ $(squeue -h -t R | wc -l) = 3 ]; do sleep 0.1; done"
    started = job, f"{array}_1", f"{array}_2"
    seen = (await jobs_of(rig)).values()

    if crash:
        with pytest.raises(Unavailable):
            await holds_of(rig, f'{start}; [ "$2" = update ] && exec "$@"').hold(seen)
        left_over = [job for job in (await jobs_of(rig)).values() if job.our_hold is OurHold.MARK_ONLY]
        assert [job.id for job in left_over if job.nodes] == list(started)
        await holds_of(rig).release(left_over)
    else:
        await holds_of(rig, f'{start}; exec "$@"').hold(seen)

    assert truth(rig) == {f"{array}_{task}": OURS for task in range(3, 10)} | dict.fromkeys(started, FREE)
    assert [state for state in rig.jobs().values() if state != "PENDING"] == ["RUNNING"] * 3


async def test_a_mark_goes_only_after_its_hold_and_also_when_that_was_released_by_hand(rig):
    refused, by_hand = rig.submit(), rig.submit("--array=1-9")
    await holds_of(rig).hold((await jobs_of(rig)).values())
    rig.run("scontrol", "release", by_hand)
    jobs = await jobs_of(rig)
    assert (jobs[by_hand].our_hold, jobs[by_hand].hold) == (OurHold.MARK_ONLY, None)

    with pytest.raises(Unavailable):
        await holds_of(rig, '[ "$2" = update ] && exec "$@"').release([job._replace(copies=1) for job in jobs.values()])
    assert truth(rig) == {refused: OURS} | {f"{by_hand}_{task}": FREE for task in range(1, 10)}
    assert records(rig) == 2


async def test_the_manuals_line_releases_our_holds_and_no_others(rig):
    job, array, parts, by_admin = rig.submit(), rig.submit("--array=1-9%2"), rig.submit("-n1", ":", "-n1"), rig.submit()
    rig.run("scontrol", "hold", by_admin)
    rig.run("scontrol", "uhold", f"{array}_5")
    rig.run("scontrol", "update", f"JobId={job}", "AdminComment=ticket 7")
    await holds_of(rig).hold((await jobs_of(rig)).values())
    assert truth(rig)[f"{parts}+1"] == OURS

    (line,) = re.findall(r"^    (squeue .*scontrol release)$", (CHECKOUT / "docs/slurm.md").read_text(), re.MULTILINE)
    rig.run("sh", "-c", line)
    assert {job for job, (holder, _) in truth(rig).items() if holder} == {by_admin, f"{array}_5"}


async def test_interactive_jobs_and_restarts_are_told_also_of_a_task_that_squeue_merges(rig):
    rig.add_node("w1", cpus=1)
    array = rig.submit("--mem=10", "--array=1-9")
    wait_for(lambda: rig.jobs().get(f"{array}_1") == "RUNNING", "the first task to start")
    rig.run("scontrol", "update", "NodeName=w1", "State=DRAIN", "Reason=test")
    rig.run("scontrol", "requeue", f"{array}_1")
    wait_for(lambda: "idle" in rig.nodes()["w1"] and "completing" not in rig.nodes()["w1"], "the task to end")
    srun = rig.spawn("srun", "--quiet", "true")
    wait_for(lambda: len(rig.jobs()) == 2, "srun to wait")

    jobs = list((await jobs_of(rig)).values())
    rig.run("scancel", jobs[-1].id)
    srun.wait(60)
    assert [(job.copies, job.restarts, job.interactive) for job in jobs] == [(1, 1, False), (8, 0, False), (1, 0, True)]


async def test_a_job_of_scrontab_is_refused_and_keeps_no_other_from_being_held():
    with running(conf=["ScronParameters=enable"]) as rig:
        (table := rig.folder / "crontab").write_text("#SCRON --mem=10\n0 0 1 6 * true\n")
        has_scrontab = not rig.attempt("scrontab", str(table)).returncode
        cron = next(iter(truth(rig))) if has_scrontab else rig.submit("--begin=now+1day")
        plain = rig.submit("--mem=10")
        # Debian 12 has no scrontab, so there the script answers for that job as Slurm 24.11 does.
        refuse = f"""scontrol update JobId={plain} "$4" "$5"; echo '{CRON_REFUSAL} for job {cron}' >&2; exit 1"""
        holds = holds_of(rig) if has_scrontab else holds_of(rig, refuse)

        with pytest.raises(Refused, match=CRON_REFUSAL):
            await holds.hold((await jobs_of(rig)).values())

        assert truth(rig) == {cron: FREE, plain: OURS}
