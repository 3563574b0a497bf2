"""The limits of users and accounts, and the holds that keep their jobs off other people's workers."""

from dataclasses import replace

import pytest

from controller.model.actions import HoldJobs
from controller.model.cluster import Hold
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.limits import JobLimit
from controller.model.reasons import JobReason
from controller.model.requests import RequestKind
from controller.model.units import DAY, HOUR, MINUTE
from controller.planning.job_holds import JOBS_AT_ONCE
from tests.support.builders import GPU, LARGE, PLAIN, SMALL, flavor, needs, plan_for, rules, snapshot, verdict_of
from tests.support.builders import job as waiting_job

TWO_WORKERS = {"max_cost_per_hour": 2.5 * SMALL.price}
FIVE_MINUTES = {"budget_per_day": SMALL.price * 5 * MINUTE / HOUR}


def running(jobs):
    return sum(bool(job.nodes) for job in jobs)


@pytest.mark.parametrize("mode", ["speed", "balanced"])
@pytest.mark.parametrize("limits", [{"users": {"*": TWO_WORKERS}}, {"accounts": {"lab": TWO_WORKERS}}])
def test_an_hourly_limit_bounds_a_batch_which_still_finishes(new_fleet, mode, limits):
    fleet = new_fleet(SMALL, LARGE)
    fleet.rules = rules(mode, **limits)
    jobs = [fleet.submit(10 * MINUTE + 7 * n, cpus=1, user="ada", account="lab") for n in range(24)]

    most = 0
    while not all(job.completed for job in jobs) and fleet.now < HOUR:
        fleet.wait(5)
        most = max(most, running(jobs))

    assert all(job.completed and job.runs == 1 for job in jobs)
    assert (most, fleet.bought) == (8, ["small", "small"])
    assert not any(job.held or job.marked for job in jobs)


def test_a_limited_account_neither_delays_another_nor_takes_its_workers(new_fleet):
    fleet = new_fleet(accounts={"lab": TWO_WORKERS})
    limited = [fleet.submit(user=user, account="lab") for user in ("ada", "bob") for _ in range(10)]
    fleet.wait(3 * MINUTE)

    others = [fleet.submit(MINUTE, user="ada", account="clinic") for _ in range(3)]
    fleet.until(lambda: running(others) == 3, within=70)
    fleet.wait(5 * MINUTE)

    assert (running(limited), len(fleet.workers), len(fleet.bought)) == (2, 2, 5)
    why = fleet.why(limited[-1])
    assert why.reason is JobReason.SPENDING_LIMIT
    assert "the account lab beyond `policy.accounts.lab.max_cost_per_hour` (15 credits)" in why.detail


def test_the_first_pattern_counts_and_for_each_user_separately(new_fleet):
    fleet = new_fleet(users={"root": {}, "student*": {"max_cost_per_hour": SMALL.price}, "*": TWO_WORKERS})
    jobs = {user: [fleet.submit(user=user) for _ in range(4)] for user in ("root", "student1", "student2", "ada")}

    fleet.wait(5 * MINUTE)

    assert {user: running(own) for user, own in jobs.items()} == {"root": 4, "student1": 1, "student2": 1, "ada": 2}
    assert len(fleet.bought) == 8


def test_no_larger_worker_is_bought_than_the_limit_pays_for(new_fleet):
    one, four = flavor("one", 1, 2, price=1), flavor("four", 4, 8, price=3.5)
    fleet = new_fleet(one, four, fewer_workers=1, users={"ada": {"max_cost_per_hour": 3}})
    jobs = [fleet.submit(cpus=1, user="ada") for _ in range(8)]

    fleet.wait(5 * MINUTE)

    assert (fleet.bought, running(jobs)) == (["one"] * 3, 3)


def test_a_job_that_could_never_be_afforded_says_so_and_holds_up_no_other(new_fleet):
    fleet = new_fleet(SMALL, LARGE, users={"ada": TWO_WORKERS})
    large, wide, small = fleet.submit(cpus=16, user="ada"), fleet.submit(nodes=3, user="ada"), fleet.submit(user="ada")

    fleet.until(lambda: small.runs)

    assert fleet.bought == ["small"]
    assert f"by itself it costs {LARGE.price:g} credits an hour" in fleet.why(large).detail
    assert f"by itself it costs {3 * SMALL.price:g} credits an hour" in fleet.why(wide).detail


def test_a_limited_batch_does_not_keep_alive_a_dear_worker_that_another_has_left(new_fleet):
    fleet = new_fleet(SMALL, LARGE, users={"ada": {"max_cost_per_hour": SMALL.price}})
    jobs = [fleet.submit(30, user="ada") for _ in range(30)]
    fleet.run_job(2 * MINUTE, cpus=16, user="bob")

    fleet.wait(5 * MINUTE)
    assert [machine.flavor.name for machine in fleet.world.machines] == ["small"]
    fleet.until(lambda: all(job.completed for job in jobs), within=30 * MINUTE)


@pytest.mark.parametrize("obstacle", ["limit", "sold out", "never starts"])
def test_a_job_that_cannot_start_takes_nothing_from_its_users_other_jobs(new_fleet, obstacle):
    fleet = new_fleet(SMALL, LARGE, users={"ada": {"max_cost_per_hour": LARGE.price}}, running=False)
    stuck, small = fleet.submit(cpus=16, user="ada"), fleet.submit(user="ada")
    if obstacle == "limit":
        fleet.rules = rules(**PLAIN, users=fleet.rules.policy.users, max_cost_per_hour=20)
    elif obstacle == "sold out":
        fleet.cloud.refused.add("large")
    else:
        fleet.world.masked.add(stuck.spec.id)
    fleet.run_controller()

    fleet.until(lambda: small.runs, within=15 * MINUTE)


def test_jobs_that_the_scheduler_limits_take_nothing_from_others_of_their_account():
    one_at_a_time = (JobLimit("MaxJobs=1 for ada", 1),)
    jobs = [*(waiting_job(needs(4), user="ada", account="lab", limits=one_at_a_time) for _ in range(3))]
    jobs += [waiting_job(needs(4), user="bob", account="lab") for _ in range(2)]

    planned = plan_for(snapshot(jobs, flavors=[SMALL], holds_jobs=True), rules(accounts={"lab": TWO_WORKERS}))

    assert [verdict_of(planned, each.id).reason for each in jobs] == [
        *(JobReason.LAUNCHING, JobReason.BLOCKED, JobReason.BLOCKED),
        *(JobReason.LAUNCHING, JobReason.SPENDING_LIMIT),
    ]
    assert [action.subjects for action in planned.actions_of(HoldJobs)] == [[jobs[-1].id]]


def test_a_held_job_keeps_its_turn_before_later_ones(new_fleet):
    fleet = new_fleet(SMALL, LARGE, users={"ada": {"max_cost_per_hour": LARGE.price}}, idle_timeout=0)
    fleet.run_job(10 * MINUTE, user="ada")
    large, later = fleet.submit(MINUTE, cpus=16, user="ada"), []
    for _ in range(5):
        fleet.wait(3 * MINUTE)
        later.append(fleet.submit(10 * MINUTE, user="ada"))

    fleet.until(lambda: all(each.runs for each in later))

    assert large.ended_at <= min(each.started_at for each in later)


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("after", [25, 2 * MINUTE], ids=["while it boots", "once it runs"])
def test_a_limited_job_is_not_released_onto_anothers_worker_that_it_cannot_afford(new_fleet, nodes, after):
    fleet = new_fleet(SMALL, LARGE, users={"ada": {"max_cost_per_hour": nodes * SMALL.price}})
    others = [fleet.submit(cpus=12, user="bob") for _ in range(nodes)]
    fleet.wait(after)
    limited = fleet.submit(nodes=nodes, user="ada")
    fleet.world.set_job(limited, marked=after > MINUTE, held=after > MINUTE)

    fleet.until(lambda: limited.runs)
    fleet.wait(MINUTE)

    assert [node.machine.flavor for node in limited.nodes] == [SMALL] * nodes
    assert fleet.bought == ["large"] * nodes + ["small"] * nodes
    assert not any(node.drain for each in others for node in each.nodes)


def test_a_refused_job_does_not_reopen_a_dear_worker_that_it_cannot_afford(new_fleet):
    fleet = new_fleet(SMALL, GPU, users={"ada": TWO_WORKERS}, max_workers=1, drain_oversized="special")
    fleet.run_job(cpus=1, gpus=1, user="bob")

    limited = fleet.submit(user="ada")
    fleet.wait(10 * MINUTE)

    assert (limited.runs, fleet.logged(Event.WORKER_RESUMED)) == (0, [])


def test_a_users_spent_budget_ends_no_job_and_starts_none_until_the_next_day(new_fleet):
    fleet = new_fleet(users={"ada": FIVE_MINUTES}, max_workers=1)
    jobs = [fleet.submit(2 * MINUTE, user="ada") for _ in range(5)]

    fleet.wait(15 * MINUTE)
    assert ([job.completed for job in jobs], fleet.workers) == ([True] * 3 + [False] * 2, [])
    assert "the user ada has spent `policy.users.ada.budget_per_day`" in fleet.why(jobs[-1]).detail
    fleet.run_job(MINUTE, user="bob")

    fleet.suspend_controller(DAY - HOUR)
    fleet.until(lambda: all(job.completed for job in jobs), within=HOUR)
    assert jobs[3].started_at > DAY


def test_a_job_that_waits_for_another_is_held_before_it_comes_free(new_fleet):
    fleet = new_fleet(users={"ada": FIVE_MINUTES})
    first, dependent = fleet.run_job(7 * MINUTE, user="ada"), fleet.submit(user="ada")
    fleet.world.holds[dependent.spec.id] = Hold.DEPENDENCY
    fleet.until(lambda: first.completed)

    del fleet.world.holds[dependent.spec.id]
    fleet.world.changed()
    fleet.until(lambda: fleet.is_empty)

    assert (dependent.runs, fleet.why(dependent).reason) == (0, JobReason.SPENDING_LIMIT)


@pytest.mark.parametrize("limits", [{}, {"ada": {"max_cost_per_hour": 100}}])
def test_only_our_holds_are_released_after_a_lost_journal_and_a_change_of_the_limit(new_fleet, limits):
    fleet = new_fleet(users={"ada": TWO_WORKERS})
    *jobs, own = (fleet.submit(user="ada") for _ in range(5))
    fleet.world.holds[own.spec.id] = Hold.HELD
    fleet.wait(2 * MINUTE)
    assert [job.held for job in (*jobs, own)] == [False, False, True, True, False]

    fleet.kill_controller()
    fleet.journal.state, fleet.rules = type(fleet.journal.state)(), rules(**PLAIN, users=limits)
    fleet.run_controller()
    fleet.until(lambda: running(jobs) == 4)

    assert (own.runs, fleet.why(own).reason) == (0, JobReason.HELD)
    assert fleet.logged(Event.JOBS_RELEASED, jobs=[job.spec.id for job in jobs[2:]], count=2)


def test_holds_stay_through_an_outage_of_the_cloud_and_go_with_their_limit_even_then(new_fleet):
    fleet = new_fleet(users={"ada": TWO_WORKERS})
    jobs = [fleet.submit(user="ada") for _ in range(3)]
    fleet.wait(2 * MINUTE)
    fleet.calls.fail("provider.observe", Unavailable("The cloud is down."))

    fleet.restart_controller()
    fleet.wait(5 * MINUTE)
    assert jobs[2].held

    fleet.rules = rules(**PLAIN)
    fleet.restart_controller()
    fleet.until(lambda: not jobs[2].held, within=10)


def test_holds_stay_while_no_worker_can_be_had(new_fleet):
    fleet = new_fleet(users={"ada": TWO_WORKERS})
    fleet.cloud.refused.add("small")
    jobs = [fleet.submit(user="ada") for _ in range(3)]

    fleet.wait(10 * MINUTE)

    assert ([job.held for job in jobs], fleet.logged(Event.JOBS_RELEASED)) == ([False, False, True], [])


def test_jobs_are_held_while_the_fleets_budget_is_spent(new_fleet):
    fleet = new_fleet(users={"ada": TWO_WORKERS}, budget_per_day=0)
    jobs = [fleet.submit(user="ada") for _ in range(3)]

    fleet.wait(MINUTE)

    assert [(job.held, fleet.why(job).reason) for job in jobs[1:]] == [
        (False, JobReason.BUDGET),
        (True, JobReason.SPENDING_LIMIT),
    ]


def test_a_mark_without_a_hold_is_completed_or_removed(new_fleet):
    fleet = new_fleet(users={"ada": TWO_WORKERS})
    within, _, beyond = (fleet.submit(user="ada") for _ in range(3))
    fleet.wait(10)

    for job in (within, beyond):
        fleet.world.set_job(job, marked=True, held=False)
    fleet.wait(15)

    assert [(job.marked, job.held) for job in (within, beyond)] == [(False, False), (True, True)]


def test_jobs_are_held_at_a_bounded_rate_and_not_during_a_pause(new_fleet):
    fleet = new_fleet(users={"ada": {"budget_per_day": 0}})
    fleet.have(RequestKind.PAUSE)
    jobs = [fleet.submit(user="ada") for _ in range(10 * JOBS_AT_ONCE)]
    fleet.wait(MINUTE)
    assert not any(job.held for job in jobs)

    fleet.have(RequestKind.UNPAUSE)
    fleet.wait(6)
    assert 0 < sum(job.held for job in jobs) <= 3 * JOBS_AT_ONCE
    fleet.until(lambda: all(job.held for job in jobs), within=MINUTE)
    assert sum(each["count"] for each in fleet.logged(Event.JOBS_HELD)) == len(jobs)


@pytest.mark.parametrize(("interactive", "reason"), [(False, JobReason.FORECAST), (True, JobReason.WORKER_COMING)])
def test_an_interactive_job_does_not_wait_for_a_forecast(new_fleet, interactive, reason):
    fleet = new_fleet(forecast=True, patience=10 * MINUTE)
    fleet.run_job(4 * MINUTE)

    job = fleet.submit(interactive=interactive)
    fleet.wait(10)

    assert fleet.why(job).reason is reason


@pytest.fixture
def cheap_and_dear(new_two_pools):
    """The cheap pool holds two workers, and ada can afford two of the dear one beside them."""
    fleet = new_two_pools()
    fleet.own.flavors, fleet.overflow.flavors = [replace(SMALL, price=1)], [replace(SMALL, price=10)]
    fleet.rules = rules(users={"ada": {"max_cost_per_hour": 25}}, max_workers=20)
    return fleet


def test_no_worker_is_bought_for_a_job_of_several_nodes_that_could_not_afford_it(cheap_and_dear):
    fleet = cheap_and_dear
    jobs = [fleet.submit(5 * MINUTE, nodes=2, user="ada") for _ in range(10)]

    fleet.wait(4 * MINUTE)

    assert len(fleet.bought) <= 6
    fleet.until(lambda: all(job.completed for job in jobs), within=2 * HOUR)


def test_a_new_worker_that_proves_too_dear_for_its_job_is_not_bought_again(cheap_and_dear):
    fleet = cheap_and_dear
    jobs = fleet.run_jobs(3, 30 * MINUTE, user="ada")

    jobs += [fleet.submit(30 * MINUTE, user="ada") for _ in range(3)]
    fleet.wait(20 * MINUTE)

    assert len(fleet.bought) <= len(jobs)
    fleet.until(lambda: all(job.completed for job in jobs), within=2 * HOUR)


def test_why_promises_no_day_on_which_a_budget_of_nothing_is_renewed(new_fleet):
    fleet = new_fleet(users={"ada": {"budget_per_day": 0}})
    barred = fleet.submit(user="ada")

    fleet.wait(MINUTE)

    assert "waits until the budget is raised" in fleet.why(barred).detail
