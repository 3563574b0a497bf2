import json
import subprocess
import sys
from pathlib import Path

import pytest

from adapters.ansible import checks, invocation
from adapters.ansible.configurator import Ansible
from adapters.ansible.settings import AnsibleSettings
from controller.model.cloud import Inventory


class Site:
    """A playbook's folder whose hosts are all this machine."""

    def __init__(self, top: Path) -> None:
        self.top, self.folder, self.work_dir = top, top / "play book", top / "state" / "ansible"
        self.folder.mkdir()
        self.play({"debug": {}})

    def play(self, *tasks: dict, **keys) -> None:
        play = {"hosts": "all", "gather_facts": False, "tasks": tasks, **keys}
        (self.folder / "site.yml").write_text(json.dumps([play]))

    def settings(self, **keys) -> AnsibleSettings:
        return AnsibleSettings(playbook_dir=self.folder, **keys)

    def inventory(self, *workers: str, placeholders=(), files=None) -> Inventory:
        hosts = "\n".join(["head", "[workers]", *workers, *placeholders])
        text = f"{hosts}\n[all:vars]\nansible_connection=local\nansible_python_interpreter={sys.executable}\n"
        names = {f"cloud-{host}": host for host in workers}
        return Inventory(names, {"ansible_hosts": text, **(files or {})}, frozenset(placeholders))

    async def run(self, inventory: Inventory | None = None, **keys):
        return await Ansible(self.settings(**keys), work_dir=self.work_dir).run(inventory or self.inventory())

    def script(self, name: str, text: str) -> Path:
        path = self.top / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def processes(self) -> str:
        """Those that have this site in their command line."""
        return subprocess.run(["pgrep", "-af", f"{self.top}/"], capture_output=True, text=True).stdout


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(invocation, "BIBIGRID_EXECUTABLE", tmp_path / "bibigrid")
    monkeypatch.setattr(checks, "CONTAINER_MARKS", [tmp_path / "container"])
    return Site(tmp_path)
