import pytest
from pydantic import ValidationError

from adapters.ansible.files import write_files
from adapters.ansible.settings import AnsibleSettings
from controller.model.errors import CannotWrite, Misconfigured


def test_files_are_created_replaced_and_deleted(tmp_path):
    for name in "replaced", "deleted":
        (tmp_path / name).write_text("old")
    (tmp_path / "replaced").chmod(0o770)

    with (tmp_path / "replaced").open() as reader:
        write_files(tmp_path, {"a/b/new": "new", "replaced": "new", "deleted": None, "absent": None})
        assert reader.read() == "old"

    assert {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {
        "new": "new",
        "replaced": "new",
    }
    assert (tmp_path / "replaced").stat().st_mode & 0o777 == 0o770


@pytest.mark.parametrize("name", ["../outside", "{tmp}/outside", "link/outside", ".", "a\0b"])
@pytest.mark.parametrize("text", ["new", None])
def test_nothing_is_written_if_one_file_is_outside_the_folder(tmp_path, name, text):
    (folder := tmp_path / "playbook").mkdir()
    (folder / "link").symlink_to(tmp_path)
    (tmp_path / "outside").write_text("old")

    with pytest.raises(Misconfigured, match="outside"):
        write_files(folder, {"inside": "new", name.format(tmp=tmp_path): text})

    assert (tmp_path / "outside").read_text() == "old"
    assert not (folder / "inside").exists()


def test_a_failed_write_is_named_and_deletes_nothing(tmp_path):
    (tmp_path / "vars").write_text("a file")
    (tmp_path / "old").write_text("old")

    with pytest.raises(CannotWrite, match="vars/new"):
        write_files(tmp_path, {"old": None, "vars/new": "new"})

    assert (tmp_path / "old").exists()


@pytest.mark.parametrize("address", ["-oProxyCommand=x", "head:2222", "{{ x }}", "a'b", "@head", "me@"])
def test_a_head_address_is_only_an_address(address):
    with pytest.raises(ValidationError, match="USER@HOST"):
        AnsibleSettings(head_address=address)
