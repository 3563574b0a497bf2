"""The flags that show the cluster, and those that write, draw or delete its records."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import anyio

from adapters._shared.errors import Failure, UsageError
from adapters._shared.output import note, say, show
from adapters.cli.read_status import current_status
from adapters.cli.views.demand import WorkerTable
from adapters.cli.views.text import gib, iso_time, table
from adapters.denbi.files.csv_log import append_rows
from adapters.denbi.files.csv_rows import RowKind, row_of
from adapters.denbi.files.csv_timeline import read_csv
from adapters.denbi.files.pid_file import require_old_script_ended
from adapters.denbi.settings import CSV_FILE, DATABASE_FILE, LOG_FILES, find_settings
from adapters.service.runner import read_once
from adapters.service.wiring import read_finished_jobs
from adapters.settings.loading import load_settings
from adapters.settings.model import Settings
from adapters.storage.folder import writing
from adapters.storage.journal import SqliteJournal
from adapters.storage.lock import FolderInUse, hold_folder
from adapters.telemetry.logs import open_log
from adapters.telemetry.report import write_report
from controller.model.cluster import FinishedJob
from controller.model.units import counted, format_duration
from controller.state.history import History

_RANGE = re.compile(r"[0-9:-]+")


def show_nodes() -> None:
    nodes = [row for row in current_status(find_settings()).nodes if row.node]
    show(WorkerTable(nodes, time.time(), ("node", "state", "jobs", "cpus", "gib", "reason")))


def show_finished_jobs() -> None:
    settings = load_settings(find_settings())
    rows = list(map(_cells, anyio.run(read_finished_jobs, settings, settings.policy.history.recall)))
    if rows:
        show(table(["id", "name", "cpus", "gib", "ran", "ended"], rows, numbers={"cpus", "gib", "ran"}))
    else:
        say("The accounting has no finished jobs.")


def _cells(job: FinishedJob) -> list[str]:
    ran = format_duration(job.ended_at - job.started_at)
    return [job.id, job.name, f"{job.size.cpus:g}", gib(job.size.mem_mib), ran, iso_time(job.ended_at) or ""]


def log_sample() -> None:
    settings = load_settings(find_settings())
    path, publication = _folder(settings) / CSV_FILE, anyio.run(read_once, settings)
    with writing(path):
        append_rows(path, [row_of(publication, publication.at, RowKind.SAMPLE)])
    say(f"Added a row to {path}.")


def draw(range_or_file: str = "") -> None:
    since, until = _hours(range_or_file) if _RANGE.fullmatch(range_or_file) else (None, None)
    names_a_file = range_or_file and since is None
    path = Path(range_or_file) if names_a_file else _folder(load_settings(find_settings())) / CSV_FILE
    timeline, skipped = read_csv(path)
    if skipped:
        note(f"Left out {counted(len(skipped), 'row')} that cannot be read, the first at {skipped[0]}.")
    output = path.with_name(f"{path.name}_visual.pdf")
    write_report(timeline.between(since, until), output)
    say(f"Wrote {output}.")


def clean() -> None:
    settings = load_settings(find_settings())
    folder = _folder(settings)
    require_old_script_ended(folder)
    try:
        with hold_folder(settings.state_dir, "autoscaling -clean") as lock, open_log(settings.logs) as log:
            journal = SqliteJournal(settings.state_dir, log, lock)
            journal.save(replace(journal.load(), history=History()))
    except FolderInUse:
        raise Failure("The service is running, so nothing was deleted.", "Run `autoscaling -stop` first.") from None
    for name in (*LOG_FILES, CSV_FILE, DATABASE_FILE):
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)
    say(f"Deleted the history, the CSV and the old script's logs. Ours, in {settings.state_dir}, rotate by themselves.")


def _folder(settings: Settings) -> Path:
    if settings.denbi_folder is None:
        raise UsageError("These settings name no folder of de.NBI's script.", "Set legacy.folder.")
    return settings.denbi_folder


def _hours(typed: str) -> tuple[float, float]:
    try:
        since, until = (datetime.strptime(each, "%Y-%m-%d-%H").replace(tzinfo=UTC) for each in typed.split(":"))
        if since < until:
            return since.timestamp(), until.timestamp()
    except ValueError:
        pass
    raise UsageError(f"{typed[:40]!r} is not a range of hours.", "Write it in UTC, as in 2026-03-01-00:2026-03-02-12.")
