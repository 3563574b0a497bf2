"""`sacct-steps.txt` is real output, with a sample every 2 s and `OverMemoryKill`.

Each task is a Python of about 10 MiB that holds as many more as the comments here say, and an `srun` takes about 11.
"""

import pytest

from adapters.slurm.usage import read_runs
from controller.model.resources import Resources
from controller.model.usage import Ending, TaskLayout
from tests.support.slurm_captures import FIELD, captured


@pytest.fixture(params=["22.05", "24.11"])
def output(request):
    return captured(request.param, "sacct-steps.txt")


def runs_in(output, interval=2):
    return read_runs(output.encode(), FIELD, interval)


def named(output, name, interval=2):
    (run,) = (run for run in runs_in(output, interval) if run.job.name == name)
    return run


@pytest.mark.parametrize(
    ("name", "held_mib", "layout"),
    [
        ("plain", 100, TaskLayout.ONE_TASK),
        ("tasks", 3 * 50, TaskLayout.EVEN),
        # One step of 100, and then one of 60.
        ("in_turn", 100, TaskLayout.ONE_TASK),
        # Steps of 60 and 70 at once.
        ("side", 60 + 70, TaskLayout.UNEVEN),
        # Two tasks on each of two nodes.
        ("nodes", 2 * 40, TaskLayout.UNEVEN),
    ],
)
def test_the_peak_is_what_ran_on_one_node_at_one_time(output, name, held_mib, layout):
    run = named(output, name)
    assert held_mib < run.peak_mem_mib < held_mib + 50
    assert run.peak_mem_per_cpu_mib * run.job.size.cpus >= run.peak_mem_mib
    assert (run.measured, run.layout, run.exclusive, run.whole_memory) == (True, layout, False, False)


def test_memory_for_each_cpu_holds_the_largest_of_unequal_steps(output):
    larger = output.replace(f"{FIELD}81653760", f"{FIELD}900M").replace(f"{FIELD}82259968", f"{FIELD}921600K")
    assert named(larger, "side").peak_mem_per_cpu_mib == 900


def test_the_mean_of_cpus_is_for_each_node(output):
    rows = [
        row.replace(f"{FIELD}00:00.", f"{FIELD}1-00:00:00.") if row.startswith(f"6{FIELD}") else row
        for row in output.split("\n")
    ]
    run = named("\n".join(rows), "nodes")
    assert run.job.size == Resources(2, 4096)
    assert run.mean_cpus == pytest.approx(86400 / run.seconds / 2, rel=0.001)


@pytest.mark.parametrize("name", ["short", "short_steps", "unseen_node"])
def test_a_job_that_the_samples_miss_is_not_measured(output, name):
    assert not named(output, name).measured


def test_the_one_sample_at_the_start_of_a_short_job_does_not_count(output):
    assert not named(output, "plain", interval=30).measured


def test_every_run_is_there_with_how_it_ended(output):
    endings = {}
    for run in runs_in(output):
        endings.setdefault(run.job.name, []).append(run.ending)
    assert endings["requeued"] == [Ending.CUT_SHORT, Ending.COMPLETED]
    assert endings["array"] == [Ending.COMPLETED] * 2
    assert endings["failed"] == [Ending.FAILED]
    assert endings["killed"] == endings["killed_step"] == [Ending.OUT_OF_MEMORY]


def test_a_step_that_a_cgroup_killed_marks_its_job(output):
    killed = output.replace(f"5.1{FIELD}COMPLETED", f"5.1{FIELD}OUT_OF_MEMORY")
    assert named(killed, "in_turn").ending is Ending.OUT_OF_MEMORY


def test_a_job_that_got_a_whole_node_or_all_its_memory_is_told_apart(output):
    exclusive, all_memory = named(output, "exclusive"), named(output, "all_memory")
    assert (exclusive.job.size, exclusive.exclusive, exclusive.whole_memory) == (Resources(32, 3200), True, False)
    assert (all_memory.job.size, all_memory.exclusive, all_memory.whole_memory) == (Resources(1, 64000), False, True)


def test_a_name_may_begin_with_a_line_break_and_hold_any_bytes(output):
    runs = read_runs(output.encode().replace(b"odd|", b"odd\xff"), FIELD, 2)
    assert ("\nodd\ufffdname", "\nodd") in {(run.job.name, run.job.comment) for run in runs if run.measured}


def test_a_job_with_a_bad_row_is_left_out_and_the_others_stay(output):
    rows = [row.replace("00:00.", "soon.") if row.startswith(f"1{FIELD}") else row for row in output.split("\n")]
    assert runs_in("\n".join(rows)) == runs_in(output)[1:]
    with pytest.raises(ValueError, match="not a length of time"):
        runs_in("\n".join([*rows[:2], ""]))


@pytest.mark.parametrize("lost", [1, 2, 30])
def test_output_that_is_cut_off_is_refused(output, lost):
    with pytest.raises(ValueError, match="cut off"):
        runs_in(output[:-lost])
