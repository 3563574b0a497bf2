"""Probes the GPU hosts, and starts and kills jobs on them, over SSH."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import anyio

from adapters._shared.process import Completed, run
from adapters.dq.folder import DqJob, Folder, on_storage
from adapters.dq.settings import DqSettings
from controller.model.errors import OutcomeUnknown, PortError, Unavailable
from controller.model.resources import NOTHING, Resources

HOSTS_AT_ONCE = 64

_SSH_FAILED = 255
_LOGGED_IN = "fleetkeeper-logged-in"


@dataclass(frozen=True)
class Probe:
    """What a host reported of itself. A probe that failed has only its `error`: no size, and no free GPU."""

    size: Resources = NOTHING
    free: frozenset[int] = frozenset()
    """The indexes of the GPUs that nothing uses."""
    error: str = ""


class LoginFailed(Unavailable):
    """ssh could not log in, so nothing ran on the host."""


class Hosts:
    def __init__(self, settings: DqSettings, keys: Path) -> None:
        """`keys` is a folder with one known-hosts file per added host, since a reused name comes with a new key."""
        self._settings = settings
        self._folder = Folder(settings)
        self._keys = keys

    async def probe(self, hosts: Collection[str], *, unpinned: Collection[str] = ()) -> dict[str, Probe]:
        """Probes hosts in parallel. The `unpinned` have no known key yet, so they get no credential and no job."""
        answers: dict[str, Probe] = {}
        limit = anyio.Semaphore(HOSTS_AT_ONCE)

        async def ask(host: str) -> None:
            options = _host_key_options(Path(os.devnull), "no") if host in unpinned else self._pinned_key_options(host)
            async with limit:
                answers[host] = await self._probe(host, options)

        async with anyio.create_task_group() as probes:
            for host in hosts:
                probes.start_soon(ask, host)
        return answers

    async def learn_key(self, host: str) -> Probe:
        await self.forget_key(host)
        await on_storage(lambda: self._keys.mkdir(parents=True, exist_ok=True))
        return await self._probe(host, _host_key_options(self._keys / host, "accept-new"))

    async def forget_key(self, host: str) -> None:
        await on_storage(lambda: (self._keys / host).unlink(missing_ok=True))

    async def start(self, job: DqJob, host: str, gpu: int) -> None:
        """Starts the job as its owner. Raises `OutcomeUnknown` if the job may have started despite an error."""
        backend = ["env", f"CUDA_VISIBLE_DEVICES={gpu}", str(self._settings.folder / "dq-submit-backend"), job.id]
        # Anyone can put another user's login into a job, but cannot make that user the owner of its folder.
        owned = shlex.join(["test", "-O", str(self._folder.job_folder(job.id))])
        try:
            done = await self._as_owner(job, host, f"{owned} && echo {_LOGGED_IN} && {shlex.join(backend)}")
        except Unavailable as error:
            raise OutcomeUnknown(error.detail) from None
        began = _LOGGED_IN.encode() in done.stdout
        if done.status == _SSH_FAILED:
            raise (OutcomeUnknown if began else LoginFailed)(_error_line(done))
        if done.status == 1 and not began:
            raise Unavailable(f"The job's folder is missing there, or does not belong to {job.owner}.")
        if done.status:
            raise Unavailable(_error_line(done))

    async def kill(self, job: DqJob) -> None:
        done = await self._as_owner(job, job.host, shlex.join(["screen", "-S", f"dq-{job.id}", "-X", "quit"]))
        if done.status:
            raise Unavailable(_error_line(done))

    async def _probe(self, host: str, options: list[str]) -> Probe:
        free = self._settings.probe_command or [str(self._settings.folder / "scripts/gpu-free-list")]
        script = f"grep -E '^(processor|MemTotal)' /proc/cpuinfo /proc/meminfo && nvidia-smi -L && {shlex.join(free)}"
        login = ["-l", self._settings.probe_user] if self._settings.probe_user else []
        try:
            done = await self._ssh(host, [*options, *login], script)
        except PortError as error:
            return Probe(error=error.detail)
        return Probe(error=_error_line(done)) if done.status else parse_probe(done.stdout.decode(errors="replace"))

    async def _as_owner(self, job: DqJob, host: str, script: str) -> Completed:
        ticket = {"KRB5CCNAME": f"FILE:{self._folder.job_folder(job.id) / 'ticket.krb5'}"}
        return await self._ssh(host, [*self._pinned_key_options(host), "-l", job.owner], script, os.environ | ticket)

    async def _ssh(self, host: str, options: list[str], script: str, env: dict[str, str] | None = None) -> Completed:
        config = ["-F", str(self._settings.ssh_config)] if self._settings.ssh_config else []
        # The connection times out first, which tells a host that is down from a start that may have happened.
        connect = f"-oConnectTimeout={max(1, int(self._settings.ssh_timeout / 2))}"
        command = ["ssh", *config, "-axT", "-oBatchMode=yes", "-oLogLevel=ERROR", connect, *options, "--", host, script]
        return await run(command, deadline=self._settings.ssh_timeout, env=env)

    def _pinned_key_options(self, host: str) -> list[str]:
        key = self._keys / host
        return _host_key_options(key, "yes") if os.access(key, os.R_OK) else []


def parse_probe(output: str) -> Probe:
    gpus = {int(index) for index in re.findall(r"^GPU ([0-9]{1,4}):", output, re.MULTILINE)}
    free = {int(index) for index in re.findall(r"^GPU-([0-9]{1,4})\s*$", output, re.MULTILINE)}
    if not gpus:
        return Probe(error="nvidia-smi lists no GPU.")
    memory = re.search(r"MemTotal:\s*([0-9]{1,15}) kB", output)
    size = Resources(output.count("cpuinfo:processor"), int(memory[1]) >> 10 if memory else 0, len(gpus))
    return Probe(size, frozenset(free & gpus))


def _host_key_options(keys: Path, checking: str) -> list[str]:
    options = [f'-oUserKnownHostsFile="{keys}"', f"-oStrictHostKeyChecking={checking}"]
    return options if checking == "yes" else [*options, "-oGSSAPIDelegateCredentials=no"]


def _error_line(done: Completed) -> str:
    return done.stderr.rpartition("\n")[2][:300] or f"It ended with status {done.status}."
