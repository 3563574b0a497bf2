"""`simulate` on the pools `own` and `spill`, whose flavors are both named `small` and each hold one of five jobs."""

import json
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.support.terminal import fleetkeeper

SMALL = {"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 3600}
POLICY = {"mode": "speed", "flavors": {"own/*": {"price": 0}}}


@pytest.fixture(autouse=True)
def files(a_plain_shell):
    rows = (f"{job},0,7200,4,1000" for job in range(5))
    Path("jobs.csv").write_text("\n".join(["id,submit_s,runtime_s,cpus,mem_mib", *rows]))
    write_flavors()


def write_flavors(**keys):
    Path("flavors.json").write_text(
        json.dumps({"flavors": [SMALL | {"pool": "spill"}, SMALL | {"pool": "own"}]} | keys)
    )


def write_settings(policy=POLICY, **pools):
    Path("fleetkeeper.yaml").write_text(yaml.safe_dump({"policy": policy, "pools": pools}, sort_keys=False))


def listing(name, reply):
    """A pool whose program gives this reply."""
    Path(name).write_text(f"#!/bin/sh\necho '{json.dumps(reply)}'\n")
    Path(name).chmod(0o755)
    flavors = {"small": {"cpus": 4, "mem_mib": 8000, "price": 3600}}
    return {"provider": {"kind": "command", "program": name, "flavors": flavors}}


def simulate(*options, flavors=("--flavors", "flavors.json")):
    return fleetkeeper("simulate", "jobs.csv", *flavors, *options)


def launched(outcome):
    return {pool["name"]: pool["launched"] for pool in outcome.json["modes"][0]["pools"]}


def events(kind):
    return [each for each in map(json.loads, Path("events.jsonl").read_text().splitlines()) if each["event"] == kind]


def test_the_free_pool_fills_its_quota_and_the_figures_of_each_pool_match_the_events():
    write_flavors(quota_cpus={"own": 8})
    write_settings()

    (mode,) = simulate("--json", "--events", "events.jsonl").json["modes"]

    requested = {each["worker"]: each for each in events("worker_requested")}
    seconds = Counter()
    for deleted in events("worker_deleted"):
        seconds[requested[deleted["worker"]]["pool"]] += deleted["t"] - requested[deleted["worker"]]["t"]
    assert mode["pools"] == [
        {"name": "spill", "cost": seconds["spill"], "launched": 3, "worker_hours": seconds["spill"] / 3600},
        {"name": "own", "cost": 0, "launched": 2, "worker_hours": seconds["own"] / 3600},
    ]
    assert (mode["cost"], {each["flavor"] for each in requested.values()}) == (seconds["spill"], {"small"})
    assert "own 0.00 Mean wait" in simulate().words
    assert "Workers started 5 spill 3 own 2" in simulate().words


@pytest.mark.parametrize("limit", [{"max_workers": 1}, {"max_cost_per_hour": 4000}], ids=str)
def test_the_settings_give_a_files_pools_their_order_and_their_limits(limit):
    write_settings({"mode": "speed"}, own=limit, spill={})

    assert launched(simulate("--json")) == {"own": 1, "spill": 4}


def test_a_worker_of_a_pool_without_a_playbook_joins_as_soon_as_it_is_up():
    write_settings(own={"max_workers": 2, "configurator": {"kind": "none"}}, spill={})

    simulate("--events", "events.jsonl", "--boot-time", "30s", "--playbook-time", "5m")

    joined = {each["worker"]: each["t"] for each in events("worker_joined")}
    took = {(each["pool"], joined[each["worker"]] - each["t"]) for each in events("worker_requested")}
    assert {seconds for pool, seconds in took if pool == "own"} == {30}
    assert min(seconds for pool, seconds in took if pool == "spill") >= 330


def test_the_providers_give_their_flavors_and_their_quota_as_it_would_be_without_workers():
    present = [{"name": "w", "flavor": "small", "state": "active"}]
    own = listing("own", {"workers": present, "quota": {"workers": 9, "ram_mib": 17000}})
    write_settings(own=own, spill=listing("spill", {"workers": []}))

    outcome = simulate("--json", flavors=())

    assert (launched(outcome), outcome.json["modes"][0]["playbook_runs"]) == ({"own": 3, "spill": 2}, 0)


def test_it_refuses_to_leave_out_a_pool_that_cannot_be_read():
    write_settings(own=listing("own", {"workers": []}), spill=listing("spill", {"refused": "unavailable"}))

    outcome = simulate(flavors=())

    assert (outcome.status, "The pool spill cannot be read" in outcome.err) == (1, True)


def test_flavors_that_name_no_pool_are_those_of_the_settings_only_pool():
    write_flavors(flavors=[SMALL])
    write_settings(own={})

    (mode,) = simulate("--json", "--events", "events.jsonl").json["modes"]

    assert (mode["cost"], "pools" in mode, "pool" in events("worker_requested")[0]) == (0, False, False)


def test_it_says_so_if_the_file_has_no_flavor_for_a_pool_of_the_settings():
    write_flavors(flavors=[SMALL])
    write_settings(own={}, spill={})

    assert "has the `pool` own or spill" in simulate().err


def test_it_names_a_flavor_that_is_not_bought_for_want_of_a_price():
    write_flavors(flavors=[SMALL | {"pool": "spill"}, SMALL | {"pool": "own", "credits_per_hour": None}])

    outcome = simulate("--json")

    assert (launched(outcome), "are not bought: own/small" in outcome.err) == ({"spill": 5, "own": 0}, True)


@pytest.mark.parametrize("pool", [{"max_workers": "many"}, {"max_wrokers": 1}, "ec2"], ids=str)
def test_a_fault_in_a_pools_settings_is_named(pool):
    write_settings(own=pool)

    outcome = simulate()

    assert (outcome.status, "pools.own" in outcome.err) == (2, True)
