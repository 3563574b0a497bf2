import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field
from typing_extensions import TypedDict

from adapters.storage.schema import ANSWER, PUBLISHED_STATUS, REQUEST, STATE, Codec
from controller.model.cloud import Market
from controller.state.worker_record import Condition, JoinStage, Override
from tests.interface import state_1_0 as stored

FORMAT_2 = Path(__file__).with_name("format-2.json")


def test_the_state_is_stored_under_the_keys_of_format_2():
    """The file is never edited, except to add a key: a renamed field keeps its key through an alias."""
    written = json.loads(FORMAT_2.read_text())

    assert STATE.dump(stored.STATE) == written
    assert STATE.load(written) == stored.STATE


def test_a_state_of_format_2_opens_without_the_keys_that_were_added_since():
    assert STATE.load(json.loads(FORMAT_2.with_name("format-2-first.json").read_text())) == stored.STATE


def test_purposes_and_generic_resources_are_stored():
    written = json.loads(FORMAT_2.read_text())
    pool = written["pools"]["default"]
    pool["workers"]["w1"]["joining"]["purpose"] = [1, 1, [["7", 0, 4], ["9_[1-5]", 1, 1]]]
    pool["pending_launches"][0]["purposes"] = [[1, 2, [["7", 0, 2]]], [1, 3, []]]
    pool["flavors"]["große"]["size"].append([["shard", 8]])

    loaded = STATE.load(written)

    assert loaded.workers["w1"].joining.purpose.tasks[1].job == "9_[1-5]"
    assert loaded.pools["default"].flavors["große"].size.amounts()["shard"] == 8
    assert STATE.dump(loaded) == written


def test_topologies_and_paused_kinds_are_stored():
    written = json.loads(FORMAT_2.read_text())
    (template,) = written["pools"]["default"]["node_templates"].values()
    template["topology"] = [2, 7, 2, False]
    written["stalls"]["8"] |= {"excluded": [["default", "große"]], "trials_left": 2, "jobs": ["8"]}

    loaded = STATE.load(written)

    assert [each.topology.threads for each in loaded.pools["default"].node_templates.values()] == [2]
    assert [each.flavor for each in loaded.stalls["8"].excluded] == ["große"]
    assert STATE.dump(loaded) == written


def test_requests_and_the_published_status_keep_the_keys_of_release_1_0():
    released = json.loads((stored.FOLDER / "state" / "published.json").read_text())
    released["nodes"][0] |= {"pool": "", "spot": False}
    released |= {"pools": [], "unit": None, "budgets": [], "limited": []}
    released |= {"stop_note": {"by": "", "reason": ""}, "pause": {"note": {"by": "", "reason": ""}, "until": None}}
    released["jobs"] = [verdict | {"setting": ""} for verdict in released["jobs"]]
    added = {"lasting": False, "blocks_jobs": False, "pool": ""}
    released["problems"] = [problem | added for problem in released["problems"]]

    assert json.loads(PUBLISHED_STATUS.to_json(stored.PUBLISHED)) == released
    assert list(REQUEST.dump(stored.OPEN_REQUEST)) == [
        "id",
        "ask",
        "workers",
        "flavor",
        "count",
        "force",
        "duration",
        "note",
    ]
    assert list(ANSWER.dump(stored.ANSWER)) == ["request", "ok", "message"]


@pytest.mark.parametrize(
    ("group", "key", "value"),
    [
        *(("joining", "stage", each) for each in JoinStage),
        *(("health", "condition", each) for each in Condition),
        *(("removal", "override", each) for each in Override),
        *((None, "market", each) for each in Market),
    ],
)
def test_every_member_of_a_stored_enum_is_in_the_schema(group, key, value):
    written = json.loads(FORMAT_2.read_text())
    pool = written["pools"]["default"]
    (pool["workers"]["w1"][group] if group else pool["flavors"]["große"])[key] = value.value

    assert STATE.dump(STATE.load(written)) == written


@dataclass
class Renamed:
    new_name: int = 0


def test_a_field_that_is_renamed_in_python_alone_cannot_be_stored():
    class Schema(TypedDict, total=False):
        old_name: int

    for store in (Codec(Renamed, Schema).dump, Codec(Renamed, Schema).to_json):
        with pytest.raises(ValueError, match="new_name"):
            store(Renamed(7))


def test_an_alias_keeps_the_key_of_a_renamed_field():
    class Schema(TypedDict, total=False):
        new_name: Annotated[int, Field(alias="old_name")]

    codec = Codec(Renamed, Schema)

    assert (codec.dump(Renamed(7)), codec.load({"old_name": 7})) == ({"old_name": 7}, Renamed(7))
