import json
from dataclasses import replace

import pytest

from adapters.simulation.readers.flavors import parse_flavors, pool_of
from adapters.simulation.workload import SimPool
from controller.model.cloud import CloudView, Flavor, Quota
from controller.model.errors import Misconfigured
from controller.model.resources import Resources
from tests.support.builders import GPU, LARGE, SMALL, worker

PLAIN = {"name": "plain", "cpus": 4, "mem_mib": 7000}


def file_of(*flavors, **keys):
    return json.dumps({"flavors": flavors, **keys})


def test_every_key_reaches_the_flavor_and_three_are_enough():
    full = {"name": "full", "kind": "HighMem", "cpus": 8.0, "ram_gib": 16, "mem_mib": 15000, "gpus": 1, "tmp_mib": 9}
    full |= {"credits_per_hour": 2.5, "spot_per_hour": 1, "max_count": 3}

    site = parse_flavors(file_of(PLAIN, full, quota_cpus=64), "f.json")

    plain = Flavor("plain", Resources(4, 7000), 7000)
    assert site == {
        "default": SimPool(
            [plain, Flavor("full", Resources(8, 15000, 1, 9), 16384, 2.5, 3, high_memory=True, spot_price=1)],
            Quota(cpus=64),
        )
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"flavors": [\n{},\n]}', "trailing comma at line 3"),
        ("[" * 100_000, "recursion limit"),
        ("[]", "should be an object"),
        (file_of(), "flavors is .* at least 1"),
        (file_of(PLAIN, PLAIN), "2 flavors named plain"),
        (file_of(PLAIN, quota=4), "Did you mean quota_cpus"),
        (file_of(PLAIN, {"name": "b", "cpus": 1}), "flavor 2: mem_mib is missing"),
        (file_of(PLAIN | {"credit_per_hour": 1}), "flavor 1: .* Did you mean credits_per_hour"),
        (file_of(PLAIN | {"spot_price": 1}), "flavor 1: .* Did you mean spot_per_hour"),
        (file_of(PLAIN | {"spot_per_hour": "40%"}), 'spot_per_hour is "40%"'),
        (file_of(PLAIN | {"cpus": 0}), "flavor 1: cpus is 0"),
        (file_of(PLAIN | {"cpus": 1.5}), "flavor 1: cpus is 1.5"),
        (file_of(PLAIN | {"mem_mib": "7.000"}), 'mem_mib is "7.000". It should be a number without quotes'),
        (file_of(PLAIN | {"credits_per_hour": -1}), "credits_per_hour is -1"),
        (file_of(PLAIN | {"credits_per_hour": float("nan")}), "credits_per_hour is NaN"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_named_with_its_place(text, complaint):
    with pytest.raises(Misconfigured, match=f"^f.json.*{complaint}"):
        parse_flavors(text, "f.json")


def test_the_room_that_todays_workers_take_is_free_in_a_simulation():
    flavors = replace(SMALL, available=2), replace(LARGE, available=0), replace(GPU, available=1)

    pool = pool_of(CloudView((worker("w1", LARGE), worker("w2", GPU)), flavors))

    assert ([flavor.available for flavor in pool.flavors], pool.quota) == ([8, 1, 2], Quota(cpus=32))


def test_a_provider_that_tells_no_room_sets_no_limit():
    assert pool_of(CloudView((worker("w1"),), (SMALL, LARGE))) == SimPool([SMALL, LARGE])


def test_a_stated_quota_gets_back_what_todays_workers_take_and_only_a_tighter_count_limits_a_flavor():
    flavors = replace(SMALL, available=2), replace(GPU, available=0)
    left = Quota(workers=2, cpus=100)

    pool = pool_of(CloudView((worker("w1"), worker("w2", GPU)), flavors, quota=left))

    assert pool.quota == Quota(workers=4, cpus=100 + SMALL.size.cpus + GPU.size.cpus)
    assert [flavor.available for flavor in pool.flavors] == [None, 1]


@pytest.mark.parametrize(
    ("pools", "quota", "words"),
    [
        (["own", None], None, "flavor 2: pool is missing"),
        (["own", "own"], None, "2 flavors named .* in the pool own"),
        (["a/b"], None, 'flavor 1: pool is "a/b"'),
        (["own", "spill"], 8, 'which pool it limits. Write it like "quota_cpus": {"own": 8}'),
        (["own", "spill"], {"onw": 8}, "the pool 'onw', which no flavor is in. The pools are own, spill"),
        (["own", "spill"], {"own": "8"}, "without quotes"),
    ],
)
def test_a_fault_in_the_files_pools_is_named(pools, quota, words):
    with pytest.raises(Misconfigured, match=words):
        parse_flavors(file_of(*(PLAIN | {"pool": pool} for pool in pools), quota_cpus=quota), "f.json")


def test_a_price_of_0_is_a_price():
    (flavor,) = parse_flavors(file_of(PLAIN | {"credits_per_hour": 0}), "f.json")["default"].flavors
    assert flavor.price == 0
