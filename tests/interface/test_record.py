import pytest

from tests.interface import record
from tests.interface.outputs import CALLS
from tests.interface.surface import commands, options_of


@pytest.fixture(scope="module")
def present():
    return set(record.present_names())


def test_no_name_is_removed_or_renamed(present):
    assert sorted(set(record.recorded_names()) - present) == [], "Programs rely on these. Keep them working."


def test_every_new_name_is_recorded(present):
    assert sorted(present - set(record.recorded_names())) == [], f"If they are to stay for good: {record.COMMAND}"


def test_the_keys_of_every_command_that_prints_json_are_looked_at():
    with_json = [words for words, command in commands() if any("--json" in each.opts for each in options_of(command))]
    called = [f"fleetkeeper {call} " for call in CALLS.values()]
    assert [words for words in with_json if not any(call.startswith(f"{words} ") for call in called)] == []


def test_recording_drops_no_name(tmp_path):
    file, names = tmp_path / "names.txt", ["mode new", "mode kept"]
    file.write_text("mode bygone\nmode kept\n")

    record.add(names, file)
    assert record.recorded_names(file) == ["mode bygone", "mode kept", "mode new"]
