"""Appends to `autoscaling.csv`: a sample each minute, and a row for each of the old script's events."""

import csv
import io
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from adapters.denbi.files.csv_rows import CsvRow, RowKind, row_of
from adapters.telemetry.lines import append_line
from adapters.telemetry.outlet import Destination, Outlet
from controller.model.actions import Configure, Delete, Launch
from controller.model.cloud import WorkerState
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import MINUTE
from controller.ports import Heartbeat, Publication


def append_rows(path: Path, rows: Sequence[CsvRow]) -> None:
    text = io.StringIO()
    header = [] if path.exists() and path.stat().st_size else [rows[0].keys()]
    csv.writer(text, lineterminator="\n").writerows([*header, *(row.values() for row in rows)])
    append_line(path, text.getvalue().removesuffix("\n"))


class CsvLog:
    """A `Log` and a `Publisher` that buffers events, and writes their rows once the pass has published its views."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.outlet = Outlet(Destination("csv", str(path), "row"))
        self._latest: Publication | None = None
        self._events: list[tuple[Event, Mapping[str, Any]]] = []
        self._ends_as: dict[str, RowKind] = {}
        self._sampled_at = -math.inf

    def __call__(self, event: Event, /, **fields: object) -> None:
        self._events.append((event, fields))

    def publish(self, publication: Publication) -> None:
        before, self._latest = self._latest, publication
        events, self._events = self._events, []
        workers = Counter(self._of_worker(event, fields, publication) for event, fields in events if "worker" in fields)
        changes: list[tuple[RowKind, int | str]] = [(kind, n) for kind, n in workers.items() if kind]
        changes += dict.fromkeys(filter(None, (_of_failure(event, fields) for event, fields in events)))
        if (problem := publication.snapshot.cloud_problem) and not (before and before.snapshot.cloud_problem):
            changes.append((RowKind.FLAVORS_UNREAD if "flavors" in problem.detail else RowKind.WORKERS_UNREAD, 0))
        self._write([row_of(publication, publication.at, *change) for change in changes])
        self._sample(publication.at)

    def beat(self, heartbeat: Heartbeat) -> None:
        self._sample(heartbeat.at)

    def _sample(self, now: float) -> None:
        if self._latest and self._latest.snapshot.fresh and abs(now - self._sampled_at) >= MINUTE:
            self._sampled_at = now
            self._write([row_of(self._latest, now, RowKind.SAMPLE)])

    def _of_worker(self, event: Event, fields: Mapping[str, Any], publication: Publication) -> RowKind | None:
        name = fields["worker"]
        record = publication.state.workers.get(name)
        match event:
            case Event.WORKER_READY:
                return RowKind.ADDED_BY_HAND if record and record.request else RowKind.JOINED
            case Event.WORKER_DRAINING if fields["reason"] is NodeReason.OVERSIZED:
                self._ends_as[name] = RowKind.OVERSIZED_DELETED
            case Event.WORKER_RESUMED:
                self._ends_as.pop(name, None)
                return RowKind.RESUMED
            case Event.WORKER_FAILED:
                self._ends_as[name] = RowKind.BROKEN_DELETED
                if record and record.joined:
                    return RowKind.DOWN
                listed = publication.snapshot.clouds[record.pool].view.workers if record else ()
                states = {worker.state for worker in listed if worker.name == name}
                return RowKind.BOOT_FAILED if WorkerState.FAILED in states else RowKind.STUCK
            case Event.WORKER_GONE:
                return self._ends_as.pop(name, RowKind.DELETED)
        return None

    def _write(self, rows: list[CsvRow]) -> None:
        for row in rows:
            self.outlet.put(partial(append_rows, self._path, [row]), len(repr(row)))


def _of_failure(event: Event, fields: Mapping[str, Any]) -> tuple[RowKind, int | str] | None:
    if event is Event.JOBS_WAITING and fields["reason"] is JobReason.QUOTA:
        return RowKind.NO_CAPACITY, ""
    if event is Event.PLAYBOOK_FINISHED and not fields["ok"]:
        return RowKind.PLAYBOOK_FAILED, 0
    match fields["kind"] if event is Event.ACTION_FAILED else None:
        case Launch.kind if fields["trouble"] is Trouble.NO_CAPACITY:
            return RowKind.NO_CAPACITY, fields["flavor"]
        case Launch.kind:
            return RowKind.LAUNCH_REFUSED, fields["count"]
        case Delete.kind:
            return RowKind.DELETE_FAILED, len(fields["workers"])
        case Configure.kind:
            return RowKind.PLAYBOOK_FAILED, 0
    return None
