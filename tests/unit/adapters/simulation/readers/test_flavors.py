import json
from dataclasses import replace

import pytest

from adapters.simulation.readers.flavors import parse_flavors, site_of
from adapters.simulation.workload import Site
from controller.model.cloud import CloudView, Flavor
from controller.model.errors import Misconfigured
from controller.model.resources import Resources
from tests.support.builders import GPU, LARGE, SMALL, worker

PLAIN = {"name": "plain", "cpus": 4, "mem_mib": 7000}


def file_of(*flavors, **keys):
    return json.dumps({"flavors": flavors, **keys})


def test_every_key_reaches_the_flavor_and_three_are_enough():
    full = {"name": "full", "kind": "HighMem", "cpus": 8.0, "ram_gib": 16, "mem_mib": 15000, "gpus": 1, "tmp_mib": 9}

    site = parse_flavors(file_of(PLAIN, full | {"credits_per_hour": 2.5, "max_count": 3}, quota_cpus=64), "f.json")

    plain = Flavor("plain", Resources(4, 7000), 7000)
    assert site == Site([plain, Flavor("full", Resources(8, 15000, 1, 9), 16384, 2.5, 3, high_memory=True)], 64)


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

    site = site_of(CloudView((worker("w1", LARGE), worker("w2", GPU)), flavors))

    assert ([flavor.available for flavor in site.flavors], site.quota_cpus) == ([8, 1, 2], 32)


def test_a_provider_that_tells_no_room_sets_no_limit():
    assert site_of(CloudView((worker("w1"),), (SMALL, LARGE))) == Site([SMALL, LARGE])


def test_a_price_of_0_is_a_price():
    (flavor,) = parse_flavors(file_of(PLAIN | {"credits_per_hour": 0}), "f.json").flavors
    assert flavor.price == 0
