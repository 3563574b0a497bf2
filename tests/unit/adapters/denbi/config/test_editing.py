import pytest

from adapters.denbi.config.editing import set_value
from controller.model.errors import Misconfigured


def edited(tmp_path, text, value):
    file = tmp_path / "settings.yaml"
    file.write_bytes(text.encode())
    set_value(file, "top", "key", value)
    return file.read_bytes().decode()


@pytest.mark.parametrize(
    ("text", "value", "result"),
    [
        ("# ä\ntop:\n  key: 'a'  # why\n\n  on: True\n", "b", "# ä\ntop:\n  key: b  # why\n\n  on: True\n"),
        ("\ufefftop:\r\n  other: 1\r\n", "b", "\ufefftop:\r\n  key: b\r\n  other: 1\r\n"),
        ("top:\n  key: [ ] # none\n", ["a", "b"], "top:\n  key: [a, b] # none\n"),
        ("top:\n  key:\n  other: 1\n", ["a"], "top:\n  key: [a]\n  other: 1\n"),
        ("top:\n  key:\n  - a # first\n  - b\n  # after\n", [], "top:\n  key: []\n  # first\n  # after\n"),
        ("other: 1\n", "b", "other: 1\n\ntop:\n  key: b\n"),
        ("top:\n  key: a\n", ["no", "a: {b}\n#"], 'top:\n  key: ["no", "a: {b}\\n#"]\n'),
    ],
)
def test_only_the_value_changes_and_every_comment_stays(tmp_path, text, value, result):
    assert edited(tmp_path, text, value) == result


def test_an_edit_that_would_change_more_is_not_made(tmp_path):
    text = "top:\n  key: &shared a\n  other: *shared\n"
    with pytest.raises(Misconfigured, match="by hand"):
        edited(tmp_path, text, "b")
    assert (tmp_path / "settings.yaml").read_text() == text
