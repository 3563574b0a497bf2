"""The Configurator port on ansible-runner."""

import shutil
from pathlib import Path

import anyio

from adapters.ansible import invocation, processes
from adapters.ansible.files import write_files
from adapters.ansible.running import RUN_PREFIX, play
from adapters.ansible.settings import AnsibleSettings
from controller.errors import CannotWrite, Unavailable
from controller.model.cloud import Inventory, PlaybookRun
from controller.units import format_duration


class Ansible:
    def __init__(self, settings: AnsibleSettings, *, work_dir: Path) -> None:
        self._settings = settings
        self._work_dir = work_dir.absolute()
        self._turn = anyio.Lock()

    async def run(self, inventory: Inventory) -> PlaybookRun:
        playbook = invocation.playbook(self._settings)
        async with self._turn:
            await self._outlast_survivors()
            await self._give_way_to_others()
            self._clear_work_dir()
            write_files(self._settings.playbook_dir, inventory.files)
            return await play(self._settings, playbook, inventory, self._work_dir)

    async def _outlast_survivors(self) -> None:
        """A playbook lives on when we are killed."""

        def is_survivor(process: processes.Process) -> bool:
            return process.reports_to(self._work_dir)

        if not await processes.wait_for_end(is_survivor, self._settings.timeout):
            await processes.end(is_survivor)

    async def _give_way_to_others(self) -> None:
        folder = self._settings.playbook_dir.resolve()

        def is_other(process: processes.Process) -> bool:
            return process.plays_in(folder)

        if not (others := list(filter(is_other, processes.running()))):
            return
        other = f"Someone else's run of the playbook (process {min(process.pid for process in others)})"
        if not await processes.wait_for_end(is_other, self._settings.timeout):
            waited = format_duration(self._settings.timeout)
            raise Unavailable(f"{other} has not ended within {waited}.", "End it if it hangs.")
        # It may have joined workers that our inventory lacks, and they may have jobs by now.
        raise Unavailable(f"{other} came first, so ours needs a new inventory.")

    def _clear_work_dir(self) -> None:
        try:
            self._work_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CannotWrite(
                f"Cannot create {self._work_dir}: {error.strerror}.", "Make the state folder writable."
            ) from None
        for leftover in self._work_dir.glob(f"{RUN_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
