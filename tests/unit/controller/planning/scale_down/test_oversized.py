"""Dear workers that small jobs could keep alive."""

import pytest

from controller.model.cluster import Drain
from controller.model.reasons import JobReason, NodeReason
from tests.support.builders import HIGHMEM, LARGE, job, needs, node, plain_plan, row_of, verdict_of, worker

CLOSING = {"drain_oversized": "special", "keep_added": 0}


def beside_a_drained_worker(waiting, **policy):
    running = job(needs(1, 100), on="w1")
    nodes = [node("w1", HIGHMEM, running=[running], drain=Drain.OURS)]
    return plain_plan([running, waiting], nodes=nodes, workers=[worker("w1", HIGHMEM)], **CLOSING, **policy)


@pytest.mark.parametrize(
    ("asked", "copies", "reason"),
    [
        (needs(1), 1, JobReason.LAUNCHING),
        (needs(12), 1, JobReason.LAUNCHING),
        (needs(1, 100), 1, JobReason.RESUMING),
        (needs(1, 10), 2, JobReason.LAUNCHING),
        (needs(1, 10), 15, JobReason.RESUMING),
    ],
)
def test_a_closed_worker_is_opened_only_for_jobs_that_would_cost_half_as_much_elsewhere(asked, copies, reason):
    assert verdict_of(beside_a_drained_worker(job(asked, copies=copies, id="7")), "7").reason is reason


def test_a_job_that_can_get_no_worker_of_its_own_may_use_a_closed_one():
    assert verdict_of(beside_a_drained_worker(job(id="7"), max_workers=1), "7").reason is JobReason.RESUMING


@pytest.mark.parametrize(("of", "reason"), [(LARGE, NodeReason.WARM), (HIGHMEM, NodeReason.UNNEEDED)])
def test_a_closed_worker_is_not_kept_warm(of, reason):
    plan = plain_plan(nodes=[node("w1", of)], workers=[worker("w1", of)], idle_timeout=0, warm_share=0.2, **CLOSING)

    assert row_of(plan, "w1").reason is reason
