"""The container and the systemd unit on the BiBiGrid cluster, each installed as docs/deploying.md says."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from tests.integration.image.sidecar import require_image
from tests.integration.image.tools import DEPLOY, compose
from tests.support.bibigrid.cluster import AS_UBUNTU, HERE, BibigridFleet
from tests.support.docker import Engine
from tests.support.portal.replies import MASTER
from tests.support.rig import wait_for


class Container:
    """With every default of the Compose file."""

    def __init__(self, engine: Engine, fleet: BibigridFleet) -> None:
        self._engine = engine
        fleet.rig.run("install", DEPLOY / "fleetkeeper", "/usr/local/bin/")

    def init(self, *options: str) -> None:
        self.command("init", *options)

    def command(self, *arguments: str, typed: str = "") -> str:
        return compose(self._engine, "run", "--rm", "-T", "fleetkeeper", *arguments, typed=typed)

    def start(self) -> None:
        compose(self._engine, "up", "--detach", "--no-build")

    def reload(self) -> None:
        compose(self._engine, "exec", "-T", "fleetkeeper", "fleetkeeper", "reload")

    def crash(self) -> None:
        container = compose(self._engine, "ps", "--quiet").strip()
        pid = self._engine.docker("inspect", "--format={{.State.Pid}}", container)
        self._engine.machine.run(f"kill -KILL {pid}")

    def restrictions(self) -> str:
        return compose(self._engine, "exec", "-T", "fleetkeeper", "cat", "/proc/self/status")


class Unit:
    def __init__(self, fleet: BibigridFleet) -> None:
        self._rig = fleet.rig
        self._systemd = wait_for(lambda: self._rig.attempt("pgrep", "-x", "systemd").stdout.strip(), "systemd")
        self._inside = "nsenter", f"--target={self._systemd}", "--mount", "--pid", "--cgroup"
        wait_for(lambda: self._rig.attempt(*self._inside, "systemctl", "is-system-running").returncode == 0, "its boot")
        self.run("install", "-m", "644", DEPLOY / "fleetkeeper.service", "/etc/systemd/system/")

    def run(self, *command: object) -> str:
        """As root in systemd's container."""
        return self._rig.run(*self._inside, *command)

    def init(self, *options: str) -> None:
        self.command("init", "--set=configurator.head_address=localhost", *options)

    def command(self, *arguments: str, typed: str = "") -> str:
        words = *self._rig.prefix, *AS_UBUNTU, "FLEETKEEPER_CONFIG=/etc/fleetkeeper/fleetkeeper.yaml", "fleetkeeper"
        done = subprocess.run([*words, *arguments], input=typed, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self) -> None:
        self.run("systemctl", "enable", "--now", "fleetkeeper")

    def reload(self) -> None:
        self.run("systemctl", "reload", "fleetkeeper")

    def crash(self) -> None:
        self.run("systemctl", "kill", "--signal=KILL", "fleetkeeper")

    def restrictions(self) -> str:
        return self.run("cat", f"/proc/{self.run('systemctl', 'show', '--value', '-pMainPID', 'fleetkeeper')}/status")


@contextmanager
def container_on(fleet: BibigridFleet) -> Iterator[Container]:
    image = require_image()
    # It may choose its storage driver, since `vfs` copies the whole image for each container.
    with Engine(MASTER, "--storage-driver=", on_head_of=fleet.rig) as engine:
        engine.docker("load", "--input", str(image))
        yield Container(engine, fleet)


@contextmanager
def unit_on(fleet: BibigridFleet) -> Iterator[Unit]:
    container = fleet.rig.spawn("unshare", "--mount", HERE / "systemd.sh", stdin=subprocess.DEVNULL)
    try:
        yield Unit(fleet)
    finally:
        # pytest shows it if the test fails.
        journal = "nsenter --all --target=$(pgrep -x systemd) journalctl | grep -v ': {'"
        print(fleet.rig.attempt("sh", "-c", journal).stdout)
        fleet.rig.attempt("pkill", "-KILL", "-x", "systemd")
        container.wait(60)
