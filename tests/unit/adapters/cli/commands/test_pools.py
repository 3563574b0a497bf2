"""The commands with two pools that both have a flavor `large`: `own` is the stand-in portal, `spill` a program."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from adapters.cli import autoscaling
from adapters.storage.journal import SqliteJournal
from adapters.storage.publisher import read_published_status
from controller.state.records import PoolState, State
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper

PROGRAM = """#!/bin/sh
cd "$(dirname "$0")"
[ "$1" = list ] || cat > "$1.request"
cat "$1.reply"
"""
LOCKED_OUT = {"refused": "locked_out", "message": "The key has expired."}
DOWN = {"refused": "unavailable", "message": "It is down."}


class TwoPools:
    def __init__(self, site):
        self.site, self.file = site, Path("fleetkeeper.yaml")
        Path("spill").write_text(PROGRAM)
        Path("spill").chmod(0o755)
        self.reply("list", {"workers": [{"name": "s1", "flavor": "large", "state": "booting"}]})
        flavors = {"large": {"cpus": 2, "ram_gib": 4, "price": 500}, "huge": {"cpus": 900, "ram_gib": 900, "price": 7}}
        self.spill = {"provider": {"kind": "command", "program": "spill", "flavors": flavors, "poll_interval": 0.03}}
        self.settings = yaml.safe_load(self.file.read_text())
        self.own = {key: self.settings.pop(key) for key in ("provider", "configurator")}
        self.pools = {"own": self.own, "spill": self.spill}
        self.save()

    def save(self):
        self.file.write_text(yaml.safe_dump(self.settings | {"pools": self.pools}, sort_keys=False))

    def reply(self, verb, reply):
        Path("reply").write_text(json.dumps(reply))
        Path("reply").replace(f"{verb}.reply")

    def until(self, pool, condition):
        self.site.until(lambda: (pool, condition) in self.conditions().items())

    def conditions(self):
        return {pool.name: pool.condition for pool in read_published_status(self.site.state).pools}


@pytest.fixture
def two(site):
    return TwoPools(site)


def test_status_has_a_line_for_each_pool(two):
    two.site.worker(running="7")
    with two.site.controller():
        two.site.until(lambda: "1 ready" in fleetkeeper("status").words)
        shown, fields = fleetkeeper("status").words, fleetkeeper("status", "--json").json

    price = fields["cost_per_hour"] - 500
    assert f"Pools own fine 1 worker {price:g} credits per hour spill fine 1 worker 500 credits per hour" in shown
    assert "Fleet RUNNING Controller" in shown
    assert fields["pools"] == [
        {"name": "own", "condition": "fine", "workers": {"ready": 1}, "cost_per_hour": price},
        {"name": "spill", "condition": "fine", "workers": {"booting": 1}, "cost_per_hour": 500},
    ]


@pytest.mark.parametrize(("reply", "condition"), [(LOCKED_OUT, "locked_out"), (DOWN, "unreadable")])
def test_one_pools_trouble_is_named_and_the_fleet_still_runs_jobs(two, reply, condition):
    with two.site.controller():
        two.reply("list", reply)
        two.until("spill", condition)
        status, health = fleetkeeper("status"), fleetkeeper("health", "--json")

        assert f"RUNNING, but spill is {condition.replace('_', ' ')} " in status.words
        assert "own read" in status.words
        assert fleetkeeper("status", "--json").json["can_run_jobs"]
        assert (health.status, health.json["can_run_jobs"]) == (0, True)
        assert [problem["pool"] for problem in health.json["problems"]] == ["spill"]
        assert fleetkeeper("start", "--wait", "--timeout", "20s").status == 0
        assert "The pool spill cannot be read" in fleetkeeper("workers", "list").err
        assert "spill/large, 500 credits per hour Pool spill: " in fleetkeeper("why", "s1").words


def test_new_jobs_may_not_run_if_the_only_sound_pool_may_launch_nothing(two):
    two.own["max_workers"] = 0
    two.save()
    with two.site.controller():
        two.reply("list", DOWN)
        two.until("spill", "unreadable")

        assert "RUNNING, but new jobs may not run" in fleetkeeper("status").words
        assert not fleetkeeper("health", "--json").json["can_run_jobs"]


def test_a_pool_that_refuses_a_launch_is_shown_so(two):
    two.reply("launch", {"refused": "no_capacity"})
    two.site.submit("7", cpus=800)
    with two.site.controller():
        two.until("spill", "refused")

        assert two.conditions()["own"] == "fine"


def test_a_dropped_pool_keeps_its_line_and_its_workers_their_pool(two):
    with two.site.controller():
        pass
    del two.pools["spill"]
    two.save()

    assert "spill dropped 1 worker 500 credits per hour" in fleetkeeper("plan").words
    assert "spill/large: s1 booting" in fleetkeeper("workers", "list").words


def test_plan_names_the_pool_of_each_launch_and_worker(two):
    two.site.submit("7", cpus=800)

    shown, fields = fleetkeeper("plan").words, fleetkeeper("plan", "--json").json

    assert "launch 1 x spill/huge" in shown
    assert fields["launch"] == [{"pool": "spill", "flavor": "huge", "count": 1}]
    assert [(row["pool"], row["flavor"]) for row in fields["nodes"]] == [("spill", "large"), ("spill", "huge")]


def test_plan_and_why_name_the_pool_that_cannot_be_read(two):
    two.reply("list", DOWN)
    two.site.submit("7", cpus=800)
    two.site.submit("8")

    plan = fleetkeeper("plan")

    assert (plan.status, "launch 1 x own/" in plan.words, "spill unreadable" in plan.words) == (0, True, True)
    assert "Pool spill: " in fleetkeeper("why", "7").out
    assert "Pool spill: " not in fleetkeeper("why", "8").out


def test_a_narrow_table_groups_the_workers_by_pool_and_flavor(two, monkeypatch):
    monkeypatch.setenv("COLUMNS", "45")

    assert "spill/large: s1 booting" in fleetkeeper("workers", "list").words


def test_flavors_tells_a_missing_price_from_a_denial(two):
    del two.spill["provider"]["flavors"]["huge"]["price"]
    two.settings["policy"]["denied_flavors"] = ["spill/large"]
    two.save()

    rows = {tuple(line.split()[:2]): line for line in fleetkeeper("flavors").out.splitlines()}

    assert rows["spill", "huge"].endswith("no price")
    assert rows["spill", "large"].endswith("denied")
    assert not rows["own", "large"].endswith("denied")


def test_flavors_names_the_pool_that_is_missing_from_its_list(two):
    two.reply("list", DOWN)

    outcome = fleetkeeper("flavors", "--json")

    assert (outcome.status, {flavor["pool"] for flavor in outcome.json}) == (0, {"own"})
    assert "The pool spill cannot be read" in outcome.err


def test_the_old_menu_of_flavors_keeps_those_of_one_name_apart(two, monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_CONFIG", str(two.file))
    two.reply("launch", {"refused": "no_capacity"})

    outcome = fleetkeeper("-suc", typed="spill/large\n1\n", program=autoscaling.main)

    assert "own/large" in outcome.out
    assert json.loads(Path("launch.request").read_text())["flavor"] == "large"


def test_the_history_has_each_pools_boot_time(state):
    pool = PoolState(boot_seconds=60)
    SqliteJournal(state, Logged()).save(State(pools={"own": pool, "spill": replace(pool, boot_seconds=5)}))

    shown = fleetkeeper("jobs", "--history").words

    assert "A worker of own takes 1m to boot. A worker of spill takes 5s to boot." in shown


def test_a_lone_pool_is_not_shown_whatever_its_name_but_is_in_the_json(two):
    del two.pools["own"]
    two.save()

    for command in (["plan"], ["flavors"], ["workers", "list"], ["why", "s1"]):
        assert "spill" not in fleetkeeper(*command).out
        assert '"pool": "spill"' in fleetkeeper(*command, "--json").out
