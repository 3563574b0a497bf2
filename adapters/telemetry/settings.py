"""The `logs`, `metrics` and `notifications` sections."""

from contextlib import suppress
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, HttpUrl, NonNegativeInt, Secret

from controller.model.section import Section
from controller.model.units import DAY, Duration, Interval


def host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    raise ValueError("write a host and a port, such as 127.0.0.1:9464")


def _valid_address(address: str) -> str:
    host_and_port(address)
    return address


class LogSettings(Section):
    level: Literal["info", "warning", "error"] = "info"
    """The lowest level shown on standard error. The copy in the state folder has every event."""
    format: Literal["auto", "json", "text"] = "auto"
    """For standard error. `auto` is text on a terminal, and JSON lines elsewhere."""
    keep_mib: NonNegativeInt = 100
    """The most that the rotated copy in the state folder takes. 0 keeps no copy."""


class MetricsSettings(Section):
    address: Annotated[str, AfterValidator(_valid_address)] | None = None
    """Where Prometheus can read the metrics, such as `127.0.0.1:9464`. Unset: nothing listens."""
    keep_samples: Duration = 100 * DAY
    """How long the samples that `report` draws stay in the state folder. 0 keeps none."""


class NotificationSettings(Section):
    webhook: Secret[HttpUrl] | None = None
    """An address that gets a POST, with JSON, for each thing that needs a person. It is treated as a secret."""
    command: tuple[str, ...] = ()
    """A program and its arguments, run without a shell, that gets the same JSON on standard input."""
    timeout: Interval = 15
    """How long the webhook or the command may take."""
