"""This cluster's servers: which they are, what their states mean, and their deletion."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AliasPath, AwareDatetime, BaseModel, ConfigDict, Field, IPvAnyAddress

from adapters._shared.bulk import Refused, for_each
from adapters.openstack.client import OpenStackClient
from adapters.openstack.errors import OVER_QUOTA, Conflict, NotFound, RestApi, quoted
from controller.model.cloud import Worker, WorkerState
from controller.model.errors import Misconfigured, OutcomeUnknown, PortError

NAME_KEY = "fleetkeeper:name"
"""The key in a server's metadata that holds the name it was launched under, which a renaming leaves as it is."""

_STATES = {
    "BUILD": WorkerState.BOOTING,
    **dict.fromkeys(("ACTIVE", "MIGRATING", "PASSWORD", "VERIFY_RESIZE"), WorkerState.ACTIVE),
    **dict.fromkeys(("SHUTOFF", "PAUSED", "SUSPENDED", "SHELVED", "SHELVED_OFFLOADED"), WorkerState.OFF),
    "ERROR": WorkerState.FAILED,
}
# A worker's name goes into the inventory, where Ansible would evaluate a template or expand a range.
_PLAIN_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}"
_DELETES_AT_ONCE = 4

ResourceId = Annotated[str, Field(pattern=f"^{_PLAIN_NAME}$")]
"""An id that is safe in the path of a call."""


def cluster_tag(cluster_id: str) -> str:
    return f"fleetkeeper:cluster={cluster_id}"


class _Address(BaseModel):
    addr: IPvAnyAddress
    kind: str = Field("fixed", validation_alias="OS-EXT-IPS:type")


class Server(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: ResourceId
    name: str
    status: str
    # Required: a Nova that ignores our microversion omits it, and then no server would look like ours.
    tags: tuple[str, ...]
    flavor: str = Field(validation_alias=AliasPath("flavor", "original_name"))
    cpus: int = Field(validation_alias=AliasPath("flavor", "vcpus"))
    ram_mib: int = Field(validation_alias=AliasPath("flavor", "ram"))
    launch_name: str = Field("", validation_alias=AliasPath("metadata", NAME_KEY))
    task: str | None = Field(None, validation_alias="OS-EXT-STS:task_state")
    launched_at: str | None = Field(None, validation_alias="OS-SRV-USG:launched_at")
    created: AwareDatetime | None = None
    fault: str = Field("", validation_alias=AliasPath("fault", "message"))
    networks: dict[str, list[_Address]] = Field(default_factory=dict, validation_alias="addresses")

    @property
    def addresses(self) -> tuple[str, ...]:
        """Its fixed addresses, IPv4 first."""
        fixed = [each.addr for network in self.networks.values() for each in network if each.kind == "fixed"]
        return tuple(str(address) for address in sorted(fixed, key=lambda address: address.version))

    @property
    def state(self) -> WorkerState:
        # Nova shows a server as ACTIVE until it is gone.
        if self.task in ("deleting", "soft-deleting"):
            return WorkerState.LEAVING
        # Nova stores a failed build's fault a moment after its status, and without it a refusal looks like a defect.
        if self.status == "ERROR" and not (self.fault or self.launched_at):
            return WorkerState.BOOTING
        return _STATES.get(self.status, WorkerState.UNKNOWN)

    @property
    def refusal(self) -> str:
        """Why Nova, having accepted the server, found no room for it. A failed migration has the same words."""
        no_room = self.fault.startswith("No valid host") or OVER_QUOTA.search(self.fault)
        if no_room and self.state is WorkerState.FAILED and not self.launched_at:
            return f"Nova found no room for a server of {self.flavor}: {quoted(self.fault)}."
        return ""

    def as_worker(self) -> Worker:
        status = f"{self.status} ({quoted(self.fault)})" if self.fault else self.status
        status = "deleting" if self.state is WorkerState.LEAVING else status
        # The addresses of a server that is leaving may go to the next one at any moment.
        aliases = () if self.state is WorkerState.LEAVING else self.addresses
        created = self.created.timestamp() if self.created else None
        return Worker(self.name, self.flavor, self.state, status, aliases, refusal=self.refusal, started_at=created)


class _Shown(BaseModel):
    server: Server


class Servers:
    def __init__(self, client: OpenStackClient, cluster_id: str) -> None:
        self._client, self._tag = client, cluster_tag(cluster_id)
        self._known: dict[str, str] = {}
        """The worker's name of each server that was ours when last seen, by id."""

    def expect(self, id: str, name: str) -> None:
        """Note a server that was just created, so that no listing can miss it."""
        self._known[id] = name

    async def listing(self) -> list[Server]:
        """Return the cluster's servers, each under its worker's name."""
        expected = set(self._known)
        with self._client.deadline("list the servers"):
            # While servers are being scheduled, Nova's pages repeat some and drop others.
            listed = await self._client.read_all(
                RestApi.NOVA, "list the servers", "/servers/detail", Server, tags=self._tag
            )
            found = {server.id: server for server in listed}
            # A listing also lacks the fault of a server that never got a host, which alone tells why.
            unexplained = {id for id, server in found.items() if server.status == "ERROR" and not server.fault}
            for id in (expected - found.keys()) | unexplained:
                found.pop(id, None)
                if server := await self._show(id):
                    found[id] = server
        ours = {id: server for id, server in found.items() if self._is_ours(server)}
        for id in expected - ours.keys():
            self._known.pop(id, None)
        return [self._named(ours[id]) for id in sorted(ours)]

    async def _show(self, id: str) -> Server | None:
        try:
            return (await self._client.read(RestApi.NOVA, "show a server", f"/servers/{id}", _Shown)).server
        except NotFound:
            return None

    def _is_ours(self, server: Server) -> bool:
        # Nova's filter ignores case. A cloud that delays deletions still shows such a server by its id.
        return self._tag in server.tags and server.status not in ("DELETED", "SOFT_DELETED")

    def _named(self, server: Server) -> Server:
        """A worker that changed its name would seem to be gone, and a new one to have come that never joins."""
        names = server.launch_name, server.name, server.id
        first = next(name for name in names if re.fullmatch(_PLAIN_NAME, name))
        return server.model_copy(update={"name": self._known.setdefault(server.id, first)})

    async def delete(self, workers: Collection[str]) -> None:
        """Delete the servers that are listed under these names now, and so still have our tag."""
        names = set(workers)
        doomed = [each for each in await self.listing() if each.name in names and each.state is not WorkerState.LEAVING]
        try:
            with self._client.deadline("delete the servers", OutcomeUnknown):
                await for_each(doomed, self._delete, at_once=_DELETES_AT_ONCE)
        except PortError as error:
            # Any other type of error would tell the controller that none was deleted.
            if len(doomed) > 1:
                raise OutcomeUnknown(error.detail, error.remedy) from None
            raise Misconfigured(error.detail, error.remedy) if isinstance(error, Refused) else error from None

    async def _delete(self, server: Server) -> None:
        try:
            await self._client.change(f"delete {server.name}", "DELETE", f"/servers/{server.id}")
        except NotFound:
            return
        except (Conflict, Misconfigured) as error:
            unlock = f"Run `openstack server unlock {server.id}`, or ask the administrator who locked it."
            remedy = unlock if "locked" in error.detail else f"Try `openstack server delete {server.id}`."
            raise Refused(error.detail, remedy) from None
