"""Implements the Configurator port with `ansible-playbook`."""

import anyio

from adapters.ansible import invocation
from adapters.ansible.control_node import ControlNode, find_control_node
from adapters.ansible.files import write_files
from adapters.ansible.results import summarize_run
from adapters.ansible.settings import AnsibleSettings
from controller.model.cloud import Inventory, PlaybookRun
from controller.model.errors import Unavailable
from controller.model.units import format_duration


class Ansible:
    def __init__(self, settings: AnsibleSettings) -> None:
        self._settings = settings
        self._lock = anyio.Lock()

    async def run(self, inventory: Inventory) -> PlaybookRun:
        settings = self._settings
        plays = [{"import_playbook": str(invocation.playbook(settings))}]
        async with self._lock:
            node = await find_control_node(settings)
            await self._wait_for_other_runs(node)
            write_files(settings.playbook_dir, inventory.files)
            done = await invocation.run_plays(node, plays, placeholders=inventory.placeholders)
        run = summarize_run(done, inventory, settings.timeout)
        # A playbook that should run on the head node fails elsewhere with errors that do not mention this.
        return PlaybookRun(run.failures, f"{run.error} {node.why_local}".strip()) if run.error else run

    async def _wait_for_other_runs(self, node: ControlNode) -> None:
        pid, ended = await node.wait_for_other_runs(invocation.OUR_PLAYBOOK)
        if pid is None:
            return
        other = f"Someone else's run of the playbook (process {pid})"
        if not ended:
            waited = format_duration(self._settings.timeout)
            raise Unavailable(f"{other} has not ended within {waited}.", "End it if it hangs.")
        # That run may have joined workers that our inventory lacks, and they may have jobs by now.
        raise Unavailable(f"{other} came first, so ours needs a new inventory.")
