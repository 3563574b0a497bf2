from itertools import pairwise

import pytest

from controller.model.units import HOUR, MINUTE


@pytest.fixture
def fleet(new_fleet):
    fleet = new_fleet(max_workers=1, running=False)
    fleet.comments_on_jobs = True
    fleet.run_controller()
    return fleet


def test_a_job_has_its_reason_while_it_waits_and_none_once_it_runs(fleet):
    first, second = fleet.submit(10 * MINUTE), fleet.submit()
    fleet.wait(45)
    assert fleet.scheduler.comments == {first.spec.id: "worker_coming", second.spec.id: "limit (policy.max_workers)"}

    fleet.until(lambda: second.runs, within=HOUR)
    fleet.wait(MINUTE)

    assert not any(fleet.scheduler.comments.values())


def test_a_long_queue_gets_its_comments_at_a_bounded_rate_and_only_once(fleet):
    fleet.run_job(2 * HOUR)
    fleet.wait(MINUTE)
    calls = fleet.scheduler.comment_calls
    calls.clear()
    jobs = [fleet.submit() for _ in range(450)]
    fleet.scheduler.comments[jobs[0].spec.id] = None

    fleet.wait(HOUR)

    assert [count for _, count in calls] == [100, 100, 100, 100, 49]
    assert min(later - earlier for (earlier, _), (later, _) in pairwise(calls)) >= 30
    assert fleet.scheduler.comments[jobs[0].spec.id] is None
