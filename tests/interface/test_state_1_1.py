"""Every release opens, whole, what release 1.1 stored. `state-1.1/write.py` describes the folder."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from adapters.ec2.prices import PriceFile
from adapters.ec2.settings import Ec2Settings
from adapters.settings.loading import load_settings
from adapters.storage.journal import RequestStore, SqliteJournal
from adapters.storage.publisher import read_published_status
from adapters.storage.schema import PUBLISHED_STATUS, STATE
from controller.model.note import Note
from controller.model.requests import RequestKind
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper

FOLDER = Path(__file__).with_name("state-1.1")
CALLS = (
    "status",
    "jobs --history",
    "report --since 2026-01-05 --until 2026-01-06",
    *(f"cost --since 2026-01-05 --until 2026-01-06 --by {split}" for split in ("user", "account", "job", "pool")),
)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "copy")


def shown(folder, call):
    return fleetkeeper(*call.split(), "--json", "--config", folder / "fleetkeeper.yaml").json


def lost(stored, present, path=""):
    """Yields the path of each stored value that is now missing or another. Keys may have been added."""
    if isinstance(stored, dict) and isinstance(present, dict):
        for key, value in stored.items():
            yield from lost(value, present[key], f"{path}.{key}") if key in present else [f"{path}.{key}"]
    elif isinstance(stored, list) and isinstance(present, list) and len(stored) == len(present):
        # A set is stored in any order.
        are_words = all(isinstance(each, str) for each in stored)
        for pair in zip(*(map(sorted, (stored, present)) if are_words else (stored, present)), strict=True):
            yield from lost(*pair, f"{path}[]")
    elif stored != (pytest.approx(present) if isinstance(present, float) else present):
        yield path


def test_a_controller_remembers_every_value_of_the_journal(folder):
    with closing(sqlite3.connect(folder / "state/journal.sqlite")) as journal:
        stored = {key: json.loads(value) for key, value in journal.execute("SELECT field, value FROM state")}
    logged = Logged()

    state = SqliteJournal(folder / "state", logged).load()

    assert (list(lost(stored, STATE.dump(state))), logged) == ([], [])
    assert (state.paused, state.pause.note, state.fleet.note) == (True, Note("bob", "Slurm"), Note("ada", "new kernel"))
    assert sum(record.removal.too_old for record in state.workers.values()) == 1


def test_an_open_request_is_still_open_and_an_answer_still_stands(folder):
    requests = RequestStore(folder / "state")

    assert [(each.kind, each.note.by) for each in requests.unanswered()] == [(RequestKind.RELOAD, "ada")]
    assert requests.answer_to("answered").ok


def test_what_was_published_is_read(folder):
    stored = json.loads((folder / "state/published.json").read_text())

    assert list(lost(stored, PUBLISHED_STATUS.dump(read_published_status(folder / "state")))) == []


@pytest.mark.parametrize("call", CALLS)
def test_the_commands_show_what_release_1_1_showed(folder, call):
    expected = json.loads((folder / "expected.json").read_text())

    present = shown(folder, call)

    assert list(lost(expected[call], present)) == []
    if call.startswith("cost"):
        assert present["total"] == pytest.approx(expected["the cloud's bill"], rel=0.02)


def test_the_settings_and_the_prices_of_ec2_are_read(folder):
    settings = load_settings(folder / "fleetkeeper.yaml")
    ec2 = Ec2Settings(
        cluster_id="genomics", region="eu-central-1", launch_template="worker", instance_types={"c6i.large": 1}
    )

    prices = PriceFile(folder / "state", ec2).load()

    assert (settings.pools["own"].max_workers, settings.policy.max_worker_age) == (2, 3600)
    assert (prices.on_demand, prices.spot["c6i.large"]) == ({"c6i.large": 0.097}, {"eu-central-1a": 0.04})
    assert prices.zones == {"subnet-0a1b2c3d": "eu-central-1a"}
