"""The budgets in the samples and in the report."""

import json
from dataclasses import replace

import pytest

from adapters.replay.runs import replay_run
from adapters.simulation.demo import SITE
from adapters.simulation.workload import WorkloadJob
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.report import write_report
from adapters.telemetry.samples import SampleFiles, read_timeline
from adapters.telemetry.timeline import BudgetUse, Load, Sample, Timeline, merged
from controller.model.budgets import Budget
from controller.model.resources import Resources
from controller.model.units import DAY, GIB, HOUR, MINUTE
from controller.policy import Policy, Rules
from tests.support.publications import NOON, Machine, publication


def hours(*budgets):
    return [Sample(NOON + n * HOUR, NOON + (n + 1) * HOUR, Load(budgets=each)) for n, each in enumerate(budgets)]


def page_of(samples, folder):
    write_report(Timeline("", samples), folder / "report.html")
    return (folder / "report.html").read_text()


def test_between_passes_the_spending_grows_and_a_new_day_begins_at_nothing(tmp_path):
    budgets = Budget("day", 500, 100, NOON + 2 * MINUTE), Budget("month", 9000, 700, NOON + 6 * DAY)
    only_pass = publication(NOON, Machine("w1", price=60), budgets=budgets)
    state = replace(only_pass.state, spending=replace(only_pass.state.spending, per_hour=60))
    recorder = Recorder(SampleFiles(tmp_path, keep=DAY).add)

    recorder.publish(replace(only_pass, state=state))
    for minute in 1, 2, 3:
        recorder.beat(replace(only_pass.heartbeat, at=NOON + minute * MINUTE))

    loads = [sample.load for sample in read_timeline(tmp_path, title="").samples]
    assert [load.budgets["day"].spent for load in loads] == [101, 102, 1]
    assert [load.budgets["month"].spent for load in loads] == [701, 702, 703]
    first_line = (tmp_path / "samples/v1/2026-12-25.jsonl").read_text().splitlines()[0]
    assert json.loads(first_line)["load"]["budgets"] == {"day": [500, 101], "month": [9000, 701]}


def test_merged_samples_still_show_that_a_budget_ran_out():
    samples = hours({"day": BudgetUse(500, 400)}, {"day": BudgetUse(500, 520)}, {"day": BudgetUse(500, 5)}, {})

    assert merged(samples).load.budgets == {"day": (500, 520)}


@pytest.mark.parametrize(
    ("samples", "drawn"),
    [
        (hours({}, {}), set()),
        (hours({"day": BudgetUse(500, 0)}), {"Budget per day (credits)", "budget of 500"}),
        (hours({"day": BudgetUse(0, 3)}), {"Budget per day (credits)", "budget of 0", "over the budget"}),
        (hours({"month": BudgetUse(500, 9)}, {}), {"Budget per month (credits)", "budget of 500"}),
        (
            hours({"day": BudgetUse(500, 510)}, {"day": BudgetUse(800, 600)}),
            {"Budget per day (credits)", "budget", "over the budget"},
        ),
    ],
    ids=["never set", "nothing spent", "a budget of nothing", "since removed", "overspent and raised"],
)
def test_the_report_draws_each_budget_that_is_or_was_set(tmp_path, samples, drawn):
    texts = {part.rpartition(">")[2] for part in page_of(samples, tmp_path).split("</text>")}

    assert {text for text in texts if "budget" in text.lower()} == drawn


def test_a_simulations_report_draws_both_budgets_with_what_was_spent(tmp_path):
    job = WorkloadJob("1", "align", 0, 2 * HOUR, Resources(2, GIB))
    run = replay_run([job], SITE, Rules(Policy(budget_per_day=300, budget_per_month=2000)), sampled=True)

    page = page_of(run.samples, tmp_path)

    assert all(words in page for words in ("budget of 300", "budget of 2,000", "spent in the month so far"))
    assert merged(run.samples).load.budgets["day"].spent == pytest.approx(run.outcome.credits, rel=0.02)
