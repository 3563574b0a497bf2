from dataclasses import replace

import pytest

from adapters._shared.machine import LocalMachine
from tests.support.shell import a_plain_shell, portal, settings_file, state  # noqa: F401


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Puts programs that do nothing on an otherwise empty PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(name, script="exit 0"):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        return folder

    return install


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch, programs):
    """A bare machine, of which a test may change anything."""

    def become(**traits):
        monkeypatch.setattr(LocalMachine, "here", lambda: replace(LocalMachine("head", tmp_path / "home"), **traits))

    become()
    return become
