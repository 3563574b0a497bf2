import pytest

from adapters.slurm.accounting import COLUMNS, read_history
from adapters.slurm.sacct_export import parse_sacct
from controller.model.resources import Resources
from tests.support.slurm_captures import FIELD, VERSIONS, captured
from tests.support.slurm_output import SEPARATORS


def history_output(version):
    """The capture in the adapter's columns."""
    header = captured(version, "sacct-P.txt").partition("\n")[0].split("|")
    fields = ("\n" + captured(version, "sacct-delimiter.txt")).split(FIELD)[:-1]
    rows = (dict(zip(header, fields[n : n + len(header)], strict=True)) for n in range(0, len(fields), len(header)))
    lines = ("".join(row.get(column, "") + SEPARATORS.field for column in COLUMNS) + "\n" for row in rows)
    return "".join(lines).encode(errors="surrogateescape")


@pytest.mark.parametrize("version", VERSIONS)
def test_history_holds_the_captured_jobs_that_ran_and_ended(version):
    jobs = {job.id: job for job in read_history(history_output(version), SEPARATORS)}
    assert (jobs["1"].time_limit, jobs["8"].size) == (None, Resources(4, 32768))
    assert (jobs["20"].nodes, jobs["20"].size, jobs["11"].size.gpus) == (2, Resources(8, 8192), 2)
    assert "2" not in jobs and not any("[" in job for job in jobs)
    texts = {(job.name, job.comment) for job in jobs.values()}
    assert texts >= {("a|b c", "x|y NumCPUs=99"), ("one\nJobId=7 two", "l1\nl2")}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_saved_file_gives_the_same_jobs_as_the_accounting(version):
    def outline(jobs):
        # With a `|` in both name and comment, the file cannot tell where one ends.
        return [job._replace(name=f"{job.name}|{job.comment}".strip(), comment="", ran_on=()) for job in jobs]

    saved = parse_sacct(captured(version, "sacct-P.txt"))
    assert saved.bad_rows == []
    assert outline(saved.jobs) == outline(read_history(history_output(version), SEPARATORS))


@pytest.mark.parametrize("lost", [1, 2, 30])
def test_history_that_is_cut_off_is_refused(lost):
    with pytest.raises(ValueError, match="cut off"):
        read_history(history_output("24.11")[:-lost], SEPARATORS)


def printed(*runs):
    rows = (
        f"{job}|COMPLETED|100|100|{start}|{end}|60|cpu=1,mem=1M,node=1|ada|lab|w[1-2]|a||\n" for job, start, end in runs
    )
    return "".join(rows).replace("|", SEPARATORS.field).encode()


def test_a_job_during_which_the_clock_was_set_back_does_not_cost_the_rest_of_the_history():
    history = read_history(printed((7, 200, 300), (8, 200, 150), (9, 200, 400)), SEPARATORS)
    assert [job.id for job in history] == ["7", "9"]


def test_history_of_which_no_row_is_understood_is_refused_with_the_column():
    with pytest.raises(ValueError, match="End: 'noon' is not a time"):
        read_history(printed((7, 200, "noon"), (8, 200, "noon")), SEPARATORS)


def test_history_tells_each_runs_account_and_nodes():
    (job,) = read_history(printed((7, 200, 300)), SEPARATORS)
    assert (job.account, job.ran_on) == ("lab", ("w1", "w2"))


@pytest.mark.parametrize("state", ["COMPLETED", "FAILED", "CANCELLED by 0", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"])
def test_history_holds_every_run_and_tells_which_completed(state):
    (job,) = read_history(printed((7, 200, 300)).replace(b"COMPLETED", state.encode()), SEPARATORS)
    assert job.completed == (state == "COMPLETED")
