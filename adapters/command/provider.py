"""Implements the Provider port with the operator's program."""

from collections.abc import Collection
from pathlib import Path

from adapters._shared.inventory import HostVariables, InventoryFile, size_variables
from adapters.command.program import Program
from adapters.command.replies import DeleteReply, LaunchReply, ListReply
from adapters.command.settings import CommandSettings
from controller.model.cloud import CloudView, Inventory, Worker, WorkerState
from controller.model.errors import Misconfigured, OutcomeUnknown, Unavailable

INVENTORY_FILE = "ansible_hosts/command.yaml"


class CommandProvider:
    def __init__(self, settings: CommandSettings, playbook_dir: Path | None) -> None:
        self.repeats_launches = settings.idempotent
        self._program = Program(settings.program, settings.request_timeout)
        self._flavors = {name: flavor.as_flavor(name) for name, flavor in settings.flavors.items()}
        self._inventory_file = InventoryFile(INVENTORY_FILE, playbook_dir)
        self._listed: tuple[Worker, ...] = ()

    async def observe(self) -> CloudView:
        reply = await self._program.call("list", {}, ListReply, Unavailable)
        self._listed = reply.as_workers()
        return CloudView(self._listed, tuple(self._flavors.values()), quota=reply.as_quota())

    async def launch(self, flavor: str, count: int, token: str) -> int:
        if flavor not in self._flavors:
            raise Misconfigured(f"{flavor} is not one of provider.flavors.", "Add it with its size.")
        request = {"flavor": flavor, "count": count, "token": token}
        reply = await self._program.call("launch", request, LaunchReply, OutcomeUnknown)
        if reply.launched > count:
            raise OutcomeUnknown(f"{self._program.path.name} says that it launched more than the {count} asked for.")
        return reply.launched

    async def release(self, workers: Collection[str]) -> None:
        # Many a cloud's tool takes an empty list of names to mean all.
        if workers:
            await self._program.call("delete", {"workers": sorted(workers)}, DeleteReply, OutcomeUnknown)

    async def inventory(self, workers: Collection[str]) -> Inventory:
        running = {each.name: self._variables(each) for each in self._listed if each.state is WorkerState.ACTIVE}
        holders = {address: each.name for each in self._listed for address in each.aliases}
        return self._inventory_file.render(workers, running, holders)

    def _variables(self, worker: Worker) -> HostVariables:
        address = worker.aliases[0] if worker.aliases else worker.name
        return {"ansible_host": address, **size_variables(self._flavors.get(worker.flavor))}
