"""Renders a provider's workers as one file of the Ansible inventory folder, beside the operator's own files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import TypeAdapter

from adapters._shared.files import read_text
from controller.model.cloud import Flavor, Inventory
from controller.model.errors import Misconfigured

_HEADER = "# Written by fleetkeeper before each run of the playbook.\n"
_MAX_KIB = 8192

HostVariables = dict[str, str | int]
_HOSTS = TypeAdapter(dict[str, HostVariables])


def size_variables(flavor: Flavor | None) -> HostVariables:
    if flavor is None:
        return {}
    return {"cpus": int(flavor.size.cpus), "memory_mib": flavor.size.mem_mib, "gpus": flavor.size.gpus}


@dataclass(frozen=True)
class InventoryFile:
    name: str
    """The file's path within the playbook's folder, such as `ansible_hosts/ec2.yaml`."""
    playbook_dir: Path | None

    def render(
        self, workers: Collection[str], running: Mapping[str, HostVariables], holders: Mapping[str, str]
    ) -> Inventory:
        """`running` has the variables of the workers that are up, and `holders` the worker at each listed address."""
        known = {**self.written(), **running}
        hosts = {name: known[name] for name in sorted(workers) if name in known}
        # A host from the last run may have an address that another worker holds now. The run must skip such a host.
        moved = {name for name, host in hosts.items() if holders.get(str(host.get("ansible_host")), name) != name}
        text = _HEADER + yaml.safe_dump({"workers": {"hosts": hosts}})
        return Inventory({name: name for name in hosts}, {self.name: text}, placeholders=frozenset(moved))

    def written(self) -> dict[str, HostVariables]:
        """Return the hosts of the last run."""
        if self.playbook_dir is None:
            return {}
        path = self.playbook_dir / self.name
        try:
            return _HOSTS.validate_python(yaml.safe_load(read_text(path, max_kib=_MAX_KIB))["workers"]["hosts"])
        except FileNotFoundError:
            return {}
        except NotADirectoryError:
            remedy = "Make it one, and move the file into it."
            raise Misconfigured(f"{path.parent} is a file, but it has to be a folder.", remedy) from None
        except OSError as error:
            raise Misconfigured(f"Cannot read {path}: {error.strerror}.", "Mend its rights.") from None
        except (yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError):
            raise Misconfigured(f"{path} is not the inventory that we wrote.", "Delete it.") from None
