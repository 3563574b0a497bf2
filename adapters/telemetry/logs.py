"""Implements the `Log` port with structlog, writing to standard error and to a rotated file in the state folder."""

import json
import logging
import os
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import structlog
from structlog.processors import JSONRenderer, format_exc_info

from adapters._shared.text import printable, timestamp
from adapters.telemetry.lines import append_line
from adapters.telemetry.outlet import Destination, Outlet, close_outlets
from adapters.telemetry.settings import LogSettings
from adapters.telemetry.standard_error import StrayText, write_of
from controller.model.events import Event
from controller.model.pools import DEFAULT_POOL
from controller.model.units import format_money

LOG_FILE = Path("logs/fleetkeeper.jsonl")

_LEVELS = ("info", "warning", "error")
_AMOUNTS = {"price", "cost", "cost_per_hour", "spent", "spent_today", "budget"}
_STANDARD_ERROR = Destination("stderr", "standard error", "event", "Mend what reads it, or send it to a file.")


@contextmanager
def open_log(
    settings: LogSettings,
    *,
    state_dir: Path | None = None,
    clock: Callable[[], float] = time.time,
    unit: str | None = None,
) -> Iterator["StructuredLog"]:
    """Open the log, which also captures what libraries log, warn of or print. Without `state_dir`, no file is kept.

    `unit` is added to each event that has an amount of money.
    """
    stream = sys.stderr
    file = state_dir / LOG_FILE if state_dir and settings.keep_mib else None
    log = StructuredLog(settings, stream, file, clock, unit)
    libraries = _LibraryHandler(log)
    logging.root.addHandler(libraries)
    logging.captureWarnings(True)
    sys.stderr = StrayText(lambda line: log(Event.LIBRARY_MESSAGE, logger="stderr", message=line))
    try:
        yield log
    finally:
        close_outlets(log.outlets, log)
        logging.captureWarnings(False)
        logging.root.removeHandler(libraries)
        # On a full pipe, the message of the error that ends the process would keep it from ending.
        if not log.standard_error.given_up:
            sys.stderr = stream


class StructuredLog:
    """A `Log` that neither raises nor waits for a disk or a pipe: workers cost money whether or not we can log."""

    def __init__(
        self,
        settings: LogSettings,
        stream: TextIO,
        file: Path | None,
        clock: Callable[[], float],
        unit: str | None = None,
    ) -> None:
        self._stream = stream
        self._shown = _LEVELS[_LEVELS.index(settings.level) :]
        self._as_text = settings.format == "text" or (settings.format == "auto" and stream.isatty())
        colors = stream.isatty() and not os.environ.get("NO_COLOR")
        self._console = structlog.dev.ConsoleRenderer(colors=colors, sort_keys=False, pad_event_to=22)
        self._file = file
        self._rotate_at = (settings.keep_mib << 20) // 2
        self._clock = clock
        self._unit = unit
        self.standard_error = Outlet(_STANDARD_ERROR)
        self._copy = Outlet(Destination("logs", str(file), "event")) if file else None
        self.outlets = [outlet for outlet in (self.standard_error, self._copy) if outlet]

    def __call__(self, event: Event, /, **fields: object) -> None:
        entry = {"timestamp": timestamp(self._clock()), "level": event.level, "event": event.value, **fields}
        if self._unit and not _AMOUNTS.isdisjoint(fields):
            entry.setdefault("unit", self._unit)
        # Unlike structlog's richer tracebacks, this one shows no local variables, which may hold a password.
        line = str(JSONRenderer()(None, "", format_exc_info(None, "", entry)))
        if event.level in self._shown:
            text = f"{self._as_console_text(line) if self._as_text else line}\n"
            self.standard_error.put(write_of(self._stream, text), len(text))
        if self._copy and self._file:
            self._copy.put(partial(self._append, self._file, line), len(line))

    def _append(self, file: Path, line: str) -> None:
        # The rotation comes first: if it failed after the line was written, the repeat would double the line.
        with suppress(FileNotFoundError):
            if file.stat().st_size + len(line) >= self._rotate_at:
                file.replace(file.with_suffix(".1.jsonl"))
        append_line(file, line)

    def _as_console_text(self, line: str) -> str:
        entry = json.loads(line)
        if entry.get("pool") in (None, DEFAULT_POOL):
            entry.pop("pool", None)
        if unit := entry.pop("unit", None):
            entry |= {key: format_money(entry[key], unit) for key in _AMOUNTS if entry.get(key) is not None}
        traceback = "".join(f"\n{printable(row)}" for row in entry.pop("exception", "").splitlines())
        # Other values are shown by their repr, which escapes what a terminal would act on.
        entry = {key: printable(value) if isinstance(value, str) else value for key, value in entry.items()}
        return self._console(None, "", entry) + textwrap.indent(traceback, "    ")


class _LibraryHandler(logging.Handler):
    def __init__(self, log: StructuredLog) -> None:
        # Below this level, httpx logs addresses and botocore credentials.
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = str(record.msg)
        self._log(Event.LIBRARY_MESSAGE, logger=record.name, message=message.strip(), exc_info=record.exc_info)
