"""Renders the playbook's files for a 1.x cluster, where hosts are named by address and we size the placeholder node."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from ipaddress import IPv4Network
from typing import Any

from adapters.portal.flavors import MIB_PER_SCRATCH_GB
from adapters.portal.listing import PLACEHOLDER_V1, PLACEHOLDERS, PortalListing, ip_address, mapping
from adapters.portal.playbook import INVENTORY, PlaybookFolder, assign, dump
from controller.model.cloud import Flavor, Inventory, Worker
from controller.model.errors import Misconfigured, Unavailable
from controller.model.units import GIB

_INSTANCES = "vars/instances.yml"
_CONNECTION = "ansible_connection=ssh ansible_python_interpreter=/usr/bin/python3 ansible_user=ubuntu"

Record = Mapping[str, Any]


def workers(listing: PortalListing) -> list[Worker]:
    ready = {record["hostname"] for record in _ready(listing)}
    return [entry.worker(ready, entry.record.get("ip")) for entry in listing.entries]


def render(
    listing: PortalListing, wanted: Collection[str], playbook: PlaybookFolder, flavors: Sequence[Flavor], *, gpus: bool
) -> Inventory:
    before = playbook.load(_INSTANCES)
    master = mapping(listing.content.get("master")) or mapping(before.get("master"))
    if not master:
        raise Unavailable("The portal's scale-data does not describe the head node.")
    last = [mapping(record) for record in before["workers"]] if isinstance(before.get("workers"), list) else []

    # The listing wins over the last run's records: if an address was reused, the old record is of a deleted machine.
    records: dict[str, Record] = {}
    hosts: dict[str, str] = {}
    for record in [*_ready(listing), *last]:
        name, ip = str(record.get("hostname")), ip_address(record.get("ip"))
        if name in wanted and name not in hosts and name not in PLACEHOLDERS and ip and ip not in records:
            records[ip], hosts[name] = record, ip

    former = next((record for record in last if str(record.get("hostname")) in PLACEHOLDERS), {})
    nodes = [*records.values(), _placeholder(flavors, former, gpus=gpus)]
    stale = [stem for stem in playbook.stems("vars", ".yml") if ip_address(stem) and stem != master.get("ip")]
    files: dict[str, str | None] = {
        **{f"vars/{ip}.yml": None for ip in stale},
        **{f"vars/{ip}.yml": dump(record) for ip, record in records.items()},
        **playbook.edited("vars/common_configuration.yml", _widen_network),
        _INSTANCES: dump({"deletedWorkers": [], "master": master, "workers": nodes}),
        INVENTORY: _ansible_hosts(playbook, records),
    }
    return Inventory(hosts, files)


def _ready(listing: PortalListing) -> list[Record]:
    return [entry.record for entry in listing.active if ip_address(entry.record.get("ip"))]


def _placeholder(flavors: Sequence[Flavor], former: Record, *, gpus: bool) -> Record:
    """Return the record of the placeholder node, which is as large as the largest flavor, so that Slurm accepts jobs.

    The node never shrinks: the portal hides a sold-out flavor, and Slurm would then refuse the jobs that need it.
    """

    def largest(key: str, least: int, sizes: Iterable[float]) -> int:
        old = former.get(key)
        return int(max(least, old if isinstance(old, int) else 0, *sizes))

    disk = largest("ephemeral_disk", 0, (flavor.size.tmp_mib // MIB_PER_SCRATCH_GB * GIB for flavor in flavors))
    return {
        "hostname": PLACEHOLDER_V1,
        "ip": "0.0.0.4",
        "status": "ACTIVE",
        "cores": largest("cores", 1, (flavor.size.cpus for flavor in flavors)),
        "memory": largest("memory", 8 * GIB, (flavor.ram_mib // GIB * GIB for flavor in flavors)),
        "gpu": largest("gpu", 0, (flavor.size.gpus for flavor in flavors if gpus)),
        "ephemeral_disk": disk,
        "ephemerals": [{"size": disk, "device": "/dev/vdb", "mountpoint": "/mnt"}],
    }


def _widen_network(variables: dict[str, Any]) -> bool:
    """Widen `CIDR` to a /16, so that the NFS exports cover new workers. Return whether it changed."""
    try:
        network = IPv4Network(str(variables.get("CIDR")).strip(), strict=False)
    except ValueError:
        return False
    return network.prefixlen > 16 and assign(variables, "CIDR", str(network.supernet(new_prefix=16)))


def _ansible_hosts(playbook: PlaybookFolder, addresses: Iterable[str]) -> str:
    """Return the INI inventory with the hosts of `[workers]` replaced. Comments and other sections are kept."""
    text = playbook.text(INVENTORY) or ""
    if not re.search(r"^\s*\[", text, re.MULTILINE):
        detail = f"{playbook.folder / INVENTORY} is missing, or is not the INI inventory of a 1.x cluster."
        raise Misconfigured(detail, "Check configurator.playbook_dir and provider.version.")
    lines: list[str] = []
    section, header = "", None
    for line in text.splitlines():
        if match := re.match(r"\s*\[([^]]*)\]", line):
            section = match[1]
            if section == "workers" and header is None:
                header = len(lines)
        elif section == "workers" and line.strip()[:1] not in ("", "#", ";"):
            continue
        lines.append(line)
    if header is None:
        header = len(lines)
        lines.append("[workers]")
    lines[header + 1 : header + 1] = [f"{ip} {_CONNECTION}" for ip in addresses]
    return "\n".join(lines) + "\n"
