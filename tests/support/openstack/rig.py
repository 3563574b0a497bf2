"""Starts the services of `rig.sh`: Keystone, Glance, Placement, Neutron and Nova, with Nova's fake hypervisor.

    with running() as openstack, openstack.project() as project:
        project.isolate(monkeypatch, tmp_path)  # now OS_CLOUD and clouds.yaml lead to this project
        ...
        assert [server["status"] for server in project.servers()] == ["ACTIVE"]

A start takes half a minute and a server some seconds of CPU, so tests share one rig, and each has a project of its
own. If OPENSTACK_RIG names the folder of a running rig, that one is used: see `__main__.py`.
"""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pytest

from tests.support.openstack.project import Client, Project

SCRIPT = Path(__file__).with_name("rig.sh")
CACHE = Path(os.environ.get("RIG_CACHE") or SCRIPT.parents[3] / ".cache/openstack")
SERVICES = "identity", "placement", "image", "network", "compute"
"""In the order of their ports."""


class OpenStackRig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        first = int((folder / "port").read_text())
        self.ports = {service: first + index for index, service in enumerate(SERVICES)}

    @cached_property
    def admin(self) -> Client:
        return Client(self.ports, "admin")

    @contextmanager
    def project(self) -> Iterator[Project]:
        """A new project with one member. Its servers are deleted at the end."""
        project = Project(self.folder, self.ports, self.admin)
        try:
            yield project
        finally:
            project.clear()


@contextmanager
def running() -> Iterator[OpenStackRig]:
    """A rig, or a skip."""
    if shared := os.environ.get("OPENSTACK_RIG"):
        yield OpenStackRig(Path(shared))
        return
    if not (CACHE / "db").exists():
        pytest.skip("OpenStack is not installed; run tests/integration/openstack/prepare")
    with _free_ports() as port, tempfile.TemporaryDirectory(prefix="openstack", dir="/tmp") as folder:
        subprocess.run([SCRIPT, "up", folder], env=os.environ | {"RIG_PORT": str(port)}, check=True)
        try:
            Path(folder, "port").write_text(str(port))
            yield OpenStackRig(Path(folder))
        finally:
            subprocess.run([SCRIPT, "down", folder], check=True)


@contextmanager
def _free_ports() -> Iterator[int]:
    """The first of a row of free ports. The services bind them only later, so a socket's name reserves the row."""
    for first in range(15000, 16000, len(SERVICES)):
        with socket.socket(socket.AF_UNIX) as claim:
            if _can_claim(claim, first):
                yield first
                return
    raise AssertionError("no ports are free for the OpenStack rig")


def _can_claim(claim: socket.socket, first: int) -> bool:
    with suppress(OSError), ExitStack() as trials:
        claim.bind(f"\0fleetkeeper-openstack-rig-{first}")
        for port in range(first, first + len(SERVICES)):
            trials.enter_context(socket.create_server(("127.0.0.1", port)))
        return True
    return False
