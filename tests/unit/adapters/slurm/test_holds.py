import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.slurm.arrays import task_list
from adapters.slurm.holds import task_ranges
from controller.model.cluster import Hold, OurHold
from tests.support.slurm_output import job_row, node_row, view_of

# Spelt out, since held jobs carry it from one release to the next.
MARKED = {"admin_comment": "[held by fleetkeeper]"}
HELD = MARKED | {"PriorityLong": 0, "Reason": "JobHeldAdmin", "EligibleTime": "N/A"}


def jobs_of(*rows, **others):
    return view_of(rows, [node_row()], **others).jobs


@pytest.mark.parametrize(
    ("columns", "our_hold", "hold"),
    [
        (HELD, OurHold.IN_FORCE, None),
        (HELD | {"admin_comment": "asked\n\udcff [held by fleetkeeper] twice"}, OurHold.IN_FORCE, None),
        (HELD | {"Reason": "Cleaning"}, OurHold.IN_FORCE, None),
        (HELD | {"Licenses": "matlab"}, OurHold.IN_FORCE, Hold.BLOCKED),
        (HELD | {"admin_comment": "held by fleetkeeper", "Comment": "[held by fleetkeeper]"}, None, Hold.HELD),
        (HELD | {"Reason": "JobHoldMaxRequeue"}, OurHold.MARK_ONLY, Hold.HELD),
        (HELD | {"State": "REQUEUE_HOLD", "Reason": "job requeued in held state"}, OurHold.MARK_ONLY, Hold.HELD),
        (MARKED | {"Reason": "BeginTime", "RestartCnt": 1}, OurHold.MARK_ONLY, Hold.DEFERRED),
    ],
)
def test_a_hold_is_ours_only_with_our_mark_and_no_other_holder(columns, our_hold, hold):
    (job,) = jobs_of(job_row(**columns), licences=b"LicenseName=matlab Total=1 Used=1 Free=0\n")
    assert (job.our_hold, job.hold) == (our_hold, hold)


def test_a_heterogeneous_job_is_held_by_us_if_any_part_is():
    (job,) = jobs_of(job_row("7+0", **MARKED), job_row("7+1", **HELD), job_row("7+2"))
    assert job.our_hold is OurHold.IN_FORCE


def test_jobs_that_we_hold_keep_their_turn_by_submission():
    priorities = {1: 90, 2: None, 3: 80, 4: None, 5: None, 6: 70, 7: None}
    rows = (job_row(n, **({"PriorityLong": rank} if rank else HELD)) for n, rank in priorities.items())
    assert [int(job.id) for job in sorted(jobs_of(*rows), key=lambda job: -job.priority)] == list(priorities)


@given(st.sets(st.integers(0, 40), min_size=1))
def test_a_list_of_tasks_is_read_back_as_it_was(tasks):
    assert [task for each in task_ranges(task_list(tasks)) for task in each] == sorted(tasks)
