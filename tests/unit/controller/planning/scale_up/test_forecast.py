import pytest

from controller.model.cluster import FinishedJob
from controller.model.reasons import JobReason
from controller.model.units import HOUR, MINUTE
from controller.policy import HistoryRules
from controller.state.history import History, learn_run_times
from controller.state.records import State
from tests.support.builders import NOW, SMALL, job, needs, node, plain_plan, verdict_of, worker

SHORT, LONG = 30, 5 * HOUR
RUN = "3f2b8c1e-0a4d-4e6f-9b7a-5c1d2e3f4a5b"
WAITS, BUYS = JobReason.FORECAST, JobReason.LAUNCHING


def ran(name, seconds, *, cpus=4, comment=""):
    return FinishedJob("0", name, needs(cpus).size, 0, 0, seconds, comment=comment)


def verdict_behind(history, *, waited=0, **running_job):
    """For a job that waits behind one that fills the only worker."""
    running = job(needs(4), on="w1", **running_job)
    plan = plain_plan(
        [running, job(needs(4), id="7", name="next", submitted_at=NOW - waited)],
        nodes=[node("w1", running=[running])],
        workers=[worker("w1")],
        flavors=[SMALL],
        state=State(history=learn_run_times(History(), history, HistoryRules())),
        forecast=True,
        patience=0,
        max_wait=15 * MINUTE,
    )
    return verdict_of(plan, "7")


@pytest.mark.parametrize(("seconds", "other", "reason"), [(SHORT, LONG, WAITS), (LONG, SHORT, BUYS)])
@pytest.mark.parametrize(
    ("known", "running"),
    [
        ({"name": "align_12"}, {"name": "align_345"}),
        ({"name": "nf-ALIGN_(liver)"}, {"name": "nf-ALIGN_(kidney)"}),
        ({"name": RUN, "comment": "rule_map_wildcards_liver"}, {"name": RUN, "comment": "rule_map_wildcards_kidney"}),
        ({"name": "assemble_genome_a"}, {"name": "assemble_genome_b"}),
    ],
)
def test_a_job_is_matched_by_cleaned_or_similar_name_before_its_size(known, running, seconds, other, reason):
    history = [ran(seconds=seconds, cpus=1, **known), ran(RUN, other, comment="rule_other")]

    assert verdict_behind(history, **running).reason is reason


@pytest.mark.parametrize(("seconds", "reason"), [(SHORT, WAITS), (LONG, BUYS)])
def test_an_unknown_name_is_matched_by_size(seconds, reason):
    assert verdict_behind([ran("other", seconds)], name="new").reason is reason


def test_a_time_limit_is_an_upper_bound():
    assert verdict_behind([ran("align", LONG)], name="align", time_limit=MINUTE).reason is WAITS


def test_a_job_that_has_outlived_its_forecast_is_not_expected_to_end_at_once():
    assert verdict_behind([ran("align", SHORT)], name="align", started_at=NOW - HOUR).reason is BUYS


def test_past_max_wait_a_job_gets_room_whatever_the_forecast():
    assert verdict_behind([ran("align", SHORT)], name="align", waited=15 * MINUTE).reason is BUYS


def test_why_says_until_when_a_job_waits_on_a_forecast():
    verdict = verdict_behind([ran("align", 2 * MINUTE)], name="align")

    assert "by 08:02 UTC" in verdict.detail
    assert "15m" in verdict.detail
