"""Running where de.NBI's script ran."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio

from adapters._shared.findings import Finding, Grade
from adapters.cli.settings.model import Settings
from adapters.legacy.csv_log import CsvLog
from adapters.legacy.pid_file import OldScriptRuns, hold_pid_file, require_old_script_ended
from adapters.legacy.settings import CSV_FILE
from adapters.telemetry.watchers import Watchers
from controller.model.errors import CannotWrite
from controller.model.events import Event
from controller.ports import Log

CLAIM_EVERY = 2


@asynccontextmanager
async def in_place_of_old_script(settings: Settings, watchers: Watchers) -> AsyncIterator[Watchers]:
    """Keeps the old script from running, and adds its CSV to the watchers. If it runs all the same, we give way."""
    folder = settings.denbi_folder
    if folder is None:
        yield watchers
        return
    csv = CsvLog(folder / CSV_FILE, watchers.log)
    with hold_pid_file(folder) as claim:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_keep_claiming, claim)
            yield Watchers([watchers.log, csv], [*watchers.publishers, csv])
            tasks.cancel_scope.cancel()


async def _keep_claiming(claim: Callable[[], None]) -> None:
    while True:
        await anyio.sleep(CLAIM_EVERY)
        with suppress(CannotWrite):
            claim()


def log_differences(settings: Settings, log: Log) -> None:
    for key, detail in settings.legacy.differences:
        log(Event.SETTING_DIFFERS, key=key, detail=detail)


def diagnose(settings: Settings) -> list[Finding]:
    if settings.denbi_folder is None:
        return []
    try:
        require_old_script_ended(settings.denbi_folder)
    except OldScriptRuns as error:
        return [Finding("old_script", Grade.FAILED, error.detail, error.remedy)]
    return [Finding("old_script", Grade.OK, "de.NBI's script is not running.")]
