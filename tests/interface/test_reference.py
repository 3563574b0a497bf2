from pydantic import TypeAdapter

from adapters.settings.document import parse_value
from tests.interface import reference
from tests.interface.surface import groups, sections_in

SETTINGS = [
    (group.key(name), field)
    for group in groups()
    for name, field in group.fields.items()
    if name != "kind" and not sections_in(field)
]


def test_the_check_fails_for_a_stale_page_until_it_is_written_again(tmp_path, capsys):
    assert reference.main([], tmp_path) == 0
    page = tmp_path / "events.md"
    page.write_text(page.read_text().replace("worker_ready", "worker_up"))

    assert reference.main(["--check"], tmp_path) == 1
    assert "events.md is stale" in capsys.readouterr().err
    assert "worker_up" in page.read_text()

    reference.main([], tmp_path)
    assert reference.main(["--check"], tmp_path) == 0


def test_every_setting_is_explained():
    assert [key for key, field in SETTINGS if not field.description] == []


def test_a_default_that_is_copied_from_the_reference_means_the_default():
    for key, field in SETTINGS:
        if not field.is_required():
            default, kind = field.get_default(call_default_factory=True), TypeAdapter(field.rebuild_annotation())
            copied = parse_value(reference.as_typed(default, field), key)
            assert kind.validate_python(copied) == kind.validate_python(default), key
