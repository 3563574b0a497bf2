"""What an adapter tells the commands about itself.

Each `adapter.py` has a class that inherits from its settings and from one of the three roles here. So a section of
the loaded settings, such as `settings.provider`, can open and check what it describes. Every command that reads the
settings imports all these classes, so they import anything slow or optional inside their methods.
"""

import os
import pwd
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from adapters._shared.findings import Finding, Grade
from adapters._shared.machine import LocalMachine
from adapters._shared.variables import variable_of
from controller.model.cloud import CloudView
from controller.model.section import Section
from controller.model.usage import UsageRecords
from controller.policy import FleetRules
from controller.ports import (
    Configurator,
    Dispatcher,
    InventoryRenderer,
    JobComments,
    JobHolds,
    NodeWeights,
    Provider,
    Scheduler,
    SpotMarket,
    WarmPool,
)
from controller.state.offerings import Offering


@dataclass(frozen=True)
class Question:
    """A setting that `init` writes. It uses `found` if there is one, and else asks with `prompt`, if there is one."""

    key: str
    found: Any = None
    prompt: str = ""
    optional: bool = False
    brackets: str = ""
    """`[]` or `{}`, put around the answer to make it a list or a mapping."""


@dataclass(frozen=True)
class InitContext:
    machine: LocalMachine
    answers: Mapping[str, Any]
    """The answers so far, by keys such as `provider.url`."""
    denbi_config: Mapping[str, Any] | None
    """The global keys in the configuration of de.NBI's script, if this user has one."""
    denbi_password_file: Path | None

    def is_given(self, key: str) -> bool:
        return key in self.answers or bool(os.environ.get(variable_of(key)))


class Evidence(IntEnum):
    """How sure `init` is that a kind is the right one. The strongest wins, and of equals the first in the table."""

    NONE = 0
    WEAK = 1
    STRONG = 2
    EXPLICIT = 3


class SchedulerPorts(NamedTuple):
    scheduler: Scheduler
    dispatcher: Dispatcher | None = None
    job_holds: JobHolds | None = None
    node_weights: NodeWeights | None = None
    job_comments: JobComments | None = None


class ProviderPorts(NamedTuple):
    provider: Provider
    inventory: InventoryRenderer | None = None
    """Renders the playbook's inventory. Only a provider with `has_inventory` gives one."""
    warm_pool: WarmPool | None = None
    spot_market: SpotMarket | None = None


class Adapter(Section):
    # These annotations are for mypy only: a real field here would change the order of the keys in the reference.
    if TYPE_CHECKING:
        kind: str

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        return Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterable[Question]:
        return ()

    def persistent_files(self) -> Sequence[Path]:
        """The files that must outlive a container, and so be on a volume."""
        return ()

    def replaced_files(self) -> Sequence[Path]:
        """The files that are replaced while the controller runs, so that a container must mount their folders."""
        return self.persistent_files()


class SchedulerAdapter(Adapter):
    if TYPE_CHECKING:
        poll_interval: float

    @abstractmethod
    def open(self, state_dir: Path, fleet: FleetRules) -> AbstractAsyncContextManager[SchedulerPorts]: ...

    @abstractmethod
    async def diagnose(self, state_dir: Path, cloud: CloudView, offerings: Sequence[Offering]) -> list[Finding]:
        """Run `doctor`'s checks. `offerings` are the flavors of `cloud` that the policy allows."""

    async def read_usage(self, since: float, until: float) -> UsageRecords | None:
        """Return what the jobs that ended in this time used, or None if this scheduler keeps no such record."""
        return None

    async def user_name(self, uid: int) -> str:
        """Return the name that the jobs of this user of the head node bear, or else the number, which none does."""
        try:
            return pwd.getpwuid(uid).pw_name
        except KeyError:
            return str(uid)

    def limit_workers(self, max_workers: int | None) -> int | None:
        """Return `policy.max_workers`, or the scheduler's own limit if it is unset. Raises `ValueError` if too high."""
        return max_workers


class ProviderAdapter(Adapter):
    if TYPE_CHECKING:
        poll_interval: float

    currency: ClassVar[str] = "credits"
    launches_workers: ClassVar[bool] = True
    """False where the machines are fixed, so that the scheduler's limit on workers does not apply."""
    has_inventory: ClassVar[bool] = False
    """Whether `open` gives an inventory renderer, without which no playbook can run."""
    listing_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that together decide which workers are listed. Two pools must differ in one, best the first."""
    expects_playbook: ClassVar[bool] = True
    """False where workers usually join by themselves, so that settings without a `configurator` mean none."""

    @abstractmethod
    def open(self, state_dir: Path, playbook_dir: Path | None) -> AbstractAsyncContextManager[ProviderPorts]: ...

    async def diagnose(self, state_dir: Path, playbook_dir: Path | None) -> list[Finding]:
        return []

    def diagnose_host_name(self, host_name: str) -> Finding:
        """Check, in a container, any setting that defaults to a part of the host name."""
        return Finding("container_cluster_id", Grade.OK, "Nothing depends on the container's host name.")

    @property
    def poll_interval_when_steady(self) -> float:
        """The seconds between reads while no work is under way. 0 means `poll_interval`."""
        return 0

    @property
    def has_own_spot_prices(self) -> bool:
        """Whether it reads spot prices in its `currency` that no setting can replace."""
        return False

    def cluster_name(self) -> str | None:
        """The title of `report`: the setting `cluster_id`, for a provider that has one."""
        return getattr(self, "cluster_id", None)

    def placeholder_hosts(self) -> Collection[str]:
        """The hosts in the playbook's inventory that are not machines."""
        return ()

    def next_commands(self) -> Sequence[str]:
        """The commands to run between `init` and `doctor`."""
        return ()


class ConfiguratorAdapter(Adapter):
    if TYPE_CHECKING:
        playbook_dir: Path | None

    @abstractmethod
    def open(self) -> Configurator | None: ...

    async def diagnose(self, placeholder_hosts: Collection[str]) -> list[Finding]:
        return []
