"""The settings of `scheduler.kind: swarm`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from adapters._shared.paths import SettingsPath
from controller.model.section import Section
from controller.model.units import Interval

LabelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
# YAML reads a bare `true` as a boolean, and labels are text.
LabelValue = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class SwarmSettings(Section):
    kind: Literal["swarm"] = "swarm"
    """Docker Swarm, through the Engine API of a manager."""
    socket: SettingsPath = Path("/var/run/docker.sock")
    """The Docker socket of a manager."""
    poll_interval: Interval = 5
    """How often nodes and tasks are read."""
    request_timeout: Interval = 30
    """The deadline of one call to Docker."""
    drain_by: Literal["availability", "label"] = "availability"
    """`availability` pauses a node; `label` leaves it active and sets `ready_label` to `false`."""
    ready_label: LabelName = "fleetkeeper.ready"
    """The node label that is `true` on a worker in service."""
    node_labels: Mapping[LabelName, LabelValue] = Field(default_factory=dict)
    """Further labels that each new worker is given."""
    engine_labels: Mapping[LabelName, LabelValue] = Field(default_factory=dict)
    """The labels that a new worker's engine brings from its own configuration."""
    platform: Annotated[str, Field(pattern=r"^\w+/\w+$")] = "linux/x86_64"
    """The operating system and architecture of a new worker, as `docker node inspect` spells them."""
    join_availability: Literal["active", "pause", "drain"] = "active"
    """The `--availability` with which workers join, so that it is not taken for an administrator's drain."""
    gpu_resource: str = "gpu"
    """The generic resource that stands for GPUs, such as `NVIDIA-GPU`."""
