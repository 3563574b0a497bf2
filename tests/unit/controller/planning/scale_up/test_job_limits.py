"""A long queue buys only for what the scheduler's limits let run at once."""

import pytest

from controller.model.limits import JobLimit, Scope
from controller.model.reasons import JobReason
from tests.support.builders import GPU, SMALL, job, launches, needs, plain_plan, sold_out, verdict_of


def bought(*jobs):
    return launches(plain_plan(jobs, flavors=[SMALL])).get("small", 0)


@pytest.mark.parametrize(
    ("asked", "limit", "workers"),
    [
        (needs(4), JobLimit("jobs", 2), 2),
        (needs(4), JobLimit("licences", 7, factor=2), 3),
        (needs(2), JobLimit("CPUs", 13, "cpus"), 3),
        (needs(1, exclusive=True), JobLimit("CPUs", 8, "cpus"), 2),
        (needs(1, 6), JobLimit("memory", 20_000, "mem_mib"), 3),
        (needs(1), JobLimit("nodes", 2, "nodes"), 2),
        (needs(4, nodes=3), JobLimit("nodes", 7, "nodes"), 6),
        (needs(4), JobLimit("used up", 0), 0),
        (needs(4, nodes=2), JobLimit("for a job", 7, "cpus", scope=Scope.JOB), 0),
        (needs(4, nodes=2), JobLimit("for a job", 8, "cpus", scope=Scope.JOB), 80),
        (needs(4, nodes=2), JobLimit("for a node", 4, "cpus", scope=Scope.NODE), 80),
    ],
)
def test_forty_jobs_get_workers_for_what_the_limit_allows(asked, limit, workers):
    assert bought(job(asked, copies=40, limits=(limit,))) == workers
    assert bought(*(job(asked, limits=(limit,)) for _ in range(40))) == workers


def test_each_user_has_their_own_limit_within_a_shared_one():
    jobs = [job(needs(4), copies=9, limits=(JobLimit(user, 2), JobLimit("all", 5))) for user in "abc"]
    assert (bought(*jobs[:2]), bought(*jobs)) == (4, 5)


def test_a_job_over_the_limit_is_told_its_name_and_a_smaller_one_passes_it():
    limits = (JobLimit("GrpTRES=cpu=6 of the account lab", 6, "cpus"),)
    jobs = [job(needs(cpus), id=id, limits=limits) for id, cpus in (("a", 4), ("b", 4), ("c", 2))]

    plan = plain_plan(jobs, flavors=[SMALL])

    assert [verdict_of(plan, id).reason for id in "abc"] == [JobReason.LAUNCHING, "blocked", JobReason.LAUNCHING]
    assert "GrpTRES=cpu=6 of the account lab" in verdict_of(plan, "b").detail


@pytest.mark.parametrize("hopeless", [needs(gpus=1), needs(nodes=5), needs(named_nodes=frozenset({"absent"}))])
def test_a_job_that_can_get_no_nodes_leaves_the_limit_to_the_next(hopeless):
    jobs = [job(each, limits=(JobLimit("one job", 1),)) for each in (hopeless, needs(2))]
    assert launches(plain_plan(jobs, flavors=[SMALL, sold_out(GPU)], max_workers=3)) == {"small": 1}
