"""Real Docker engines, each on a machine of its own. `install-docker` fetches them."""

import io
import json
import shutil
import subprocess
import tarfile
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import pytest

from tests.support.machines import PATH, Machine, can_make_machines, wait_for
from tests.support.rig import Rig

ROOT = Path(__file__).parents[2] / ".cache/docker"
IMAGE = "busybox:local"


def require_docker() -> None:
    if not ROOT.is_dir():
        pytest.skip("Docker is missing; run tests/support/install-docker")
    if not can_make_machines():
        pytest.skip("Docker engines need root, and the right to make namespaces")


class Engine:
    """It has no bridge and no firewall rules: run containers with `--network none` or `host`."""

    def __init__(
        self, name: str = "engine", *options: str, network_of: int | None = None, on_head_of: Rig | None = None
    ) -> None:
        """`on_head_of` is a rig with a throw-away root, whose network and files the engine then has."""
        self.name = name
        # Short, because the length of a socket's path is limited.
        self.folder = Path(tempfile.mkdtemp(prefix="dk", dir=on_head_of.folder if on_head_of else "/tmp"))
        self.socket = self.folder / "sock"
        # A relative parent keeps containers within the limits of whoever runs the tests.
        self._cgroup = f"fleetkeeper-{uuid.uuid4().hex[:8]}"
        (self.folder / "daemon.json").write_text(json.dumps({"deprecated-key-path": str(self.folder / "key.json")}))
        hide_ours = "true" if on_head_of else "mount -t tmpfs tmpfs /opt && mount -t tmpfs tmpfs /var/lib"
        self.machine = Machine(
            name,
            f"""cd {self.folder} && {hide_ours} &&
            dockerd --config-file daemon.json --data-root $PWD/data --exec-root $PWD/x --pidfile pid \
                --host unix://{self.socket} --storage-driver vfs --bridge none --iptables=false --ip-masq=false \
                --ip-forward=false --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent {self._cgroup} \
                {" ".join(options)}""",
            self.folder / "log",
            f"{ROOT}/usr/bin:{ROOT}/usr/sbin:{PATH}",
            on_head_of.head_pid if on_head_of else network_of,
            shares_files=on_head_of is not None,
        )
        self.api = httpx.Client(
            transport=httpx.HTTPTransport(uds=str(self.socket), verify=False), base_url="http://docker", timeout=60
        )
        try:
            wait_for(self._answers, f"the engine {name}")
        except AssertionError as error:
            error.add_note((self.folder / "log").read_text()[-2000:])
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def docker(self, *arguments: str, stdin: bytes = b"") -> str:
        done = subprocess.run(
            [ROOT / "usr/bin/docker", "--host", f"unix://{self.socket}", *arguments],
            env={"DOCKER_CONFIG": str(self.folder / "client")},
            input=stdin,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def import_busybox(self) -> None:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(ROOT / "bin/busybox", "busybox")
        self.docker("import", "-", IMAGE, stdin=archive.getvalue())

    def close(self) -> None:
        self.api.close()
        self.machine.power_off()
        shutil.rmtree(self.folder, ignore_errors=True)
        for parent in list(Path("/sys/fs/cgroup").glob(f"**/{self._cgroup}")):
            for cgroup in sorted(parent.glob("**/"), reverse=True):
                with suppress(OSError):
                    cgroup.rmdir()

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return self.api.get("/_ping").is_success
        return False


class DockerSwarm:
    """A manager that runs no tasks, and the workers that `join` adds."""

    def __init__(self) -> None:
        self.manager = Engine("manager")
        self.workers: dict[str, Engine] = {}
        self._joined = 0

    def __enter__(self) -> Self:
        try:
            self.manager.machine.run(
                "ip link add lan type bridge; ip addr add 192.0.2.1/24 dev lan; ip link set lan up"
            )
            self.docker(
                "swarm", "init", "--advertise-addr=192.0.2.1", "--availability=drain", "--dispatcher-heartbeat=2s"
            )
        except BaseException:
            self.manager.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for engine in [*self.workers.values(), self.manager]:
            engine.close()

    def docker(self, *arguments: str) -> str:
        return self.manager.docker(*arguments)

    def join(self, name: str, *, gpus: int = 0, availability: str = "active") -> None:
        self._joined += 1
        link, address = f"port{self._joined}", f"192.0.2.{self._joined + 1}"
        engine = self.workers[name] = Engine(name, *([f"--node-generic-resource gpu={gpus}"] if gpus else []))
        engine.import_busybox()
        cable = f"ip link add {link} type veth peer name eth0 netns {engine.machine.pid}"
        subprocess.run(["nsenter", f"--target={self.manager.machine.pid}", "--net", *cable.split()], check=True)
        self.manager.machine.run(f"ip link set {link} master lan up")
        engine.machine.run(f"ip addr add {address}/24 dev eth0; ip link set eth0 up")
        token = self.docker("swarm", "join-token", "--quiet", "worker")
        engine.docker("swarm", "join", f"--availability={availability}", f"--token={token}", "192.0.2.1:2377")
        wait_for(lambda: self.node(name).get("Status", {}).get("Addr") == address, f"{name} to join")

    def power_off(self, name: str) -> None:
        self.workers.pop(name).close()

    def node(self, name: str) -> dict:
        """The newest of that name, or an empty one."""
        nodes = [n for n in self.manager.api.get("/nodes").json() if n["Description"].get("Hostname") == name]
        return max(nodes, key=lambda node: node["CreatedAt"], default={})

    def create(self, service: str, *options: str, seconds: int = 3600, script: str = "") -> None:
        command = ["sh", "-c", script] if script else ["sleep", str(seconds)]
        fixed = ["--detach", "--no-resolve-image", "--stop-grace-period=1ms", f"--name={service}"]
        self.docker("service", "create", *fixed, *options, IMAGE, "/busybox", *command)
        wait_for(lambda: set(self.states(service)) - {"new"} or "--mode=global" in options, f"a task of {service}")

    def tasks(self, service: str) -> list[dict]:
        return self.manager.api.get("/tasks", params={"filters": json.dumps({"service": [service]})}).json()

    def states(self, service: str) -> list[str]:
        """Of all its tasks, so one that was killed and replaced shows."""
        return sorted(task["Status"]["State"] for task in self.tasks(service))

    def await_states(self, service: str, *states: str) -> None:
        wait_for(lambda: self.states(service) == sorted(states), f"{service} to be {states}")

    def reset(self) -> None:
        """Back to a manager alone."""
        if services := self.docker("service", "ls", "--quiet").split():
            self.docker("service", "rm", *services)
        for name in list(self.workers):
            self.power_off(name)
        if nodes := self.docker("node", "ls", "--quiet", "--filter=role=worker").split():
            self.docker("node", "rm", "--force", *nodes)
