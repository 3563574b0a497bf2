"""Reasons in the AdminComment on real Slurm, and which tasks of an array it shows as waiting."""

import pytest

from adapters.slurm.holds import MARK
from adapters.slurm.job_comments import SlurmJobComments
from adapters.slurm.settings import SlurmSettings
from tests.integration.slurm.test_adapter_holds import holds_of, jobs_of, records, truth
from tests.support.rig import running, wait_for

LIMIT = "{fleetkeeper: limit (policy.max_workers)}"


@pytest.fixture
def rig():
    with running() as rig:
        yield rig


async def comment(rig, jobs, reason):
    port = SlurmJobComments(SlurmSettings(command_prefix=rig.prefix))
    await port.comment([job._replace(reason_comment=reason) for job in jobs.values()])


def places(rig):
    shown = rig.run("squeue", "--noheader", "--Format=JobArrayID:30,PriorityLong,EligibleTime,AccrueTime")
    return {job: rest for job, *rest in map(str.split, shown.splitlines())}


async def test_a_reason_leaves_the_queue_our_holds_and_others_text_as_they_are(rig):
    plain, held, theirs, late = (rig.submit("--mem=10") for _ in range(4))
    array, parts = rig.submit("--mem=10", "--array=1-5,9"), rig.submit("--mem=10", "-n1", ":", "--mem=20", "-n1")
    rig.run("scontrol", "update", f"JobId={theirs}", "AdminComment=see ticket 12")
    seen = await jobs_of(rig)
    # Both happen between the view and the change.
    await holds_of(rig).hold([seen[held]])
    rig.run("scontrol", "update", f"JobId={late}", "AdminComment=see ticket 13")
    wait_for(lambda: all("N/A" not in row for job, row in places(rig).items() if job != held), "Slurm to see them")
    before = places(rig), records(rig)

    for reason in ("quota", "limit (policy.max_workers)"):
        await comment(rig, seen, reason)

    texts, now = {job: text for job, (_, text) in truth(rig).items()}, await jobs_of(rig)
    assert (places(rig), records(rig)) == before
    assert [texts.pop(job) for job in (held, theirs, late)] == [f"{MARK} {LIMIT}", "see ticket 12", "see ticket 13"]
    assert set(texts.values()) == {LIMIT}
    assert {now[job].reason_comment for job in (plain, held, array, parts)} == {"limit (policy.max_workers)"}
    assert (now[theirs].reason_comment, now[held].is_held_by_us) == (None, True)
    await holds_of(rig).release([now[held]])
    assert truth(rig)[held] == ("", LIMIT)


async def test_a_task_that_has_started_loses_its_reason_and_its_place_among_the_waiting(rig):
    array = rig.submit("--mem=10", "--array=1-3,9")
    await comment(rig, await jobs_of(rig), "quota")
    rig.add_node("w1", cpus=1)
    wait_for(lambda: rig.job_state(f"{array}_1") == "RUNNING", "the first task to start")
    seen = await jobs_of(rig)

    await comment(rig, {"started": seen[f"{array}_1"]}, "")

    assert [seen[array].position_of(task) for task in (1, 2, 3, 4, 9)] == [None, 0, 1, None, 2]
    assert [text for _, (_, text) in sorted(truth(rig).items())] == ["", *["{fleetkeeper: quota}"] * 3]
