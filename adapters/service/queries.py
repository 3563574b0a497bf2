"""Answers the commands of the head node's users, on a socket in the state folder.

The kernel says who calls. Each command runs in a child process, `adapters/cli/answer.py`, on a copy of the last
publication. So it needs no secret, asks no cloud, and can neither stall nor crash the controller.
"""

import json
import os
import pickle
import socket
import struct
import sys
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
from anyio.abc import SocketAttribute, SocketListener, SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import BaseModel, Field, ValidationError

from adapters._shared import process
from adapters._shared.adapter import SchedulerAdapter
from adapters._shared.threads import in_thread
from adapters.service.query_client import ANSWER_SECONDS, SOCKET_FILE, USERS_COMMANDS, NoAnswer, socket_address
from adapters.settings.model import Settings
from adapters.storage.administrators import is_administrator
from adapters.storage.lock import FolderLock
from adapters.telemetry.sinks import Sinks
from controller.model.errors import PortError
from controller.model.events import Event
from controller.ports import Heartbeat, Log, Publication

CRASHED = os.EX_SOFTWARE
"""The exit status of a child that has met a bug."""
AT_ONCE = 3
"""How many commands run at a time. Each user gets only one of these places."""
OPEN_PER_USER, OPEN_IN_ALL = 8, 128
TRANSFER_SECONDS = 10
CHECK_SECONDS = 2

_MAX_QUERY_BYTES = 4096
_MAX_ANSWER_MIB = 64
_ACCEPT_PAUSE = 0.01
_CHILD = "nice", sys.executable, "-P", "-m", "adapters.cli.answer"
_BUSY = "The controller has too many questions to answer. Try again in a minute."
_CREDENTIALS, _GROUP = struct.Struct("iII"), struct.Struct("I")
_SO_PEERGROUPS = 59
_GONE = OSError, anyio.BrokenResourceError, anyio.IncompleteRead


class Query(BaseModel):
    """All that a caller may say."""

    words: Annotated[list[str], Field(min_length=1)]
    columns: int
    is_terminal: bool
    has_colour: bool


@dataclass(frozen=True)
class Call:
    """What a child is told, besides the publication."""

    query: Query
    uid: int
    is_administrator: bool
    folder: Path
    scheduler: SchedulerAdapter


class QueryServer:
    """A `Publisher` that answers from the last publication."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self._folder, self._scheduler, self._log = settings.state_dir, settings.scheduler, log
        self._latest: Publication | None = None
        self._pickled: tuple[Publication | None, bytes] = None, b""
        self._open = Counter[int]()
        self._turns = defaultdict[int, anyio.Lock](anyio.Lock)
        self._places, self._pickling = anyio.Semaphore(AT_ONCE), anyio.Lock()

    def publish(self, publication: Publication) -> None:
        self._latest = publication

    def beat(self, heartbeat: Heartbeat) -> None:
        pass

    async def serve(self, lock: FolderLock, tasks: TaskGroup) -> None:
        """Listen while the folder is ours, and again if the socket is deleted or cannot be made at first."""
        path, reported = self._folder / SOCKET_FILE, None
        while not lock.lost:
            try:
                async with await self._listen() as listener:
                    await self._accept_while_in_place(listener, path, tasks)
            except OSError as error:
                if error.errno != reported:
                    self._warn(f"Users get no answers, since {path} cannot be opened: {error.strerror}.")
                reported = error.errno
            await anyio.sleep(CHECK_SECONDS)

    async def _listen(self) -> SocketListener:
        # A socket that was restored from a copy may have become a plain file.
        (self._folder / SOCKET_FILE).unlink(missing_ok=True)
        with socket_address(self._folder) as address:
            return await anyio.create_unix_listener(address, mode=0o666)

    async def _accept_while_in_place(self, listener: SocketListener, path: Path, tasks: TaskGroup) -> None:
        ours = _inode(path)
        while ours and ours == _inode(path):
            with anyio.move_on_after(CHECK_SECONDS):
                tasks.start_soon(self._converse, await listener.accept())
            # However fast a caller connects, the controller keeps most of its time.
            await anyio.sleep(_ACCEPT_PAUSE)

    async def _converse(self, stream: SocketStream) -> None:
        async with stream:
            try:
                with suppress(*_GONE):
                    await self._reply(stream, *_caller(stream))
            except Exception as error:
                self._log(Event.TASK_CRASHED, task="query", exc_info=error)

    async def _reply(self, stream: SocketStream, uid: int, groups: set[int]) -> None:
        self._open[uid] += 1
        try:
            try:
                if self._open[uid] > OPEN_PER_USER or self._open.total() > OPEN_IN_ALL:
                    raise NoAnswer(_BUSY)
                query, trusted = await _read_query(stream), is_administrator(self._folder, uid, groups)
                done = await self._run_in_turn(Call(query, uid, trusted, self._folder, self._scheduler))
                err = done.stderr and f"{done.stderr}\n"
                head, out = {"status": done.status, "err": err, "bytes": len(done.stdout)}, done.stdout
            except NoAnswer as refusal:
                head, out = {"refusal": str(refusal)}, b""
            with anyio.move_on_after(TRANSFER_SECONDS):
                await stream.send(f"{json.dumps(head)}\n".encode() + out)
        finally:
            self._open[uid] -= 1

    async def _run_in_turn(self, call: Call) -> process.Completed:
        with anyio.move_on_after(ANSWER_SECONDS):
            async with self._turns[call.uid], self._places:
                return await self._run(call)
        raise NoAnswer(f"The controller has found no answer within {ANSWER_SECONDS}s. Ask for less, or again later.")

    async def _run(self, call: Call) -> process.Completed:
        given = pickle.dumps(call) + await self._publication()
        try:
            done = await process.run(_CHILD, deadline=ANSWER_SECONDS, stdin=given, max_output_mib=_MAX_ANSWER_MIB)
        except PortError as error:
            cause = error.detail
        else:
            if done.status in (0, 1, 2):
                return done
            cause = done.stderr[-2000:] or f"Its exit status is {done.status}."
        # A traceback may hold others' data, so only the log gets it.
        self._warn(f"`{call.query.words[0]}` failed for the user {call.uid}. {cause}")
        raise NoAnswer("The controller has failed to answer. Its log tells your administrator why.")

    async def _publication(self) -> bytes:
        async with self._pickling:
            if (latest := self._latest) is None:
                raise NoAnswer("The controller is starting. Try again in a moment.")
            if self._pickled[0] is not latest:
                self._pickled = latest, await in_thread(partial(pickle.dumps, latest))
            return self._pickled[1]

    def _warn(self, detail: str) -> None:
        self._log(Event.QUERY_FAILED, detail=detail)


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


def _caller(stream: SocketStream) -> tuple[int, set[int]]:
    """Return the caller's user and groups."""
    raw = stream.extra(SocketAttribute.raw_socket)
    _, uid, gid = _CREDENTIALS.unpack(raw.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    groups = {gid}
    with suppress(OSError):
        groups.update(each for (each,) in _GROUP.iter_unpack(raw.getsockopt(socket.SOL_SOCKET, _SO_PEERGROUPS, 1024)))
    return uid, groups


async def _read_query(stream: SocketStream) -> Query:
    try:
        with anyio.fail_after(TRANSFER_SECONDS):
            line = await BufferedByteReceiveStream(stream).receive_until(b"\n", _MAX_QUERY_BYTES)
        query = Query.model_validate_json(line)
    except (TimeoutError, anyio.DelimiterNotFound, ValidationError):
        raise NoAnswer("The controller cannot read this command: it is too long, or not valid text.") from None
    if query.words[0] not in USERS_COMMANDS:
        raise NoAnswer(f"The controller answers only {', '.join(USERS_COMMANDS)}.")
    return query


@asynccontextmanager
async def serve_queries(settings: Settings, sinks: Sinks, lock: FolderLock) -> AsyncIterator[None]:
    server = QueryServer(settings, sinks.log)
    sinks.publishers.append(server)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, lock, tasks)
            yield
            tasks.cancel_scope.cancel()
    finally:
        if not lock.lost:
            with suppress(OSError):
                (settings.state_dir / SOCKET_FILE).unlink()
