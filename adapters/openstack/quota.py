"""What is left of the project's quotas for servers, cores, memory, ports and boot volumes."""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TypeVar

import anyio
from pydantic import AliasPath, BaseModel, Field

from adapters.openstack.client import OpenStackClient
from adapters.openstack.errors import RestApi
from adapters.openstack.servers import Server
from controller.model.cloud import Quota
from controller.model.errors import PortError

T = TypeVar("T")

# The share of `request_timeout` that each service gets. A listing must not wait long for what it can do without.
_PATIENCE = 1 / 6


class _NovaLimits(BaseModel):
    servers: int = Field(validation_alias=AliasPath("limits", "absolute", "maxTotalInstances"))
    cores: int = Field(validation_alias=AliasPath("limits", "absolute", "maxTotalCores"))
    ram: int = Field(validation_alias=AliasPath("limits", "absolute", "maxTotalRAMSize"))
    servers_used: int = Field(validation_alias=AliasPath("limits", "absolute", "totalInstancesUsed"))
    cores_used: int = Field(validation_alias=AliasPath("limits", "absolute", "totalCoresUsed"))
    ram_used: int = Field(validation_alias=AliasPath("limits", "absolute", "totalRAMUsed"))


class _NeutronLimits(BaseModel):
    ports: int = Field(validation_alias=AliasPath("quota", "port", "limit"))
    used: int = Field(validation_alias=AliasPath("quota", "port", "used"))
    reserved: int = Field(validation_alias=AliasPath("quota", "port", "reserved"))


class _CinderLimits(BaseModel):
    volumes: int = Field(validation_alias=AliasPath("limits", "absolute", "maxTotalVolumes"))
    gib: int = Field(validation_alias=AliasPath("limits", "absolute", "maxTotalVolumeGigabytes"))
    volumes_used: int = Field(validation_alias=AliasPath("limits", "absolute", "totalVolumesUsed"))
    gib_used: int = Field(validation_alias=AliasPath("limits", "absolute", "totalGigabytesUsed"))


async def read_quota(client: OpenStackClient, listing: Sequence[Server], boot_volume_gib: int | None) -> Quota:
    """Call it after the listing, so that it counts every listed server.

    A quota that cannot be read is no limit. Nova still enforces it, and workers can still be deleted meanwhile.
    """
    compute = await _if_told(client, compute_left(client, listing)) or Quota()
    others = [await _if_told(client, ports_left(client))]
    others += [await _if_told(client, volumes_left(client, boot_volume_gib))] if boot_volume_gib else []
    # A server gets its port and its volume only once it has a host.
    unplaced = sum(server.status == "BUILD" and not server.addresses for server in listing)
    workers = _least(compute.workers, *(max(0, left - unplaced) for left in others if left is not None))
    return compute._replace(workers=workers)


async def compute_left(client: OpenStackClient, listing: Sequence[Server] = ()) -> Quota:
    limits = await client.read(RestApi.NOVA, "show its quota", "/limits", _NovaLimits)
    # Nova lists a server at once, but counts it only when it is scheduled. Until then, we count the project's servers.
    uncounted = any(server.task == "scheduling" for server in listing)
    listed = await client.read_all(RestApi.NOVA, "list the servers", "/servers/detail", Server) if uncounted else ()
    servers = {server.id: server for server in listed}.values()
    return Quota(
        workers=_left(limits.servers, max(limits.servers_used, len(servers))),
        cpus=_left(limits.cores, max(limits.cores_used, sum(server.cpus for server in servers))),
        ram_mib=_left(limits.ram, max(limits.ram_used, sum(server.ram_mib for server in servers))),
    )


async def ports_left(client: OpenStackClient) -> float | None:
    limits = await client.read(
        RestApi.NEUTRON, "show its quota", f"/quotas/{await client.project()}/details", _NeutronLimits
    )
    return _left(limits.ports, limits.used + limits.reserved)


async def volumes_left(client: OpenStackClient, size_gib: int) -> float | None:
    limits = await client.read(RestApi.CINDER, "show its quota", "/limits", _CinderLimits)
    gib = _left(limits.gib, limits.gib_used)
    return _least(_left(limits.volumes, limits.volumes_used), gib and gib // size_gib)


async def _if_told(client: OpenStackClient, read: Awaitable[T]) -> T | None:
    with suppress(PortError), anyio.move_on_after(client.timeout * _PATIENCE):
        return await read
    return None


def _left(limit: int, used: int) -> int | None:
    """A limit of -1 is none. One that has been lowered may be below what is used."""
    return None if limit < 0 else max(0, limit - used)


def _least(*amounts: float | None) -> float | None:
    return min((amount for amount in amounts if amount is not None), default=None)
