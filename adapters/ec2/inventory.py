"""The host variables of EC2's instances, for the playbook."""

from collections.abc import Collection, Sequence
from pathlib import Path

from adapters._shared.inventory import HostVariables, InventoryFile, size_variables
from adapters.ec2.instances import Instance
from controller.model.cloud import Flavor, Inventory, Market

FILE = "ansible_hosts/ec2.yaml"


def render(
    workers: Collection[str], listing: Sequence[Instance], flavors: Sequence[Flavor], playbook_dir: Path | None
) -> Inventory:
    by_name = {flavor.name: flavor for flavor in flavors}
    running = {each.id: _variables(each, by_name.get(each.type)) for each in listing if each.state == "running"}
    holders = {address: each.id for each in listing for address in each.aliases}
    return InventoryFile(FILE, playbook_dir).render(workers, running, holders)


def _variables(instance: Instance, flavor: Flavor | None) -> HostVariables:
    return {
        "ansible_host": instance.ipv4 or instance.ipv6,
        "ec2_dns_name": instance.dns_name,
        "ec2_market": (Market.SPOT if instance.spot else Market.ON_DEMAND).value,
        "ec2_type": instance.type,
        "ec2_zone": instance.zone,
        **size_variables(flavor),
    }
