"""`doctor`'s checks of OpenStack, which only read."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from adapters._shared.findings import Finding, Grade
from adapters._shared.inventory import InventoryFile
from adapters.openstack.client import OpenStackClient
from adapters.openstack.errors import NotFound, RestApi
from adapters.openstack.flavors import NovaFlavor, read_flavors
from adapters.openstack.launching import GlanceImage, Named, find, worker_name
from adapters.openstack.provider import INVENTORY_FILE
from adapters.openstack.quota import compute_left, ports_left, volumes_left
from adapters.openstack.servers import Servers, cluster_tag
from adapters.openstack.settings import OpenStackSettings
from adapters.openstack.user_data import encoded, fill_in, may_hold_munge_key, read_user_data
from controller.model.errors import Misconfigured, PortError
from controller.model.units import counted, format_mib, some_of

_GIB = 1 << 30


class _Doubt(Misconfigured):
    """What a check raises for a warning."""


class _KeyPair(BaseModel):
    keypair: object


async def diagnose(settings: OpenStackSettings, playbook_dir: Path | None) -> list[Finding]:
    try:
        with closing(OpenStackClient(settings)) as client:
            flavors = (await read_flavors(client)).values()
            servers = await Servers(client, settings.cluster_id).listing()
            listed = f"Nova lists {counted(len(servers), 'server')} with the tag {cluster_tag(settings.cluster_id)}."
            checks = _Checks(settings, client, flavors, playbook_dir)
            return [
                Finding("openstack_access", Grade.OK, listed),
                await _check("openstack_image", checks.image),
                await _check("openstack_flavors", checks.gpus),
                await _check("openstack_network", checks.network),
                await _check("openstack_key", checks.key),
                await _check("openstack_quota", checks.quota),
                await _check("openstack_user_data", checks.user_data),
                *([await _check("openstack_inventory", checks.inventory)] if playbook_dir else []),
            ]
    except PortError as error:
        return [_finding("openstack_access", error)]


async def _check(name: str, check: Callable[[], Awaitable[str]]) -> Finding:
    try:
        return Finding(name, Grade.OK, await check())
    except PortError as error:
        return _finding(name, error)


def _finding(name: str, error: PortError) -> Finding:
    grade = Grade.WARNING if isinstance(error, _Doubt) else Grade.FAILED
    return Finding(
        name, grade, error.detail, error.remedy or "Check `auth_url` in clouds.yaml, and the way to the cloud."
    )


class _Checks:
    def __init__(
        self,
        settings: OpenStackSettings,
        client: OpenStackClient,
        flavors: Collection[NovaFlavor],
        playbook_dir: Path | None,
    ) -> None:
        self._settings, self._client, self._flavors, self._playbook_dir = settings, client, flavors, playbook_dir

    async def image(self) -> str:
        name, volume_gib = self._settings.image, self._settings.boot_volume_gib
        image = await find(self._client, RestApi.GLANCE, "image", name, GlanceImage)
        if image.status != "active":
            raise Misconfigured(f"The image {name} is {image.status}.", "Wait until it is active, or choose another.")
        disk_gib = max(1, image.min_disk, -(-(image.size or 0) // _GIB))
        if volume_gib and volume_gib < disk_gib:
            raise Misconfigured(f"The image {name} needs {disk_gib} GiB of disk.", "Raise provider.boot_volume_gib.")
        unfit = [
            each.name for each in self._flavors if each.ram < image.min_ram or (volume_gib or each.disk) < disk_gib
        ]
        if unfit:
            error = Misconfigured if len(unfit) == len(self._flavors) else _Doubt
            detail = f"These flavors have too little disk or memory to boot {name}: {some_of(unfit, 10)}."
            raise error(detail, "Unless the policy denies them, do that or, for disk, set provider.boot_volume_gib.")
        return f"Every flavor can boot the image {name}."

    async def gpus(self) -> str:
        if not self._settings.flavor_gpus and any(flavor.extra_specs is None for flavor in self._flavors):
            detail = "Nova hides the flavors' extra specs, so none is known to have GPUs."
            raise _Doubt(detail, "Name those that have in provider.flavor_gpus.")
        sizes = (flavor.as_flavor(self._settings.flavor_gpus) for flavor in self._flavors)
        with_gpus = [f"{flavor.name} has {counted(flavor.size.gpus, 'GPU')}" for flavor in sizes if flavor.size.gpus]
        return (
            f"Of {counted(len(self._flavors), 'flavor')}, {some_of(with_gpus, 10) if with_gpus else 'none has GPUs'}."
        )

    async def network(self) -> str:
        network, groups = self._settings.network, self._settings.security_groups
        await find(self._client, RestApi.NEUTRON, "network", network, Named)
        for group in groups:
            await find(self._client, RestApi.NEUTRON, "security group", group, Named)
        return f"Workers go into the network {network}, and the security groups {', '.join(groups or ['default'])}."

    async def key(self) -> str:
        if not (name := self._settings.key_name):
            return "Workers get no key pair, so only the keys in their image or user data open them."
        try:
            await self._client.read(RestApi.NOVA, "show a key pair", f"/os-keypairs/{quote(name, safe='')}", _KeyPair)
        except NotFound:
            remedy = "Choose one from `openstack keypair list`. A key pair is a user's, not the project's."
            raise Misconfigured(f"There is no key pair {name}.", remedy) from None
        return f"Workers get the key pair {name}."

    async def quota(self) -> str:
        volume_gib = self._settings.boot_volume_gib
        try:
            servers, cores, ram_mib, _ = await compute_left(self._client)
            left = {"server": servers, "core": cores, "port": await ports_left(self._client)}
            left |= {"boot volume": await volumes_left(self._client, volume_gib)} if volume_gib else {}
        except PortError as error:
            raise _Doubt(
                error.detail, "Launches find that limit by being refused, or set policy.max_workers."
            ) from None
        amounts = [counted(amount, noun) for noun, amount in left.items() if amount is not None]
        amounts += [] if ram_mib is None else [f"{format_mib(ram_mib)} of memory"]
        detail = f"The quota leaves {', '.join(amounts)}." if amounts else "The project has no quota."
        if 0 in (ram_mib, *left.values()):
            raise _Doubt(detail, "No worker can be added. If that is not for those that run, ask for a larger quota.")
        return detail

    async def user_data(self) -> str:
        if not (file := self._settings.user_data_file):
            if self._playbook_dir:
                return "There is none, and the playbook joins the workers."
            detail = "There is neither user data nor a playbook, so the image has to join the cluster by itself."
            raise _Doubt(detail, "If it does not, set provider.user_data_file.")
        template, name = read_user_data(file), worker_name(self._settings.cluster_id, "doctor", 1000)
        for flavor in self._flavors:
            encoded(fill_in(template, name, flavor.as_flavor(self._settings.flavor_gpus)))
        if may_hold_munge_key(template):
            detail = f"{file} seems to hold the munge key. Any job can read user data, and with that key become root."
            raise _Doubt(detail, "Put the key into a private image, or have the playbook copy it.")
        if not template.startswith(("#", "Content-Type:", "MIME-Version:")):
            raise _Doubt(f"cloud-init will ignore {file}.", "Make `#!/bin/sh` or `#cloud-config` its very first line.")
        return f"Workers get {file}."

    async def inventory(self) -> str:
        hosts = InventoryFile(INVENTORY_FILE, self._playbook_dir).written()
        return f"The playbook's {INVENTORY_FILE} holds {counted(len(hosts), 'worker')}."
