import os

import pytest


@pytest.fixture(autouse=True)
def none_of_this_machines_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("FLEETKEEPER_"):
            monkeypatch.delenv(name)
