"""Renders the workers as one file of the Ansible inventory folder, beside the operator's own files."""

from collections.abc import Collection, Sequence
from pathlib import Path

import yaml
from pydantic import TypeAdapter

from adapters._shared.files import read_text
from adapters.ec2.instances import Instance
from controller.model.cloud import Flavor, Inventory
from controller.model.errors import Misconfigured

FILE = "ansible_hosts/ec2.yaml"
_HEADER = "# Written by fleetkeeper before each run of the playbook.\n"
_MAX_KIB = 8192

Record = dict[str, str | int]
_RECORDS = TypeAdapter(dict[str, Record])


def render(
    workers: Collection[str], listing: Sequence[Instance], flavors: Sequence[Flavor], playbook_dir: Path | None
) -> Inventory:
    by_name = {flavor.name: flavor for flavor in flavors}
    running = {each.id: _record(each, by_name.get(each.type)) for each in listing if each.state == "running"}
    known = {**(written_records(playbook_dir) if playbook_dir else {}), **running}
    records = {name: known[name] for name in sorted(workers) if name in known}

    # A record from the last run may hold an address that another instance has now. The run must skip such a host.
    holders = {address: each.id for each in listing for address in each.aliases}
    moved = {name for name, record in records.items() if holders.get(str(record.get("ansible_host")), name) != name}
    text = _HEADER + yaml.safe_dump({"workers": {"hosts": records}})
    return Inventory({name: name for name in records}, {FILE: text}, placeholders=frozenset(moved))


def written_records(playbook_dir: Path) -> dict[str, Record]:
    path = playbook_dir / FILE
    try:
        return _RECORDS.validate_python(yaml.safe_load(read_text(path, max_kib=_MAX_KIB))["workers"]["hosts"])
    except FileNotFoundError:
        return {}
    except NotADirectoryError:
        remedy = "Make it one, and move the file into it."
        raise Misconfigured(f"{path.parent} is a file, but with EC2 it has to be a folder.", remedy) from None
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}.", "Mend its rights.") from None
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError):
        raise Misconfigured(f"{path} is not the inventory that we wrote.", "Delete it.") from None


def _record(instance: Instance, flavor: Flavor | None) -> Record:
    record: Record = {
        "ansible_host": instance.ipv4 or instance.ipv6,
        "ec2_dns_name": instance.dns_name,
        "ec2_type": instance.type,
        "ec2_zone": instance.zone,
    }
    if flavor:
        record |= {"cpus": int(flavor.size.cpus), "memory_mib": flavor.size.mem_mib, "gpus": flavor.size.gpus}
    return record
