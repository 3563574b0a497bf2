"""The installed command with the portal's stand-in as its provider, for schedulers that need no head node."""

import json
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tests.support.machines import wait_for
from tests.support.portal.cloud import Cloud, Machines
from tests.support.portal.server import LISTING, StandIn

T = TypeVar("T")

COMMAND = Path(sysconfig.get_path("scripts"), "fleetkeeper")


class Installation:
    def __init__(self, home: Path, scheduler: dict, portal: StandIn) -> None:
        self.portal, self.cloud = portal, portal.cloud
        self.file, self.log = home / "fleetkeeper.yaml", home / "output"
        self.settings: dict = {
            "state_dir": str(home / "state"),
            "scheduler": scheduler | {"poll_interval": 0.5},
            "provider": portal.settings(home / "cluster_pw.json") | {"poll_interval": 0.5},
            "configurator": {"kind": "none"},
            "policy": {"mode": "speed", "idle_timeout": 1, "warm_share": 0},
        }
        """Takes effect with `write_settings` or `init`."""
        self.controller: subprocess.Popen | None = None
        self.log.touch()

    def write_settings(self) -> None:
        self.file.write_text(json.dumps(self.settings))

    def init(self) -> None:
        sections = {name: section for name, section in self.settings.items() if isinstance(section, dict)}
        pairs = [f"--set={name}.{key}={value}" for name, keys in sections.items() for key, value in keys.items()]
        self.command("init", *pairs)

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess:
        return subprocess.run(
            [COMMAND, "--config", self.file, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def command(self, *arguments: str) -> str:
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ask(self, *arguments: str):
        return json.loads(self.command(*arguments, "--json"))

    def start(self) -> None:
        starts = len(self.events("controller_started"))
        with self.log.open("a") as log:
            self.controller = subprocess.Popen([COMMAND, "--config", self.file, "run"], stdout=log, stderr=log)
        self.wait_for(lambda: len(self.events("controller_started")) > starts, "the controller to start")

    def kill(self) -> None:
        if self.controller:
            self.controller.kill()
            self.controller.wait()
            self.controller = None

    def events(self, name: str) -> list[dict]:
        events = [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line.startswith("{")]
        return [event for event in events if event["event"] == name]

    def wait_for(self, condition: Callable[[], T], what: str) -> T:
        def met() -> T:
            assert not self.controller or self.controller.poll() is None, f"the controller ended before {what}"
            return condition()

        return wait_for(met, what)

    def wait_for_polls(self, count: int) -> None:
        """Give the controller that many chances to do something wrong."""
        polls = len(self.portal.calls_to(LISTING))
        self.wait_for(lambda: len(self.portal.calls_to(LISTING)) >= polls + count, f"{count} polls")


@contextmanager
def installed(home: Path, scheduler: dict, machines: Machines) -> Iterator[Installation]:
    with StandIn(Cloud(machines=machines, boot_seconds=0)) as portal:
        installation = Installation(home, scheduler, portal)
        try:
            yield installation
            assert installation.events("task_crashed") == []
        finally:
            installation.kill()
            # pytest shows it if the test fails.
            print(installation.log.read_text(), file=sys.stderr)
