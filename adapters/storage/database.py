"""An SQLite file in the state folder: its format's version, and what its failures mean."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from adapters.storage.folder import cannot_write, open_or_create, writing
from controller.model.errors import Misconfigured, Unavailable

_BUSY_SECONDS = 5
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}


class DatabaseLayout(NamedTuple):
    file: str
    rights: int
    format: int
    tables: str


class Damaged(Unavailable):
    def __init__(self, path: Path, cause: object, remedy: str = "sets it aside and begins a new one") -> None:
        super().__init__(f"{path} is damaged: {cause}.", f"`fleetkeeper run` {remedy}.")


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


class Database:
    """Each transaction opens the file anew, so nobody writes on to one that was set aside or deleted."""

    def __init__(self, folder: Path, layout: DatabaseLayout) -> None:
        self.path, self._layout = folder / layout.file, layout

    def exists(self) -> bool:
        try:
            return self.path.stat().st_size > 0
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise self._cannot_read(error.strerror) from None

    def create(self) -> None:
        with writing(self.path):
            os.close(open_or_create(self.path, os.O_RDWR, self._layout.rights))
        with self.transaction("rw") as connection:
            connection.executescript(
                f"BEGIN; {self._layout.tables} PRAGMA user_version = {self._layout.format}; COMMIT;"
            )

    def set_aside(self) -> Path:
        aside = self.path.with_name(f"{self.path.name}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
        with writing(self.path):
            self.path.rename(aside)
            # SQLite would play the old file's rollback journal into the new one.
            with suppress(FileNotFoundError):
                Path(f"{self.path}-journal").rename(f"{aside}-journal")
        return aside

    def recover(self) -> None:
        """Rolls back what a killed writer left half done, which a read-only connection cannot."""
        with self.transaction("rw"):
            pass

    @contextmanager
    def transaction(self, mode: Literal["ro", "rw"]) -> Iterator[sqlite3.Connection]:
        # Without a write-ahead log, a reader creates no file, and so needs no right to write.
        address = f"{self.path.absolute().as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)) as connection, connection:
                self._refuse_newer(connection)
                connection.execute("PRAGMA synchronous = EXTRA")
                yield connection
        except sqlite3.Error as error:
            # Python's own errors, such as text that is not UTF-8, carry no code.
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
                raise Damaged(self.path, error) from None
            raise (cannot_write(self.path, str(error)) if mode == "rw" else self._cannot_read(error)) from None

    def check(self, connection: sqlite3.Connection) -> None:
        """Reads every page, and raises `Damaged` if one is."""
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise Damaged(self.path, " ".join(verdict.split()))

    def _refuse_newer(self, connection: sqlite3.Connection) -> None:
        if (version := format_of(connection)) > self._layout.format:
            detail = f"{self.path} is from a newer release (format {version}; this one reads {self._layout.format})."
            raise Misconfigured(detail, "Install that release again, or move the file away to start without it.")

    def _cannot_read(self, cause: object) -> Unavailable:
        return Unavailable(f"Cannot read {self.path}: {cause}.", "Run this as the controller's user.")
