"""Turns a failure to write logs or samples into a logged problem, so that scaling goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from controller.model.events import Event
from controller.model.problems import Trouble
from controller.ports import Log


class WriteErrors:
    """Logs once when writing begins to fail, and once when it works again."""

    def __init__(self, subject: str, log: Log) -> None:
        self._about = {"trouble": Trouble.NOT_RECORDED, "subject": subject}
        self._log = log
        self._failing = False

    @contextmanager
    def suppressed(self, path: Path) -> Iterator[None]:
        cause = None
        try:
            yield
        except OSError as error:
            cause = f"Cannot write {path}: {error.strerror}."
        # Set before logging, because the log file is itself written inside this context manager.
        failed_before, self._failing = self._failing, cause is not None
        if cause and not failed_before:
            self._log(Event.PROBLEM_FOUND, **self._about, detail=cause, remedy="Free some space, or mend the rights.")
        elif failed_before and not cause:
            self._log(Event.PROBLEM_CLEARED, **self._about)
