"""`simulate` names each limit, budget and quota that kept jobs waiting. Each job fills a worker for an hour."""

import json
from pathlib import Path

import pytest

from tests.support.terminal import fleetkeeper

SMALL = {"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 10}


def simulate(*options, policy=None, quota=None, submits=(0, 0, 0)):
    rows = (f"{id},{at},3600,4,1000,ada" for id, at in enumerate(submits))
    Path("jobs.csv").write_text("\n".join(["id,submit_s,runtime_s,cpus,mem_mib,user", *rows]))
    Path("flavors.json").write_text(json.dumps({"flavors": [SMALL], "quota_cpus": quota}))
    Path("fleetkeeper.yaml").write_text(json.dumps({"policy": {"mode": "speed"} | (policy or {})}))
    return fleetkeeper("simulate", "jobs.csv", "--flavors", "flavors.json", *options)


def limits(**given):
    return simulate("--json", **given).json["modes"][0]["limits"]


@pytest.mark.parametrize(
    ("policy", "reason", "setting"),
    [
        ({"max_workers": 1}, "limit", "policy.max_workers"),
        ({"max_cost_per_hour": 10}, "limit", "policy.max_cost_per_hour"),
        ({"users": {"ada": {"max_cost_per_hour": 10}}}, "spending_limit", "policy.users.ada.max_cost_per_hour"),
    ],
)
def test_a_limit_is_named_by_its_key_with_the_jobs_that_it_held_back(policy, reason, setting):
    (limit,) = limits(policy=policy)

    assert limit == {"reason": reason, "setting": setting, "jobs": 2, "seconds": pytest.approx(7200, abs=600)}
    shown = simulate(policy=policy).words
    assert "Jobs held by a limit 2 Limits shaped these results" in shown
    assert f"speed {setting} held back 2 jobs, over 2h" in shown


def test_a_spent_budget_holds_a_job_back_until_the_next_day():
    (limit,) = limits(policy={"budget_per_day": 5}, submits=(0, 4 * 3600))
    assert (limit["reason"], limit["setting"], limit["jobs"]) == ("budget", "policy.budget_per_day", 1)
    assert limit["seconds"] == pytest.approx(20 * 3600, abs=60)


def test_a_quota_is_named_though_it_is_no_setting():
    assert [(each["reason"], each["setting"], each["jobs"]) for each in limits(quota=8)] == [("quota", None, 1)]
    assert "speed the cloud's quota held back 1 job, over" in simulate(quota=8).words


def test_a_limit_that_is_reached_but_delays_no_job_is_not_named():
    assert limits(policy={"max_workers": 3}, quota=12) == []
    assert "imit" not in simulate(policy={"max_workers": 3}, quota=12).out
