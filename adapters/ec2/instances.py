"""This cluster's instances: what their tags and states mean, and the calls that change them."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from enum import StrEnum, auto
from typing import Annotated

from pydantic import AliasPath, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from adapters._shared.bulk import batches
from adapters.ec2.api import Api, Payload
from adapters.ec2.errors import BadInstance
from controller.model.cloud import Worker, WorkerState
from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.units import MINUTE

LISTING_LAG = 5 * MINUTE
"""How long DescribeInstances may take to show a change."""
_BATCH = 1000

_STATES = {
    "pending": WorkerState.BOOTING,
    "running": WorkerState.ACTIVE,
    "stopping": WorkerState.OFF,
    "stopped": WorkerState.OFF,
    "shutting-down": WorkerState.LEAVING,
}
_ENDED_BY_EC2 = {
    "Server.SpotInstanceTermination": WorkerState.OFF,
    "Server.InsufficientInstanceCapacity": WorkerState.OFF,
    "Server.InternalError": WorkerState.FAILED,
    "Client.InternalError": WorkerState.FAILED,
    "Client.InvalidSnapshot.NotFound": WorkerState.FAILED,
    "Client.InvalidKMSKey.InvalidState": WorkerState.FAILED,
    "Client.VolumeLimitExceeded": WorkerState.FAILED,
}
# The reasons for which EC2 stops or terminates an instance when it lacks capacity.
_RECLAIMED = {"Server.SpotInstanceShutdown", "Server.SpotInstanceTermination", "Server.InsufficientInstanceCapacity"}
# As in `Service initiated (2026-10-08 18:30:00 GMT)`.
_TRANSITION_TIME = re.compile(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (GMT|UTC)\)")

# Fields of this type go into the inventory, where Ansible would evaluate braces as a template.
_SafeText = Annotated[str, Field(pattern=r"^[A-Za-z0-9.:_-]{0,255}$")]


class Tag(StrEnum):
    CLUSTER = "fleetkeeper:cluster"
    ROLE = "fleetkeeper:role"
    LAUNCH = "fleetkeeper:launch"
    STARTED = "fleetkeeper:started"
    SUBNET = "fleetkeeper:subnet"
    """The subnet of the launch, which EC2 omits from the listing of a terminated instance."""
    NODE = "fleetkeeper:node"
    """Set by the operator's user data to the node's name, if that is not the instance's name or address."""


class Role(StrEnum):
    """The value of `Tag.ROLE`. An instance without it is a worker."""

    WORKER = auto()
    WARM = auto()
    OVERDUE = auto()
    """Launched for the warm pool, but did not power off in time, so it counts as a worker."""
    RELEASED = auto()
    """Terminated by EC2 and since released by the controller, so it is no longer listed as a worker."""


class Instance(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: _SafeText = Field(validation_alias="InstanceId", min_length=1)
    type: _SafeText = Field(validation_alias="InstanceType")
    state: str = Field(validation_alias=AliasPath("State", "Name"))
    reason: str = Field("", validation_alias=AliasPath("StateReason", "Code"))
    transition: str = Field("", validation_alias="StateTransitionReason")
    lifecycle: str = Field("", validation_alias="InstanceLifecycle")
    launched: AwareDatetime = Field(validation_alias="LaunchTime")
    zone: _SafeText = Field("", validation_alias=AliasPath("Placement", "AvailabilityZone"))
    ipv4: _SafeText = Field("", validation_alias="PrivateIpAddress")
    ipv6: _SafeText = Field("", validation_alias="Ipv6Address")
    dns_name: _SafeText = Field("", validation_alias="PrivateDnsName")
    role: str = Field(Role.WORKER, validation_alias=AliasPath("tags", Tag.ROLE))
    subnet: str = Field("", validation_alias=AliasPath("tags", Tag.SUBNET))
    launch_token: str | None = Field(None, validation_alias=AliasPath("tags", Tag.LAUNCH))
    started: str = Field("", validation_alias=AliasPath("tags", Tag.STARTED))
    node_name: str = Field("", validation_alias=AliasPath("tags", Tag.NODE))
    notice: str = ""
    """What EC2 has announced for a spot instance, such as `marked for termination`. `Notices` adds it."""

    @property
    def spot(self) -> bool:
        return self.lifecycle == "spot"

    @property
    def ended(self) -> bool:
        return self.state in ("shutting-down", "terminated")

    @property
    def ended_by_ec2(self) -> WorkerState | None:
        """OFF if EC2 terminated the instance for capacity, as with spot; FAILED if its launch broke; else None."""
        return _ENDED_BY_EC2.get(self.reason) if self.ended else None

    @property
    def aliases(self) -> tuple[str, ...]:
        """The names that the instance's node may have. Empty once it has ended, since its address may be reused."""
        short_name = self.dns_name.partition(".")[0]
        names = self.node_name.strip(), short_name, self.dns_name, self.ipv4, self.ipv6
        return () if self.ended else tuple(dict.fromkeys(filter(None, names)))

    @property
    def started_at(self) -> float:
        """The time of its last start. A listing may lag behind a start from the warm pool, which the tag does not."""
        return max(self.launched.timestamp(), self._tagged_start)

    @property
    def _tagged_start(self) -> float:
        return float(self.started) if self.started.isdecimal() else -math.inf

    @property
    def changed_at(self) -> float | None:
        """When it was last stopped or terminated. EC2 tells that only within a sentence, and not always."""
        if found := _TRANSITION_TIME.search(self.transition):
            with suppress(ValueError):
                return max(self.started_at, datetime.fromisoformat(f"{found[1]}Z").timestamp())
        return None

    def as_worker(self, now: float, price: float | None = None) -> Worker | None:
        if self.ended_by_ec2 and self.role != Role.RELEASED:
            state, status = self.ended_by_ec2, self.reason
        elif self.state == "terminated":
            return None
        else:
            state, status = _STATES.get(self.state, WorkerState.UNKNOWN), self.state
        # An instance from the warm pool is tagged first, and is still listed as stopped for a while after its start.
        if self.state == "stopped" and now - LISTING_LAG < self._tagged_start:
            state = WorkerState.BOOTING
        # An instance that was started again may still show the reason for its last stop.
        is_down = state in (WorkerState.OFF, WorkerState.LEAVING)
        reclaimed = bool(self.notice) or (is_down and self.reason in _RECLAIMED)
        return Worker(
            self.id,
            self.type,
            state,
            self.notice if self.notice and not is_down else status,
            self.aliases,
            price,
            reclaimed=reclaimed,
            spot=self.spot,
            started_at=self.started_at,
            ended_at=self.changed_at if self.ended or (is_down and reclaimed) else None,
        )


class Instances:
    def __init__(self, api: Api, cluster_id: str) -> None:
        self._api = api
        self._cluster_id = cluster_id

    async def listing(self) -> list[Instance]:
        """List the cluster's instances by id, including those that were terminated in about the last hour."""
        ours = [{"Name": f"tag:{Tag.CLUSTER}", "Values": [self._cluster_id]}]
        reservations = await self._api.read("DescribeInstances", "Reservations", Filters=ours, MaxResults=_BATCH)
        try:
            found = {each.id: each for group in reservations for each in map(_parse, group["Instances"])}
        except (ValidationError, KeyError):
            raise Unavailable("EC2 listed an instance with a missing or malformed field.") from None
        return [found[key] for key in sorted(found)]

    async def tag(self, ids: Collection[str], tags: Mapping[Tag, str]) -> None:
        for batch in batches(sorted(ids), _BATCH):
            await self._api.change("CreateTags", Resources=batch, Tags=tag_list(tags))

    async def start(self, ids: Collection[str]) -> None:
        for batch in batches(sorted(ids), _BATCH):
            await self._api.change("StartInstances", InstanceIds=batch)

    async def stop(self, ids: Collection[str]) -> None:
        for batch in batches(sorted(ids), _BATCH):
            await self._api.change("StopInstances", InstanceIds=batch)

    async def terminate(self, ids: Collection[str]) -> None:
        """Terminate the instances. A batch that EC2 refuses is halved, so that one bad instance blocks no other."""
        refusals: list[BadInstance] = []
        waiting = list(batches(sorted(ids), _BATCH))
        while waiting:
            batch = waiting.pop()
            try:
                await self._api.change("TerminateInstances", InstanceIds=batch)
            except BadInstance as error:
                if len(batch) > 1:
                    waiting += batch[::2], batch[1::2]
                else:
                    refusals.append(error)
        if refusals:
            # Any other error type would tell the controller that nothing was terminated.
            raise OutcomeUnknown(refusals[0].detail, "If the instance is protected, lift that or ignore the worker.")


def tag_list(tags: Mapping[Tag, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _parse(reply: Payload) -> Instance:
    tags = {tag["Key"]: tag.get("Value", "") for tag in reply.get("Tags", ())}
    return Instance.model_validate({**reply, "tags": tags})
