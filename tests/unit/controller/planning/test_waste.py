"""Unless a test says otherwise, a worker has 16 CPUs and 64 GiB for 32 credits an hour, and each run took an hour."""

import random

import pytest

from adapters.service.prices import offerings_of
from controller.model.resources import Resources
from controller.model.usage import Ending, TaskLayout, UsageRecords
from controller.planning.waste import NoAdvice, find_waste
from tests.support.builders import FLAVORS, GPU, HIGHMEM, LARGE, flavor, rules
from tests.support.usage import run

UNMEASURED = {"measured": False, "peak": 0}


def wastes(*runs, flavors=(LARGE,), paid=(), counts_memory=True, **keys):
    policy = rules(**keys).policy
    costs = {each.job.id: cost for each, cost in zip(runs, paid, strict=False)}
    usage = UsageRecords(runs, "", counts_memory)
    return find_waste(usage, offerings_of({"default": flavors}, policy), policy.history, costs)


def waste(*runs, **keys):
    (found,) = wastes(*runs, **keys)
    return found


def test_the_advice_leaves_a_margin_above_the_highest_peak_and_saves_down_to_the_share_of_the_cpus():
    found = waste(run(peak=600, name="align_1"), run(peak=2000, name="align_2"))
    assert (found.advice.size, found.peak_mem_mib, found.runs) == (Resources(1, 2560), 2000, 2)
    assert (found.cost, found.saving) == (2 * 4, 2 * 2)


def test_kinds_are_told_apart_as_the_policy_says_and_the_largest_saving_comes_first():
    runs = run(), run(user="bo", gib=32), run(name="sort", gib=16), run(name="call"), run(gib=1, name="fits")
    assert [(each.kind.user, each.kind.name, each.saving) for each in wastes(*runs)] == [
        *(("bo", "align", 14), ("ada", "sort", 6), ("ada", "align", 2), ("ada", "call", 2), ("ada", "fits", None))
    ]
    assert [each.runs for each in wastes(*runs, history={"match_by": "size"})] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("used", "keys"),
    [
        (run(4, 16), {}),
        (run(1, 8, gpus=1), {"flavors": [GPU]}),
        (run(1, 8, peak=7000), {}),
        (run(), {"counts_memory": False}),
        (run(), {"flavors": [flavor("free", 16, 64, price=0)]}),
    ],
    ids=["its CPUs dominate", "its GPU dominates", "it used its memory", "memory is not set aside", "free workers"],
)
def test_a_smaller_request_that_costs_the_same_is_not_advised(used, keys):
    found = waste(used, **keys)
    assert (found.advice, found.saving, found.no_advice) == (None, None, NoAdvice.NO_SAVING)


@pytest.mark.parametrize("counts_memory", [True, False])
def test_a_cheaper_flavor_saves_even_where_the_cpus_dominate(counts_memory):
    found = waste(run(16, 200), flavors=[LARGE, HIGHMEM], counts_memory=counts_memory)
    assert (found.cost, found.saving) == (80, pytest.approx(80 - 32))


def test_a_flavor_that_is_not_allowed_saves_nothing():
    assert waste(run(16, 200), flavors=[LARGE, HIGHMEM], denied_flavors=["large"]).no_advice is NoAdvice.NO_SAVING


def test_a_request_that_no_flavor_holds_has_no_price():
    found = waste(run(1, 200))
    assert (found.cost, found.no_advice) == (None, NoAdvice.NO_FLAVOR)


def test_without_prices_there_is_advice_but_no_amount():
    found = waste(run(), flavors=[flavor("large", 16, 64, price=None)])
    assert (found.advice.size.mem_mib, found.cost, found.saving) == (768, None, None)


def test_all_the_memory_of_a_node_costs_that_worker_even_if_it_is_more_than_the_flavor_promises():
    found = waste(run(1, 65, whole_memory=True), flavors=[LARGE, HIGHMEM])
    assert (found.cost, found.saving) == (32, 30)


def test_memory_that_was_neither_asked_for_nor_set_aside_is_no_waste():
    found = waste(run(1, 60, whole_memory=True), counts_memory=False)
    assert (found.size, found.cost, found.no_advice) == (Resources(1), 2, NoAdvice.NO_SAVING)


def test_fewer_cpus_are_priced_as_if_all_the_work_came_in_bursts():
    found = waste(run(16, 1, mean=1))
    # 16 CPUs for 1/16 of the hour is 8 times as long on 2, and the rest of the hour stays.
    hours = 8 / 16 + 15 / 16
    assert (found.advice.size.cpus, found.advice.slowdown) == (2, hours)
    assert found.saving == pytest.approx(32 - 4 * hours)


def test_no_more_cpus_are_taken_away_than_saves_money():
    assert waste(run(16, 32, peak=26_000, mean=0.1)).advice.size == Resources(8, 32 * 1024)


@pytest.mark.parametrize("counts_memory", [True, False])
@pytest.mark.parametrize("peak", [20_000, 1000])
def test_a_job_whose_memory_leaves_no_margin_above_its_peak_gets_no_advice(peak, counts_memory):
    assert waste(run(8, 1, peak=peak, mean=0.5), counts_memory=counts_memory).no_advice is NoAdvice.NO_SAVING


@pytest.mark.parametrize("whole_memory", [True, False])
def test_where_memory_is_not_set_aside_a_job_keeps_the_cpus_whose_share_covers_its_peak(whole_memory):
    def advice(peak):
        return waste(run(16, 64, peak=peak, mean=0.5, whole_memory=whole_memory), counts_memory=False).advice

    assert (advice(50_000), advice(16 * 1024).size.cpus, advice(600).size.cpus) == (None, 5, 1)


def test_where_memory_is_not_set_aside_a_job_is_not_sent_to_a_flavor_with_too_little_for_each_cpu():
    assert waste(run(1, 200, peak=10_000), flavors=[LARGE, HIGHMEM], counts_memory=False).advice is None


def test_a_job_keeps_the_cpus_that_it_may_need_to_end_within_its_time_limit():
    advice = waste(run(16, 1, mean=1, time_limit=5400)).advice
    assert 2 < advice.size.cpus < 16 and 3600 * advice.slowdown * 1.25 <= 5400
    assert waste(run(16, 1, mean=1, time_limit=3700)).no_advice is NoAdvice.NO_SAVING


@pytest.mark.parametrize("used", [run(16, 1, mean=1, layout=TaskLayout.EVEN), run(16, 1, mean=0)])
def test_a_job_of_several_tasks_or_without_cpu_time_keeps_its_cpus(used):
    assert waste(used).no_advice is NoAdvice.NO_SAVING


def test_tasks_that_a_node_may_hold_any_number_of_get_memory_for_each_cpu():
    found = waste(run(2, 32, nodes=3, peak=1000, peak_mem_per_cpu_mib=800, layout=TaskLayout.UNEVEN))
    assert (found.advice.mem_per_cpu_mib, found.advice.size) == (1024, Resources(2, 2048))
    assert (found.cost, found.saving) == (3 * 16, 3 * 12)


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ([run(**UNMEASURED)], NoAdvice.NO_USAGE),
        ([run(), run(**UNMEASURED)], NoAdvice.NO_USAGE),
        ([run(ending=Ending.FAILED)], NoAdvice.NOT_COMPLETED),
        ([run(), run(ending=Ending.FAILED)], NoAdvice.NOT_COMPLETED),
        ([run(ending=Ending.CUT_SHORT)], NoAdvice.NOT_COMPLETED),
        ([*(run() for _ in range(99)), run(ending=Ending.OUT_OF_MEMORY)], NoAdvice.OUT_OF_MEMORY),
    ],
)
def test_a_kind_without_good_evidence_gets_no_advice(runs, reason):
    found = waste(*runs)
    assert (found.advice, found.saving, found.no_advice) == (None, None, reason)


@pytest.mark.parametrize("odd", [{"ending": Ending.FAILED}, {"ending": Ending.CUT_SHORT}, {"measured": False}])
def test_a_rare_run_that_proves_nothing_can_only_raise_the_advice(odd):
    found = waste(*(run() for _ in range(9)), run(peak=2000, **odd))
    assert (found.advice.size.mem_mib, found.measured_runs, found.saving) == (2560, 9, 9 * 2)


def test_a_job_is_not_sent_back_to_the_memory_that_it_ran_out_of():
    retried, _ = wastes(run(gib=4, ending=Ending.OUT_OF_MEMORY), run(gib=16, peak=600))
    assert retried.advice.size.mem_mib == 5 * 1024


@pytest.mark.parametrize(("paid", "cost", "saving"), [([1, 1], 2, 1), ([32, 32], 64, 4), ([0], 4, 2)])
def test_what_was_paid_is_the_cost_and_can_only_lower_the_saving(paid, cost, saving):
    found = waste(run(), run(), paid=paid)
    assert (found.cost, found.saving, found.estimated) == (cost, saving, len(paid) < 2)


def test_a_requeued_job_is_paid_for_once_and_saves_only_on_the_run_that_completed():
    first = run(ending=Ending.CUT_SHORT)
    later = first.job._replace(started_at=first.job.ended_at, ended_at=first.job.ended_at + 3600)
    found = waste(first, run()._replace(job=later), paid=[6])
    assert (found.cost, found.saving) == (6, 1.5)


def test_any_advice_holds_every_run_asks_for_no_more_and_saves_less_than_was_spent():
    chance, advised = random.Random(1), 0
    for _ in range(300):
        cpus, gib, layout = chance.choice([1, 2, 7, 16]), chance.choice([1, 8, 60, 200]), chance.choice([*TaskLayout])
        runs = [
            run(cpus, gib, peak=1 + int(gib * 1024 * chance.random() ** 3), mean=cpus * chance.random(), layout=layout)
            for _ in range(chance.randint(1, 3))
        ]
        found = waste(*runs, flavors=FLAVORS, paid=[chance.uniform(0.1, 50)])
        if advice := found.advice:
            advised += 1
            assert found.size.holds(advice.size) and 0 < found.saving < found.cost
            assert all(advice.size.mem_mib >= 1.25 * each.peak_mem_mib for each in runs)
            assert all(advice.size.cpus >= min(cpus, 2 * each.mean_cpus) for each in runs)
    assert advised > 50
