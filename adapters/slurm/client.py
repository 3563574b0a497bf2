"""Runs Slurm's client programs, and turns their failures into `PortError`s."""

import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import anyio

from adapters._shared import process
from adapters._shared.bulk import Refused, batches, for_each
from adapters.slurm import node_records, nodes, partitions
from adapters.slurm.config import SlurmConfig
from adapters.slurm.hostlist import expand
from adapters.slurm.node_records import NodeRecord
from adapters.slurm.partitions import Partition
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import Separators
from adapters.slurm.view import parsing
from controller.model.cluster import Node
from controller.model.errors import Misconfigured, PortError, Unavailable
from controller.model.units import format_duration

_RIGHTS_REMEDY = (
    "Run fleetkeeper as root, as SlurmUser or as a user with AdminLevel=Admin, "
    "or set scheduler.change_prefix to [sudo, -n]."
)

# Linux allows 128 KiB in one argument, SSH makes one of a whole command, and a name can have 255 characters.
_NAMES_PER_COMMAND = 400

_NO_SUCH_ENTRY = 2

_FORMATS = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
# The user's own variables with these prefixes would filter or reshape the output.
_USER_VARIABLES = ("SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_", "SACCT_", "SLURM_CLUSTERS")
_DENIED = re.compile(r"Invalid user id|Access/permission denied|^sudo: (?!unable to resolve host)", re.MULTILINE)
_UNKNOWN_COLUMN = re.compile(r"Invalid \w+ format specification")


class SlurmClient:
    def __init__(self, settings: SlurmSettings) -> None:
        self._settings = settings

    @contextmanager
    def deadline(self) -> Iterator[None]:
        """Limits all the commands in the block to one `request_timeout` in total."""
        with anyio.move_on_after(self._settings.request_timeout) as timer:
            yield
        if timer.cancelled_caught:
            # The programs also wait, for a minute, if slurm.conf is missing.
            detail = f"Slurm gave no answer within {format_duration(self._settings.request_timeout)}."
            raise Unavailable(detail, "Check that slurmctld runs and that slurm.conf is there.")

    async def read(self, *command: str) -> bytes:
        prefix = self._settings.command_prefix
        # A prefix such as sudo drops the environment.
        carried = ("env", *(f"{name}={value}" for name, value in _FORMATS.items())) if prefix else ()
        result = await self._run([*prefix, *carried, *command])
        # An unknown column is printed empty, with exit status 0.
        if result.status or _UNKNOWN_COLUMN.search(result.stderr):
            raise _failure(command[0], result)
        return result.stdout

    async def change(self, *command: str, unless: str = "") -> None:
        """Runs a command that changes Slurm. A failure whose message matches the pattern `unless` is ignored."""
        result = await self._run([*(self._settings.change_prefix or self._settings.command_prefix), *command])
        message = _error_text(result)
        # scancel can be denied and still exit 0.
        if _DENIED.search(message) or (result.status and not (unless and re.search(unless, message))):
            raise _failure(command[0], result)

    async def change_all(
        self,
        due: Callable[[], Awaitable[Collection[str]]],
        command: Callable[[list[str]], Sequence[str]],
        *,
        unless: str = "",
    ) -> None:
        """Runs `command` on batches of the nodes or jobs that `due` reads as still needing the change.

        One that has gone or changed since that read fails its batch, and can make Slurm skip the rest of it. So a
        refusal is followed by a new read, and counts only if no fewer are due than before.
        """
        names = await due()
        while names:
            commands = map(command, batches(sorted(names), _NAMES_PER_COMMAND))
            try:
                return await for_each(commands, lambda words: self.change(*words, unless=unless))
            except Refused:
                tried, names = names, await due()
                if len(names) >= len(tried):
                    raise
        return None

    async def config(self) -> SlurmConfig:
        client, shown = await self.read("squeue", "--version"), await self.read("scontrol", "show", "config")
        with parsing("scontrol"):
            return SlurmConfig.parse(client, shown)

    async def nodes(self) -> dict[str, Node]:
        separators = Separators.random()
        output = await self.read(*nodes.sinfo_command(separators))
        with parsing("sinfo"):
            return nodes.read_nodes(output, separators, self._settings.adopted_drain_reasons)

    async def node_records(self, config: SlurmConfig) -> dict[str, NodeRecord]:
        with parsing("scontrol"):
            return node_records.read_node_records(await self.read(*node_records.COMMAND), config)

    async def suspended_nodes(self) -> set[str]:
        """Returns the nodes of suspended jobs, which Slurm reports as idle."""
        output = await self.read("squeue", "--all", "--noheader", "--states=SUSPENDED", "--format=%N")
        with parsing("squeue"):
            return {name for hosts in output.decode(errors="replace").split() for name in expand(hosts)}

    async def partitions(self) -> dict[str, Partition]:
        with parsing("scontrol"):
            return partitions.read_partitions(await self.read(*partitions.COMMAND))

    async def set_partition_state(self, name: str, state: str) -> None:
        command = ("scontrol", "update", f"PartitionName={name}", f"State={state}")
        await self.change(*command, unless="Invalid partition name")

    async def require_visibility(self, config: SlurmConfig) -> None:
        """Raises `Misconfigured` if PrivateData applies to this user, who would see an empty queue and no error."""
        if not config.hidden_data or await self.is_operator(config):
            return
        user = await self._user()
        detail = f"Slurm's PrivateData hides {' and '.join(sorted(config.hidden_data))} from the user {user}."
        remedy = f"Run fleetkeeper as root or SlurmUser, or run `sacctmgr modify user {user} set AdminLevel=Admin`."
        raise Misconfigured(detail, remedy)

    async def is_operator(self, config: SlurmConfig) -> bool:
        """Whether PrivateData hides nothing from the user who reads."""
        if (user := await self._user()) in config.superusers:
            return True
        if not config.has_accounting:
            return False
        level = await self.read("sacctmgr", "-n", "-P", "show", "user", user, "format=AdminLevel")
        return level.startswith((b"Operator", b"Admin"))

    async def user_name(self, uid: int) -> str:
        result = await self._run([*self._settings.command_prefix, "getent", "passwd", str(uid)])
        if result.status not in (0, _NO_SUCH_ENTRY):
            raise _failure("getent", result)
        return result.stdout.decode(errors="replace").partition(":")[0] or str(uid)

    async def _user(self) -> str:
        return (await self.read("id", "-un")).decode(errors="replace").strip()

    async def _run(self, command: Sequence[str]) -> process.Completed:
        env = {name: value for name, value in os.environ.items() if not name.startswith(_USER_VARIABLES)}
        return await process.run(command, deadline=self._settings.request_timeout, env=env | _FORMATS)


def _error_text(result: process.Completed) -> str:
    # scontrol prints some of its errors on standard output.
    return result.stderr or result.stdout[-1000:].decode(errors="replace").strip()


def _failure(program: str, result: process.Completed) -> PortError:
    message = _error_text(result)
    lines = list(dict.fromkeys(message.splitlines())) or [f"exit status {result.status}"]
    detail = f"{program} failed: {'; '.join(lines)[:400].rstrip('.')}."
    if _DENIED.search(message):
        return Misconfigured(detail, _RIGHTS_REMEDY)
    if _UNKNOWN_COLUMN.search(message):
        return Misconfigured(detail, "Use the client programs of Slurm 22.05 to 26.05.")
    if re.search(r"munge|authentication", message, re.IGNORECASE):
        return Unavailable(detail, "Start munge. A container reaches it through `scheduler.command_prefix`.")
    if re.search(r"configuration (source|file)|slurm\.conf", message):
        remedy = "Point SLURM_CONF at slurm.conf. A container uses the head node's through `scheduler.command_prefix`."
        return Misconfigured(detail, remedy)
    if re.search(r"Zero Bytes were transmitted|Incompatible versions|Protocol version", message, re.IGNORECASE):
        return Unavailable(detail, "If this lasts, check that the client programs are of slurmctld's version.")
    if "Unable to contact slurm controller" in message:
        return Unavailable(detail, "Check that slurmctld runs.")
    return Refused(detail)
