"""The settings of the running slurmctld, and the versions of Slurm in use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from adapters.slurm.values import NOTHING, names

Release = tuple[int, int]

_SETTING = re.compile(r"^(\S+) += (.*)$", re.MULTILINE)


def _version(text: str) -> Release:
    if not (found := re.search(r"\b([0-9]{2})\.([0-9]{2})\b", text)):
        raise ValueError(f"{text[:40]!r} names no version")
    return int(found[1]), int(found[2])


@dataclass(frozen=True)
class SlurmConfig:
    client: Release
    """The release of the client programs, which decides what columns squeue has. slurmctld's may differ."""
    controller: Release
    settings: Mapping[str, str]

    @classmethod
    def parse(cls, client: bytes, shown: bytes) -> Self:
        """Parses the output of `squeue --version` and of `scontrol show config`."""
        settings = {key: value.strip() for key, value in _SETTING.findall(shown.decode(errors="replace"))}
        if missing := {"PrivateData", "SelectType", "SlurmUser", "SLURM_VERSION"} - settings.keys():
            raise ValueError(f"the configuration lacks {min(missing)}")
        return cls(_version(client.decode(errors="replace")), _version(settings["SLURM_VERSION"]), settings)

    def get(self, key: str) -> str:
        value = self.settings.get(key, "")
        return "" if value in NOTHING else value

    @property
    def head_nodes(self) -> frozenset[str]:
        """The short names of the hosts that run slurmctld."""
        hosts = (value for key, value in self.settings.items() if key.startswith("SlurmctldHost"))
        return frozenset(re.split(r"[.(]", host)[0] for host in hosts)

    @property
    def counts_memory(self) -> bool:
        return "MEMORY" in self.get("SelectTypeParameters").upper()

    @property
    def shares_nodes(self) -> bool:
        return self.get("SelectType") != "select/linear"

    @property
    def allocates_sockets(self) -> bool:
        return "CR_SOCKET" in self.get("SelectTypeParameters").upper()

    @property
    def one_task_per_core(self) -> bool:
        return "CR_ONE_TASK_PER_CORE" in self.get("SelectTypeParameters").upper()

    @property
    def enforces_limits(self) -> bool:
        return self.has_accounting and "limits" in names(self.get("AccountingStorageEnforce"))

    @property
    def max_nodes(self) -> int:
        """Exceeds the number of nodes only where there is room for dynamic ones."""
        return int(most) if (most := self.get("MaxNodeCount")).isdecimal() else 0

    @property
    def has_accounting(self) -> bool:
        return self.get("AccountingStorageType").endswith("slurmdbd")

    @property
    def hidden_data(self) -> frozenset[str]:
        """The kinds of data that fleetkeeper needs and PrivateData hides from ordinary users."""
        return names(self.get("PrivateData").lower()) & {"jobs", "nodes", "partitions"}

    @property
    def is_private(self) -> bool:
        """Whether PrivateData hides a user's jobs or usage from the other users."""
        return not names(self.get("PrivateData").lower()).isdisjoint({"jobs", "usage"})

    @property
    def superusers(self) -> frozenset[str]:
        return frozenset({"root", self.get("SlurmUser").partition("(")[0]})
