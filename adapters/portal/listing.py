"""Parses the workers in the portal's `scale-data` reply."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any

from adapters.portal.settings import PortalSettings
from controller.model.cloud import Worker, WorkerState
from controller.model.errors import Unavailable

PLACEHOLDER_V1 = "bibigrid-worker-autoscaling_dummy"
PLACEHOLDERS = frozenset({PLACEHOLDER_V1, "bibigrid-worker-autoscaling-dummy"})

# A paused or suspended machine may come back with its jobs, so it is unknown and not off.
_STATUS_WORDS = {
    WorkerState.ACTIVE: "active",
    WorkerState.BOOTING: "planned build building scheduling spawning port_closed checking_connection",
    WorkerState.FAILED: "error",
    WorkerState.OFF: "stopped shutoff shelved shelved_offloaded",
    WorkerState.LEAVING: "deleting soft_delete soft_deleted not_found marked_as_deletable",
}
_STATES = {word: state for state, words in _STATUS_WORDS.items() for word in words.split()}


@dataclass(frozen=True)
class ListedWorker:
    name: str
    flavor: str
    status: str
    record: Mapping[str, Any]
    """The worker's JSON object, as the portal sent it."""

    @property
    def state(self) -> WorkerState:
        word = re.sub("[ -]", "_", self.status.strip().lower())
        return WorkerState.FAILED if "failed" in word else _STATES.get(word, WorkerState.UNKNOWN)

    def worker(self, ready: Collection[str], ip: object) -> Worker:
        """Convert to a `Worker`. An active one counts as booting until it is among those `ready` for the playbook."""
        state = WorkerState.BOOTING if self.state is WorkerState.ACTIVE and self.name not in ready else self.state
        address = ip_address(ip)
        return Worker(self.name, self.flavor, state, self.status, (address,) if address else ())


@dataclass(frozen=True)
class PortalListing:
    entries: tuple[ListedWorker, ...]
    content: Mapping[str, Any]
    """The whole `scale-data` reply."""

    @property
    def active(self) -> list[ListedWorker]:
        return [entry for entry in self.entries if entry.state is WorkerState.ACTIVE and is_safe_name(entry.name)]


def parse_listing(content: Any, settings: PortalSettings) -> PortalListing:
    old = settings.generation == 1
    content = mapping(content)
    version = content.get("VERSION" if old else "AUTOSCALING_VERSION")
    if version not in (None, settings.version):
        raise settings.autoscaling_py.refused(str(version))
    records = content.get("active_worker" if old else "workers")
    if not isinstance(records, list):
        raise Unavailable("The portal's scale-data has no list of workers.")
    entries = [_entry(record) for record in records if record is not None]
    ours = (entry for entry in entries if entry.name not in PLACEHOLDERS and entry.status.lower() != "deleted")
    return PortalListing(tuple(ours), content)


def _entry(record: Any) -> ListedWorker:
    name, flavor, status = (mapping(record).get(key) for key in ("hostname", "flavor", "status"))
    if not isinstance(name, str) or not name:
        raise Unavailable("The portal's scale-data lists a worker without a host name.")
    flavor = flavor.get("name") if isinstance(flavor, dict) else flavor
    return ListedWorker(name, str(flavor or ""), str(status or ""), record)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def is_safe_name(name: str) -> bool:
    """Whether the name has no special meaning as a file name, an inventory host or a node in slurm.conf."""
    return bool(re.fullmatch(r"[0-9A-Za-z_][0-9A-Za-z_.-]{0,199}", name))


def ip_address(value: object) -> str | None:
    with suppress(ValueError):
        return str(IPv4Address(str(value)))
    return None
