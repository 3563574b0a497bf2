import csv
import io

import pytest

from adapters.slurm.accounting import COLUMNS, read_history
from adapters.slurm.saved import is_sacct, parse_sacct
from controller.errors import Misconfigured
from controller.model.cluster import FinishedJob
from controller.model.resources import Resources
from tests.support.slurm_captures import FIELD, VERSIONS, captured
from tests.support.slurm_output import MARKS

SAVED = """\
JobID|JobName|User|Submit|Start|End|Timelimit|AllocTRES|State
7|align|ada|2026-01-31T08:30:00|2026-01-31T08:31:00|2026-01-31T09:00:00|02:00:00|cpu=8,gres/gpu=2,mem=4G,node=2|FAILED
7.batch|batch||2026-01-31T08:31:00|2026-01-31T08:31:00|2026-01-31T09:00:00||cpu=4,mem=2G,node=1|FAILED
8|sort|ada|2026-01-31T08:30:00|2026-01-31T08:31:00|Unknown|UNLIMITED|cpu=1,mem=1G,node=1|RUNNING
9_[1-5]|late|ada|2026-01-31T08:30:00|2026-01-31T08:40:00|2026-01-31T08:40:00|UNLIMITED||CANCELLED by 0
"""
AT = 1769848200
ALIGN = FinishedJob("7", "align", Resources(4, 2048, 1), AT, AT + 60, AT + 1800, "ada", nodes=2, time_limit=7200)


def as_spreadsheet(separator, quoting=csv.QUOTE_MINIMAL):
    sheet = io.StringIO()
    csv.writer(sheet, delimiter=separator, quoting=quoting).writerows(row.split("|") for row in SAVED.splitlines())
    return sheet.getvalue()


def history_output(version):
    """The capture in the adapter's columns."""
    header = captured(version, "sacct-P.txt").partition("\n")[0].split("|")
    fields = ("\n" + captured(version, "sacct-delimiter.txt")).split(FIELD)[:-1]
    rows = (dict(zip(header, fields[n : n + len(header)], strict=True)) for n in range(0, len(fields), len(header)))
    lines = ("".join(row.get(column, "") + MARKS.field for column in COLUMNS) + "\n" for row in rows)
    return "".join(lines).encode(errors="surrogateescape")


@pytest.mark.parametrize("version", VERSIONS)
def test_history_holds_the_captured_jobs_that_ran_and_ended(version):
    jobs = {job.id: job for job in read_history(history_output(version), MARKS)}
    assert (jobs["1"].time_limit, jobs["8"].size) == (None, Resources(4, 32768))
    assert (jobs["20"].nodes, jobs["20"].size, jobs["11"].size.gpus) == (2, Resources(8, 8192), 2)
    assert "2" not in jobs and not any("[" in job for job in jobs)
    texts = {(job.name, job.comment) for job in jobs.values()}
    assert texts >= {("a|b c", "x|y NumCPUs=99"), ("one\nJobId=7 two", "l1\nl2")}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_saved_file_gives_the_same_jobs_as_the_accounting(version):
    def outline(jobs):
        # With a `|` in both name and comment, the file cannot tell where one ends.
        return [job._replace(name=f"{job.name}|{job.comment}".strip(), comment="") for job in jobs]

    saved = parse_sacct(captured(version, "sacct-P.txt"))
    assert outline(saved) == outline(read_history(history_output(version), MARKS))


@pytest.mark.parametrize("lost", [1, 2, 30])
def test_history_that_is_cut_off_is_refused(lost):
    with pytest.raises(ValueError, match="cut off"):
        list(read_history(history_output("24.11")[:-lost], MARKS))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(SAVED, id="as printed"),
        pytest.param(SAVED.replace("\n", "|\n"), id="from sacct -p"),
        pytest.param("\ufeff" + SAVED.replace("\n", "\r\n"), id="from Windows"),
        pytest.param("Last week\n\n" + SAVED.replace("\n", "\n\n") + "||||||||\n", id="title and empty rows"),
        pytest.param(SAVED.replace("|", " | "), id="spaces"),
        pytest.param(SAVED.replace("JobID|JobName", "JOBID|jobname"), id="letter case"),
        pytest.param(SAVED + SAVED.partition("\n")[0], id="header repeated"),
        pytest.param(SAVED.replace("31T", "31 "), id="dates with a space"),
        pytest.param(as_spreadsheet(","), id="commas"),
        pytest.param(as_spreadsheet(";", csv.QUOTE_ALL), id="semicolons and quotes"),
        pytest.param(as_spreadsheet("|", csv.QUOTE_ALL), id="quotes"),
        pytest.param(as_spreadsheet("\t"), id="tabs"),
    ],
)
def test_a_file_as_people_save_it_gives_the_jobs_that_ran_without_their_steps(text):
    assert is_sacct(text)
    assert parse_sacct(text) == [ALIGN]


@pytest.mark.parametrize("name", ["a|b", "a\nb", "a|b\nc|d"])
def test_a_name_may_hold_the_separator_and_line_breaks(name):
    assert parse_sacct(SAVED.replace("align", name)) == [ALIGN._replace(name=name)]


def test_other_usual_columns_serve_as_well():
    text = "JobIDRaw|Submit|Start|Elapsed|NCPUS|NNodes|ReqMem\n7|100|160|01:00:05|8|2|512Mc\n"
    assert parse_sacct(text) == [FinishedJob("7", "", Resources(4, 2048), 100, 160, 3765, nodes=2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        (SAVED.partition("\n")[2], "has no header"),
        ("JobID   JobName\n------- -------\n7       align\n", "has no header"),
        ("JobID|JobName|AllocCPUS|Start|End\n", "lacks the column Submit"),
        (SAVED.replace("2026-01-31T08:31:00", "01/02/2026 08:31", 1), "line 2: '01/02/2026 08:31' is not a time"),
        (SAVED.replace("T09:00", "T07:00", 1), "line 2: the job ends before it starts"),
        (SAVED.replace("cpu=8", "cpu=eight"), "line 2: 'eight' is not a number"),
        (SAVED + "10|cut|ada", "line 6: there are 3 columns"),
        (SAVED.replace("8|sort", "eight|sort"), "line 4: 'eight' is not a job's id"),
        (as_spreadsheet(",") + '10,"open', "after line 5"),
    ],
)
def test_a_bad_file_is_refused_with_the_line_and_the_cause(text, message):
    with pytest.raises(Misconfigured, match=f"week.txt.* {message}"):
        parse_sacct(text, "week.txt")
