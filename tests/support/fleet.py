"""The whole product on the rig: real Slurm, the portal's stand-in, a real playbook over SSH, the installed command.

    with fleet_on_rig() as fleet:
        fleet.settings["policy"]["max_workers"] = 2
        job = fleet.submit("--cpus-per-task=4")
        fleet.start()
        fleet.wait_until_done(job)
        fleet.wait_until_empty()

The stand-in runs in the test's process, so that a test can steer it, but listens on the head node's loopback.
Nothing of fleetkeeper runs before `start`, and `write_settings` serves a controller that is started in another way.
"""

import getpass
import json
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from adapters.storage.publisher import read_published_status
from tests.support.portal.cloud import FLAVORS, Cloud, Worker
from tests.support.portal.replies import MASTER
from tests.support.portal.server import LISTING, StandIn
from tests.support.rig import Rig, running, wait_for

T = TypeVar("T")
H = TypeVar("H", bound="HeadNode")

COMMAND = Path(sysconfig.get_path("scripts"), "fleetkeeper")
PATIENCE = 300
RESERVED_MIB = 600
GRES = {flavor.name: f"gpu:a100:{flavor.gpus}" for flavor in FLAVORS if flavor.gpus}
_HAND_OVER_A_LISTENER = """
import socket
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


class RigMachines:
    def __init__(self, rig: Rig, *, dynamic: bool) -> None:
        self._rig, self._dynamic = rig, dynamic
        self.threads = 1
        """Of each core."""
        self.gres = dict(GRES)

    def create(self, worker: Worker) -> str:
        flavor = worker.flavor
        size = {"cpus": flavor.cpus, "mem": flavor.ram_gib * 1024 - RESERVED_MIB, "tmp": flavor.scratch_gb * 1000}
        traits = {"gres": self.gres.get(flavor.name, ""), "layout": f"{flavor.cpus // self.threads}:1:{self.threads}"}
        return self._rig.add_node(worker.name, **size, **traits, dynamic=self._dynamic, ssh=True, join=False)

    def destroy(self, worker: Worker) -> None:
        self._rig.pull_plug(worker.name)


class HeadNode:
    """The installed command on the rig's head node, and jobs for it to serve, whatever the cloud."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.home = rig.folder / "fleetkeeper"
        self.state_dir, self.log = self.home / "state", self.home / "output"
        (self.home / "tmp").mkdir(parents=True)
        self.log.touch()
        self.settings: dict = {}
        """Read by each `start` and `command`, as are `environment` and `program`."""
        self.environment: dict[str, object] = {"TMPDIR": self.home / "tmp"}
        self.program = COMMAND
        self.controller: subprocess.Popen | None = None

    def write_settings(self) -> Path:
        path = self.home / "fleetkeeper.yaml"
        path.write_text(json.dumps(self.settings))
        return path

    def _command_line(self, *arguments: object) -> list[object]:
        variables = {"FLEETKEEPER_CONFIG": self.write_settings(), **self.environment}
        return ["env", *(f"{name}={value}" for name, value in variables.items()), self.program, *arguments]

    def start(self) -> None:
        starts = len(self.events("controller_started"))
        with self.log.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.controller = self.rig.spawn(*self._command_line("run"), **streams)
        self.wait_for(lambda: len(self.events("controller_started")) > starts, "the controller to start")

    def end(self, number: int = signal.SIGTERM) -> int:
        """Signal the controller, and give its exit status."""
        controller, self.controller = self.controller, None
        self.rig.signal(controller, number)
        return controller.wait(PATIENCE)

    def attempt(self, *arguments: object) -> subprocess.CompletedProcess:
        return self.rig.attempt(*self._command_line(*arguments), timeout=PATIENCE)

    def command(self, *arguments: object) -> str:
        """The output of a command that has to succeed."""
        return self.rig.run(*self._command_line(*arguments), timeout=PATIENCE)

    def type_into(self, line: str, *arguments: object) -> None:
        process = self.rig.spawn(*self._command_line(*arguments), stdin=subprocess.PIPE, text=True)
        process.communicate(f"{line}\n", timeout=PATIENCE)
        assert process.returncode == 0

    def logged(self) -> str:
        return self.log.read_text()

    def events(self, name: str) -> list[dict]:
        whole_lines = self.logged().split("\n")[:-1]
        events = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [event for event in events if event["event"] == name]

    def status(self) -> str:
        text = (self.state_dir / "fleet-status.json").read_text()
        return json.loads(text)["status"] if text.startswith("{") else text.strip()

    def submit(self, *options: object, held: bool = False) -> str:
        """A job that notes each of its starts. A held one runs until `release_jobs`."""
        script = f"echo $SLURM_JOB_ID >> {self.home}/starts"
        script += f"; until test -e {self.home}/released; do sleep 0.2; done" if held else ""
        return self.rig.submit("--mem=100", *options, script=script)

    def release_jobs(self) -> None:
        (self.home / "released").touch()

    def starts(self) -> list[str]:
        """A job's id for each time that it began to run."""
        path = self.home / "starts"
        return path.read_text().split() if path.exists() else []

    def nodes(self) -> dict[str, set[str]]:
        return {name: flags for name, flags in self.rig.nodes().items() if "dummy" not in name}

    def wait_for(self, condition: Callable[[], T], what: str) -> T:
        def met() -> T:
            assert not self.controller or self.controller.poll() is None, f"the controller ended before {what}"
            return condition()

        return wait_for(met, what, timeout=PATIENCE)

    def wait_until_running(self, *jobs: str) -> None:
        self.wait_for(lambda: set(jobs) <= set(self.starts()), f"the jobs {jobs} to start")

    def wait_until_seen_running(self, count: int) -> None:
        """The controller learns of a start with its next poll."""
        self.wait_for(
            lambda: (seen := read_published_status(self.state_dir)) and seen.running == count, "a poll of the start"
        )

    def wait_until_done(self, *jobs: str) -> None:
        self.wait_until_running(*jobs)
        self.wait_for(lambda: not self.rig.jobs(), "the queue to empty")
        states = {state for job in jobs for state in self.rig.job_state(job).split()}
        assert states == {"COMPLETED"}


class Fleet(HeadNode):
    def __init__(self, rig: Rig, portal: StandIn, playbook_dir: Path) -> None:
        super().__init__(rig)
        self.portal, self.cloud, self.playbook_dir = portal, portal.cloud, playbook_dir
        self.password_file = self.home / "cluster_pw.json"
        self.settings = {
            "state_dir": str(self.state_dir),
            "scheduler": {"kind": "slurm", "poll_interval": 0.5},
            "provider": portal.settings(self.password_file) | {"poll_interval": 0.5},
            "configurator": {"kind": "ansible", "playbook_dir": str(playbook_dir)},
            "fleet": {},
            "policy": {"mode": "speed", "idle_timeout": 1},
        }

    @contextmanager
    def playbook_held(self) -> Iterator[Callable[[], object]]:
        """Runs hang on their workers meanwhile. Gives a function that waits until one does."""
        (self.rig.folder / "hold").touch()
        yield lambda: self.wait_for((self.rig.folder / "held").exists, "the playbook to reach a worker")
        (self.rig.folder / "hold").unlink()

    def flavors_launched(self) -> list[str]:
        return sorted(worker.flavor.name for worker in self.cloud.launched)

    def wait_for_polls(self, count: int) -> None:
        """Give the controller that many chances to do something wrong."""
        polls = len(self.portal.calls_to(LISTING))
        self.wait_for(lambda: len(self.portal.calls_to(LISTING)) >= polls + count, f"{count} polls")

    def wait_until_empty(self) -> None:
        self.wait_for(lambda: not self.cloud.workers, "every worker to be deleted")
        self.wait_for(lambda: not self.nodes(), "every node to be removed")


@contextmanager
def fleet_on_rig(
    generation: int = 2, *, dynamic: bool = True, accounting: bool = False, conf: Sequence[str] = ()
) -> Iterator[Fleet]:
    """Unless nodes are `dynamic`, every playbook run rewrites slurm.conf and restarts slurmctld."""
    with running(accounting=accounting, conf=conf) as rig:
        cloud = Cloud(generation, machines=RigMachines(rig, dynamic=dynamic), boot_seconds=0.5)
        playbook_dir = _playbook_in(rig, generation, dynamic=dynamic)
        with StandIn(cloud, listener_in(rig)) as portal, watched(Fleet(rig, portal, playbook_dir)) as fleet:
            yield fleet


@contextmanager
def watched(fleet: H) -> Iterator[H]:
    """No task may crash, and no controller is left."""
    try:
        yield fleet
        assert fleet.events("task_crashed") == []
    finally:
        # pytest shows it if the test fails.
        print(fleet.logged() or fleet.log.read_text(), file=sys.stderr)
        if fleet.controller and fleet.controller.poll() is None:
            fleet.end(signal.SIGKILL)


def listener_in(rig: Rig) -> socket.socket:
    """A socket stays in the network in which it was made, whichever process holds it."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            assert rig.spawn(sys.executable, "-c", _HAND_OVER_A_LISTENER, stdin=theirs).wait() == 0
        _, (descriptor,), *_ = socket.recv_fds(ours, 1, 1)
    return socket.socket(fileno=descriptor)


def _playbook_in(rig: Rig, generation: int, *, dynamic: bool) -> Path:
    folder = shutil.copytree(Path(__file__).with_name("playbook"), rig.folder / "playbook")
    variables = {"rig": str(rig.folder), "rig_user": getpass.getuser(), "generation": generation, "dynamic": dynamic}
    (folder / "vars").mkdir()
    (folder / "vars/rig.yaml").write_text(json.dumps(variables | {"reserved_mib": RESERVED_MIB, "gres": GRES}))
    (folder / "ansible.cfg").write_text(
        f"[defaults]\nremote_tmp = {rig.folder}/run/ansible\n"
        f"[ssh_connection]\nssh_args = -F {rig.ssh_config} -o ControlMaster=auto -o ControlPersist=60s\n"
    )
    head = {"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3"}
    settings = " ".join(f"{key}={value}" for key, value in head.items())
    inventories = {
        1: f"[master]\nlocalhost {settings}\n\n[workers]\n",
        2: json.dumps({"master": {"hosts": {MASTER: head}}}),
    }
    (folder / "ansible_hosts").write_text(inventories[generation])
    return folder
