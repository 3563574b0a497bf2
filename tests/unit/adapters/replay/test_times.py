"""`simulate` takes its boot and playbook times from the flags, the journal or the defaults, and says which."""

import json
from pathlib import Path

import pytest

from adapters.storage.journal import SqliteJournal
from controller.state.records import PoolState, State
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper

SMALL = {"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 1}


@pytest.fixture(autouse=True)
def files(state):
    Path("flavors.json").write_text(json.dumps({"flavors": [SMALL]}))
    Path("jobs.csv").write_text("id,submit_s,runtime_s,cpus,mem_mib\n1,0,100,4,1000")


def learn(**pools):
    learnt = {name: PoolState(boot_seconds=boot, join_seconds=join) for name, (boot, join) in pools.items()}
    SqliteJournal(Path("state"), Logged()).save(State(pools=learnt))


def simulate(*options):
    return fleetkeeper("simulate", "jobs.csv", "--flavors", "flavors.json", "--mode", "speed", *options)


def sources(outcome):
    return [outcome.json[step]["source"] for step in ("boot_time", "playbook_time")]


def wait(outcome):
    return outcome.json["modes"][0]["mean_wait_seconds"]


def test_a_job_waits_for_the_times_that_the_controller_has_learnt():
    learn(default=(299.6, 40))

    outcome = simulate("--json")

    assert wait(outcome) == 340
    assert outcome.json["boot_time"] == {"seconds": 300, "source": "learnt", "pool": "default"}
    assert "Boot time 5m, learnt by the controller Playbook time 40s, learnt by the controller" in simulate().words


def test_a_flag_replaces_only_its_own_time():
    learn(default=(300, 40))
    outcome = simulate("--json", "--boot-time", "1m")
    assert (wait(outcome), sources(outcome)) == (100, ["flag", "learnt"])
    assert "Boot time 1m, from --boot-time" in simulate("--boot-time", "1m").words


def test_a_time_that_is_not_learnt_yet_is_the_default():
    learn(default=(300, None))
    assert wait(simulate("--json")) == 390
    assert "Playbook time 1m30s, the default; --playbook-time sets it" in simulate().words


def test_without_settings_the_journal_of_this_machine_is_not_read(monkeypatch):
    learn(default=(300, 40))
    monkeypatch.setattr("adapters.settings.source.DEFAULT_STATE_DIR", Path("state").absolute())
    assert sources(simulate("--json", "--config", "/dev/null")) == ["default", "default"]


def test_a_journal_that_cannot_be_read_is_noted_and_stops_nothing():
    Path("state/journal.sqlite").symlink_to("journal.sqlite")
    outcome = simulate("--json")
    assert sources(outcome) == ["default", "default"]
    assert "What the controller has learnt is not used. Cannot read" in outcome.err


def test_pools_without_a_playbook_take_the_whole_time_of_the_slowest_that_is_simulated():
    pool = {"provider": {"kind": "none"}, "configurator": {"kind": "none"}}
    Path("fleetkeeper.yaml").write_text(json.dumps({"state_dir": "state", "pools": {"own": pool, "spill": pool}}))
    Path("flavors.json").write_text(json.dumps({"flavors": [SMALL | {"pool": "own"}, SMALL | {"pool": "spill"}]}))
    learn(own=(70, 0), spill=(60, 20), dropped=(900, 0))

    outcome = simulate("--json")

    assert (wait(outcome), outcome.json["playbook_time"]) == (80, None)
    assert simulate().words.endswith("Boot time 1m20s, learnt by the controller in spill, the slowest pool")
