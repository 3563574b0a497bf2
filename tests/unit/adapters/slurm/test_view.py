from dataclasses import replace

import pytest

from adapters.slurm.needs import JobDetails
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.view import parse
from controller.model.cluster import Hold
from controller.model.errors import Unavailable
from tests.support.slurm_output import NOW, SEPARATORS, config, job_row, node_row, outputs, synthetic, view_of

SOUND = outputs([job_row(1), job_row(2, on="w1")], [node_row("w1"), node_row("w2")])


def read(printed, details=None):
    return parse(printed, SlurmSettings(), details or {})


def only(*rows, **others):
    return view_of(rows, [node_row()], **others).jobs[0]


@pytest.mark.parametrize("output", ["jobs", "nodes", "partitions"])
def test_output_that_is_cut_off_within_a_row_is_refused(output):
    whole = getattr(SOUND, output)
    for length in range(1, len(whole)):
        if not whole[:length].endswith(f"{SEPARATORS.row}\n".encode()):
            with pytest.raises(Unavailable, match="cut off"):
                read(replace(SOUND, **{output: whole[:length]}))


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (job_row("x1"), "not a job's id"),
        (job_row("1_[1-5,..."), "not a job's id"),
        (job_row("1_[9-1]"), "not a range"),
        (job_row(MinCpus="many"), "not a number"),
        (job_row(MinMemory="-1M"), "not a size"),
        (job_row(TimeLimit="soon"), "not a length of time"),
        (job_row(SubmitTime="Ystday 10:00", EligibleTime="N/A"), "not a number"),
        (job_row(State="RUNNING"), "on no node"),
        (job_row(on="w[1-"), "not a list of hosts"),
        (job_row(Name=SEPARATORS.field), "columns"),
        (job_row(Feature=SEPARATORS.part), "columns"),
    ],
)
def test_a_malformed_row_fails_the_whole_read(row, complaint):
    with pytest.raises(Unavailable, match=f"Cannot understand squeue: .*{complaint}"):
        view_of([job_row(7), row])


def test_a_job_between_two_runs_of_an_expedited_requeue_does_not_fail_the_read():
    assert [job.id for job in view_of([job_row(1, State="EXPEDITING"), job_row(2)]).jobs] == ["2"]


def test_an_empty_queue_beside_allocated_cpus_is_refused():
    with pytest.raises(Unavailable, match="no job"):
        view_of([], [node_row(StateComplete="mixed", CPUsState="4/24/0/28")])


def test_running_jobs_without_any_node_are_refused():
    with pytest.raises(Unavailable, match="no node"):
        view_of([job_row(on="w1")], [])


def test_a_constraint_beyond_our_limits_blocks_only_its_own_job():
    wild, plain = view_of([job_row(1, Feature="&".join(f"(a{n}|b{n})" for n in range(20))), job_row(2)]).jobs
    assert (wild.hold, plain.hold) == (Hold.BLOCKED, None)
    assert "alternatives" in wild.note


@pytest.mark.parametrize(
    ("tasks", "running", "reason", "copies", "hold"),
    [
        ("1-40", 3, "Resources", 40, None),
        ("7-100:3", 0, "Resources", 32, None),
        ("4-100%10", 3, "Resources", 7, None),
        ("4-5%10", 3, "Resources", 2, None),
        ("4-100%3", 3, "Priority", 97, Hold.THROTTLED),
        ("4-100%3", 2, "JobArrayTaskLimit", 1, None),
        ("4-100%3", 3, "JobHeldUser", 97, Hold.HELD),
    ],
)
def test_an_array_asks_for_the_tasks_that_may_start_now(tasks, running, reason, copies, hold):
    others = [job_row(f"{array}_{n}", on="w1") for array in (5, 55) for n in range(running)]
    array = only(job_row(f"5_[{tasks}]", Reason=reason), *others)
    assert (array.id, array.copies, array.hold) == ("5", copies, hold)


def test_a_throttled_array_still_tells_how_many_of_its_tasks_wait():
    array = only(job_row("5_[1-1000%10]", Reason="JobHeldUser"))
    assert (array.copies, array.waiting_tasks, array.throttle.at_once) == (10, 1000, 10)


def test_a_heterogeneous_job_is_held_if_any_part_is():
    job = only(job_row("8+0", cpus=2), job_row("8+1", cpus=3, Reason="QOSMaxCpuPerJobLimit"))
    assert (job.id, [needs.size.cpus for needs in job.needs]) == ("8", [2, 3])
    assert (job.hold, job.note) == (Hold.BLOCKED, "QOSMaxCpuPerJobLimit")


@pytest.mark.parametrize(
    ("columns", "hold"),
    [
        ({"Reason": "ReqNodeNotAvail, May be reserved for other job"}, None),
        ({"Reason": "PartitionConfig"}, None),
        ({"Reason": "SomethingNew"}, None),
        ({"Reason": "None"}, None),
        ({"Reason": "PartitionDown"}, None),
        ({"Reason": "None", "EligibleTime": "N/A"}, None),
        ({"Reason": "None", "EligibleTime": "N/A", "Dependency": "afterok:7(unfulfilled)"}, Hold.DEFERRED),
        ({"Reason": "BadConstraints", "PriorityLong": 0}, Hold.HELD),
        ({"State": "REQUEUE_HOLD", "Reason": "job requeued in held state", "PriorityLong": 0}, Hold.HELD),
        ({"Reason": "Resources", "Reservation": "course"}, Hold.BLOCKED),
        ({"Reason": "MaxCpuPerAccount"}, Hold.BLOCKED),
        ({"Reason": "Job's QOS not permitted to use this partition"}, Hold.BLOCKED),
    ],
)
def test_only_what_no_worker_would_mend_is_a_hold(columns, hold):
    assert only(job_row(**columns)).hold is hold


def test_a_job_is_served_while_any_of_its_partitions_starts_jobs():
    states = {"a": "DOWN", "b": "INACTIVE", "c": "DRAIN", "d": "UP"}
    partitions = "".join(
        f"PartitionName={name} Hidden=NO State={state} TotalCPUs=1\n" for name, state in states.items()
    )
    view = view_of([job_row(Partition=asked) for asked in ("a,b", "a,c", "b,d")], partitions=partitions.encode())
    assert [job.hold for job in view.jobs] == [Hold.QUEUE_CLOSED, None, None]
    assert [queue.open for queue in view.queues] == [False, False, False, True]


def test_a_job_has_waited_since_it_became_eligible():
    job = only(job_row(EligibleTime=NOW + 9, StartTime=NOW + 99))
    assert (job.submitted_at, job.started_at) == (NOW + 9, 0)


def test_a_job_that_is_cleaned_up_after_holds_its_remaining_nodes():
    rows = [job_row(1, on="w1", State="COMPLETING"), job_row(2, State="COMPLETING")]
    assert [(job.id, job.nodes) for job in view_of(rows, [node_row()]).jobs] == [("1", ("w1",))]


def test_every_job_is_exclusive_where_slurm_hands_out_whole_nodes():
    assert only(job_row(), config=config(SelectType="select/linear")).needs[0].exclusive


def test_scontrol_is_asked_only_about_jobs_in_doubt_and_an_answer_lapses_with_a_change():
    def tasks(count):
        return job_row(2, NumTasks=count, **{"tres-alloc": f"cpu={count},mem=100M,node=1"})

    printed = outputs([job_row(1, cpus=8), tasks(8)])
    (key,) = read(printed).ambiguous_jobs
    details = {key: JobDetails(max_nodes=8)}
    assert [job.needs[0].tasks for job in read(printed).view.jobs] == [1, 1]
    assert [job.needs[0].tasks for job in read(printed, details).view.jobs] == [1, 8]
    assert read(outputs([tasks(9)]), details).view.jobs[0].needs[0].tasks == 1


def test_a_long_queue_shares_one_value_among_the_jobs_of_a_kind():
    view = read(synthetic(1000, workers=5, names=20)).view
    waiting = [job for job in view.jobs if not job.nodes]
    assert (len(waiting), len(view.nodes)) == (1000, 5)
    assert len({id(job.needs) for job in waiting}) <= 20


@pytest.mark.parametrize("in_use", ["shard:t4:1(IDX:0)", "shard:t4:3(3/4)"], ids=["22.05", "24.11"])
def test_the_shards_in_use_are_those_of_the_jobs(in_use):
    jobs = [job_row(shards, on="w1", **{"tres-per-node": f"gres:shard:{shards}"}) for shards in (1, 2)]
    shown = node_row(CPUsState="2/26/0/28", Gres="gpu:t4:1,shard:t4:4", GresUsed=f"gpu:t4:0(IDX:N/A),{in_use}")
    assert view_of(jobs, [shown]).nodes[0].used.generic == (("shard", 3),)
