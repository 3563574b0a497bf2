"""Running a subprocess under a total deadline."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio
from anyio.abc import ByteReceiveStream, Process

from controller.model.errors import Misconfigured, Unavailable
from controller.model.units import format_duration

MAX_OUTPUT_MIB = 512
STOP_SECONDS = 15


@dataclass(frozen=True)
class Completed:
    status: int
    stdout: bytes
    stderr: str


class Killed(Unavailable):
    """The command began, and was killed for taking too long or printing too much. It may have had its effect."""

    def __init__(self, detail: str, stderr: str) -> None:
        super().__init__(detail)
        self.stderr = stderr


async def run(
    command: Sequence[str],
    *,
    deadline: float,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    stop: bytes = b"",
    max_output_mib: int = MAX_OUTPUT_MIB,
) -> Completed:
    """Run a command without a shell. After `deadline` seconds, or on cancellation, kill it with its children.

    If `stop` is given, stdin stays open, and before the kill the process is sent those bytes and given
    `STOP_SECONDS` to exit. Unlike a signal, input also reaches a program at the far end of SSH.
    """
    try:
        source = subprocess.DEVNULL if stdin is None else subprocess.PIPE
        process = await anyio.open_process(command, stdin=source, env=env, start_new_session=True)
    except (FileNotFoundError, PermissionError) as error:
        raise Misconfigured(f"Cannot run {command[0]}: {error.strerror}.", "Install it, or mend PATH.") from None
    except OSError as error:
        raise Unavailable(f"Cannot run {command[0]}: {error.strerror}.") from None

    stdout, stderr, max_bytes = bytearray(), bytearray(), max_output_mib << 20
    async with process:
        try:
            with anyio.move_on_after(deadline) as timer:
                async with anyio.create_task_group() as pipes:
                    pipes.start_soon(_collect, process, process.stdout, stdout, max_bytes)
                    pipes.start_soon(_collect, process, process.stderr, stderr, max_bytes)
                    await _feed(process, stdin, close=not stop)
                status = await process.wait()
            if timer.cancelled_caught:
                raise Killed(f"{command[0]} gave no answer within {format_duration(deadline)}.", _text(stderr))
        except BaseException:
            await _end(process, stop)
            raise
    if max(len(stdout), len(stderr)) > max_bytes:
        raise Killed(f"{command[0]} printed more than {max_output_mib} MiB.", _text(stderr))
    return Completed(status, bytes(stdout), _text(stderr))


def _text(output: bytearray) -> str:
    return output.decode(errors="replace").strip()


async def _feed(process: Process, data: bytes | None, *, close: bool) -> None:
    if process.stdin and data is not None:
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await process.stdin.send(data)
            if close:
                await process.stdin.aclose()


async def _collect(process: Process, stream: ByteReceiveStream | None, into: bytearray, max_bytes: int) -> None:
    if stream is None:
        return
    async for chunk in stream:
        into += chunk
        if len(into) > max_bytes:
            _kill(process)
            return


async def _end(process: Process, stop: bytes) -> None:
    try:
        if stop:
            with anyio.move_on_after(STOP_SECONDS, shield=True):
                await _feed(process, stop, close=True)
                await process.wait()
    finally:
        _kill(process)


def _kill(process: Process) -> None:
    # A child that sudo started belongs to root, and only sudo's own death can end it.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
