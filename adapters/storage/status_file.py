"""The fleet status as a file that anyone may write, also with a plain `echo`."""

import dataclasses
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from adapters._shared.files import read_text, sync, try_lock
from adapters._shared.text import printable, timestamp
from adapters.storage.folder import PRIVATE, PUBLIC, cannot_write, draft_of, open_or_create, writing
from adapters.storage.lock import FolderLock
from controller.model.errors import Misconfigured
from controller.model.note import Note
from controller.model.status import FleetState, FleetStatus

STATUS_FILE = "fleet-status.json"
MAX_KIB = 64

_REQUEST_FOR = {FleetStatus.RUNNING: FleetStatus.START_REQUESTED, FleetStatus.STOPPED: FleetStatus.STOP_REQUESTED}
_REMEDY = "Write stop_requested or start_requested into it, or run `fleetkeeper stop` or `fleetkeeper start`."
_LOCK_SECONDS = 2
_ECHO_SECONDS = 0.2


class StatusFile:
    def __init__(self, folder: Path, holder: FolderLock | None = None) -> None:
        """With `holder`, `replace` writes only while that lock is confirmed."""
        self._holder = holder
        self.path = folder / STATUS_FILE
        self._lock = folder / "fleet-status.lock"
        # Our own RUNNING or STOPPED reports an arrival, anybody else's asks for one. This copy tells them apart.
        self._arrival = folder / "fleet-status.reached"

    def read(self) -> FleetState | None:
        # The copy is written before the status and removed after it, so one of the two looks finds it.
        arrival = _text(self._arrival)
        text = _text(self.path)
        try:
            state = _parse(text) if text else None
        except ValueError as error:
            raise Misconfigured(f"{self.path} {error}.", _REMEDY) from None
        if state and state.status in _REQUEST_FOR and text != arrival and text != _text(self._arrival):
            return dataclasses.replace(state, status=_REQUEST_FOR[state.status])
        return state

    def replace(self, expected: FleetState | None, new: FleetState) -> bool:
        def unchanged() -> bool:
            try:
                return self.read() == expected
            except Misconfigured:
                return False

        if self._holder:
            self._holder.confirm()
        with self._locked():
            return self._write_if(unchanged, new)

    def request(self, decide: Callable[[FleetState | None], FleetState]) -> FleetState:
        """Writes the status that `decide` makes of the present one. A file that makes no sense is overwritten."""
        with self._locked():
            while True:
                try:
                    current = self.read()
                except Misconfigured:
                    current = None
                wanted = decide(current)
                if wanted == current or self._write_if(lambda: True, wanted):
                    return wanted

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.path), os.fdopen(open_or_create(self._lock, os.O_RDWR, PRIVATE), "rb") as lock:
            if not _soon(lambda: try_lock(lock.fileno()), _LOCK_SECONDS):
                raise cannot_write(self.path, f"another process holds {self._lock.name}")
            yield

    def _write_if(self, unchanged: Callable[[], bool], new: FleetState) -> bool:
        """Writes the new status if `unchanged` still holds just before the rename.

        An `echo` takes no lock. One that comes between our check and our rename writes to the file that we displace,
        so we keep that file open, and put back what arrives in it.
        """
        content = _render(new)
        with os.fdopen(open_or_create(self.path, os.O_RDONLY, PUBLIC), "rb") as old:

            def displaced() -> bytes:
                return os.pread(old.fileno(), MAX_KIB * 1024, 0)

            seen, rights = displaced(), os.fstat(old.fileno())
            with draft_of(self.path, content, like=rights) as draft:
                sync(draft)
                if new.status in _REQUEST_FOR:
                    _put(self._arrival, content)
                if not unchanged():
                    return False
                draft.replace(self.path)
            sync(self.path.parent)
            # The shell empties the file first, and the word follows.
            if displaced() != seen and _soon(lambda: bool(displaced()), _ECHO_SECONDS):
                _put(self.path, displaced(), like=rights)
                return False
        if new.status not in _REQUEST_FOR:
            self._arrival.unlink(missing_ok=True)
        return True


def _put(path: Path, content: bytes, like: os.stat_result | None = None) -> None:
    with draft_of(path, content, like=like) as draft:
        sync(draft)
        draft.replace(path)


def _soon(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _text(path: Path) -> str:
    try:
        return read_text(path, max_kib=MAX_KIB).strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}.", "Let this user read it.") from None


def _render(state: FleetState) -> bytes:
    now = timestamp(time.time())
    optional = {"immediate": state.immediate, "by": state.note.by, "reason": state.note.reason}
    fields = {"status": state.status, "lastStatusUpdatedTime": now} | {key: v for key, v in optional.items() if v}
    return f"{json.dumps(fields)}\n".encode()


def _parse(text: str) -> FleetState | None:
    if not text.startswith("{"):
        return FleetState(_status(text.strip("\"'")))
    try:
        fields = json.loads(text, object_pairs_hook=_fields)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON (line {error.lineno}: {error.msg})") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if not fields:
        return None
    if "status" not in fields:
        raise ValueError('has no "status"')
    immediate = fields.get("immediate")
    if not isinstance(immediate, bool | None):
        raise ValueError('has an "immediate" that is neither true nor false')
    by, reason = (printable(str(fields.get(key) or "").strip()) for key in ("by", "reason"))
    return FleetState(_status(str(fields["status"])), bool(immediate), Note(by, reason))


def _fields(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = {key.strip().lower(): value for key, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("has a key twice")
    return fields


def _status(word: str) -> FleetStatus:
    try:
        return FleetStatus(re.sub("[ -]", "_", word.strip()).upper())
    except ValueError:
        raise ValueError(f"holds {word[:40]!r}, which is no fleet status") from None
