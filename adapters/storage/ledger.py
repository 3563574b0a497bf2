"""The ledger: what was spent, by whom and on what. Every user may read it, unless jobs are private."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from adapters.storage import ledger_rows, privacy
from adapters.storage.database import Damaged, Database, DatabaseLayout, format_of
from adapters.storage.folder import PUBLIC
from adapters.storage.ledger_rows import Rows
from adapters.storage.lock import FolderLock
from adapters.storage.schema import STATE
from controller.model.errors import PortError
from controller.model.events import Event
from controller.model.schedule import Timezone
from controller.ports import Log
from controller.state.bill import Bill
from controller.state.charges import Charge
from controller.state.records import State
from controller.state.resuming import LONGEST_LAG, shortfall
from controller.state.spending_record import Spending
from controller.state.totals import on_day_of, starts_of, with_charges

LEDGER_FILE = "ledger.sqlite"
FORMAT = 1
WRITE_EVERY = 5
MOST_UNWRITTEN_ROWS = 500_000

_HEAD = "CREATE TABLE head (unit TEXT NOT NULL, timezone TEXT NOT NULL, state TEXT NOT NULL);"
_LAYOUT = DatabaseLayout(LEDGER_FILE, PUBLIC, FORMAT, _HEAD + ledger_rows.TABLE)
_HEAD_ROW = TypeAdapter(tuple[str, str, str])
_ZONE = TypeAdapter(Timezone)


class Head(NamedTuple):
    """The one row that is stored with each write of charges."""

    unit: str
    zone: str
    state: State
    """The `at`, `boot` and `spending` of the pass that made the last charge."""


class LedgerReader:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder, _LAYOUT)

    def head(self) -> Head | None:
        """Returns None before the first write."""
        if not self._database.exists():
            return None
        with self._database.transaction("ro") as connection:
            return _read_head(connection, self._database.path)

    def zone_of(self, head: Head) -> str:
        """Only commands need the stored zone. A controller replaces it, so a bad one does not cost the whole file."""
        try:
            return _ZONE.validate_python(head.zone)
        except ValidationError:
            raise Damaged(self._database.path, f"there is no time zone {head.zone!r:.60}", "mends that") from None

    def recover(self) -> None:
        """Rolls back the write of a controller that was killed, if we have the right to. Until then, reads fail."""
        with suppress(PortError):
            if self._database.exists():
                self._database.recover()

    def bill(self, since: float, until: float, *, by_job: bool = False) -> Bill:
        with self._database.transaction("ro") as connection, _reading_values(self._database.path):
            return ledger_rows.read_bill(connection, since, until, by_job=by_job)

    def first_charged(self, since: float, until: float) -> float:
        with self._database.transaction("ro") as connection:
            return ledger_rows.first_charged(connection, since, until)


class ReadOnlyLedger:
    """The ledger of a plan or a dry run."""

    def __init__(self, folder: Path) -> None:
        self._reader = LedgerReader(folder)

    def load(self, last_pass: float | None) -> State:
        with suppress(PortError):
            if head := self._reader.head():
                return head.state
        return State()

    def add(self, state: State) -> None:
        pass


class SqliteLedger:
    """The ledger of whoever holds the state folder's lock. `add` only takes note, and another thread calls `write`."""

    def __init__(
        self,
        folder: Path,
        unit: str,
        zone: str,
        *,
        earlier: Callable[[float, float], Iterable[Charge]],
        write_soon: Callable[[Callable[[], None]], None],
        log: Log,
        lock: FolderLock | None = None,
    ) -> None:
        """`earlier(since, until)` fills in time that the file lacks. `write_soon` repeats a write until it succeeds."""
        self._database, self._unit, self._zone = Database(folder, _LAYOUT), unit, zone
        self._earlier, self._write_soon, self._log, self._lock = earlier, write_soon, log, lock
        self._added: deque[State] = deque()
        self._last_due: State | None = None
        self._is_queued = False

        self._rows = Rows(zone)
        self._opening: State | None = None
        """The state before the charges in `_rows`."""
        self._closing: State | None = None
        self._rolled_up_on = ""

    def load(self, last_pass: float | None) -> State:
        """A ledger that cannot be read holds nothing back. The first write reports it."""
        folder = self._database.path.parent
        LedgerReader(folder).recover()
        booked = ReadOnlyLedger(folder).load(last_pass)
        if booked.at is None or (last_pass or 0) > booked.at + LONGEST_LAG:
            with suppress(PortError):
                return State(spending=self._totals_with_earlier(booked, last_pass or time.time()))
        return booked

    def add(self, state: State) -> None:
        self._added.append(State(state.at, state.boot, spending=state.spending))
        last = self._last_due
        if last is None:
            self._last_due = state
        elif abs((state.at or 0) - (last.at or 0)) >= WRITE_EVERY or _workers(state) != _workers(last):
            self._last_due = state
            self.flush()

    def flush(self) -> None:
        if not self._is_queued:
            self._is_queued = True
            self._write_soon(self._write)

    def _write(self) -> None:
        self._is_queued = False
        try:
            self._take_added()
            try:
                self._store()
            except Damaged as damage:
                self._log(Event.LEDGER_SET_ASIDE, path=str(self._database.set_aside()), detail=damage.detail)
                self._store()
        except Exception:
            self._is_queued = True
            if len(self._rows) > MOST_UNWRITTEN_ROWS:
                # The totals remain, and are booked as a shortfall.
                self._rows, self._opening = Rows(self._zone), self._closing
            raise

    def _take_added(self) -> None:
        while self._added:
            state = self._added.popleft()
            if self._opening is None:
                self._opening = state
            else:
                self._rows.add(state.spending.charges, state.spending.day)
                self._closing = state

    def _store(self) -> None:
        opening, closing = self._opening, self._closing
        if opening is None or closing is None:
            return
        if self._lock and self._lock.lost:
            raise self._lock.lost
        if not self._database.exists():
            self._database.create()
            if privacy.is_closed(self._database.path.parent):
                self._database.path.chmod(privacy.CLOSED)
        with self._database.transaction("rw") as connection:
            today, missing = closing.spending.day, Rows(self._zone)
            if is_first_of_day := today != self._rolled_up_on:
                # A write touches few pages, but `cost` fails on any page or value that is damaged.
                self._database.check(connection)
                with _reading_values(self._database.path):
                    ledger_rows.read_bill(connection, -math.inf, math.inf, by_job=False)
            head = _read_head(connection, self._database.path)
            missing.add(self._missing_before(opening, head.state if head else State()), today)
            missing.store(connection)
            self._rows.store(connection)
            if is_first_of_day:
                ledger_rows.roll_up(connection, today, self._zone)
            stored = json.dumps(STATE.dump(closing, only={"at", "boot", "spending"}))
            connection.execute("DELETE FROM head")
            connection.execute("INSERT INTO head VALUES (?, ?, ?)", (self._unit, self._zone, stored))
        self._rows, self._opening, self._closing, self._rolled_up_on = Rows(self._zone), closing, None, today

    def _missing_before(self, opening: State, booked: State) -> Iterable[Charge]:
        """Yields what the file lacks of the time before the new charges: because it is new, or fell behind."""
        spent, until = opening.spending, opening.spending.charged_until or opening.at or time.time()
        # Times would not tell, since the clock may have been set.
        if booked.at and (spent.day, spent.this_month) == (booked.spending.day, booked.spending.this_month):
            return
        yield from self._earlier(booked.at or -math.inf, until)
        if spent.day:
            yield from shortfall(spent, self._totals_with_earlier(booked, until), self._zone, booked.at or 0, until)

    def _totals_with_earlier(self, booked: State, until: float) -> Spending:
        totals = on_day_of(booked.spending, until, self._zone)
        since = max(booked.at or 0, starts_of(totals.day, self._zone)[1])
        return with_charges(totals, self._earlier(since, until), self._zone)


def _workers(state: State) -> object:
    """A change of these is written at once. After the last worker has gone, the next pass may be a long way off."""
    return state.spending.meters, state.spending.gaps


def _read_head(connection: Connection, path: Path) -> Head | None:
    row = connection.execute("SELECT unit, timezone, state FROM head").fetchone() if format_of(connection) else None
    if row is None:
        return None
    with _reading_values(path):
        unit, zone, state = _HEAD_ROW.validate_python(row)
        return Head(unit, zone, STATE.load(json.loads(state)))


@contextmanager
def _reading_values(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise Damaged(path, f"the value {error.errors()[0]['input']!r:.60} makes no sense") from None
    except (ValueError, TypeError) as error:
        raise Damaged(path, f"a value in it makes no sense ({error})") from None
