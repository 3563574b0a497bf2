"""Stores samples in the state folder, as a file of JSON lines for each day in UTC.

A change that an older release would misread gets a new folder, so no release touches what it cannot read.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import TypeAdapter

from adapters.telemetry.lines import append_line
from adapters.telemetry.timeline import Sample, Timeline
from controller.model.errors import Misconfigured
from controller.model.units import DAY

FOLDER = Path("samples/v1")
LAST_DAY = datetime(9999, 12, 31, tzinfo=UTC).timestamp()
"""The last moment that has a date in every time zone."""

_DAYS = "????-??-??.jsonl"
_SAMPLE = TypeAdapter(Sample)


class SampleFiles:
    def __init__(self, state_dir: Path, *, keep: float) -> None:
        self._folder = state_dir / FOLDER
        self._keep = keep
        self._pruned_on = ""

    def add(self, sample: Sample) -> None:
        day = _day(sample.start)
        line = json.dumps(_SAMPLE.dump_python(sample, exclude_defaults=True), separators=(",", ":"))
        if day != self._pruned_on:
            self._prune(day)
            self._pruned_on = day
        append_line(self._folder / f"{day}.jsonl", line)

    def _prune(self, today: str) -> None:
        # Keep a number of files, not a range of dates, so that a clock that jumps ahead does not delete them all.
        earlier = sorted(path for path in self._folder.glob(_DAYS) if path.stem < today)
        for path in earlier[: -math.ceil(self._keep / DAY)]:
            path.unlink()


def read_timeline(
    state_dir: Path, *, title: str, currency: str = "credits", since: float | None = None, until: float | None = None
) -> Timeline:
    samples = read_samples(state_dir, since or 0, math.inf if until is None else until)
    return Timeline(title, sorted(samples, key=lambda sample: sample.start), currency).between(since, until)


def read_samples(state_dir: Path, since: float, until: float) -> Iterator[Sample]:
    """Yield the samples of every day that the period touches."""
    first, last = (_day(min(max(0, at), LAST_DAY)) for at in (since, until))
    try:
        # `glob` would take a folder that is closed to this user for an empty one.
        for path in sorted((state_dir / FOLDER).iterdir()):
            if path.match(_DAYS) and first <= path.stem <= last and path.is_file():
                yield from _samples_in(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        remedy = "Run this as the controller's user."
        raise Misconfigured(f"Cannot read {error.filename}: {error.strerror}.", remedy) from None


def _samples_in(path: Path) -> Iterator[Sample]:
    with path.open("rb") as lines:
        for line in lines:
            # A power cut can leave a partial line.
            with suppress(ValueError):
                yield _SAMPLE.validate_python(json.loads(line))


def _day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()
