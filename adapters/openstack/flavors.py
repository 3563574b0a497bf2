"""The project's flavors, with their sizes as Nova gives them. It has no prices."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from pydantic import BaseModel, Field

from adapters._shared.memory import usable_mib
from adapters.openstack.client import OpenStackClient
from adapters.openstack.errors import RestApi
from controller.model.cloud import Flavor
from controller.model.resources import Resources

_USABLE_MIB_PER_GIB = 1000
"""What a file system leaves of the ephemeral disk."""
_GPU_RESOURCE = re.compile(r"resources[\w-]*:[VP]GPU")


class NovaFlavor(BaseModel):
    id: str
    name: str
    vcpus: int
    ram: int
    disk: int
    ephemeral: int = Field(0, validation_alias="OS-FLV-EXT-DATA:ephemeral")
    extra_specs: dict[str, str] | None = None
    """None if the cloud's policy hides them."""

    @property
    def gpus(self) -> int:
        """Every device that is passed through counts, as in `a100:2,t4`, since its alias does not tell its kind."""
        specs = self.extra_specs or {}
        aliases = filter(str.strip, specs.get("pci_passthrough:alias", "").split(","))
        counts = [alias.partition(":")[2] or "1" for alias in aliases]
        counts += [count for key, count in specs.items() if _GPU_RESOURCE.fullmatch(key)]
        return sum(int(count) for count in counts if count.strip().isdecimal())

    def as_flavor(self, flavor_gpus: Mapping[str, int]) -> Flavor:
        given = (gpus for name, gpus in flavor_gpus.items() if name == self.name or fnmatchcase(self.name, name))
        memory, scratch = usable_mib(self.ram), self.ephemeral * _USABLE_MIB_PER_GIB
        return Flavor(self.name, Resources(self.vcpus, memory, next(given, self.gpus), scratch), self.ram)


async def read_flavors(client: OpenStackClient) -> dict[str, NovaFlavor]:
    listed = await client.read_all(RestApi.NOVA, "list the flavors", "/flavors/detail", NovaFlavor)
    return {flavor.name: flavor for flavor in sorted(listed, key=lambda flavor: flavor.name)}


def plain_word(flavor: str) -> str:
    """The name as one word that means nothing to a shell, to YAML or to Ansible, such as `large_ephemeral`."""
    return re.sub(r"[^A-Za-z0-9._-]+", "_", flavor)
