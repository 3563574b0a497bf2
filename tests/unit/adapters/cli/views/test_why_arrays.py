"""An array's waiting tasks are one job in the queue, and `why` must still be true of each."""

import pytest

from adapters._shared.errors import Failure
from adapters.cli.views.why import explain
from adapters.storage.published_status import PublishedStatus
from controller.model.cluster import Throttle
from controller.ports import Publication
from tests.support.builders import NOW, SMALL, job, needs, node, plan_and_claim, rules, snapshot, worker

POLICY = rules(max_workers=2)
RUNNING = job(needs(4), id="7_2", on="w1", time_limit=600)
ARRAY = job(needs(4), id="7", copies=5, indexes=(range(3, 6), range(10, 13, 2)), time_limit=600)


def why(name, *, waiting=(ARRAY,), from_the_file=False):
    seen = snapshot([RUNNING, *waiting], nodes=[node("w1", running=[RUNNING])], workers=[worker("w1")], flavors=[SMALL])
    plan, state = plan_and_claim(seen, POLICY)
    publication = Publication(NOW, seen, state, plan, rules=POLICY)
    return explain(PublishedStatus.of(publication), name, NOW, "UTC", None if from_the_file else publication)


@pytest.mark.parametrize("task", ["7_1", "7_6", "7_11", "7_99999", "7_[1,6-9]", "7+1", "8_3"])
def test_a_task_that_has_ended_or_never_existed_gets_no_forecast(task):
    with pytest.raises(Failure, match="no waiting or running job"):
        why(task)


def test_each_task_has_its_own_reason_and_place():
    answers = [why(task)[0].fields for task in ("7_2", "7_3", "7_4", "7_12")]

    assert [each["reason"] for each in answers] == ["running", "worker_coming", "limit", "limit"]
    assert [each["jobs_ahead"] for each in answers[1:]] == [0, 1, 4]
    assert answers[1]["expected_start"] < answers[2]["latest_start"] < answers[3]["latest_start"]


def test_the_whole_array_is_told_of_its_next_and_its_last_task():
    waiting, running = why("7")

    assert waiting.lines[2].startswith("  Its next task should start in about 4m")
    assert waiting.lines[3].startswith("  Its last task should start within 24m")
    assert running.lines == ["Job 7_2 runs on w1."]


def test_the_published_file_alone_vouches_for_no_task():
    (answer,) = why("7_1", from_the_file=True)

    assert answer.lines[0].startswith("Whether 7_1 still waits is not known")


def test_a_task_beyond_its_arrays_throttle_is_told_so_and_a_later_job_waits_for_the_whole_array():
    array = ARRAY._replace(copies=1, indexes=(range(3, 101),), throttle=Throttle(2, 98))
    waiting = array, job(needs(4), id="8", time_limit=600)

    (task,), (later,) = why("7_50", waiting=waiting), why("8", waiting=waiting)

    assert (task.fields["reason"], task.fields["jobs_ahead"]) == ("throttled", 47)
    assert "within 4h" in task.lines[2]
    assert "within 8h" in later.lines[2]
