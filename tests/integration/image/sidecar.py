"""The image beside a head node that has no Ansible of its own, run by deploy/compose.yaml."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.integration.image.tools import BUILT, compose
from tests.support.docker import Engine, require_docker
from tests.support.fleet import Fleet, fleet_on_rig
from tests.support.portal.replies import MASTER
from tests.support.rig import Rig, wait_for

IMAGE = BUILT / "fleetkeeper.tar"
OWNER_ID = 1000


class Sidecar:
    def __init__(self, fleet: Fleet, engine: Engine) -> None:
        self.fleet, self.engine = fleet, engine
        self.folders = {name: fleet.home / name for name in ("SETTINGS_DIR", "SSH_DIR", "ANSIBLE_SETTINGS_DIR")}
        self.folders |= {"STATE_DIR": fleet.state_dir, "PLAYBOOK_DIR": fleet.playbook_dir}
        for folder in self.folders.values():
            folder.mkdir(exist_ok=True)
        shutil.copy(fleet.rig.folder / "ssh/id", self.folders["SSH_DIR"] / "id_ed25519")
        # It would replace the image's own SSH configuration.
        (fleet.playbook_dir / "ansible.cfg").unlink()
        for folder in self.folders.values():
            for path in (folder, *folder.rglob("*")):
                os.chown(path, OWNER_ID, OWNER_ID)

    def compose(self, *arguments: object, typed: str = "") -> str:
        variables = {name: str(folder) for name, folder in self.folders.items()}
        return compose(self.engine, *arguments, variables=variables, typed=typed)

    def run_once(self, *arguments: object, typed: str = "") -> str:
        return self.compose("run", "--rm", "-T", "fleetkeeper", *arguments, typed=typed)

    def execute(self, *command: object) -> str:
        return self.compose("exec", "-T", "fleetkeeper", *command)

    def inspect(self) -> dict:
        (container,) = self.engine.docker("ps", "--all", "--quiet").split()
        return json.loads(self.engine.docker("inspect", container))[0]

    def log(self) -> str:
        """The copy that the head node sees."""
        return "".join(path.read_text() for path in sorted(self.fleet.state_dir.glob("logs/*.jsonl")))

    def events(self, name: str) -> list[dict]:
        return [event for event in map(json.loads, self.log().splitlines()) if event["event"] == name]


def require_image() -> Path:
    require_docker()
    if not IMAGE.exists():
        pytest.skip("the image is not built; run tests/integration/image/prepare")
    return IMAGE


@contextmanager
def sidecar_on_rig() -> Iterator[Sidecar]:
    image = require_image()
    with fleet_on_rig() as fleet:
        _serve_ssh_on_head(fleet.rig)
        # The engine has the head node's network, but none of its /etc/hosts: no worker's name resolves there.
        # It may choose its storage driver, since `vfs` copies the whole image for each container.
        with Engine(MASTER, "--storage-driver=", network_of=fleet.rig.head_pid) as engine:
            engine.docker("load", "--input", str(image))
            sidecar = Sidecar(fleet, engine)
            try:
                yield sidecar
            finally:
                # pytest shows it if the test fails.
                print(sidecar.log(), file=sys.stderr)


def _serve_ssh_on_head(rig: Rig) -> None:
    """With BiBiGrid's user, who may drain nodes only through sudo. It exists for this sshd alone."""
    rig.make_ssh_keys()
    users = [line for line in Path("/etc/passwd").read_text().splitlines() if line.startswith(("root:", "sshd:"))]
    (rig.folder / "passwd").write_text("\n".join([*users, f"ubuntu:*:{OWNER_ID}:{OWNER_ID}::/:/bin/sh\n"]))
    (rig.folder / "sudoers").write_text(
        "Defaults env_keep=SLURM_CONF, !fqdn, !pam_acct_mgmt, !pam_session\nubuntu ALL=(ALL) NOPASSWD: ALL\n"
    )
    script = """
        mount --bind passwd /etc/passwd; mount --bind sudoers /etc/sudoers
        mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd
        $(command -v sshd) -f $PWD/ssh/sshd_config -E $PWD/log/sshd-head.log
    """
    rig.run("unshare", "--mount", "sh", "-ec", script)
    wait_for(lambda: rig.run("ss", "-Hltn", "sport = :22"), "the head node's sshd")
