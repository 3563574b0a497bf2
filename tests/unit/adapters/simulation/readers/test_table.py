import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.simulation.readers.table import parse_table
from adapters.simulation.workload import WorkloadJob
from controller.model.errors import Misconfigured
from controller.model.resources import Resources

HEADER = "id,name,submit_s,runtime_s,cpus,mem_mib,after"
CLEAN = f"{HEADER}\n1,split,0,30,1,1000,\n2,align,5,600,4,8000,1\n"


def rows(*lines):
    return "\n".join([HEADER, *lines])


def test_every_column_reaches_the_job():
    text = (
        "id,name,submit_s,runtime_s,cpus,mem_mib,gpus,tmp_mib,time_limit_s,after,lag_s,nodes,user,comment,account\n"
        'last,"a, b",1,2,3,4,5,6,7,first,8,9,ada,rule_x,lab\n'
        "first,,0,1,1,0,,,,,,,,,\n"
    )
    assert parse_table(text, "jobs.csv") == [
        WorkloadJob("last", "a, b", 1, 2, Resources(3, 4, 5, 6), 7, ("first",), 8, 9, "ada", "rule_x", account="lab"),
        WorkloadJob("first", "", 0, 1, Resources(1)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,,,,,\n\n"),
        CLEAN.replace(HEADER, '"ID","Name","Submit (s)","Runtime S","CPUs","Mem MiB","After"'),
        CLEAN.replace("8000,1", "8e+03,1.0").replace("600", "600.00"),
        CLEAN.replace("1000,\n", f"1000\n{HEADER}\n"),
        CLEAN.replace("\n", ",remark\n"),
        CLEAN.replace("\n", ",count\n"),
        f"Jobs of March,,,\n\n{CLEAN}",
    ],
)
def test_a_spreadsheet_changes_nothing(text):
    assert parse_table(text, "jobs.csv") == parse_table(CLEAN, "jobs.csv")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (rows("1,a,0,9,1,1,", "", "1,b,0,9,1,1,"), "line 4: the id 1 is also in line 2"),
        (rows("1,a,0,9,1,1,", "2,b,0,9,1,1,1 3"), "line 3: job 2 comes after 3, but no job has that id"),
        (rows("1,a,0,9,1,1,1"), "line 2: job 1 waits for itself: 1 after 1"),
        (rows("1,a,0,9,1,1,3", "2,a,0,9,1,1,1", "3,a,0,9,1,1,2"), "line 2: .* 1 after 3 after 2 after 1"),
        (rows('1,"a\nb",0,9,1,1,', "2,a,0,0,1,1,"), "line 4: runtime_s is 0, but must be from 1 to"),
        (rows("1,a,1767571200,9,1,1,"), "line 2: submit_s is 1767571200"),
        (rows("1,a,-1,9,1,1,"), "line 2: submit_s is -1"),
        (rows("1,a,0,9,1,8000000000,"), "line 2: mem_mib is 8000000000"),
        (rows("1,a,0,9,1,8.000,"), "line 2: mem_mib is '8.000', but must be a whole number"),
        (rows("1,a,0,15e-1,1,1,"), "line 2: runtime_s is '15e-1'"),
        (rows("1,a,0,9,1,8G,"), "line 2: mem_mib is '8G'"),
        (rows("1,a,0,9,,1,"), "line 2: cpus is empty"),
        (rows(",a,0,9,1,1,"), "line 2: '' is not an id"),
        (rows("1,a,0,9"), "line 2: the header has 7 columns, but this row has 4"),
        (rows("1,a,0,9,1,8,000,2"), "line 2: the header has 7 columns, but this row has 8"),
        (rows("1,a,0,9,1,1,", "Total,,0,9,1,1,"), "line 3: this is a row of totals"),
        (rows('1,"a,0,9,1,1,', "2,a,0,9,1,1,"), "line 2: .* quotation marks"),
        (CLEAN.replace("after", "gpu"), "line 1: the column gpu is not known. Did you mean gpus"),
        (CLEAN.replace("name", "cpus"), "line 1: the column cpus is there twice"),
        ("id,submit_s,runtime_s,cpus", "line 1: the column mem_mib is missing"),
    ],
)
def test_a_fault_is_named_with_its_line(text, complaint):
    with pytest.raises(Misconfigured, match=f"^jobs.csv, {complaint}"):
        parse_table(text, "jobs.csv")


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text(',;"\n\0 .e-19x', max_size=6))
def test_a_damaged_file_gives_jobs_that_can_run_or_a_complaint(at, lost, noise):
    try:
        jobs = parse_table(CLEAN[:at] + noise + CLEAN[at + lost :], "jobs.csv")
    except Misconfigured as error:
        assert error.detail.startswith("jobs.csv")
    else:
        assert all(job.runtime_s >= 1 and job.size.cpus >= 1 and job.submit_s >= 0 for job in jobs)
