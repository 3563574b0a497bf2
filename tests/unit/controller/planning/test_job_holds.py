"""Holds and releases of arrays, which the embedded world does not have."""

import pytest

from controller.model.actions import HoldJobs, ReleaseJobs
from controller.model.cluster import Hold, OurHold, Throttle
from controller.model.reasons import JobReason
from controller.planning.job_holds import JOBS_AT_ONCE
from tests.support.builders import SMALL, job, launches, plan_for, rules, snapshot, verdict_of


def plan_with(array, workers=None):
    users = {"ada": {"max_cost_per_hour": workers * SMALL.price}} if workers else {}
    return plan_for(snapshot([array], flavors=[SMALL], holds_jobs=True), rules(users=users))


def tasks(planned, kind):
    return [each.copies for action in planned.actions_of(kind) for each in action.jobs]


def test_an_array_beyond_a_limit_is_held_whole_and_buys_for_the_tasks_within_it():
    array = job(user="ada", copies=1000)

    planned = plan_with(array, workers=2)

    assert (tasks(planned, HoldJobs), tasks(planned, ReleaseJobs), launches(planned)) == ([1000], [], {"small": 2})
    assert (verdict_of(planned, array.id).reason, planned.jobs[0].tasks) == (JobReason.SPENDING_LIMIT, 1000)


@pytest.mark.parametrize(("workers", "released"), [(2, 8), (100, JOBS_AT_ONCE), (250, 1000), (None, 1000)])
def test_the_tasks_within_the_limit_are_released_and_only_so_many_are_split_off_at_once(workers, released):
    planned = plan_with(job(user="ada", copies=1000, our_hold=OurHold.IN_FORCE), workers)

    assert (tasks(planned, HoldJobs), tasks(planned, ReleaseJobs)) == ([], [released])


@pytest.mark.parametrize("hold", [None, Hold.THROTTLED])
def test_a_throttled_array_is_released_whole_once_its_limit_is_gone(hold):
    array = job(user="ada", copies=1, throttle=Throttle(10, 1000), hold=hold, our_hold=OurHold.IN_FORCE)

    assert tasks(plan_with(array), ReleaseJobs) == [1000]
