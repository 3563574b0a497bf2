"""The provider on a stand-in, with a playbook's folder."""

import json
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from adapters.ansible.files import write_files
from adapters.portal.provider import Portal
from adapters.portal.settings import PortalSettings
from controller.model.cloud import Inventory
from tests.support.portal import EXAMPLES
from tests.support.portal.cloud import Cloud
from tests.support.portal.server import FLAVORS, LISTING, StandIn, answers


@dataclass
class Bench:
    portal: StandIn
    settings: PortalSettings
    provider: Portal
    playbook: Path

    def example(self, name: str):
        return json.loads((EXAMPLES / f"v{self.settings.generation}" / f"{name}.json").read_text())

    def serve(self, listing=None, flavors=None) -> None:
        """Answer reads with these, or with the examples."""
        listing = self.example("scale-data.response") if listing is None else listing
        flavors = self.example("usable_flavors.response") if flavors is None else flavors
        self.portal.fail(answers(200, listing), LISTING)
        self.portal.fail(answers(200, flavors), FLAVORS)

    def stored_password(self) -> str:
        return json.loads(self.settings.password_file.read_text())["password"]

    def write(self, inventory: Inventory) -> None:
        write_files(self.playbook, inventory.files)

    async def hand_off(self, *workers: str) -> Inventory:
        await self.provider.observe()
        inventory = await self.provider.inventory(workers)
        self.write(inventory)
        return inventory


@asynccontextmanager
async def bench_in(folder: Path, generation: int = 2, **keys) -> AsyncIterator[Bench]:
    playbook = shutil.copytree(EXAMPLES / f"v{generation}" / "playbook-before", folder / "playbook")
    (folder / "secret").mkdir()
    with StandIn(Cloud(generation)) as portal:
        settings = PortalSettings(**portal.settings(folder / "secret" / "cluster_pw.json") | keys)
        async with Portal(settings, playbook_dir=playbook) as provider:
            yield Bench(portal, settings, provider, playbook)
