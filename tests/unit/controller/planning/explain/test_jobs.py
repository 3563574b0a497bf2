from dataclasses import replace

import pytest

from controller.model.cluster import Hold
from controller.model.reasons import JobReason
from controller.model.resources import Features
from tests.support.builders import GPU, SMALL, flavor, job, needs, node, plain_plan, sold_out, verdict_of


def why(asked, **scene):
    return verdict_of(plain_plan([job(asked, id="7")], **scene), "7")


@pytest.mark.parametrize(
    ("asked", "sentence"),
    [
        (needs(1, 600), "Job 7 needs 600 GiB on one node; the largest flavor offers 246 GiB."),
        (needs(64), "Job 7 needs 64 CPUs on one node; the largest flavor offers 28 CPUs."),
        (needs(gpus=4), "Job 7 needs 4 GPUs on one node; the largest flavor offers 2 GPUs."),
        (needs(tmp_gib=900), "Job 7 needs 900 GiB scratch on one node; the largest flavor offers 500 GiB scratch"),
        (needs(1, 246.25), "Job 7 needs 252160 MiB on one node; the largest flavor offers 251904 MiB."),
        (needs(20, gpus=1), "Job 7 needs 20 CPUs, 1 GiB, 1 GPU on one node; no flavor offers all of that."),
    ],
)
def test_a_job_that_is_too_large_is_given_the_numbers(asked, sentence):
    verdict = why(asked, flavors=[flavor("largest", 28, 246, tmp_gib=500), GPU])

    assert verdict.reason is JobReason.TOO_LARGE
    assert verdict.sentence("7").startswith(sentence)


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        (needs(queues=frozenset({"long"})), "partition long"),
        (needs(gpus=1, gpu_type="h100"), "type h100"),
        (needs(constraint=(Features(frozenset({"ssd"})),)), "ssd"),
    ],
)
def test_what_no_flavor_offers_is_named_with_the_setting(asked, named):
    verdict = why(asked, policy={"flavors": {"*": {"partitions": ["short"], "gpu_type": "t4"}}})

    assert verdict.reason is JobReason.NO_FLAVOR
    assert named in verdict.detail
    assert "policy.flavors" in verdict.detail


@pytest.mark.parametrize(
    ("asked", "scene", "reason", "named"),
    [
        (needs(gpus=1), {"gpu_flavors": "deny"}, JobReason.NO_FLAVOR, "fits gpu"),
        (needs(), {"flavors": [sold_out(SMALL)]}, JobReason.QUOTA, "quota"),
        (needs(nodes=3), {"max_workers": 2}, JobReason.LIMIT, "3 workers at once"),
        (needs(), {"max_workers": 0}, JobReason.LIMIT, "`policy.max_workers` (0)"),
        (needs(), {"budget_per_day": 0}, JobReason.BUDGET, "spent: `policy.budget_per_day` (0 credits)"),
        (needs(named_nodes=frozenset({"w9"})), {}, JobReason.NAMED_NODE, "w9"),
        (needs(), {}, JobReason.LAUNCHING, "small"),
    ],
)
def test_the_cause_is_named(asked, scene, reason, named):
    verdict = why(asked, **scene)

    assert verdict.reason is reason
    assert named in verdict.detail


def test_a_flavor_that_is_sold_out_is_not_taken_for_a_quota_on_everything():
    verdict = why(needs(gpus=1), flavors=[replace(SMALL, available=5), sold_out(GPU)])

    assert verdict.reason is JobReason.QUOTA
    assert "gpu" in verdict.detail.partition("but")[2].lower()


def test_a_blocked_job_is_given_the_schedulers_own_words():
    plan = plain_plan([job(id="7", hold=Hold.BLOCKED, note="QOSMaxJobsPerUserLimit")])

    assert "QOSMaxJobsPerUserLimit" in verdict_of(plan, "7").detail


def test_jobs_with_one_reason_share_a_verdict_that_counts_their_tasks():
    (verdict,) = plain_plan([job(copies=40), job(), job()], max_workers=0).jobs

    assert (len(verdict.jobs), verdict.tasks) == (3, 42)


@pytest.mark.parametrize(("cpus", "reason"), [(4, JobReason.NODES_BUSY), (5, JobReason.NO_FLAVOR)])
def test_with_nothing_to_buy_a_backlog_is_told_from_a_job_that_cannot_run(cpus, reason):
    running = job(needs(4), on="fixed")

    plan = plain_plan([running, job(needs(cpus), id="7")], nodes=[node("fixed", running=[running])], flavors=[])

    assert verdict_of(plan, "7").reason is reason


@pytest.mark.parametrize("flavors", [[], [SMALL]])
def test_a_forecast_promises_a_worker_only_if_one_can_be_bought(flavors):
    running = job(needs(4), on="fixed", time_limit=60)
    nodes = [node("fixed", running=[running])]

    verdict = verdict_of(plain_plan([running, job(id="7")], nodes=nodes, flavors=flavors, forecast=True), "7")

    assert (verdict.reason, "gets a worker" in verdict.detail) == (JobReason.FORECAST, bool(flavors))
