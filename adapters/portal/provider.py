"""Implements the Provider port with the portal."""

import hashlib
import json
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from adapters.portal import inventory_v1, inventory_v2
from adapters.portal.client import FLAVORS, LISTING, SCALE_DOWN, SCALE_UP, PortalClient
from adapters.portal.flavors import parse_flavors
from adapters.portal.listing import PortalListing, mapping, parse_listing
from adapters.portal.playbook import PlaybookFolder, scheduler_config
from adapters.portal.settings import PortalSettings
from controller.model.cloud import CloudView, Flavor, Inventory, Quota
from controller.model.errors import Misconfigured, PortError, VersionRefused
from controller.model.problems import Problem

_INVENTORY_KEYS = "ansible_hosts", "groups_vars", "host_entries", "cluster_cidrs"


class Portal(AbstractAsyncContextManager["Portal"]):
    repeats_launches = False

    def __init__(self, settings: PortalSettings, *, playbook_dir: Path | None) -> None:
        self._settings = settings
        self._client = PortalClient(settings)
        self._playbook = PlaybookFolder(playbook_dir) if playbook_dir else None
        self._listing: PortalListing | None = None
        self._flavors: dict[str, Flavor] = {}
        self._revision = ""
        self._inventory_problem: Problem | None = None

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    async def observe(self) -> CloudView:
        listing = await self._refresh()
        # An error in the playbook's files must not keep the workers from being listed.
        try:
            listing = self._listing = await self._with_inventory(listing)
            self._revision, self._inventory_problem = _digest(self._render(listing, ())), None
        except (VersionRefused, Misconfigured) as error:
            self._inventory_problem = error.problem("inventory")
        except PortError:
            # The error may be temporary. If it lasts until the next playbook run, `inventory` raises it.
            pass
        generation = inventory_v1 if self._settings.generation == 1 else inventory_v2
        workers = sorted(generation.workers(listing), key=lambda worker: worker.name)
        flavors = sorted(self._flavors.values(), key=lambda flavor: flavor.name)
        quota = Quota.implied_by(flavors)
        return CloudView(tuple(workers), tuple(flavors), self._revision, self._inventory_problem, quota)

    async def launch(self, flavor: str, count: int, token: str) -> int:
        await self._client.scale(SCALE_UP, {"worker_flavor_name": flavor, "upscale_count": count})
        return count

    async def release(self, workers: Collection[str]) -> None:
        # One name that the portal no longer knows might make it refuse the whole call.
        listing = parse_listing(await self._client.read(LISTING), self._settings)
        if names := sorted({entry.name for entry in listing.entries} & set(workers)):
            await self._client.scale(SCALE_DOWN, {"worker_hostnames": names})

    async def inventory(self, workers: Collection[str]) -> Inventory:
        return self._render(await self._with_inventory(self._listing or await self._refresh()), workers)

    async def groups_on_demand(self) -> list[str]:
        return inventory_v2.groups_on_demand(await self._with_inventory(self._listing or await self._refresh()))

    async def _refresh(self) -> PortalListing:
        listing = parse_listing(await self._client.read(LISTING), self._settings)
        offered = parse_flavors(await self._client.read(FLAVORS), self._settings.generation)
        # The portal may hide a flavor that is sold out.
        self._flavors = {name: replace(flavor, available=0) for name, flavor in self._flavors.items()}
        self._flavors |= {flavor.name: flavor for flavor in offered}
        self._listing = listing
        return listing

    async def _with_inventory(self, listing: PortalListing) -> PortalListing:
        if not self._playbook or self._settings.generation == 1 or inventory_v2.has_inventory(listing.content):
            return listing
        content, version = mapping(await self._client.read_as_scaling_py()), self._settings.scaling_py
        if not inventory_v2.has_inventory(content) and content.get("VERSION") not in (None, version.number):
            raise version.refused(str(content["VERSION"]))
        return replace(listing, content={**listing.content, **{key: content.get(key) for key in _INVENTORY_KEYS}})

    def _render(self, listing: PortalListing, workers: Collection[str]) -> Inventory:
        if not self._playbook:
            return Inventory({entry.name: entry.name for entry in listing.active if entry.name in workers})
        if self._settings.generation == 1:
            flavors, gpus = list(self._flavors.values()), self._settings.placeholder_gpus
            inventory = inventory_v1.render(listing, workers, self._playbook, flavors, gpus=gpus)
        else:
            inventory = inventory_v2.render(listing, workers, self._playbook)
        extra = scheduler_config(self._playbook, self._settings.scheduler_settings)
        return replace(inventory, files={**extra, **inventory.files})


def _digest(without_workers: Inventory) -> str:
    files = {path: text for path, text in without_workers.files.items() if text and not path.startswith("host_vars/")}
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:16]
