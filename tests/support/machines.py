"""Throw-away machines: each has its own network, host name, mounts and processes, and no route out."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_NAMESPACES = ["--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def wait_for(condition: Callable[[], T], what: str, seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}."
        time.sleep(0.1)
    return result


def can_make_machines() -> bool:
    return (
        os.geteuid() == 0
        and subprocess.run(["unshare", "--net", *_NAMESPACES, "true"], capture_output=True).returncode == 0
    )


class Machine:
    def __init__(
        self,
        name: str,
        script: str,
        log: Path,
        path: str = PATH,
        network_of: int | None = None,
        *,
        shares_files: bool = False,
    ) -> None:
        """Runs the shell script, and lives until `power_off` or until this process ends and so closes its input.

        With `network_of`, it shares the network of that process, and with `shares_files` its mounts too.
        """
        self.name = name
        boot = f"hostname {name} && ip link set lo up && mount -t tmpfs tmpfs /run && {{ {script}\n}}"
        shared = ["--net", "--mount"] if shares_files else ["--net"]
        network = ["nsenter", f"--target={network_of}", *shared, "unshare"] if network_of else ["unshare", "--net"]
        with log.open("a") as output:
            self._process = subprocess.Popen(
                [*network, *_NAMESPACES, "bash", "-c", f"{boot} & read -r"],
                env={"PATH": path},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")
        self.pid = int(wait_for(children.read_text, f"{name} to boot"))

    def run(self, script: str) -> str:
        enter = ["nsenter", "--target", str(self.pid), "--net", "--uts", "--mount", "--pid"]
        done = subprocess.run([*enter, "sh", "-ec", script], env={"PATH": PATH}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def power_off(self) -> None:
        if self._process.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
            self._process.communicate()
