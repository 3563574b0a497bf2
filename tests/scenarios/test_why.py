"""What `why` says, held against what the simulated world then does."""

import random
import re
from datetime import datetime

import pytest

from adapters._shared.errors import Failure
from adapters.cli.views.why import explain
from adapters.storage.published_status import PublishedStatus
from controller.model.cluster import Hold
from controller.model.errors import OutcomeUnknown
from controller.model.requests import RequestKind
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import GPU, LARGE, SMALL

RUN = 10 * MINUTE


def why(fleet, subject):
    name = subject if isinstance(subject, str) else subject.spec.id
    (answer,) = explain(PublishedStatus.of(fleet.seen), name, fleet.clock(), "UTC", fleet.seen)
    return answer


def foretold(fleet, answer, key="expected_start"):
    """In the world's own time."""
    return datetime.fromisoformat(answer.fields[key]).timestamp() - fleet.world.site.epoch


def learn(fleet, runtime=RUN, **fields):
    jobs = [fleet.submit(runtime, **fields) for _ in range(3)]
    fleet.until(lambda: all(job.ended_at for job in jobs) and fleet.is_empty, within=3 * HOUR)


def test_a_job_behind_1800_others_is_told_so_and_when_it_will_start(new_fleet):
    fleet = new_fleet(LARGE, max_workers=10)
    learn(fleet, cpus=1)
    others = [fleet.submit(RUN, cpus=1) for _ in range(160 + 1800)]
    last = fleet.submit(RUN, cpus=1)
    fleet.until(lambda: sum(job.runs for job in others) == 160)
    fleet.wait(6)

    answer = why(fleet, last)

    assert "`policy.max_workers` (10)" in answer.lines[0]
    assert answer.lines[1] == "  1,800 waiting jobs are ahead of it."
    assert answer.lines[2].startswith("  It should start in about 1h59m")
    fleet.until(lambda: last.runs, within=3 * HOUR)
    assert foretold(fleet, answer) == pytest.approx(last.started_at, abs=2 * MINUTE)


def test_a_job_that_gets_a_new_worker_starts_when_it_was_told(fleet):
    learn(fleet)
    job = fleet.submit()
    fleet.wait(10)

    answer = why(fleet, job)

    fleet.until(lambda: job.runs)
    assert (answer.fields["reason"], answer.fields["jobs_ahead"]) == ("worker_coming", 0)
    assert foretold(fleet, answer) == pytest.approx(job.started_at, abs=10)


def test_no_start_is_told_for_a_worker_whose_order_got_no_reply(fleet):
    fleet.calls.fail("provider.launch", OutcomeUnknown("The reply was lost."), times=1)
    job = fleet.submit()
    fleet.wait(8)

    answer = why(fleet, job)

    assert fleet.is_empty
    assert "has not confirmed" in answer.lines[0]
    assert answer.fields["expected_start"] is None


def test_without_run_times_only_a_latest_start_is_given_and_it_holds(new_fleet):
    fleet = new_fleet(max_workers=2)
    *_, last = [fleet.submit(RUN, time_limit_s=2 * RUN) for _ in range(9)]
    fleet.wait(2 * MINUTE)

    answer = why(fleet, last)

    fleet.until(lambda: last.runs, within=HOUR)
    assert answer.fields["expected_start"] is None
    assert last.started_at <= foretold(fleet, answer, "latest_start") <= 2 * last.started_at


def test_without_run_times_or_time_limits_no_start_is_made_up(new_fleet):
    fleet = new_fleet(max_workers=1)
    *_, last = [fleet.submit(RUN) for _ in range(3)]
    fleet.wait(2 * MINUTE)

    assert why(fleet, last).lines[1:] == ["  1 waiting job is ahead of it.", "  It has no expected start yet."]


def test_no_start_is_promised_beyond_the_end_of_the_budget(new_fleet):
    fleet = new_fleet(max_workers=1, budget_per_day=2 * SMALL.price, budget_action="drain")
    learn(fleet)
    first, second, *_, last = [fleet.submit(RUN) for _ in range(20)]
    fleet.until(lambda: first.runs)
    fleet.wait(6)

    assert why(fleet, second).fields["expected_start"]
    assert why(fleet, last).fields["expected_start"] is None
    fleet.wait(4 * HOUR)
    assert second.runs and not last.runs


def test_jobs_that_cannot_start_are_not_counted_as_ahead(new_fleet):
    fleet = new_fleet(max_workers=1, users={"broke": {"budget_per_day": 0}})
    fleet.run_job(RUN)
    fleet.world.holds[fleet.submit().spec.id] = Hold.HELD
    fleet.submit(cpus=999)
    fleet.submit(user="broke")
    rival, job = fleet.submit(RUN), fleet.submit()
    fleet.wait(20)

    assert why(fleet, job).fields["jobs_ahead"] == 1
    fleet.until(lambda: job.runs, within=HOUR)
    assert [each for each in fleet.world.jobs.values() if each.runs][1:] == [rival, job]


def test_a_job_that_has_to_gather_is_told_of_the_limit_that_outlasts_that(new_fleet):
    fleet = new_fleet(max_workers=1, launch_delay=10 * MINUTE)
    fleet.run_job(5 * HOUR, time_limit_s=5 * HOUR)
    job = fleet.submit()
    fleet.wait(MINUTE)

    answer = why(fleet, job)

    fleet.until(lambda: job.runs, within=6 * HOUR)
    assert answer.fields["setting"] == "policy.max_workers"
    assert foretold(fleet, answer, "latest_start") == pytest.approx(job.started_at, abs=MINUTE)


def test_jobs_on_other_flavors_take_nothing_of_one_flavors_limit(new_fleet):
    fleet = new_fleet(SMALL, GPU, flavors={"gpu": {"max_workers": 1}})
    learn(fleet, gpus=2, name="train")
    fleet.run_jobs(6, 5 * HOUR)
    fleet.run_job(RUN, gpus=2, name="train")
    job = fleet.submit(RUN, gpus=2, name="train")
    fleet.wait(6)

    answer = why(fleet, job)

    fleet.until(lambda: job.runs, within=HOUR)
    assert foretold(fleet, answer) == pytest.approx(job.started_at, abs=MINUTE)


def test_small_workers_that_fill_the_limit_are_not_taken_for_large_ones(new_fleet):
    fleet = new_fleet(SMALL, LARGE, max_workers=2)
    learn(fleet)
    fleet.run_job(RUN), fleet.run_job(RUN)
    *_, last = [fleet.submit(RUN) for _ in range(20)]
    fleet.wait(6)

    answer = why(fleet, last)

    fleet.until(lambda: last.runs, within=3 * HOUR)
    assert foretold(fleet, answer) == pytest.approx(last.started_at, abs=2 * MINUTE)


def test_jobs_of_more_nodes_than_the_limit_allows_take_no_turn(new_fleet):
    fleet = new_fleet(max_workers=2)
    learn(fleet)
    fleet.run_jobs(2, RUN)
    for _ in range(10):
        fleet.submit(RUN, nodes=5)
    job = fleet.submit(RUN)
    fleet.wait(6)

    answer = why(fleet, job)

    fleet.until(lambda: job.runs, within=HOUR)
    assert answer.fields["jobs_ahead"] == 0
    assert foretold(fleet, answer) == pytest.approx(job.started_at, abs=MINUTE)


def test_under_a_users_limit_only_that_users_jobs_are_ahead(new_fleet):
    fleet = new_fleet(users={"*": {"max_cost_per_hour": SMALL.price}})
    learn(fleet, user="ada")
    for _ in range(5):
        fleet.submit(RUN, user="bob")
    *_, last = [fleet.submit(RUN, user="ada") for _ in range(4)]
    fleet.wait(2 * MINUTE)

    answer = why(fleet, last)

    fleet.until(lambda: last.runs, within=HOUR)
    assert answer.fields["jobs_ahead"] == 2
    assert foretold(fleet, answer) == pytest.approx(last.started_at, abs=4 * MINUTE)


@pytest.mark.parametrize(
    ("key", "value", "needs"),
    [
        ("max_workers", 1, {}),
        ("max_cost_per_hour", SMALL.price, {}),
        ("max_memory_gib", 8, {}),
        ("max_launches_per_minute", 0.001, {}),
        ("budget_per_day", 0.01, {}),
        ("budget_per_month", 0.01, {}),
        ("launch_delay", 14 * MINUTE, {}),
        ("denied_flavors", ["gpu"], {"gpus": 1}),
        ("allowed_flavors", ["small"], {"gpus": 1}),
        ("gpu_flavors", "deny", {"gpus": 1}),
        ("users.ada.budget_per_day", 0, {"user": "ada"}),
        ("accounts.lab.max_cost_per_hour", 1, {"account": "lab"}),
    ],
)
def test_the_setting_that_is_named_is_the_one_whose_removal_starts_the_job(new_fleet, key, value, needs):
    for part in reversed(key.split(".")):
        value = {part: value}
    fleet = new_fleet(SMALL, GPU, **value)
    fleet.run_job(DAY)
    job = fleet.submit(**needs)
    fleet.wait(5 * MINUTE)

    answer = why(fleet, job)

    assert not job.runs
    assert answer.fields["setting"] == f"policy.{key}"
    assert f"`policy.{key}`" in answer.lines[0]
    fleet.edit_and_reload()
    fleet.until(lambda: job.runs, within=2 * MINUTE)


def test_a_job_that_has_ended_or_never_existed_gets_no_forecast(new_fleet):
    fleet = new_fleet(max_workers=1)
    done, *_ = [fleet.submit(MINUTE) for _ in range(9)]
    fleet.until(lambda: done.ended_at)
    fleet.wait(6)

    for name in (done.spec.id, "99", "9_1", "9+1"):
        with pytest.raises(Failure, match="no waiting or running job"):
            why(fleet, name)


def test_a_held_job_is_told_of_its_hold_and_not_of_a_pause(fleet):
    fleet.have(RequestKind.PAUSE)
    held, free = fleet.submit(), fleet.submit()
    fleet.world.holds[held.spec.id] = Hold.HELD
    fleet.wait(6)

    assert [why(fleet, job).fields["reason"] for job in (held, free)] == ["held", "paused"]


def test_a_full_worker_has_no_room_but_may_take_jobs_later(new_fleet):
    fleet = new_fleet(forecast=True, patience=10 * MINUTE, max_workers=1)
    learn(fleet, MINUTE)
    first, *_ = [fleet.submit(MINUTE) for _ in range(8)]
    fleet.until(lambda: first.runs)
    fleet.wait(6)

    (worker,) = fleet.workers

    assert why(fleet, worker).lines[0].endswith("It runs 1 job. As jobs end, it should take 7 further jobs.")


@pytest.mark.parametrize("seed", range(8))
def test_under_a_limit_all_answers_agree_with_a_random_queue(new_fleet, seed):
    chance = random.Random(seed)
    fleet = new_fleet(forecast=seed % 2, patience=chance.randint(0, 10) * MINUTE, max_workers=chance.randint(2, 6))
    cpus, kinds = chance.choice([1, 2, 4]), {name: chance.randint(3, 20) * MINUTE for name in ("align", "sort", "call")}
    for name, runtime in kinds.items():
        learn(fleet, runtime, name=name, cpus=cpus)
    names = chance.choices(list(kinds), k=240 // cpus)
    jobs = [fleet.submit(round(kinds[name] * chance.uniform(0.8, 1.2)), name=name, cpus=cpus) for name in names]
    fleet.wait(chance.randint(2, 20) * MINUTE)
    # The view must be that of the world, in which a job may have ended a second ago.
    fleet.until(
        lambda: {job.id for job in fleet.seen.snapshot.cluster.view.jobs} == {j.spec.id for j in jobs if not j.ended_at}
    )

    asked_at, waiting = fleet.now, [job for job in jobs if not job.runs]
    answers = {job: why(fleet, job) for job in chance.sample(waiting, 5)}
    for name, node in fleet.world.nodes.items():
        claimed = re.search(r"room for (\d+)", why(fleet, name).lines[0])
        assert (int(claimed[1]) if claimed else 0) <= node.free.cpus // cpus

    fleet.until(lambda: all(job.runs for job in answers), within=DAY)
    for job, answer in answers.items():
        # Within a second, the world starts jobs in the order of the queue.
        before = [other for other in waiting if other.runs and other.started_at < job.started_at]
        alongside = [other for other in waiting if other.started_at == job.started_at]
        assert len(before) <= answer.fields["jobs_ahead"] < len(before) + len(alongside)
        assert foretold(fleet, answer) == pytest.approx(
            job.started_at, abs=3 * MINUTE + (job.started_at - asked_at) / 10
        )
