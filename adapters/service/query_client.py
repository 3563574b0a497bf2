#!/usr/bin/env python3
"""The `fleetkeeper` command of a head node whose controller runs in a container. It passes its words to the controller.

This file is installed by itself, so it needs only Python 3.8. The full command asks through it too.

A query is one line of JSON. The reply is one line of JSON, followed by the command's standard output.
"""

from __future__ import annotations

import io
import json
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

SOCKET_FILE = "queries.sock"
USERS_COMMANDS = ("status", "why", "jobs", "flavors", "estimate", "cost")
ANSWER_SECONDS = 120
WATCH_SECONDS = 5

_WATCH = ("--watch", "-w")
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


class Output(NamedTuple):
    status: int
    out: str
    err: str


class NoAnswer(Exception):
    """Says why the controller has not run the command."""


@contextmanager
def socket_address(folder: Path) -> Iterator[str]:
    """Yield a short name for the folder's socket, since an address may have only 107 bytes."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_FILE}"
    finally:
        os.close(descriptor)


def ask(folder: Path, words: Sequence[str]) -> Output:
    query = {
        "words": list(words),
        "columns": shutil.get_terminal_size().columns,
        "is_terminal": sys.stdout.isatty() and os.environ.get("TERM") != "dumb",
        "has_colour": not os.environ.get("NO_COLOR"),
    }
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(2 * ANSWER_SECONDS)
        _connect(connection, folder)
        # A controller that refuses a query does not read it.
        with suppress(OSError):
            connection.sendall(f"{json.dumps(query)}\n".encode())
        try:
            with connection.makefile("rb") as stream:
                head = json.loads(stream.readline())
                out = stream.read(head.get("bytes", 0))
        except (OSError, ValueError):
            raise NoAnswer("The controller has not answered. Try again in a minute.") from None
    if "refusal" in head:
        raise NoAnswer(head["refusal"])
    if len(out) < head["bytes"]:
        raise NoAnswer("The controller's answer was cut off. Try again in a minute.")
    return Output(head["status"], out.decode(errors="replace"), head["err"])


def _connect(connection: socket.socket, folder: Path) -> None:
    try:
        with socket_address(folder) as address:
            connection.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        if folder.is_dir():
            raise NoAnswer(f"No controller answers at {folder}. It may be stopped or restarting.") from None
        remedy = "Set FLEETKEEPER_STATE_DIR to the controller's folder; your administrator knows it."
        raise NoAnswer(f"Cannot tell whether a controller runs: there is no {folder}.\n{remedy}") from None
    except OSError as error:
        cause = error.strerror or "it does not answer"
        raise NoAnswer(f"Cannot tell whether a controller runs at {folder}: {cause}.") from None


def relay(folder: Path, words: Sequence[str]) -> int:
    """Print the controller's answer, and return its exit status. `status --watch` asks until Ctrl-C."""
    watches = words[0] == "status" and any(word in _WATCH for word in words)
    once = [word for word in words if not (watches and word in _WATCH)]
    reply = ask(folder, once)
    if not watches or reply.status:
        _show(reply)
        return reply.status
    in_place, shown = sys.stdout.isatty() and "--json" not in words, None
    with suppress(KeyboardInterrupt):
        while True:
            if reply != shown:
                _show(reply._replace(out=_CLEAR_SCREEN * in_place + reply.out))
                shown = reply
            time.sleep(WATCH_SECONDS)
            try:
                reply = ask(folder, once)
            except NoAnswer as silence:
                reply = Output(1, "", f"{silence}\n")
    return 0


def _show(reply: Output) -> None:
    print(reply.out, end="", flush=True)
    print(reply.err, end="", file=sys.stderr, flush=True)


def main(words: Sequence[str]) -> int:
    if not words or words[0] not in USERS_COMMANDS:
        wants_help = list(words) in (["-h"], ["--help"])
        print(
            f"Usage: fleetkeeper {'|'.join(USERS_COMMANDS)} [--help]\n"
            "The other commands are for administrators, and run in the container.",
            file=sys.stdout if wants_help else sys.stderr,
        )
        return 0 if wants_help else 2
    try:
        return relay(Path(os.environ.get("FLEETKEEPER_STATE_DIR") or "/var/lib/fleetkeeper"), words)
    except NoAnswer as silence:
        print(silence, file=sys.stderr)
        return 1


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # A plain exit would fail again, at flushing what the reader did not want.
        os._exit(128 + signal.SIGPIPE)
