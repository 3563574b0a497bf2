"""A throw-away Slurm cluster of real daemons; `rig.sh` says how it is built.

    with running(accounting=True) as rig:
        rig.add_node("w1", cpus=4)
        job = rig.submit("--mem=100", script="sleep 5")
        wait_for(lambda: rig.job_state(job) == "COMPLETED", "the job to end")

If RIG_SYSROOT names another root file system, the rig runs that one's Slurm.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pytest

T = TypeVar("T")

SCRIPT = Path(__file__).with_name("rig.sh")
CHECKOUT = SCRIPT.parents[2]


def wait_for(condition: Callable[[], T], what: str, *, timeout: float = 60, interval: float = 0.1) -> T:
    """The first true value of the condition."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s for {what}"
        time.sleep(interval)
    return value


class Rig:
    """The head node cannot reach the host's loopback, so start there (`spawn`) what has to talk to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Every machine of the rig sees it, at the same path."""
        self.prefix = (str(folder / "rig.sh"), "exec", str(folder))
        """Runs the command that follows on the head node. It serves as `command_prefix`."""
        self.ssh_config = folder / "ssh" / "config"

    @cached_property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.run("squeue", "--version"))[:2]))

    def attempt(self, *command: object, env: dict[str, str] | None = None, timeout: float = 120):
        """Run on the head node, whatever the exit status. `env` adds to the environment."""
        return _attempt([*self.prefix, *command], cwd=self.folder, env=env, timeout=timeout)

    def run(self, *command: object, env: dict[str, str] | None = None, timeout: float = 120) -> str:
        """Run on the head node, and give the output of a command that has to succeed."""
        return _output(self.attempt(*command, env=env, timeout=timeout))

    def _query(self, *command: object) -> str:
        """Run a Slurm command that only reads.

        A restart of slurmctld, which BiBiGrid's playbook does on every run, can cut the call off, so it gets a second
        try. After a crash, that one fails as well.
        """
        result = self.attempt(*command)
        return _output(result) if result.returncode == 0 else self.run(*command)

    def run_on(self, node: str, *command: object) -> str:
        return self._script("on", node, *command)

    def spawn(self, *command: object, **options) -> subprocess.Popen:
        """Start a program on the head node; it ends with the rig at the latest.

        The process is a wrapper that passes no signal on: use `signal`.
        """
        return subprocess.Popen([*self.prefix, *map(str, command)], **{"cwd": self.folder, **options})

    def signal(self, process: subprocess.Popen, number: int) -> None:
        """Signal the program that `spawn` started."""
        os.kill(int(_output(_attempt(["pgrep", "-P", process.pid]))), number)

    def add_node(
        self,
        name: str,
        *,
        cpus: int = 4,
        mem: int = 8000,
        tmp: int = 0,
        gres: str = "",
        layout: str = "",
        features: Sequence[str] = (),
        spec: str = "",
        dynamic: bool = True,
        ssh: bool = False,
        join: bool = True,
    ) -> str:
        """Boot a worker and give its address. Without `join`, `nodes/NAME/start-slurmd` joins it later."""
        options = ["--cpus", cpus, "--mem", mem, "--tmp", tmp, "--gres", gres, "--features", ",".join(features)]
        options += ["--layout", layout, "--spec", spec]
        flags = {"--dynamic": dynamic, "--ssh": ssh, "--no-join": not join}
        return self._script("add-node", name, *options, *(flag for flag, given in flags.items() if given))

    def delete_node(self, name: str) -> None:
        """End the machine and remove its node."""
        self._script("del-node", name)

    def pull_plug(self, name: str) -> None:
        """End the machine without telling Slurm, as a cloud does."""
        self._script("del-node", name, "--vm-only")

    def make_ssh_keys(self) -> None:
        """`ssh/id` opens every worker, and `ssh/host` is their host key."""
        self._script("ssh-keys")

    @property
    def head_pid(self) -> int:
        """The head node's first process, whose namespaces can be entered."""
        return int((self.folder / "run/head.id").read_text().split()[0])

    def stop_slurmctld(self) -> None:
        self._script("ctld", "stop")

    def start_slurmctld(self) -> None:
        self._script("ctld", "start")

    def restart_slurmctld(self) -> None:
        self._script("ctld", "restart")

    def submit(self, *options: object, script: str = "sleep 600") -> str:
        return self.run("sbatch", "--parsable", *options, "--wrap", script)

    def job_state(self, job: str) -> str:
        return self._query("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")

    def jobs(self) -> dict[str, str]:
        """The state of each job that has not ended."""
        rows = self._query("squeue", "--all", "--noheader", "--format=%i %T")
        return dict(row.split() for row in rows.splitlines())

    def nodes(self) -> dict[str, set[str]]:
        """The state flags of each node but the placeholders, such as `{"idle", "drain"}`."""
        rows = self._query("sinfo", "--all", "--Node", "--noheader", "--Format=NodeList: ,StateComplete:")
        states = dict(row.split() for row in rows.splitlines())
        return {name: set(state.split("+")) for name, state in states.items() if not name.startswith("dummy")}

    def wait_for_first_scheduling_cycle(self) -> None:
        """slurmctld reads `batch_sched_delay` only in its first cycle, which so comes 3 s after its start.

        A job has to be waiting. A test that controls when jobs start lets this cycle pass before a node joins.
        """
        wait_for(lambda: self._cycles("Main schedule"), "the first scheduling cycle")

    def wait_for_backfill_cycle(self) -> None:
        """It fails if slurmctld does not live through one. A job has to be waiting."""
        before = self._cycles("Backfilling")
        wait_for(lambda: self._cycles("Backfilling") > before, "a backfill cycle")

    def _cycles(self, scheduler: str) -> int:
        return int(re.search(rf"{scheduler}.*?Total cycles: +(\d+)", self.run("sdiag"), re.DOTALL)[1])

    def accounted(self, *fields: str) -> list[list[str]]:
        """These `sacct` fields of every job."""
        rows = self.run("sacct", "-a", "-X", "-n", "-P", "-S", "now-1hour", "-o", ",".join(fields))
        return [row.split("|") for row in rows.splitlines()]

    def end_of_log(self) -> str:
        """The last lines that slurmctld has logged."""
        return "\n".join((self.folder / "log/slurmctld.log").read_text(errors="replace").splitlines()[-40:])

    def _script(self, action: str, *arguments: object) -> str:
        return _output(_attempt([SCRIPT, action, self.folder, *arguments]))


@contextmanager
def running(
    *,
    accounting: bool = False,
    conf: Sequence[str] = (),
    head: str = "head",
    throw_away_root: bool = False,
    show_log: bool = True,
) -> Iterator[Rig]:
    """A rig with no workers, or a skip. The lines of `conf` replace those of slurm.conf with the same key."""
    sysroot = os.environ.get("RIG_SYSROOT")
    if sysroot:
        # It names a file of this machine, which the other root lacks.
        os.environ.pop("SSL_CERT_FILE", None)
    if obstacle := _obstacle(sysroot, accounting):
        pytest.skip(f"the Slurm rig {obstacle}")
    # Not pytest's folder, whose path is too long for a socket.
    # A service on a throw-away root may have a /tmp of its own, and still has to see slurm.conf.
    with tempfile.TemporaryDirectory(prefix="rig", dir="/srv" if throw_away_root else "/tmp") as top:
        Path(top).chmod(0o755)
        rig, extra = Rig(Path(top, "c")), Path(top, "extra.conf")
        extra.write_text("".join(f"{line}\n" for line in conf))
        options = ["--conf", extra, "--head", head, *(["--acct"] if accounting else [])]
        options += ["--sysroot", sysroot] if sysroot else []
        options += ["--overlay"] if throw_away_root else []
        if sysroot or throw_away_root:
            imported = filter(os.path.isdir, os.environ.get("PYTHONPATH", "").split(os.pathsep))
            for folder in {str(CHECKOUT), sys.prefix, sys.base_prefix, *imported} - {"/usr"}:
                options += ["--bind", folder]
        rig._script("up", *options)
        try:
            yield rig
        finally:
            rig._script("down")
            if show_log:
                # pytest shows it if the test fails.
                print(rig.end_of_log(), file=sys.stderr)


def _obstacle(sysroot: str | None, accounting: bool) -> str:
    if sysroot and os.geteuid():
        return "needs root for RIG_SYSROOT"
    programs = ["slurmctld", "slurmd", "squeue", "munged", "ip", "pgrep", "sshd"]
    programs += ["slurmdbd", "mariadbd"] if accounting else []
    path = f"{sysroot}/usr/bin:{sysroot}/usr/sbin" if sysroot else f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if missing := [program for program in programs if not shutil.which(program, path=path)]:
        return f"needs {', '.join(missing)}; run tests/integration/slurm/prepare{'-24.11' if sysroot else ''}"
    as_root = ["--map-root-user"] if os.geteuid() else []
    trial = _attempt(["unshare", *as_root, "--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "true"])
    return f"needs namespaces: {trial.stderr.strip()}" if trial.returncode else ""


def _attempt(command: Sequence[object], *, cwd=None, env=None, timeout: float = 120) -> subprocess.CompletedProcess:
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=timeout,
    )


def _output(result: subprocess.CompletedProcess) -> str:
    assert result.returncode == 0, f"{' '.join(result.args)} failed:\n{result.stdout}{result.stderr}"
    return result.stdout.strip()
