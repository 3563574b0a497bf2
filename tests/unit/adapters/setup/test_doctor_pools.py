from dataclasses import replace

import pytest

from adapters.storage.journal import SqliteJournal
from adapters.storage.lock import hold_folder
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.state.records import PoolState, State
from tests.support.builders import record
from tests.support.terminal import fleetkeeper

EMPTY = """echo '{"workers": []}'"""


@pytest.fixture
def pool(programs):
    def build(name, script=EMPTY, **price):
        flavors = {"small": {"cpus": 4, "ram_gib": 8, **price}}
        return {"provider": {"kind": "command", "program": str(programs(name, script) / name), "flavors": flavors}}

    return build


@pytest.fixture
def doctor(settings_file):
    def findings(check, pools, **sections):
        settings_file(pools=pools, provider=None, configurator=None, **sections)
        found = fleetkeeper("doctor", "--json").json["findings"]
        return [f"{each['grade']}: {each['detail']}" for each in found if each["check"].startswith(check)]

    return findings


def test_each_pool_is_checked_and_named_although_one_is_down(doctor, pool):
    pools = {"own": pool("own", "exit 1", price=0), "overflow": pool("overflow", price=1)}

    verdicts = {tuple(finding.split(": ")[:2]) for finding in doctor("command", pools)}

    assert verdicts >= {("failed", "Pool own"), ("ok", "Pool overflow")}
    assert ("failed", "Pool overflow") not in verdicts


def test_a_flavor_without_a_price_is_named_with_its_pool(doctor, pool):
    pools = {"own": pool("own"), "overflow": pool("overflow", price=1)}

    assert doctor("policy_prices", pools) == [
        "failed: With several pools, flavors without a price are not bought: own/small."
    ]
    assert doctor("policy_prices", pools, policy={"flavors": {"own/*": {"price": 0}}}) == []


def test_a_dropped_pool_with_workers_is_found_before_the_restart_and_a_renamed_one_is_not(doctor, pool, tmp_path):
    worker = replace(record("w1", "small", Phase.READY), offering=OfferingId("old", "small"))
    with hold_folder(tmp_path / "state", "a test") as lock:
        journal = SqliteJournal(tmp_path / "state", print, lock)
        journal.load()
        journal.save(State(pools={"old": PoolState(workers={"w1": worker})}))
    lists_it = """echo '{"workers": [{"name": "w1", "flavor": "small", "state": "active"}]}'"""

    assert doctor("dropped_pool", {"new": pool("new")}) == [
        "failed: The settings no longer have the pool old, so nothing deletes w1."
    ]
    assert doctor("dropped_pool", {"new": pool("new", lists_it)}) == []


def test_a_pattern_with_a_mistyped_pool_is_named(doctor, pool):
    pools = {"own": pool("own", price=0), "overflow": pool("overflow", price=1)}

    found = doctor("policy_pools", pools, policy={"denied_flavors": ["overflw/*", "overflow/gpu*", "*/large"]})

    assert found == ["failed: The pattern overflw/* in the policy names no pool."]
