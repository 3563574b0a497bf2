"""Takes the old script's place: holds its PID file, and continues its CSV log."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from adapters._shared.findings import Finding, Grade
from adapters.denbi.files.csv_log import CsvLog
from adapters.denbi.files.pid_file import OldScriptRuns, hold_pid_file, require_old_script_ended
from adapters.denbi.settings import CSV_FILE
from adapters.telemetry.sinks import Sinks
from controller.model.errors import CannotWrite

CLAIM_SECONDS = 2


@asynccontextmanager
async def take_over(folder: Path | None, sinks: Sinks) -> AsyncIterator[Sinks]:
    """Hold the PID file in `folder`, and add the CSV log to the sinks. Fails if the old script starts anyway."""
    if folder is None:
        yield sinks
        return
    csv = CsvLog(folder / CSV_FILE)
    with hold_pid_file(folder) as claim, sinks.watching(csv.outlet):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_keep_claiming, claim)
            yield Sinks([sinks.log, csv], [*sinks.publishers, csv], sinks.outlets)
            tasks.cancel_scope.cancel()


async def _keep_claiming(claim: Callable[[], None]) -> None:
    while True:
        await anyio.sleep(CLAIM_SECONDS)
        with suppress(CannotWrite):
            # The folder is the CSV's, and may be on a mount that hangs.
            await anyio.to_thread.run_sync(claim, abandon_on_cancel=True)


def diagnose(folder: Path | None) -> list[Finding]:
    if folder is None:
        return []
    try:
        require_old_script_ended(folder)
    except OldScriptRuns as error:
        return [Finding("old_script", Grade.FAILED, error.detail, error.remedy)]
    return [Finding("old_script", Grade.OK, "de.NBI's script is not running.")]
