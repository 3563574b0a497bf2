import pytest

from adapters.simulation.readers.accounting import workload_of
from adapters.simulation.readers.swf import parse_swf
from adapters.simulation.workload import WorkloadJob
from controller.model.cluster import FinishedJob
from controller.model.errors import Misconfigured
from controller.model.resources import Resources


def line(job, *, submit=0, runtime=60, cpus=2, used=-1, asked=-1, kib=-1, status=1, program=-1, after=-1, think=-1):
    return f"{job} {submit} 5 {runtime} {cpus} -1 {used} {asked} 3600 {kib} {status} 3 1 {program} 1 -1 {after} {think}"


def swf(*lines):
    return parse_swf("\n".join(["; Version: 2.2", *lines]), "log.swf")


def finished(job, submitted, started, ended):
    return FinishedJob(job, "align", Resources(2, 100), submitted, started, ended, "ada", "rule", 3, 600.0)


def test_a_job_of_an_swf_log_needs_what_it_asked_for_and_else_what_it_got():
    asking, silent = swf(line(1, asked=4, kib=1024 * 512, used=1024), line(2, used=1024 * 100, after=1, think=20))

    assert asking == WorkloadJob("1", "", 0, 60, Resources(4, 2048), 3600, user="user 3", real_wait_s=5)
    assert (silent.size, silent.after, silent.lag_s) == (Resources(2, 200), ("1",), 20)


def test_an_swf_log_begins_with_its_first_job_and_may_have_further_fields():
    jobs = swf(line(1, submit=1_700_000_000), f"{line(2, submit=1_700_000_090, runtime=0.2)} node7")
    assert [(job.submit_s, job.runtime_s) for job in jobs] == [(0, 60), (90, 1)]


def test_jobs_that_never_ran_and_parts_of_jobs_are_passed_over_and_hold_up_nothing():
    lines = line(1, runtime=-1), line(2, runtime=0, status=5), line(3, after=1), line(3, status=2), line(3, status=3)
    assert [(job.id, job.after) for job in swf(*lines)] == [("3", ())]


def test_programs_differ_by_more_than_the_digits_that_forecasts_ignore():
    names = [job.name for job in swf(line(1, program=1), line(2, program=10), line(3, program=1))]
    assert names == ["program-b", "program-ba", "program-b"]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ("2 0 5 60 2", "the Standard Workload Format has 18 fields, but this line has 5"),
        (line(2, runtime="1,5"), "field 4 is '1,5'"),
        (line(2, runtime=-7), "field 4 is '-7'"),
        (line(2, submit=-1), "the job has no submit time"),
        (line(2, runtime=10**9), "runtime_s is 1000000000"),
        (line(1), "the id 1 is also in line 2"),
        (line(2, after=9), "job 2 comes after 9"),
    ],
)
def test_a_fault_in_an_swf_log_is_named_with_its_line(bad, complaint):
    with pytest.raises(Misconfigured, match=f"^log.swf, line 3: {complaint}"):
        swf(line(1), bad)


def test_an_accounted_job_keeps_its_account():
    assert workload_of([finished("7", 1000, 1200, 1260)._replace(account="lab")]).jobs[0].account == "lab"


def test_accounted_jobs_keep_their_dates_and_are_submitted_without_their_waits():
    workload = workload_of([finished("8", 1100, 1500, 1500), finished("7", 1000, 1200, 1260)])

    jobs = workload.jobs
    assert workload.epoch == 1000
    assert jobs[0] == WorkloadJob(
        "7", "align", 0, 60, Resources(2, 100), 600, nodes=3, user="ada", comment="rule", real_wait_s=200
    )
    assert (jobs[1].submit_s, jobs[1].runtime_s) == (100, 1)


def test_each_run_of_a_requeued_job_counts_once():
    first, second = finished("7", 0, 10, 20), finished("7", 140, 150, 190)
    assert [job.id for job in workload_of([first, second, first]).jobs] == ["7", "7#2"]


@pytest.mark.parametrize(
    ("odd", "column"),
    [
        (finished("7", 0, 1, 2), "Submit"),
        (finished("7", 3e9, 3e9, 3e9), "Submit"),
        (finished("7", 1.69e9, 1.69e9, 1.8e9), "End"),
        (finished("7", 1.7e9, 1.7e9, 1.7e9)._replace(nodes=10**9), "NNodes"),
    ],
)
def test_a_job_that_is_out_of_range_is_skipped_and_shifts_no_other(odd, column):
    workload = workload_of([odd, *(finished(job, 1.7e9, 1.7e9, 1.7e9) for job in "89")])

    assert [(job.id, job.submit_s) for job in workload.jobs] == [("8", 0), ("9", 0)]
    assert [(row.job, row.column) for row in workload.skipped] == [("7", column)]
