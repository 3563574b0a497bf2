"""`simulate --flavors` is given what `flavors --json` has printed."""

import json
from pathlib import Path

import pytest

from adapters.cli.views.flavors import of_flavors
from adapters.replay.inputs import read_flavors
from adapters.service.prices import offerings_of
from adapters.simulation import replay
from adapters.storage.journal import SqliteJournal
from controller.model.cloud import Flavor, Market
from controller.model.resources import Resources
from controller.policy import Policy
from controller.state.records import NodeTemplate, PoolState, State
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper

SMALL = {"cpus": 4, "ram_gib": 8, "price": 10}
LARGE = {"cpus": 16, "ram_gib": 64, "price": 50}


def provider(program="cloud", **flavors):
    Path(program).write_text("""#!/bin/sh\necho '{"workers": []}'\n""")
    Path(program).chmod(0o755)
    return {"kind": "command", "program": program, "flavors": flavors}


def save_listing(encoding="utf-8"):
    listed = fleetkeeper("flavors", "--json")
    assert listed.status == 0, listed.err
    Path("listed.json").write_text(listed.out, encoding=encoding)
    return listed.json


def simulate(*options, mem_mib=1000, flavors=("--flavors", "listed.json")):
    Path("jobs.csv").write_text(f"id,submit_s,runtime_s,cpus,mem_mib\n1,0,100,4,{mem_mib}")
    return fleetkeeper("simulate", "jobs.csv", *flavors, "--json", "--events", "events.jsonl", *options)


def elsewhere(*options, **job):
    return simulate("--config", "/dev/null", *options, **job)


def bought():
    events = map(json.loads, Path("events.jsonl").read_text().splitlines())
    return [event["flavor"] for event in events if event["event"] == "worker_requested"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_portals_listing_gives_the_result_that_the_portal_gives(settings_file, portal, tmp_path, encoding):
    settings_file(provider=portal.settings(tmp_path / "password.json"))
    save_listing(encoding)
    assert simulate().json == simulate(flavors=()).json


@pytest.mark.parametrize("flavors", [("--flavors", "listed.json"), ()], ids=["listed", "fetched"])
def test_a_job_gets_all_the_memory_that_is_listed_and_no_more(state, settings_file, monkeypatch, flavors):
    monkeypatch.setattr(replay, "GIVE_UP_AFTER", 600)
    settings_file(provider=provider(small=SMALL), policy={"usable_memory": {"share": 0.5, "minus_mib": 100}})
    learnt = PoolState(node_templates={"small": NodeTemplate(Resources(4, 6000))})
    SqliteJournal(state, Logged()).save(State(pools={"default": learnt}))
    assert save_listing()[0]["size"]["mem_mib"] == 6000

    assert simulate(mem_mib=6000, flavors=flavors).json["modes"][0]["never_ran"] == []
    assert "No job can run" in simulate(mem_mib=6001, flavors=flavors).err


def test_a_denied_flavor_stays_denied_away_from_the_settings(settings_file):
    settings_file(provider=provider(**{"small [old]": SMALL, "large": LARGE}), policy={"denied_flavors": ["small*"]})
    save_listing()
    assert (elsewhere().status, bought()) == (0, ["large"])


def test_the_unit_comes_along_and_another_in_the_policy_is_noted(settings_file):
    settings_file(provider=provider(small=SMALL), policy={"currency": "EUR"})
    save_listing()
    assert elsewhere().json["unit"] == "EUR"
    settings_file(policy={"currency": "USD"})
    assert "prices are in EUR. They count as USD" in simulate().err


def test_a_flavor_without_a_price_has_an_unknown_cost(settings_file):
    settings_file(provider=provider(small=SMALL | {"price": None}))
    save_listing()
    assert (elsewhere().json["modes"][0]["cost"], bought()) == (None, ["small"])


def test_among_pools_a_flavor_without_a_price_is_bought_only_once_it_has_one(settings_file):
    own, spill = provider("own", small=SMALL | {"price": None}), provider("spill", large=LARGE)
    pools = {"own": {"provider": own}, "spill": {"provider": spill}}
    Path("fleetkeeper.yaml").write_text(json.dumps({"state_dir": "state", "pools": pools}))
    save_listing()

    outcome = elsewhere()

    assert {pool["name"]: pool["launched"] for pool in outcome.json["modes"][0]["pools"]} == {"own": 0, "spill": 1}
    assert "without a price are not bought: own/small" in outcome.err
    settings_file(policy={"flavors": {"own/*": {"price": 0}}})
    assert (simulate().json["modes"][0]["cost"], bought()) == (0, ["small"])


def test_gpu_types_markets_and_spot_prices_come_along(capsys):
    flavors = [
        Flavor("either", Resources(4, 7000), 8192, 2, spot_price=0.5),
        Flavor("gpu", Resources(8, 30000, 1, 500), 32768, 3, gpu_type="t4", market=Market.SPOT),
    ]
    of_flavors(offerings_of({"default": flavors}, Policy()), pools=False, unit="USD").show(as_json=True)
    Path("listed.json").write_text(capsys.readouterr().out)

    assert read_flavors(Path("listed.json"), {}).pools["default"].flavors == flavors
    assert elsewhere("--spot-life", "1d").json["modes"][0]["spot"]["share"] == 1


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda listed: [], "lists no flavors"),
        (lambda listed: [listed, listed], "2 flavors named small"),
        (lambda listed: [listed, listed | {"name": "b", "unit": "EUR"}], "has prices in EUR, credits"),
        (lambda listed: [listed | {"price": "1,5"}], 'flavor 1: price is "1,5"'),
        (lambda listed: [listed | {"size": {"cpus": 4}}], "flavor 1: size.mem_mib is missing"),
        (lambda listed: [listed | {"allowed": False}], '"allowed": false in the file'),
        (lambda listed: ["small"], "should be an object"),
    ],
)
def test_a_fault_in_a_listing_is_named(settings_file, edit, complaint):
    settings_file(provider=provider(small=SMALL))
    Path("listed.json").write_text(json.dumps(edit(save_listing()[0])))
    outcome = simulate()
    assert (outcome.status, complaint in outcome.err) == (2, True)
