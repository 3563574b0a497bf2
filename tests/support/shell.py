"""Fixtures for tests that load settings or run commands. A `conftest.py` imports those that its folder needs."""

import os
from pathlib import Path

import pytest
import yaml

from adapters.settings import source
from adapters.storage import lock
from tests.support.portal.cloud import Cloud
from tests.support.portal.server import StandIn


@pytest.fixture(autouse=True)
def a_plain_shell(tmp_path, monkeypatch):
    """In an empty folder, at 80 columns, and with none of this machine's settings."""
    for name in list(os.environ):
        if name.startswith(("FLEETKEEPER_", "AWS_", "OS_")) or name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/docker.sock")
    monkeypatch.setattr(source, "USUAL_FILES", (Path("fleetkeeper.yaml"), tmp_path / "etc" / "fleetkeeper.yaml"))
    # Every test begins without a lock file, and no holder will come back for it.
    monkeypatch.setattr(lock, "RETAKE_SECONDS", 0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def settings_file(tmp_path):
    def write(**sections):
        usual = {"state_dir": "state", "provider": {"kind": "none"}, "configurator": {"kind": "none"}}
        file = tmp_path / "fleetkeeper.yaml"
        file.write_text(yaml.safe_dump(usual | sections))
        return file

    return write


@pytest.fixture
def state(tmp_path, settings_file):
    settings_file()
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def portal():
    with StandIn(Cloud(boot_seconds=0)) as portal:
        yield portal
