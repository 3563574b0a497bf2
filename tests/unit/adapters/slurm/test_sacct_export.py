import csv
import io
import itertools

import pytest

from adapters.slurm.sacct_export import is_sacct, parse_sacct
from adapters.slurm.sacct_rows import MAX_DAMAGED_LINES
from controller.model.cluster import FinishedJob
from controller.model.errors import Misconfigured
from controller.model.resources import Resources
from tests.support.slurm_captures import FOLDER

SAVED = """\
JobID|JobName|User|Submit|Start|End|Timelimit|AllocTRES|State
7|align|ada|2026-01-31T08:30:00|2026-01-31T08:31:00|2026-01-31T09:00:00|02:00:00|cpu=8,gres/gpu=2,mem=4G,node=2|FAILED
7.batch|batch||2026-01-31T08:31:00|2026-01-31T08:31:00|2026-01-31T09:00:00||cpu=4,mem=2G,node=1|FAILED
8|sort|ada|2026-01-31T08:30:00|2026-01-31T08:31:00|Unknown|UNLIMITED|cpu=1,mem=1G,node=1|RUNNING
9_[1-5]|late|ada|2026-01-31T08:30:00|2026-01-31T08:40:00|2026-01-31T08:40:00|UNLIMITED||CANCELLED by 0
"""
AT = 1769848200
ALIGN = FinishedJob(
    "7", "align", Resources(4, 2048, 1), AT, AT + 60, AT + 1800, "ada", nodes=2, time_limit=7200, completed=False
)


def as_spreadsheet(separator, quoting=csv.QUOTE_MINIMAL):
    sheet = io.StringIO()
    csv.writer(sheet, delimiter=separator, quoting=quoting).writerows(row.split("|") for row in SAVED.splitlines())
    return sheet.getvalue()


def jobs_in(text):
    export = parse_sacct(text)
    assert export.bad_rows == []
    return export.jobs


def one_row(**columns):
    return "|".join(columns) + "\n" + "|".join(map(str, columns.values())) + "\n"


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
        pytest.param("$ sacct -P -o User,JobID,Submit,Start\n" + SAVED, id="under its command"),
        *(pytest.param(SAVED.replace("|", d), id=f"--delimiter={d}") for d in (",", ";", "^", "||", ";|;", "~Fq7x~")),
    ],
)
def test_a_file_as_people_save_it_gives_the_jobs_that_ran_without_their_steps(text):
    assert is_sacct(text)
    assert jobs_in(text) == [ALIGN]


@pytest.mark.parametrize("name", ["a|b", "a\nb", "a|b\nc|d"])
def test_a_name_may_hold_the_separator_and_line_breaks(name):
    assert jobs_in(SAVED.replace("align", name)) == [ALIGN._replace(name=name)]


def test_other_usual_columns_serve_as_well():
    text = "JobIDRaw|Submit|Start|Elapsed|NCPUS|NNodes|ReqMem\n7|100|160|01:00:05|8|2|512Mc\n"
    assert jobs_in(text) == [FinishedJob("7", "", Resources(4, 2048), 100, 160, 3765, nodes=2)]


def test_the_jobs_that_never_ran_or_had_not_ended_are_counted_and_steps_are_not():
    assert parse_sacct(SAVED).unfinished == 2


def test_a_row_with_the_delimiter_in_its_submit_line_or_its_name_is_replayed():
    jobs = jobs_in((FOLDER / "sacct-pipes.txt").read_text())
    assert [(job.name, job.user) for job in jobs] == [
        ("count", "u1"),
        ("wrap", "u1"),
        ("map|sort", "u2"),
        ("count", "u2"),
    ]
    assert {(job.size, job.ended_at - job.started_at) for job in jobs} == {(Resources(2, 2000), 240)}


RUN = {"JobID": 7, "Submit": AT, "Start": AT + 60, "End": AT + 1800}
SIZE = {"AllocTRES": "cpu=8,mem=4G,node=2"}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"Comment": "", "Constraints": "a|b"}, ("", "", "")),
        ({"Comment": "x|y", "Constraints": ""}, ("", "", "x|y")),
        ({"AdminComment": "note", "Comment": "x|y"}, ("", "", "x|y")),
        ({"JobName": "a", "User": "ada", "SubmitLine": "sbatch --wrap=ls|wc|cat"}, ("a", "ada", "")),
        ({"SubmitLine": "sbatch run.sh", "JobName": "a|b"}, ("a|b", "", "")),
        ({"JobName": "a|b", "SubmitLine": "sbatch -J a|b"}, ("a|b", "", "")),
        ({"SubmitLine": "sbatch --wrap=ls|wc\nsort", "User": "ada"}, ("", "ada", "")),
        ({"SubmitLine": "sbatch --wrap=a|b|c\nd", "User": "ada", "WorkDir": "/x|y|z"}, ("", "ada", "")),
        ({"JobName": "a", "Timelimit": "05:00", "Comment": "", "Constraints": "a|b"}, ("a", "", "")),
        ({"JobName": "a", "NotYetInvented": "b", "Comment": "c\n\nd"}, ("a", "", "c\n\nd")),
    ],
)
def test_of_several_texts_the_surplus_goes_to_the_one_that_it_suits(texts, expected):
    (job,) = jobs_in(one_row(**RUN, **SIZE, **texts))
    assert (job.name, job.user, job.comment) == expected


@pytest.mark.parametrize("name", ["a\nb", "a|b\nc|d\n\ne"])
def test_a_name_in_the_first_column_keeps_its_first_lines(name):
    text = one_row(JobName=name, **RUN, **SIZE)
    assert [job.name for job in jobs_in(text + text.partition("\n")[2])] == [name, name]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_quotation_mark_that_sacct_printed_is_text(delimiter):
    text = SAVED.replace("align", '"al').replace("sort", 'so"rt').replace("|", delimiter)
    assert jobs_in(text) == [ALIGN._replace(name='"al')]


def test_lists_stay_whole_under_a_comma_as_the_delimiter():
    lists = {"NodeList": "w[1,3,5],x", "NNodes": 4, "AllocTRES": "billing=8,cpu=8,mem=4G", "ReqTRES": "billing=1,cpu=1"}
    (job,) = jobs_in(one_row(**RUN, **lists, JobName="lr=1,b").replace("|", ","))
    assert (job.name, job.nodes, job.size) == ("lr=1,b", 4, Resources(2, 1024))


def test_a_list_in_a_further_line_of_text_does_not_join_the_list_after_it():
    (job,) = jobs_in(one_row(**RUN, Comment="a\ncpu=1,mem=1M", **SIZE).replace("|", ","))
    assert (job.comment, job.size) == ("a\ncpu=1,mem=1M", Resources(4, 2048))


FORGED = f"99|forged|eve|{AT}|{AT}|{AT + 5}|01:00|cpu=64,mem=1M,node=1|FAILED"


@pytest.mark.parametrize(
    "name", [FORGED, f"a\n{FORGED}", f"{FORGED}\nb", f"a\n{FORGED}\nb", f"a\n{FORGED}\n{FORGED}\nb"]
)
def test_a_name_that_looks_like_a_row_stays_a_name_and_is_pointed_out(name):
    export = parse_sacct(SAVED.replace("align", name))
    assert (export.jobs, export.bad_rows) == ([ALIGN._replace(name=name)], [])
    assert export.assumptions == ["In the row at line 2, what looks like another row is read as text."]


def test_times_in_a_further_line_of_the_last_column_are_pointed_out_and_change_no_job():
    export = parse_sacct(one_row(**RUN, **SIZE, SubmitLine=f"sbatch --wrap=cat <<E\nx|{AT}|y\nE"))
    assert (export.jobs, [row.line for row in export.bad_rows]) == (jobs_in(one_row(**RUN, **SIZE)), [3])


def test_a_row_that_can_be_read_as_two_different_jobs_is_skipped():
    export = parse_sacct(one_row(**RUN, JobName="a|64", NCPUS=2, Comment="c"))
    assert export.jobs == []
    assert export.bad_rows == [(2, "NCPUS", "it can be 2 or 64, since the text beside it looks like columns")]


@pytest.mark.parametrize(
    "columns",
    [
        {"JobName": "chr|22", "NCPUS": 4, "WorkDir": "/home/u1"},
        {"JobName": "gi|12345|ref", "NCPUS": 4, "SubmitLine": "sbatch a.sh"},
        {"JobName": "chr|22", "NCPUS": 4, "Comment": ""},
        {"JobName": "chr|22", "NCPUS": 4, "Account": "lab"},
        {"JobName": "a|b", "NodeList": "w1", "Comment": "", "NCPUS": 4},
        {"JobName": "a|b", "NodeList": "w1", "Comment": "c", "NCPUS": 4},
        {"JobName": "chr|22", "Timelimit": "01:00:00", "Comment": "", "NCPUS": 4},
        {"User": "john doe", "JobName": "a|b", "NCPUS": 4},
        {"User": "john doe", "JobName": "a|b\nc", "NCPUS": 4},
        {"State": "CANCELLED+", "JobName": "a|b", "NCPUS": 4},
        {"JobName": "a|b", "QOS": "very long", "NCPUS": 4, "NNodes": "", "MaxRSS": "1,5G"},
    ],
)
def test_the_likeliest_reading_of_a_row_is_replayed(columns):
    limit = 3600 if "Timelimit" in columns else None
    completed = columns.get("State", "COMPLETED") == "COMPLETED"
    texts = {"name": columns["JobName"], "user": columns.get("User", ""), "comment": columns.get("Comment", "")}
    texts["account"] = columns.get("Account", "")
    expected = ALIGN._replace(size=Resources(4, 0), nodes=1, time_limit=limit, completed=completed, **texts)
    assert jobs_in(one_row(**RUN, **columns)) == [expected]


@pytest.mark.parametrize(
    ("columns", "guesses"),
    [
        ({"JobName": "chr|22", "NCPUS": 4, "Account": "lab"}, ["NCPUS can be 22 or 4, and is read as 4"]),
        ({"JobName": "a", "NCPUS": 4, "WorkDir": "/x|8|/y"}, ["NCPUS can be 4 or 8, and is read as 8"]),
        (
            {"NCPUS": 4, "JobName": "a", "ReqMem": "", "Comment": "4G|x"},
            ["ReqMem can be 4G or empty, and is read as 4G"],
        ),
        ({"State": "CANCELLED+", "JobName": "a|b", "NCPUS": 4}, ["State is read though 'CANCELLED+' does not fit it"]),
        ({"JobName": "a|b", "NodeList": "w1", "Comment": "c", "NCPUS": 4}, []),
        ({"JobName": "a", **SIZE, "Comment": "", "Constraints": "x|y"}, []),
    ],
)
def test_a_reading_is_pointed_out_if_the_job_could_be_another(columns, guesses):
    said = parse_sacct(one_row(**RUN, **columns)).assumptions
    assert [each for each in said if each.startswith("In ")] == [f"In the row at line 2, {each}." for each in guesses]


def test_a_time_limit_in_doubt_is_dropped_and_its_job_is_kept():
    export = parse_sacct(one_row(**RUN, **SIZE, JobName="chr|22", TimelimitRaw=60, Comment="c"))
    assert [(job.size, job.time_limit) for job in export.jobs] == [(Resources(4, 2048), None)]
    assert export.assumptions == ["In the row at line 2, TimelimitRaw can be 22 or 60, so the job has no time limit."]


def test_an_empty_reqmem_is_no_memory_and_that_is_said():
    export = parse_sacct(one_row(**RUN, NCPUS=4, ReqMem=""))
    assert ([job.size for job in export.jobs], export.bad_rows) == ([Resources(4, 0)], [])
    assert "A job with an empty ReqMem needs no memory." in export.assumptions


def test_a_stray_line_does_not_put_the_plain_row_before_it_in_doubt():
    export = parse_sacct(one_row(**RUN, JobName="a", NCPUS=2, Comment="c") + "x|64|y")
    assert ([job.size.cpus for job in export.jobs], [row.line for row in export.bad_rows]) == ([2], [3])


def test_a_doubt_about_a_column_that_is_not_needed_skips_nothing():
    (job,) = jobs_in(one_row(**RUN, **SIZE, JobName="a|64", NCPUS=8, Comment="c"))
    assert job.size == Resources(4, 2048)


@pytest.mark.parametrize(
    ("columns", "submitted"),
    [
        ({"Submit": AT, "Elapsed": "00:29:00"}, AT),
        ({"Eligible": AT, "End": AT + 1800, "ElapsedRaw": 1740}, AT),
        ({"Submit": AT - 5, "Eligible": AT, "Start": AT + 60, "ElapsedRaw": 1740}, AT),
        ({"Start": AT + 60, "End": AT + 1800, "Planned": "00:01:00"}, AT),
        ({"Start": AT + 60, "End": AT + 1800, "Reserved": "00:01:00"}, AT),
        ({"Start": AT + 60, "End": AT + 1800}, AT + 60),
        pytest.param({**RUN, "End": AT - 1800, "Elapsed": "00:29:00"}, AT, id="summer time ends"),
        pytest.param({**RUN, "End": AT + 5400, "Elapsed": "00:29:00"}, AT, id="summer time begins"),
    ],
)
def test_any_columns_that_tell_the_times_serve(columns, submitted):
    (job,) = jobs_in(one_row(**{"JobID": 7} | columns, **SIZE))
    assert (job.submitted_at, job.ended_at - job.started_at) == (submitted, 1740)


@pytest.mark.parametrize(
    "columns",
    [
        {"ReqTRES": "cpu=8,mem=4096M,node=2"},
        {"AllocTRES": "cpu=8,mem=4194304K,node=2", "ReqNodes": "0.00K"},
        {"AllocCPUS": 8, "AllocNodes": 2, "ReqMem": "2Gn"},
        {"ReqCPUS": 8, "ReqNodes": 2, "ReqMem": "4G"},
        {"NCPUS": 8, "NodeList": "w[1-2]", "ReqMem": "0.50Gc"},
        {"NCPUS": "4K", "AllocNodes": "1K", "ReqMem": "2T"},
        {"AllocTRES": "", "NCPUS": 8, "NodeList": "a,b", "ReqMem": "4G"},
    ],
)
def test_any_columns_that_tell_the_size_serve(columns):
    assert [job.size for job in jobs_in(one_row(**RUN, **columns))] == [Resources(4, 2048)]


@pytest.mark.parametrize(
    "columns",
    [
        {**RUN, "End": AT + 60, "State": "CANCELLED by 0"},
        {**RUN, "End": AT + 60, "AllocNodes": 0},
        {**RUN, "NodeList": "None assigned"},
        {"JobID": 7, "Submit": AT, "Elapsed": "00:00:00"},
        {"JobID": 7, "Submit": AT, "Elapsed": "00:10:00", "State": "RUNNING"},
    ],
)
def test_a_request_is_not_taken_for_a_run(columns):
    export = parse_sacct(one_row(**columns, ReqTRES="cpu=8,mem=4G,node=2"))
    assert (export.jobs, export.bad_rows, export.unfinished) == ([], [], 1)


def test_what_the_columns_leave_open_is_said():
    said = " ".join(parse_sacct(one_row(JobID=7, Start=AT, Elapsed="00:10", NCPUS=1)).assumptions)
    assert all(words in said for words in ("really started", "memory", "GPU", "one node", "still running"))
    assert parse_sacct(SAVED).assumptions == []


def test_joined_exports_are_each_read_by_their_own_header():
    swapped = one_row(JobID=8, Start=AT + 60, Submit=AT, End=AT + 1800, **SIZE)
    export = parse_sacct(one_row(**RUN, **SIZE) + swapped + "9|cut")
    assert [(job.id, job.submitted_at, job.started_at) for job in export.jobs] == [(n, AT, AT + 60) for n in "78"]
    assert [row.line for row in export.bad_rows] == [5]
    assert export.assumptions == ["The rows after line 3 are read by the header in that line."]


def export_of(columns, lines, delimiter="|"):
    """A job of 4 CPUs for each id and submit line."""
    rows = [RUN | {"JobID": job, "NCPUS": 4, "User": "u", "SubmitLine": line} for job, line in lines.items()]
    names = columns.split()
    return "".join(delimiter.join(str(row[name]) for name in names) + "\n" for row in [{n: n for n in names}, *rows])


def runs_in(text):
    return [(int(job.id), job.size.cpus, job.submitted_at, job.started_at, job.ended_at) for job in jobs_in(text)]


def runs(*ids):
    return [(job, 4, AT, AT + 60, AT + 1800) for job in ids]


ORDERS = [
    "JobID Submit Start End NCPUS SubmitLine User",
    "JobID SubmitLine Start Submit End NCPUS",
    "JobID Submit Start End NCPUS SubmitLine",
    "SubmitLine JobID Submit Start End NCPUS",
]
HEADERS_IN_TEXT = [
    "sbatch --wrap=sacct -P \\\n  --format=User,JobID,Start,End,NCPUS,State > use.txt",
    "sbatch --wrap=sacct -P \\\n  -o JobName,JobID,Submit,Elapsed,AllocCPUS,MaxRSS",
    "sbatch --wrap=cat <<E\nJobID,Start,End,NCPUS\nE",
    "sbatch --wrap=cat <<E\nJobID|Start|End|NCPUS\nE",
    "sbatch --wrap=cat <<E\nJobID,Start,End,NCPUS\nJobID;Start;Elapsed;NCPUS\nE",
    "sbatch --wrap=sacct -o \\\nJobID,Start,End,NCPUS\nsacct -o \\\nJobID,Start,Elapsed,NCPUS\necho done",
]


@pytest.mark.parametrize("columns", ORDERS)
@pytest.mark.parametrize("line", HEADERS_IN_TEXT)
@pytest.mark.parametrize("holders", [{1}, {2}, {1, 2, 3}])
def test_a_header_within_a_text_is_text(columns, line, holders):
    text = export_of(columns, {job: line if job in holders else "sbatch a.sh" for job in range(1, 5)})
    assert runs_in(text) == runs(1, 2, 3, 4)
    assert not any("Submit" in each or "header" in each for each in parse_sacct(text).assumptions)


@pytest.mark.parametrize("columns", ORDERS)
def test_a_list_of_columns_in_the_last_row_is_text(columns):
    assert runs_in(export_of(columns, {1: HEADERS_IN_TEXT[0]})) == runs(1)


@pytest.mark.parametrize("columns", ORDERS[:2])
def test_an_export_within_an_open_row_is_text(columns):
    quoted = export_of("JobID Start End NCPUS", dict.fromkeys(range(90, 99), ""), ";")
    assert runs_in(export_of(columns, {1: f"sbatch --wrap=cat <<E\n{quoted}E", 2: "sbatch a.sh"})) == runs(1, 2)


def test_a_header_within_a_cell_of_a_spreadsheet_is_text():
    assert runs_in(export_of(ORDERS[2], {1: f'"{HEADERS_IN_TEXT[2]}"', 2: f'"{HEADERS_IN_TEXT[2]}"'}, ",")) == runs(
        1, 2
    )


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(ORDERS, 2)))
@pytest.mark.parametrize("delimiter", "|;")
@pytest.mark.parametrize("line", ["sbatch a.sh", HEADERS_IN_TEXT[0]])
def test_a_real_header_is_told_from_those_in_the_texts_around_it(first, second, delimiter, line):
    parts = [export_of(first, {1: line}), export_of(second, {2: line, 3: line}, delimiter), export_of(first, {4: line})]
    assert runs_in("".join(parts)) == runs(1, 2, 3, 4)


def test_a_joined_export_may_be_empty():
    parts = [export_of(ORDERS[0], {1: ""}), export_of(ORDERS[1], {}), export_of(ORDERS[0], {2: ""})]
    assert runs_in("".join(parts)) == runs(1, 2)


@pytest.mark.parametrize("delimiter", "|;")
def test_an_export_that_is_cut_off_in_a_text_does_not_take_in_the_next(delimiter):
    cut = export_of(ORDERS[0], {1: "sbatch a.sh", 2: "sbatch a.sh"}).removesuffix("|u\n")
    export = parse_sacct(f"{cut}\n{export_of(ORDERS[1], {3: '', 4: ''}, delimiter)}")
    assert ([job.id for job in export.jobs], [row.line for row in export.bad_rows]) == (["1", "3", "4"], [3])


def test_lines_of_another_kind_are_each_counted():
    foreign = export_of(ORDERS[0], dict.fromkeys(range(200), ""), ";").partition("\n")[2]
    whole = export_of(ORDERS[0], {1: "sbatch a.sh"})
    assert len(parse_sacct(whole + foreign).bad_rows) == 200
    # The first lines may be the text of the row that is cut off.
    assert len(parse_sacct(whole.replace("|u\n", "\n") + foreign).bad_rows) == 1 + 201 - MAX_DAMAGED_LINES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        (SAVED.partition("\n")[2], "has no header"),
        ("JobID   JobName\n------- -------\n7       align\n", "has no header"),
        ("Submit|Start|End|NCPUS\n", "lacks the column JobID"),
        ("JobID|Elapsed|NCPUS\n", r"lacks a column for when jobs came \(Submit"),
        ("JobID|Submit|Start|NCPUS\n", r"lacks columns for how long jobs ran \(Elapsed"),
        ("JobID|Submit|Start|End\n", r"lacks a column for the jobs' CPUs \(AllocTRES"),
    ],
)
def test_a_file_that_can_give_no_job_is_refused_with_what_it_lacks_and_the_command(text, message):
    with pytest.raises(Misconfigured, match=f"week.txt {message}.* sacct -a -X -P"):
        parse_sacct(text, "week.txt")


HEADER, ROW = SAVED.splitlines()[:2]


@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        (ROW.replace("2026-01-31T08:31:00", "01/02/2026 08:31"), "Start", "'01/02/2026 08:31' is not a time"),
        (ROW.replace("2026-01-31T08:31:00", ""), "Start", "it has no value"),
        (ROW.replace("T09:00", "T07:00"), "End", "the job ends before it starts"),
        (ROW.replace("cpu=8", "cpu=eight"), "AllocTRES", "'eight' is not a number"),
        (ROW.replace("cpu=8,", ""), "AllocTRES", "it names no CPUs"),
        (ROW.replace("4G", "0.00T"), "AllocTRES", "--units has rounded the memory"),
        (ROW.replace("02:00:00", "2h"), "Timelimit", "'2h' is not a length of time"),
        (ROW.replace("7|", "seven|"), "JobID", "'seven' is not a job's id"),
        (ROW.replace("align", "a|b").replace("2026-01-31T09:00:00", "noon"), "End", "'noon' does not fit"),
        (ROW.replace("align", "a\nb").replace("2026-01-31T09:00:00", "noon"), "End", "'noon' is not a time"),
        (ROW + "|more", "State", "'more' comes after it"),
        ("10|cut|ada", "Submit", "the row is cut off"),
        ("sacct: error: slurmdbd: Getting response to message type", "JobID", "does not fit"),
    ],
)
@pytest.mark.parametrize("name", ["align", "a|b", "a\nb"])
def test_a_bad_row_is_counted_with_its_line_and_column_and_the_rows_around_it_are_read(row, column, cause, name):
    export = parse_sacct("\n".join([HEADER, ROW, row, ROW.replace("align", name)]))

    assert export.jobs == [ALIGN, ALIGN._replace(name=name)]
    (bad,) = export.bad_rows
    assert (bad.line, bad.column) == (3, column)
    assert cause in bad.cause


@pytest.mark.parametrize("between", [[], [ROW]])
def test_two_bad_rows_are_not_joined_into_a_job(between):
    export = parse_sacct("\n".join([HEADER, ROW.replace("cpu=8", "8"), *between, ROW.replace("7|", "seven|")]))
    assert (len(export.jobs), [row.column for row in export.bad_rows]) == (len(between), ["AllocTRES", "JobID"])


def test_a_last_row_that_is_cut_off_is_not_taken_for_the_comment_before_it():
    export = parse_sacct(one_row(**RUN, **SIZE, Comment="c") + f"8|{AT}")
    assert ([job.comment for job in export.jobs], export.bad_rows) == (["c"], [(3, "Start", "the row is cut off")])


def test_a_quotation_mark_that_a_spreadsheet_leaves_open_costs_one_row():
    header, rows = as_spreadsheet(",").split("\n", 1)
    export = parse_sacct(f'{header}\n10,"open\n{rows}')
    assert (export.jobs, [row[:2] for row in export.bad_rows]) == ([ALIGN], [(2, "JobName")])


def test_a_number_of_nodes_that_units_has_rounded_away_is_not_read_as_one():
    assert [row.column for row in parse_sacct(one_row(**RUN, NCPUS=8, ReqNodes="0.00G")).bad_rows] == ["ReqNodes"]
