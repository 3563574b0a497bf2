"""The settings of `scheduler.kind: dq`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from adapters._shared.paths import SettingsPath
from controller.model.section import Section
from controller.model.units import Interval

LOGIN = r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}"
_PART = re.compile(r"([0-9]{1,4})(?:\s*-\s*([0-9]{1,4}))?")
_MAX_PARTS = 256


def parse_range(text: str) -> tuple[int, ...]:
    """Returns the host numbers in a range as dq spells it, such as `7,1-4,24-20`: in the order given, each once."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if len(parts) > _MAX_PARTS:
        raise ValueError(f"it has more than {_MAX_PARTS} parts")
    numbers: dict[int, None] = {}
    for part in parts:
        if not (match := _PART.fullmatch(part)):
            raise ValueError(f"{part[:40]!r} is not a host number up to 9999, or a range such as 1-4")
        first, last = int(match[1]), int(match[2] or match[1])
        step = 1 if first <= last else -1
        numbers |= dict.fromkeys(range(first, last + step, step))
    return tuple(numbers)


def _checked(text: str) -> str:
    parse_range(text)
    return text


HostRange = Annotated[str, AfterValidator(_checked)]


class DqSettings(Section):
    kind: Literal["dq"] = "dq"
    """dq's queue of GPU jobs, which fleetkeeper also dispatches."""
    folder: SettingsPath
    """Where dq is installed: it holds `jobs/` and `dq-submit-backend`, at the same path on every host."""
    host_prefix: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]
    """What comes before the number in a host's name, such as `deep` for `deep7`."""
    hosts: HostRange = ""
    """The numbers of the hosts that are always there, such as `1-24`."""
    new_hosts: HostRange = ""
    """The numbers that the provider's workers get, in its order. Their count caps `policy.max_workers`."""
    poll_interval: Interval = 10
    """How often the queue is read and the hosts are probed."""
    ssh_config: SettingsPath | None = None
    """A configuration file for ssh, in place of the user's and the system's."""
    ssh_timeout: Interval = 8
    """The deadline for probing a host or starting a job. dq's commands wait 10 s for the lock that a start holds."""
    probe_user: Annotated[str, Field(pattern=f"^{LOGIN}$")] | None = None
    """Who logs in to probe a host. Unset: ssh decides."""
    probe_command: tuple[str, ...] = ()
    """Prints a line such as `GPU-2` for each free GPU of a host. Unset: dq's `scripts/gpu-free-list`."""

    @model_validator(mode="after")
    def _has_distinct_hosts(self) -> Self:
        if not self.all_hosts:
            raise ValueError("there are no hosts; set hosts, new_hosts or both, to numbers such as 1-24")
        if both := set(self.fixed_hosts) & set(self.added_hosts):
            raise ValueError(f"{min(both)} is in both hosts and new_hosts")
        return self

    @property
    def fixed_hosts(self) -> tuple[str, ...]:
        return self.names(self.hosts)

    @property
    def added_hosts(self) -> tuple[str, ...]:
        return self.names(self.new_hosts)

    @property
    def all_hosts(self) -> tuple[str, ...]:
        """The names of all hosts, highest number first, which is dq's order for a job without a range."""
        numbers = {*parse_range(self.hosts), *parse_range(self.new_hosts)}
        return tuple(f"{self.host_prefix}{number}" for number in sorted(numbers, reverse=True))

    def names(self, numbers: str) -> tuple[str, ...]:
        return tuple(f"{self.host_prefix}{number}" for number in parse_range(numbers))
