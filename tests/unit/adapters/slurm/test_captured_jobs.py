"""Every captured submission, against what it truly needs."""

import re

import pytest

from controller.model.cluster import Hold
from controller.model.resources import Features, Resources
from tests.support.slurm_captures import VERSIONS, job_cases, job_of, queue_view

HOLDS = {
    "partition_down": Hold.QUEUE_CLOSED,
    "partition_time": Hold.BLOCKED,
    "held": Hold.HELD,
    "held_admin": Hold.HELD,
    "dependency": Hold.DEPENDENCY,
    "dependency_never": Hold.DEPENDENCY,
    "begin": Hold.DEFERRED,
    "licence": Hold.BLOCKED,
    "licence_big": Hold.BLOCKED,
    "reservation": Hold.BLOCKED,
    "qos_max_jobs": Hold.BLOCKED,
}
CONSTRAINTS = {
    "": [],
    "big&ssd": [{"big", "ssd"}],
    "hdd|ssd": [{"hdd"}, {"ssd"}],
    "(hdd|ssd)&big": [{"hdd", "big"}, {"ssd", "big"}],
}

each_case = pytest.mark.parametrize(
    ("version", "case"),
    [pytest.param(v, case, id=f"{v}-{case['case']}") for v, case in job_cases() if case["case"] != "failed"],
)


def by_name(version, name):
    return next(job_of(v, case) for v, case in job_cases() if (v, case["case"]) == (version, name))


def smallest_part(needs):
    """What one node must offer, however far the job spreads."""
    cpus, memory, gpus, scratch, _ = needs.size
    return Resources(cpus / needs.tasks, memory / (needs.tasks if needs.mem_scales else 1), gpus / needs.tasks, scratch)


def true_part(true):
    cpus, memory = true["cpus_per_node"], true["mem_mb_per_node"]
    memory = {"all": 0, "1024 per CPU of the node": 1024}.get(memory, memory)
    return Resources(1 if cpus == "all" else cpus, memory, true.get("gpus_per_node", 0), true.get("tmp_mb", 0))


@each_case
def test_a_job_needs_what_it_truly_needs(version, case):
    true, job = case["needs"], job_of(version, case)
    needs = min(job.needs)
    fewest, _, most = str(true["nodes"]).partition("-")
    parts = [true, true["second_component"]] if "second_component" in true else [true]

    assert sorted(map(smallest_part, job.needs)) == sorted(map(true_part, parts))
    assert (needs.nodes, needs.tasks) == (int(fewest), int(most) if most and fewest == "1" else 1)
    assert needs.size.cpus == true.get("total_cpus", needs.size.cpus)
    assert needs.size.gpus == true.get("total_gpus", true.get("gpus_per_node", 0))
    assert job.copies == true.get("at_once", 1)
    assert needs.whole_memory == (true["mem_mb_per_node"] == "all")
    assert needs.exclusive == (true.get("exclusive") is True)
    assert needs.gpu_type == true.get("gpu_type", "")


@each_case
def test_a_job_may_go_where_it_asked_to(version, case):
    true, (needs, *_) = case["needs"], job_of(version, case).needs
    partitions = re.search(r" -p (\S+)", case["sbatch"])
    assert needs.queues == set(partitions[1].split(",") if partitions else ["main"])
    assert needs.constraint == tuple(Features(frozenset(way)) for way in CONSTRAINTS[true.get("features", "")])
    assert needs.named_nodes == set(true.get("required_nodes", "").split(",")) - {""}
    assert needs.excluded_nodes == set(true.get("excluded_nodes", "").split(",")) - {""}


@each_case
def test_a_job_runs_waits_or_is_held_as_it_truly_is(version, case):
    job = job_of(version, case)
    assert job.hold is HOLDS.get(case["case"])
    assert not (job.hold and case["new_workers_help"])
    assert job.nodes == (("small",) if case.get("note") == "running" else ())


@pytest.mark.parametrize("version", VERSIONS)
class TestEachVersion:
    def test_the_view_has_each_job_that_has_not_ended_once(self, version):
        submitted = [str(case["job_id"]) for v, case in job_cases() if v == version and case["case"] != "failed"]
        assert sorted(job.id for job in queue_view(version).jobs) == sorted(submitted)

    def test_memory_for_each_cpu_follows_an_exclusive_job_onto_its_node(self, version):
        assert by_name(version, "exclusive_per_cpu").needs[0].mem_scales
        assert not by_name(version, "exclusive").needs[0].mem_scales

    @pytest.mark.parametrize(
        ("case", "name", "comment"),
        [
            ("name_pipe", "a|b c", "x|y NumCPUs=99"),
            ("name_newline", "one\nJobId=7 two", "l1\nl2"),
            ("name_quotes", "q\"u'o\\te", "\x1f\x1e\t"),
            ("name_bytes", "caf\ufffd\ufffd", "größe"),
            ("mem", "wrap", ""),
        ],
    )
    def test_names_and_comments_stay_text(self, version, case, name, comment):
        assert (by_name(version, case).name, by_name(version, case).comment) == (name, comment)

    def test_time_limits_are_seconds(self, version):
        limits = [by_name(version, f"time_{unit}").time_limit for unit in ("unlimited", "days", "minutes")]
        assert limits == [None, 12 * 86400 + 5400, 300]

    def test_hidden_and_closed_partitions_are_queues(self, version):
        queues = {queue.name: queue.open for queue in queue_view(version).queues}
        assert (len(queues), queues["secret"], queues["off"]) == (7, True, False)

    def test_the_limits_that_slurm_masked_show_once_workers_stand_idle(self, version):
        later = {job.id: job.hold for job in queue_view(version, "squeue-O.running.txt").jobs if not job.nodes}
        limited = [
            str(case["job_id"])
            for v, case in job_cases()
            if v == version and case["case"].startswith(("qos_", "assoc_"))
        ]
        held = [
            job.id for job in queue_view(version, "squeue-O.running.txt").jobs if job.note.startswith(("QOS", "As"))
        ]
        assert held and set(held) <= set(limited)
        assert {later[job] for job in held} == {Hold.BLOCKED}
