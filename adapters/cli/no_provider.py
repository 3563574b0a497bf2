"""The Provider port for a cluster of fixed machines."""

from collections.abc import Collection

from controller.model.cloud import CloudView, Inventory
from controller.model.errors import Misconfigured


class NoProvider:
    repeats_launches = False

    async def observe(self) -> CloudView:
        return CloudView()

    async def launch(self, flavor: str, count: int, token: str) -> int:
        raise Misconfigured("Nothing can be launched with `provider.kind: none`.", "Set a provider.")

    async def release(self, workers: Collection[str]) -> None:
        pass

    async def inventory(self, workers: Collection[str]) -> Inventory:
        return Inventory(hosts={})
