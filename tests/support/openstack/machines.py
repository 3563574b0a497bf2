"""Gives each running server of a project a machine of the Slurm rig, with the server's host name and address."""

import base64
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.openstack.project import Project
from tests.support.rig import Rig


@dataclass(frozen=True)
class Boot:
    name: str
    user_data_began: float
    """In seconds since the epoch."""


class Machines:
    """In place of cloud-init, it runs user data that begins with `#!`. The machines share the real file system."""

    def __init__(self, project: Project, rig: Rig) -> None:
        self._project, self._rig = project, rig
        self.running: dict[str, str] = {}
        """Each machine's name, by its server's id."""
        self.boots: list[Boot] = []

    def follow(self, ending: threading.Event) -> None:
        while not ending.wait(0.05):
            servers = {id: server for id, server in self._project.powered_on().items() if server["address"]}
            for id in self.running.keys() - servers.keys():
                self._rig.pull_plug(self.running.pop(id))
            for id in servers.keys() - self.running.keys():
                self._boot(**servers[id])
                self.running[id] = servers[id]["name"]

    def _boot(self, name: str, address: str, cpus: int, memory_mib: int, user_data: str | None) -> None:
        # The Slurm rig gives a name the address that its hosts file has for it.
        with (self._rig.folder / "etc/hosts").open("a") as hosts:
            hosts.write(f"{address} {name}\n")
        # With SSH, a machine also gets a /run of its own, where a slurmd without slurm.conf keeps its copy.
        self._rig.add_node(name, cpus=cpus, mem=memory_mib, ssh=True, join=False)
        # Before it has that copy, slurmd looks for munge in the usual place.
        usual = "/run/munge/munge.socket.2"
        self._rig.run_on(name, "sh", "-c", f"mkdir /run/munge && ln -s {self._rig.folder}/run/munge.sock {usual}")
        self.boots.append(Boot(name, time.time()))
        if (text := base64.b64decode(user_data or "")).startswith(b"#!"):
            script = self._rig.folder / f"nodes/{name}/user-data"
            script.write_bytes(text)
            script.chmod(0o755)
            self._rig.run_on(name, "sh", "-c", 'env -u SLURM_CONF setsid -f "$0" </dev/null >"$0.log" 2>&1', script)


@contextmanager
def machines_for(project: Project, rig: Rig) -> Iterator[Machines]:
    machines, ending = Machines(project, rig), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(machines.follow, ending)
        try:
            yield machines
        finally:
            ending.set()
            following.result()
            # pytest shows it if the test fails.
            for log in rig.folder.glob("nodes/*/user-data.log"):
                print(log.parent.name, log.read_text(), file=sys.stderr)
