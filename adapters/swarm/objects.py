"""The fields of Docker's nodes, services and tasks that fleetkeeper reads. Docker omits whatever is empty."""

from typing import Annotated

from pydantic import AliasPath, AwareDatetime, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

_HOLDS_RESOURCES = {"assigned", "accepted", "preparing", "ready", "starting", "running"}
_UNPLACED = {"new", "allocated", "pending"}
_WANTED = {"ready", "running", "complete"}


class _DockerObject(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_pascal)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: object) -> object:
        return {k: v for k, v in fields.items() if v is not None} if isinstance(fields, dict) else fields


def _at(path: str) -> object:
    return Field(validation_alias=AliasPath(*path.split(".")))


class GenericResource(_DockerObject):
    """A generic resource, such as GPUs: either a count of one kind, or a single named unit."""

    counted_kind: Annotated[str, _at("DiscreteResourceSpec.Kind")] = ""
    count: Annotated[int, _at("DiscreteResourceSpec.Value")] = 0
    named_kind: Annotated[str, _at("NamedResourceSpec.Kind")] = ""


class ResourceSpec(_DockerObject):
    nano_cpus: Annotated[int, _at("NanoCPUs")] = 0
    memory_bytes: int = 0
    generic_resources: tuple[GenericResource, ...] = ()

    @property
    def kinds(self) -> set[str]:
        return {each.counted_kind or each.named_kind for each in self.generic_resources}

    def count(self, kind: str) -> int:
        return sum(
            each.count if each.counted_kind == kind else each.named_kind == kind for each in self.generic_resources
        )


class Platform(_DockerObject):
    os: Annotated[str, _at("OS")] = ""
    architecture: str = ""


class PlacementSpec(_DockerObject):
    constraints: tuple[str, ...] = ()
    platforms: tuple[Platform, ...] = ()
    max_replicas: int = 0


class SwarmNodeSpec(_DockerObject):
    """A node's spec. An update replaces all of it, so unknown fields are kept."""

    model_config = ConfigDict(extra="allow")

    role: str
    availability: str
    labels: dict[str, str] = Field(default_factory=dict)


class SwarmNode(_DockerObject):
    id: Annotated[str, _at("ID"), Field(pattern=r"^\w+$")]
    version: Annotated[int, _at("Version.Index")]
    created_at: AwareDatetime
    spec: SwarmNodeSpec
    state: Annotated[str, _at("Status.State")]
    message: Annotated[str, _at("Status.Message")] = ""
    address: Annotated[str, _at("Status.Addr")] = ""
    hostname: Annotated[str, _at("Description.Hostname")] = ""
    platform: Annotated[Platform, _at("Description.Platform")] = Platform()
    resources: Annotated[ResourceSpec, _at("Description.Resources")] = ResourceSpec()
    engine_labels: Annotated[dict[str, str] | None, _at("Description.Engine.Labels")] = None
    manager_status: dict[str, object] | None = None

    @property
    def name(self) -> str:
        return self.hostname or self.id

    @property
    def is_manager(self) -> bool:
        """Whether the node is a manager, or is being promoted or demoted."""
        return self.spec.role == "manager" or self.manager_status is not None


class Port(_DockerObject):
    publish_mode: str = ""
    published_port: int = 0


class Service(_DockerObject):
    id: Annotated[str, _at("ID")]
    name: Annotated[str, _at("Spec.Name")]
    mode: Annotated[dict[str, object], _at("Spec.Mode")]
    placement: Annotated[PlacementSpec, _at("Spec.TaskTemplate.Placement")] = PlacementSpec()
    reservations: Annotated[ResourceSpec, _at("Spec.TaskTemplate.Resources.Reservations")] = ResourceSpec()
    ports: Annotated[tuple[Port, ...], _at("Spec.EndpointSpec.Ports")] = ()

    @property
    def is_daemon(self) -> bool:
        """Whether the service runs on every node for as long as the node lives, like an exporter."""
        return "Global" in self.mode

    @property
    def is_replicated(self) -> bool:
        return "Replicated" in self.mode or "ReplicatedJob" in self.mode

    @property
    def binds_host_port(self) -> bool:
        return any(port.publish_mode == "host" and port.published_port for port in self.ports)


class Task(_DockerObject):
    id: Annotated[str, _at("ID")]
    service_id: Annotated[str, _at("ServiceID")] = ""
    node_id: Annotated[str, _at("NodeID")] = ""
    created_at: AwareDatetime
    desired_state: str
    state: Annotated[str, _at("Status.State")]
    state_since: Annotated[AwareDatetime, _at("Status.Timestamp")]
    error: Annotated[str, _at("Status.Err")] = ""
    placement: Annotated[PlacementSpec, _at("Spec.Placement")] = PlacementSpec()
    reservations: Annotated[ResourceSpec, _at("Spec.Resources.Reservations")] = ResourceSpec()
    restart: Annotated[str, _at("Spec.RestartPolicy.Condition")] = "any"

    @property
    def short_id(self) -> str:
        """The id as `docker service ps` prints it."""
        return self.id[:12]

    @property
    def wanted(self) -> bool:
        return self.desired_state in _WANTED

    @property
    def is_pending(self) -> bool:
        """Whether the task waits for a node. That of a global service has its node already, so no other would help."""
        return self.wanted and self.state in _UNPLACED and not self.node_id

    @property
    def holds_resources(self) -> bool:
        return self.state in _HOLDS_RESOURCES
