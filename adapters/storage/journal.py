"""The journal: the controller's state, and the requests that operators leave for it."""

import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

from adapters.storage.database import Damaged, Database, DatabaseLayout, format_of
from adapters.storage.folder import JOURNAL_FILE, PRIVATE
from adapters.storage.lock import FolderLock
from adapters.storage.migrations import from_format_1
from adapters.storage.obstacles import obstacle_to_writing
from adapters.storage.schema import ANSWER, REQUEST, STATE, Codec
from controller.model.errors import CannotWrite, Unavailable
from controller.model.events import Event
from controller.model.requests import Answer, Request
from controller.model.units import MINUTE
from controller.ports import Log
from controller.state.records import State
from controller.state.spending_record import Spending

FORMAT = 2
KEPT_ANSWERS = 200
MAX_OPEN_REQUESTS = 1000

_TABLES = """
CREATE TABLE state (field TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE requests (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, request TEXT NOT NULL, answer TEXT);
"""
_LAYOUT = DatabaseLayout(JOURNAL_FILE, PRIVATE, FORMAT, _TABLES)
_FIELDS = frozenset(field.name for field in fields(State))
T = TypeVar("T")


class RequestStore:
    """The journal's requests and their answers, which commands use beside the controller."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder, _LAYOUT)

    def can_submit(self) -> bool:
        """Whether the journal exists. For a moment after a first controller has taken the lock, it does not."""
        return self._database.exists()

    def submit(self, request: Request) -> None:
        """Stores the request. Submitting the same one again changes nothing."""
        with self._database.transaction("rw") as connection:
            (waiting,) = connection.execute("SELECT count(*) FROM requests WHERE answer IS NULL").fetchone()
            if waiting >= MAX_OPEN_REQUESTS:
                raise Unavailable(f"{waiting} requests have no answer yet.", "See `fleetkeeper status`.")
            row = request.id, REQUEST.to_json(request)
            connection.execute("INSERT OR IGNORE INTO requests (id, request) VALUES (?, ?)", row)

    def unanswered(self) -> list[Request]:
        return self._select(REQUEST, "SELECT request FROM requests WHERE answer IS NULL ORDER BY number")

    def answer_to(self, request: str) -> Answer | None:
        """Returns the request's answer, or None while it is open."""
        if not self._select(REQUEST, "SELECT request FROM requests WHERE id = ?", request):
            return Answer(request, False, "The journal no longer holds the request. See `fleetkeeper status`.")
        answers = self._select(ANSWER, "SELECT answer FROM requests WHERE id = ? AND answer IS NOT NULL", request)
        return answers[0] if answers else None

    def answer(self, answer: Answer) -> None:
        """Stores the answer, unless the request has one already, and drops the oldest answers."""
        with self._database.transaction("rw") as connection:
            connection.execute(
                "DELETE FROM requests WHERE number IN"
                " (SELECT number FROM requests WHERE answer IS NOT NULL ORDER BY number DESC LIMIT -1 OFFSET ?)",
                (KEPT_ANSWERS - 1,),
            )
            row = ANSWER.to_json(answer), answer.request
            connection.execute("UPDATE requests SET answer = ? WHERE id = ? AND answer IS NULL", row)

    def _select(self, codec: Codec[T], query: str, *parameters: str) -> list[T]:
        if not self._database.exists():
            return []
        with self._database.transaction("ro") as connection:
            rows = connection.execute(query, parameters).fetchall()
        try:
            return [codec.load(json.loads(text)) for (text,) in rows]
        except ValueError:
            raise Damaged(self._database.path, "a request in it makes no sense") from None


class SqliteJournal:
    """The journal of whoever holds the state folder's lock. Each field of the state is a row, written on a change."""

    def __init__(self, folder: Path, log: Log, lock: FolderLock | None = None) -> None:
        """With `lock`, the journal is touched only while that is confirmed."""
        self._folder, self._lock = folder, lock
        self._database = Database(folder, _LAYOUT)
        self._requests = RequestStore(folder)
        self._log = log
        self._written: State | None = None
        self._latest: State | None = None
        self._write_failed = False
        self._answers: dict[str, Answer] = {}

    def load(self) -> State:
        def read() -> State:
            self._database.recover()
            return _read_state(self._database)

        self._written = self._with_recovery(read)
        return self._written

    def save(self, state: State) -> None:
        self._latest = state
        if not self._with_recovery(lambda: self._may_lag(state)):
            self.flush()

    def flush(self) -> None:
        """Writes the latest state, also the time and the running totals, which `save` lets lag by up to a minute."""
        self._write_failed = True
        try:
            self._with_recovery(self._write_changes)
        except CannotWrite as error:
            # SQLite's own words, such as "unable to open database file", do not name the cause.
            raise (self._lock and self._lock.lost) or self._obstacle() or error from None
        self._write_failed = False

    def open_requests(self) -> Sequence[Request]:
        requests = self._with_recovery(self._requests.unanswered)
        # A journal that is restored from a copy can bring back a request that has been carried out since.
        for answer in [self._answers[request.id] for request in requests if request.id in self._answers]:
            self.answer(answer)
        return [request for request in requests if request.id not in self._answers]

    def answer(self, answer: Answer) -> None:
        self._with_recovery(lambda: self._requests.answer(answer))
        self._answers[answer.request] = answer
        if len(self._answers) > KEPT_ANSWERS:
            del self._answers[next(iter(self._answers))]

    def _may_lag(self, state: State) -> bool:
        """Whether the write can be left out. Never while one might fail, since the caller would take it for done."""
        if self._write_failed or not (self._written and _only_time_passed(self._written, state)) or self._obstacle():
            return False
        with self._database.transaction("ro") as connection:
            return self._is_as_written(connection)

    def _is_as_written(self, connection: sqlite3.Connection) -> bool:
        """Whether the file holds the time of our last write. One that was restored from a copy holds another."""
        if self._written is None or format_of(connection) != FORMAT:
            return False
        ((key, value),) = STATE.dump(self._written, only={"at"}).items()
        stored = connection.execute("SELECT value FROM state WHERE field = ?", (key,)).fetchone()
        return bool((stored[0] if stored else "null") == json.dumps(value))

    def _obstacle(self) -> CannotWrite | None:
        return obstacle_to_writing(self._folder, os.geteuid())

    def _write_changes(self) -> None:
        new = self._latest
        if new is None:
            return
        with self._database.transaction("rw") as connection:
            old = self._written if self._is_as_written(connection) else None
            if format_of(connection) == 1:
                # One transaction holds the whole migration, so a crash leaves either format, and never a mixture.
                for statement in ("BEGIN IMMEDIATE", "DELETE FROM memory", "ALTER TABLE memory RENAME TO state"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {FORMAT}")
            changed = {name for name in _FIELDS if old is None or getattr(old, name) != getattr(new, name)}
            rows = [(key, json.dumps(value)) for key, value in STATE.dump(new, only=changed).items()]
            connection.executemany("INSERT OR REPLACE INTO state VALUES (?, ?)", rows)
        self._written = new

    def _with_recovery(self, step: Callable[[], T]) -> T:
        self._confirm_lock()
        try:
            if not self._database.exists():
                self._begin_anew()
            result = step()
        except Damaged as damage:
            self._log(Event.JOURNAL_SET_ASIDE, path=str(self._database.set_aside()), detail=damage.detail)
            self._begin_anew()
            result = step()
        # Whoever took the lock during the step may have loaded the journal before our write, and would order again.
        self._confirm_lock()
        return result

    def _confirm_lock(self) -> None:
        if self._lock:
            self._lock.confirm()

    def _begin_anew(self) -> None:
        self._written = None
        self._database.create()
        self._write_changes()


class ReadOnlyJournal:
    """The journal of a plan or a dry run, which sees what a controller that started now would, and writes nothing."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder, _LAYOUT)
        self._requests = RequestStore(folder)
        self._answered: set[str] = set()

    def load(self) -> State:
        with suppress(Damaged):
            if self._database.exists():
                return _read_state(self._database)
        return State()

    def save(self, state: State) -> None:
        pass

    def open_requests(self) -> Sequence[Request]:
        try:
            return [request for request in self._requests.unanswered() if request.id not in self._answered]
        except Damaged:
            return []

    def answer(self, answer: Answer) -> None:
        self._answered.add(answer.request)


def check_journal(folder: Path) -> None:
    """Raises a `PortError` if the journal is damaged, unreadable or from a newer release."""
    if (database := Database(folder, _LAYOUT)).exists():
        _read_state(database)


def _read_state(database: Database) -> State:
    with database.transaction("ro") as connection:
        # The format and the rows are read in one transaction, in case the controller migrates the journal meanwhile.
        connection.execute("BEGIN")
        database.check(connection)
        is_old = format_of(connection) == 1
        rows = connection.execute(f"SELECT field, value FROM {'memory' if is_old else 'state'}").fetchall()
    try:
        stored = {key: json.loads(value) for key, value in rows}
        return STATE.load(from_format_1(stored) if is_old else stored)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Damaged(database.path, "a value in it makes no sense") from None


def _only_time_passed(old: State, new: State) -> bool:
    """Whether the states differ only by less than a minute of time, and by what that time cost."""
    if old.at is None or new.at is None:
        return old == new
    same_meters = _apart_from_totals(old.spending) == _apart_from_totals(new.spending)
    return 0 <= new.at - old.at < MINUTE and same_meters and replace(new, at=old.at, spending=old.spending) == old


def _apart_from_totals(spending: Spending) -> tuple[object, ...]:
    return spending.day, spending.per_hour, spending.meters, spending.gaps
