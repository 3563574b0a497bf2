"""Writes an inventory's files, and refuses any path outside the playbook's folder."""

import stat
from collections.abc import Mapping
from pathlib import Path

from adapters._shared.files import write_atomically
from controller.model.errors import CannotWrite, Misconfigured


def write_files(folder: Path, files: Mapping[str, str | None]) -> None:
    """Write the files, then delete those that map to None, so that an interruption leaves no host without variables."""
    folder = folder.resolve()
    for name in files:
        if "\0" in name or folder not in (folder / name).resolve().parents:
            raise Misconfigured(f"The inventory's file {name!r} is outside {folder}.", "If it is a link, replace it.")
    for name, text in sorted(files.items(), key=lambda item: item[1] is None):
        try:
            _write(folder / name, text)
        except OSError as error:
            remedy = "Make its folder writable, with free space."
            raise CannotWrite(f"Cannot write {folder / name}: {error.strerror}.", remedy) from None


def _write(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink(missing_ok=True)
    elif not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)
    elif path.read_bytes() != text.encode():
        write_atomically(path, text, mode=stat.S_IMODE(path.stat().st_mode))
