"""Implements the Provider port with OpenStack. A worker's name is the one that its server was launched under."""

import math
from collections.abc import Collection
from pathlib import Path

import anyio

from adapters._shared.inventory import HostVariables, InventoryFile, size_variables
from adapters.openstack.client import OpenStackClient
from adapters.openstack.flavors import plain_word, read_flavors
from adapters.openstack.launching import ServerLauncher
from adapters.openstack.quota import read_quota
from adapters.openstack.servers import Server, Servers
from adapters.openstack.settings import OpenStackSettings
from controller.model.cloud import CloudView, Flavor, Inventory, WorkerState
from controller.model.units import MINUTE

INVENTORY_FILE = "ansible_hosts/openstack.yaml"
_FLAVORS_KEPT = 5 * MINUTE


class OpenStack:
    # Nova has no idempotency token.
    repeats_launches = False

    def __init__(self, settings: OpenStackSettings, playbook_dir: Path | None) -> None:
        self._settings = settings
        self._client = OpenStackClient(settings)
        self._servers = Servers(self._client, settings.cluster_id)
        self._launcher = ServerLauncher(settings, self._client, self._servers)
        self._inventory_file = InventoryFile(INVENTORY_FILE, playbook_dir)
        self._flavors: dict[str, Flavor] = {}
        self._flavors_read_at = -math.inf
        self._listing: list[Server] = []

    def close(self) -> None:
        self._client.close()

    async def observe(self) -> CloudView:
        if anyio.current_time() > self._flavors_read_at + _FLAVORS_KEPT:
            flavors = await read_flavors(self._client)
            self._flavors = {name: each.as_flavor(self._settings.flavor_gpus) for name, each in flavors.items()}
            self._flavors_read_at = anyio.current_time()
        self._listing = await self._servers.listing()
        quota = await read_quota(self._client, self._listing, self._settings.boot_volume_gib)
        workers = tuple(server.as_worker() for server in self._listing)
        return CloudView(workers, tuple(self._flavors.values()), quota=quota)

    async def launch(self, flavor: str, count: int, token: str) -> int:
        return await self._launcher.launch(flavor, count, token)

    async def release(self, workers: Collection[str]) -> None:
        await self._servers.delete(workers)

    async def inventory(self, workers: Collection[str]) -> Inventory:
        up = (server for server in self._listing if server.state is WorkerState.ACTIVE and server.addresses)
        holders = {address: server.name for server in self._listing for address in server.addresses}
        return self._inventory_file.render(workers, {server.name: self._variables(server) for server in up}, holders)

    def _variables(self, server: Server) -> HostVariables:
        return {
            "ansible_host": server.addresses[0],
            "openstack_id": server.id,
            "openstack_flavor": plain_word(server.flavor),
            **size_variables(self._flavors.get(server.flavor)),
        }
