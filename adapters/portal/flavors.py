"""Parses the portal's `usable_flavors`, and estimates how much of a flavor's memory jobs can get."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, OnErrorOmit, TypeAdapter
from pydantic import ValidationError as Invalid

from controller.model.cloud import Flavor
from controller.model.errors import Unavailable
from controller.model.resources import Resources
from controller.model.units import GIB

MIB_PER_SCRATCH_GB = 1000
"""The usable MiB in each advertised GB of scratch disk: less than a GiB, since the file system takes its share."""


def _price(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= float(value) < 1e9:
            return float(value)
    return None


_Size = Annotated[int, BeforeValidator(lambda value: value or 0), Field(ge=0, lt=1 << 30)]


class _PortalFlavor(BaseModel):
    name: str = Field(min_length=1)
    vcpus: _Size = Field(gt=0)
    ram_gib: float = Field(gt=0, lt=1 << 20)
    ram: _Size = 0
    gpu: _Size = 0
    ephemeral_disk: _Size = 0
    kind: Any = Field("", validation_alias=AliasPath("type", "shortcut"))
    price: Annotated[float | None, BeforeValidator(_price)] = Field(
        None, validation_alias=AliasChoices("credits_cost_per_hour", "credits_costs_per_hour")
    )


class _UsableFlavor(BaseModel):
    flavor: _PortalFlavor
    available_count: int | None = None
    real_available_count_openstack: int | None = None

    def as_flavor(self, generation: int) -> Flavor:
        flavor = self.flavor
        ram_mib = flavor.ram or int(flavor.ram_gib * GIB)
        scratch_mib = flavor.ephemeral_disk * MIB_PER_SCRATCH_GB
        size = Resources(flavor.vcpus, usable_mib(ram_mib, generation), flavor.gpu, scratch_mib)
        counts = [count for count in (self.available_count, self.real_available_count_openstack) if count is not None]
        available = max(0, min(counts)) if counts else None
        high_memory = str(flavor.kind).lower() == "hmf"
        return Flavor(flavor.name, size, ram_mib, flavor.price, available, high_memory)


_USABLE_FLAVORS = TypeAdapter(list[OnErrorOmit[_UsableFlavor]])


def parse_flavors(content: Any, generation: int) -> list[Flavor]:
    """Parse the reply. A malformed flavor is skipped, so that the others can still be launched."""
    with suppress(Invalid):
        if (offers := _USABLE_FLAVORS.validate_python(content)) or not content:
            return [offer.as_flavor(generation) for offer in offers]
    raise Unavailable("The portal's usable_flavors is not a list of flavors.")


def usable_mib(ram_mib: int, generation: int) -> int:
    """Return the memory that the playbook of that portal generation leaves to jobs. For 2.x, the lowest variant."""
    if generation == 1:
        real = ram_mib // GIB * 1000
        reserved = max(real // 16, 512) if real <= 16000 else min(real // 16, 4000)
    else:
        real = ram_mib * 98 // 100 - 150
        reserved = min(real // 4 + 1000, 8000)
    return max(0, real - reserved)
