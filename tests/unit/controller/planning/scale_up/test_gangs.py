"""A job whose tasks may be split in any way buys workers only for the tasks that find no other room."""

import pytest

from tests.support.builders import SMALL, flavor, job, launches, needs, node, plain_plan, worker

EIGHT = flavor("eight", 8, 16)


def tasks(number, nodes=1, most=None):
    each = -(-number // nodes)
    return needs(each, nodes=nodes, tasks=each, total_tasks=number, max_nodes=most)


def bought(*jobs, idle=0):
    names = [f"w{n}" for n in range(idle)]
    present = {"nodes": [node(name) for name in names], "workers": [worker(name) for name in names]}
    return launches(plain_plan(jobs, flavors=[SMALL, EIGHT], **present))


@pytest.mark.parametrize(
    ("asked", "idle", "workers"),
    [
        (tasks(20), 0, {"eight": 3}),
        (tasks(20), 1, {"eight": 2}),
        (tasks(20), 4, {"small": 1}),
        (tasks(20), 5, {}),
        (tasks(20, most=3), 4, {"eight": 2}),
        (tasks(6, nodes=3, most=3), 2, {"small": 1}),
    ],
)
def test_present_workers_take_some_of_its_tasks_within_its_range_of_nodes(asked, idle, workers):
    assert bought(job(asked), idle=idle) == workers


def test_like_jobs_share_the_workers_that_each_fills_in_part():
    assert bought(job(tasks(12), copies=2)) == {"eight": 3}


def test_it_fills_the_gaps_beside_other_jobs():
    assert bought(job(tasks(12)), job(needs(6), copies=2)) == {"eight": 3}
