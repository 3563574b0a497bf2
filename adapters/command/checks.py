"""`doctor`'s checks of the operator's program, which is only asked to list."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from adapters._shared.findings import Finding, Grade
from adapters._shared.inventory import InventoryFile
from adapters.command.provider import INVENTORY_FILE, CommandProvider
from adapters.command.settings import CommandSettings
from controller.model.cloud import Worker, WorkerState
from controller.model.errors import PortError
from controller.model.units import counted, some_of


async def diagnose(settings: CommandSettings, playbook_dir: Path | None) -> list[Finding]:
    try:
        workers = (await CommandProvider(settings, playbook_dir).observe()).workers
    except PortError as error:
        remedy = error.remedy or f"Try it by hand: echo '{{}}' | {settings.program} list"
        return [Finding("command_list", Grade.FAILED, error.detail, remedy)]
    listed = f"{settings.program} lists {counted(len(workers), 'worker')}. Its launch and delete were not tried."
    findings = [Finding("command_list", Grade.OK, listed), *_unknown_words(workers, settings)]
    return [*findings, _inventory(playbook_dir)] if playbook_dir else findings


def _unknown_words(workers: Sequence[Worker], settings: CommandSettings) -> Iterator[Finding]:
    if flavors := sorted({each.flavor for each in workers} - settings.flavors.keys()):
        detail = f"Workers are listed with a flavor that is not in the settings: {some_of(flavors)}."
        yield Finding("command_flavors", Grade.WARNING, detail, "List each under the name that its launch was given.")
    if states := sorted({each.status for each in workers if each.state is WorkerState.UNKNOWN}):
        detail = f"Workers are listed in a state that is not known, and so are left alone: {some_of(states)}."
        yield Finding("command_states", Grade.WARNING, detail, "Print booting, active, failed, off or leaving.")


def _inventory(playbook_dir: Path) -> Finding:
    try:
        hosts = InventoryFile(INVENTORY_FILE, playbook_dir).written()
    except PortError as error:
        return Finding("command_inventory", Grade.FAILED, error.detail, error.remedy)
    detail = f"{playbook_dir / INVENTORY_FILE} holds {counted(len(hosts), 'worker')}."
    return Finding("command_inventory", Grade.OK, detail)
