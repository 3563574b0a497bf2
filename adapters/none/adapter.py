"""The provider of a cluster of fixed machines, and the configurator of workers that need none."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ClassVar, Literal

from adapters._shared.adapter import ConfiguratorAdapter, Evidence, InitContext, ProviderAdapter, ProviderPorts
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


class NoProviderAdapter(ProviderAdapter):
    kind: Literal["none"] = "none"
    """The machines are fixed: none is launched or deleted."""

    launches_workers = False
    has_inventory = True
    poll_interval: ClassVar[float] = 10  # type: ignore[misc]  # not a setting

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        # dq is useful on fixed hosts too, where fleetkeeper only dispatches its jobs.
        return Evidence.WEAK if context.answers.get("scheduler.kind") == "dq" else Evidence.NONE

    @asynccontextmanager
    async def open(self, state_dir: Path, playbook_dir: Path | None) -> AsyncIterator[ProviderPorts]:
        yield ProviderPorts(NoProvider(), inventory=NoProvider())


class NoConfiguratorAdapter(ConfiguratorAdapter):
    kind: Literal["none"] = "none"
    """Workers join the cluster by themselves."""

    playbook_dir: ClassVar[None] = None  # type: ignore[misc]  # not a setting

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        return Evidence.WEAK

    def open(self) -> None:
        return None
