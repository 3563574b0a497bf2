"""The machine where Ansible runs: this one, or the head node if fleetkeeper is in a container or a sandbox.

A cluster's playbook expects the head node's own Ansible, collections, files and sudo. BiBiGrid's needs all four.
"""

import json
import os
import re
import secrets
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, NamedTuple

from adapters._shared import process
from adapters.ansible.settings import AnsibleSettings
from controller.model.errors import Misconfigured, Unavailable
from controller.model.units import MINUTE

BIBIGRID_EXECUTABLE = Path("/opt/bibigrid-venv/bin/ansible-playbook")
ON_HEAD = "fleetkeeper-on-head"

_SSH_FAILED = 255
# Ansible gets no other variables than these: any might hold a secret, and local tasks inherit the environment.
_LOCAL_VARIABLES = re.compile(r"PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|RUNTIME_DIRECTORY|SSH_AUTH_SOCK|SSL_CERT_\w+")
_FORWARDED_VARIABLES = re.compile(r"TZ|SLURM_CONF|ANSIBLE_\w+|(?i:(https?|no)_proxy)")
_LOAD_SUPERVISOR = "import json, sys; exec(json.loads(sys.stdin.buffer.raw.readline()))"


class AnsibleResult(NamedTuple):
    status: int | None
    """The exit status, or None if the program was killed at its deadline."""
    stdout: str
    """The output if `keep_stdout` was set. Otherwise it is discarded, because a playbook may print secrets."""
    stderr: str
    events: list[dict[str, Any]]
    """The events that our callback plugin wrote."""


@dataclass(frozen=True)
class ControlNode:
    settings: AnsibleSettings
    """The settings, whose `timeout` is the deadline for every run and every wait."""
    executable: Path
    is_remote: bool = False
    why_local: str = ""
    """Why Ansible does not run on the head node, although `head_address` is set."""

    def new_scratch(self) -> Path:
        """Return a new path for a run's temporary folder. The path is short, because SSH's control sockets go there."""
        return Path("/tmp" if self.is_remote else tempfile.gettempdir(), f"fleetkeeper-{secrets.token_hex(6)}")

    async def run(
        self, command: Sequence[str], *, scratch: Path, files: Mapping[str, str], keep_stdout: bool = False
    ) -> AnsibleResult:
        """Run an Ansible program in the playbook's folder, where Ansible looks for its configuration."""
        arguments = {"command": command, "env": self._environment(scratch), "scratch": str(scratch), "files": files}
        reply = await self._call_supervisor("run", keep_stdout=keep_stdout, **arguments)
        # The last piece is dropped, because a killed run may have written half a line.
        events = [json.loads(line) for line in reply["events"].split("\n")[:-1]]
        return AnsibleResult(reply["status"], reply["stdout"], reply["stderr"], events)

    async def wait_for_other_runs(self, our_playbook: str) -> tuple[int | None, bool]:
        """Wait for other runs of the playbook. Return the pid of someone else's run, if any, and whether it ended."""
        reply = await self._call_supervisor("wait_for_other_runs", our_playbook=our_playbook)
        return reply["other"], reply["ended"]

    async def _call_supervisor(self, operation: str, **arguments: object) -> Any:
        seconds = self.settings.timeout
        request = {"operation": operation, "folder": str(self.settings.playbook_dir), "seconds": seconds, **arguments}
        python = [ON_HEAD, "python3"] if self.is_remote else [sys.executable]
        done = await process.run(
            [*python, "-I", "-X", "utf8", "-c", _LOAD_SUPERVISOR],
            # The supervisor enforces the real deadline, and may wait twice: for our orphaned run, then another's.
            deadline=2 * seconds + MINUTE,
            env=_local_environment(self.settings),
            stdin=f"{json.dumps(remote_source('supervisor'))}\n{json.dumps(request)}\n".encode(),
            stop=b"stop\n",
        )
        if done.status:
            where = "on the head node" if self.is_remote else "here"
            raise Unavailable(f"Cannot run Ansible {where}: {_last_line(done)}.", "Check /tmp, Python and SSH there.")
        # A login script may have printed something first.
        return json.loads(done.stdout.splitlines()[-1])

    def _environment(self, scratch: Path) -> dict[str, str]:
        return {
            **_variables(_FORWARDED_VARIABLES),
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_FORCE_COLOR": "0",
            "ANSIBLE_HOST_KEY_CHECKING": str(self.settings.host_key_checking),
            "ANSIBLE_RETRY_FILES_ENABLED": "0",
            # Otherwise Ansible only warns of an inventory that it cannot parse, and succeeds without its hosts.
            "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
            "ANSIBLE_LOCAL_TEMP": str(scratch),
            # A connection that an earlier run kept open may lead to a deleted machine whose address was reused.
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(scratch),
        }


async def find_control_node(settings: AnsibleSettings) -> ControlNode:
    why_local = ""
    if settings.head_address:
        executable = settings.executable or BIBIGRID_EXECUTABLE
        if not (obstacle := await _why_not_on_head(settings, executable)):
            return ControlNode(settings, executable, is_remote=True)
        why_local = f"Ansible does not run on the head node, because {obstacle}."
    # The ansible-playbook that comes with fleetkeeper is not on PATH after an installation with pipx or uv.
    ours = Path(sysconfig.get_path("scripts"), "ansible-playbook")
    executable = settings.executable or (BIBIGRID_EXECUTABLE if os.access(BIBIGRID_EXECUTABLE, os.X_OK) else ours)
    if not os.access(executable, os.X_OK) or executable.is_dir():
        detail = f"Cannot run {executable}. {why_local}".strip()
        remedy = "Mend that, or set" if why_local else "Set"
        raise Misconfigured(detail, f"{remedy} configurator.executable to the path of ansible-playbook.")
    return ControlNode(settings, executable, why_local=why_local)


async def _why_not_on_head(settings: AnsibleSettings, executable: Path) -> str:
    """Return a clause that says why the head node cannot run the playbook, or "" if it can."""
    if not shutil.which(ON_HEAD):
        return f"{ON_HEAD} is not installed"
    folder = settings.playbook_dir
    command = [ON_HEAD, "stat", "--dereference", "--format=%i", "--", str(executable), str(folder)]
    done = await process.run(command, deadline=MINUTE, env=_local_environment(settings))
    if done.status == _SSH_FAILED:
        return f"SSH fails ({_last_line(done)})"
    if done.status:
        return f"that lacks {executable} or {folder}"
    # The inventory is written here and read there, so both must be the same folder. A mount keeps the inode number.
    if done.stdout.split()[-1:] != [b"%d" % folder.stat().st_ino]:
        return f"{folder} is another folder there than here"
    return ""


def remote_source(name: str) -> str:
    return package_files("adapters.ansible.remote").joinpath(f"{name}.py").read_text(encoding="utf-8")


def _local_environment(settings: AnsibleSettings) -> dict[str, str]:
    # `fleetkeeper-on-head` reads the address. The image's SSH configuration also reaches workers through it.
    return {**_variables(_LOCAL_VARIABLES), "FLEETKEEPER_CONFIGURATOR__HEAD_ADDRESS": settings.head_address or ""}


def _variables(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if names.fullmatch(name)}


def _last_line(done: process.Completed) -> str:
    return done.stderr.rpartition("\n")[2].strip(". \r")[:300] or f"exit status {done.status}"
