"""The settings of `provider.kind: command`."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from adapters._shared.memory import usable_mib
from adapters._shared.paths import SettingsPath
from controller.model.cloud import Flavor
from controller.model.resources import Resources
from controller.model.section import Section
from controller.model.units import GIB, MINUTE, Interval

FlavorName = Annotated[str, Field(min_length=1, max_length=200)]
Price = Annotated[float, Field(ge=0, lt=1e9)]


class FlavorSettings(Section):
    cpus: Annotated[int, Field(ge=1, lt=100_000)]
    """The CPUs of a worker."""
    ram_gib: Annotated[float, Field(ge=0.25, lt=100_000)] | None = None
    """The memory as advertised, and as the quota counts it. Unset: `mem_mib`."""
    mem_mib: Annotated[int, Field(ge=200, lt=100_000_000)] | None = None
    """The memory that jobs can get. Unset: 92% of `ram_gib`."""
    gpus: Annotated[int, Field(ge=0, lt=1000)] = 0
    """The GPUs of a worker."""
    tmp_mib: Annotated[int, Field(ge=0, lt=10_000_000_000)] = 0
    """The scratch disk of a worker."""
    price: Price | None = None
    """The price of an hour."""
    high_memory: bool = False
    """Whether it is bought only for jobs that need its memory."""

    @property
    def ram_mib(self) -> int:
        return round(self.ram_gib * GIB) if self.ram_gib else self.mem_mib or 0

    def as_flavor(self, name: str) -> Flavor:
        size = Resources(self.cpus, self.mem_mib or usable_mib(self.ram_mib), self.gpus, self.tmp_mib)
        return Flavor(name, size, self.ram_mib, self.price, high_memory=self.high_memory)

    @model_validator(mode="after")
    def _has_memory(self) -> Self:
        if not self.ram_mib:
            raise ValueError("give its memory, as ram_gib or mem_mib")
        if self.mem_mib and self.mem_mib > self.ram_mib:
            raise ValueError("mem_mib, which jobs can get, cannot be more than ram_gib")
        return self


class CommandSettings(Section):
    kind: Literal["command"] = "command"
    """Any cloud, through a program of yours that lists, launches and deletes."""
    program: SettingsPath
    """The executable file. It is run without a shell, and is not looked for in `PATH`."""
    flavors: Annotated[Mapping[FlavorName, FlavorSettings], Field(min_length=1)]
    """The flavors to choose from, by the names that the program knows."""
    idempotent: bool = False
    """Whether the program orders nothing twice for one token. Only then is a launch of unknown outcome repeated."""
    poll_interval: Interval = 10
    """How often the workers are listed."""
    request_timeout: Interval = 2 * MINUTE
    """The longest that one run of the program may take. Then it is killed, with its children."""
