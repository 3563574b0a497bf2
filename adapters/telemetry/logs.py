"""Implements the `Log` port with structlog, writing to standard error and to a rotated file in the state folder."""

import json
import logging
import os
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import structlog
from structlog.processors import JSONRenderer, format_exc_info

from adapters._shared.text import printable, timestamp
from adapters.telemetry.lines import WriteErrors, append_line
from adapters.telemetry.settings import LogSettings
from controller.model.events import Event

LOG_FILE = Path("logs/fleetkeeper.jsonl")

_LEVELS = ("info", "warning", "error")


@contextmanager
def open_log(
    settings: LogSettings, *, state_dir: Path | None = None, clock: Callable[[], float] = time.time
) -> Iterator["StructuredLog"]:
    """Open the log, which also captures libraries' log records and warnings. Without `state_dir`, no file is kept."""
    log = StructuredLog(settings, sys.stderr, state_dir / LOG_FILE if state_dir and settings.keep_mib else None, clock)
    libraries = _LibraryHandler(log)
    logging.root.addHandler(libraries)
    logging.captureWarnings(True)
    try:
        yield log
    finally:
        logging.captureWarnings(False)
        logging.root.removeHandler(libraries)


class StructuredLog:
    """A `Log` that never raises for a full disk or a closed pipe: workers cost money whether or not we can log."""

    def __init__(self, settings: LogSettings, stream: TextIO, file: Path | None, clock: Callable[[], float]) -> None:
        self._stream = stream
        self._shown = _LEVELS[_LEVELS.index(settings.level) :]
        self._as_text = settings.format == "text" or (settings.format == "auto" and stream.isatty())
        colors = stream.isatty() and not os.environ.get("NO_COLOR")
        self._console = structlog.dev.ConsoleRenderer(colors=colors, sort_keys=False, pad_event_to=22)
        self._file = file
        self._rotate_at = (settings.keep_mib << 20) // 2
        self._write_errors = WriteErrors("logs", self)
        self._clock = clock
        self._lock = threading.RLock()

    def __call__(self, event: Event, /, **fields: object) -> None:
        entry = {"timestamp": timestamp(self._clock()), "level": event.level, "event": event.value, **fields}
        # Unlike structlog's richer tracebacks, this one shows no local variables, which may hold a password.
        line = str(JSONRenderer()(None, "", format_exc_info(None, "", entry)))
        with self._lock:
            if event.level in self._shown:
                with suppress(OSError):
                    self._stream.write(f"{self._as_console_text(line) if self._as_text else line}\n")
                    self._stream.flush()
            if self._file:
                with self._write_errors.suppressed(self._file):
                    if append_line(self._file, line) >= self._rotate_at:
                        self._file.replace(self._file.with_suffix(".1.jsonl"))

    def _as_console_text(self, line: str) -> str:
        entry = json.loads(line)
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
