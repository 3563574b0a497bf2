"""Carries out a launch, one server at a time. Nova fails a request for several as a whole if one finds no host."""

import hashlib
import re
from dataclasses import dataclass
from typing import TypeVar

import anyio
from pydantic import BaseModel

from adapters.openstack.client import Document, OpenStackClient
from adapters.openstack.errors import RestApi
from adapters.openstack.flavors import NovaFlavor, read_flavors
from adapters.openstack.servers import NAME_KEY, Servers, cluster_tag
from adapters.openstack.settings import OpenStackSettings
from adapters.openstack.user_data import encoded, fill_in, read_user_data
from controller.model.errors import Misconfigured, NoCapacity, OutcomeUnknown, PortError

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_LONGEST_PREFIX = 24


class Named(BaseModel):
    id: str
    name: str | None = None


class GlanceImage(Named):
    status: str
    size: int | None = None
    min_disk: int = 0
    min_ram: int = 0


N = TypeVar("N", bound=Named)


async def find(client: OpenStackClient, api: RestApi, kind: str, given: str, model: type[N]) -> N:
    """Return the one image, network or security group that has this name or id."""
    key, what = "id" if _UUID.fullmatch(given) else "name", f"find the {kind} {given}"
    found = await client.read_all(api, what, f"/{kind.replace(' ', '-')}s", model, **{key: given})
    if not found:
        raise Misconfigured(f"The project has no {kind} {given}.", f"Choose one from `openstack {kind} list`.")
    if len(found) > 1:
        remedy = f"Give the id of one: {', '.join(sorted(each.id for each in found))}."
        raise Misconfigured(f"The project has {len(found)} {kind}s named {given}.", remedy)
    return found[0]


def worker_name(cluster_id: str, token: str, number: int) -> str:
    """A name that no other launch gives, and that Nova takes unchanged as the server's host name."""
    prefix = "-".join(re.findall(r"[a-z0-9]+", cluster_id[:_LONGEST_PREFIX].lower()))
    return f"{prefix}-{hashlib.sha256(token.encode()).hexdigest()[:10]}-{number}"


@dataclass(frozen=True)
class ServerTemplate:
    """What the servers of one launch share. It is looked up for each, so a new image or user data counts at once."""

    settings: OpenStackSettings
    flavor: NovaFlavor
    image: str
    network: str
    user_data: str | None

    def request(self, name: str) -> Document:
        settings = self.settings
        server: Document = {
            "name": name,
            "flavorRef": self.flavor.id,
            "networks": [{"uuid": self.network}],
            "tags": [cluster_tag(settings.cluster_id)],
            "metadata": {NAME_KEY: name},
        }
        if size := settings.boot_volume_gib:
            volume = {"source_type": "image", "uuid": self.image, "destination_type": "volume", "volume_size": size}
            server["block_device_mapping_v2"] = [{**volume, "boot_index": 0, "delete_on_termination": True}]
        else:
            server["imageRef"] = self.image
        if settings.key_name:
            server["key_name"] = settings.key_name
        if settings.security_groups:
            server["security_groups"] = [{"name": group} for group in settings.security_groups]
        if self.user_data:
            server["user_data"] = encoded(fill_in(self.user_data, name, self.flavor.as_flavor(settings.flavor_gpus)))
        return {"server": server}


@dataclass
class ServerLauncher:
    settings: OpenStackSettings
    client: OpenStackClient
    servers: Servers

    async def launch(self, flavor: str, count: int, token: str) -> int:
        """Return how many servers Nova accepted. None is ordered later than `request_timeout` after the start."""
        last_order_at = anyio.current_time() + self.client.timeout
        with self.client.deadline("show the flavor, the image and the network"):
            template = await self._template(flavor)
        for accepted in range(count):
            try:
                await self._create(template, worker_name(self.settings.cluster_id, token, accepted + 1))
            except PortError as error:
                if isinstance(error, OutcomeUnknown) or not accepted:
                    raise
                return accepted
            if anyio.current_time() > last_order_at:
                return accepted + 1
        return count

    async def _template(self, name: str) -> ServerTemplate:
        settings, client = self.settings, self.client
        user_data = read_user_data(settings.user_data_file) if settings.user_data_file else None
        if not (flavor := (await read_flavors(client)).get(name)):
            raise NoCapacity(f"The project no longer has the flavor {name}.")
        image = await find(client, RestApi.GLANCE, "image", settings.image, Named)
        network = await find(client, RestApi.NEUTRON, "network", settings.network, Named)
        return ServerTemplate(settings, flavor, image.id, network.id, user_data)

    async def _create(self, template: ServerTemplate, name: str) -> None:
        what = f"create a server of {template.flavor.name}"
        match await self.client.change(what, "POST", "/servers", template.request(name)):
            case {"server": {"id": str(id)}} if _UUID.fullmatch(id):
                self.servers.expect(id, name)
            case _:
                raise OutcomeUnknown(f"Nova's reply, when asked to {what}, names none.")
