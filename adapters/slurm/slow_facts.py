"""Reads what seldom changes in a cluster, and keeps it between polls."""

import math
from contextlib import suppress

import anyio

from adapters._shared.threads import in_thread
from adapters.slurm import assoc_mgr, reservations
from adapters.slurm.assoc_mgr import Accounting
from adapters.slurm.client import SlurmClient
from adapters.slurm.config import SlurmConfig
from adapters.slurm.view import parsing
from controller.model.errors import PortError
from controller.model.units import MINUTE

LIFETIME = MINUTE


class SlowFacts:
    def __init__(self, client: SlurmClient, *, patience: float) -> None:
        """`patience` is how long to wait for the limits, without which a read is still of use."""
        self._client, self._patience = client, patience
        self._read_at: dict[str, float] = {}
        self._config: SlurmConfig | None = None
        self._reservations = self._qos_options = b""
        self._accounting = Accounting()

    def forget(self) -> None:
        self._read_at = {}

    async def config(self) -> SlurmConfig:
        if self._config is None or self._is_old("config"):
            config = await self._client.config()
            await self._client.require_visibility(config)
            self._config, self._read_at["config"] = config, anyio.current_time()
        return self._config

    async def reservations(self, *, afresh: bool) -> bytes:
        if afresh or self._is_old("reservations"):
            self._reservations = await self._client.read(*reservations.COMMAND)
            self._read_at["reservations"] = anyio.current_time()
        return self._reservations

    async def accounting(self, *, afresh: bool = False) -> Accounting:
        """Returns the limits that were read last, if they cannot be read now. `doctor` tells why not."""
        if not (await self.config()).enforces_limits:
            return Accounting()
        if afresh or self._is_old("accounting"):
            self._read_at["accounting"] = anyio.current_time()
            with anyio.move_on_after(self._patience), suppress(PortError):
                self._qos_options = await self._client.read(*assoc_mgr.QOS_COMMAND)
            with anyio.move_on_after(self._patience), suppress(PortError):
                self._accounting = await read_accounting(self._client, self._qos_options)
        return self._accounting

    def _is_old(self, fact: str) -> bool:
        return anyio.current_time() > self._read_at.get(fact, -math.inf) + LIFETIME


async def read_accounting(client: SlurmClient, qos_options: bytes) -> Accounting:
    output = await client.read(*assoc_mgr.COMMAND)
    with parsing("scontrol"):
        return await in_thread(lambda: assoc_mgr.read_accounting(output, qos_options))
