"""`doctor`'s checks of EC2, which make only reads and dry runs."""

import time
from collections.abc import Awaitable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from adapters._shared.findings import Finding, Grade
from adapters._shared.inventory import InventoryFile
from adapters.ec2.api import Api, Payload
from adapters.ec2.errors import PRICING, DryRunSucceeded
from adapters.ec2.flavors import read_flavors
from adapters.ec2.instances import Instance, Instances, Role, Tag, tag_list
from adapters.ec2.inventory import FILE
from adapters.ec2.launch_progress import LaunchTarget
from adapters.ec2.launching import run_parameters, template_spec
from adapters.ec2.notices import read_notices
from adapters.ec2.prices import KnownPrices, Prices
from adapters.ec2.settings import Ec2Settings
from controller.model.errors import Misconfigured, PortError
from controller.model.units import counted, some_of


async def diagnose(settings: Ec2Settings, *, playbook_dir: Path | None) -> list[Finding]:
    try:
        with closing(Api(settings)) as api:
            alive = [each for each in await Instances(api, settings.cluster_id).listing() if not each.ended]
            listed = f"{settings.region} lists {counted(len(alive), 'instance')} of this cluster."
            findings = [
                Finding("ec2_access", Grade.OK, listed),
                await _check("ec2_instance_types", _instance_types(settings, api)),
                await _check("ec2_subnets", _subnets(settings, api)),
                await _check("ec2_launch_template", _template(settings, api, by_playbook=playbook_dir is not None)),
                await _check("ec2_launch", _launch(settings, api)),
                await _check("ec2_instance_rights", _instance_rights(settings, api, alive)),
                *await _prices_and_notices(settings, api),
            ]
    except PortError as error:
        return [_failed("ec2_access", error)]
    return [*findings, await _check("ec2_inventory", _inventory(playbook_dir))] if playbook_dir else findings


async def _prices_and_notices(settings: Ec2Settings, api: Api) -> list[Finding]:
    """Check the reads that these settings need. Scaling goes on without them, so a failure is a warning."""
    checks = {}
    with closing(Api(settings, PRICING)) as pricing:
        prices = Prices(settings, api, pricing, KnownPrices(), time.time)
        if settings.on_demand_types_to_price:
            checks["ec2_on_demand_prices"] = _on_demand_prices(settings, prices)
        if settings.spot_types_to_price:
            checks["ec2_spot_prices"] = _spot_prices(settings, prices)
        if settings.buys_spot:
            checks["ec2_spot_notices"] = _notices(api)
        return [await _check(name, check, Grade.WARNING) for name, check in checks.items()]


async def _check(name: str, check: Awaitable[str], on_failure: Grade = Grade.FAILED) -> Finding:
    try:
        return Finding(name, Grade.OK, await check)
    except PortError as error:
        return _failed(name, error, on_failure)


def _failed(name: str, error: PortError, grade: Grade = Grade.FAILED) -> Finding:
    return Finding(name, grade, error.detail, error.remedy or "Check provider.region and the way to AWS.")


async def _instance_types(settings: Ec2Settings, api: Api) -> str:
    flavors = await read_flavors(api, settings)
    return "; ".join(f"{flavor.name} has {flavor.size}" for flavor in flavors) + "."


async def _on_demand_prices(settings: Ec2Settings, prices: Prices) -> str:
    await prices.read_on_demand()
    each = (f"{name} {prices.on_demand(name):g}" for name in settings.on_demand_types_to_price)
    return f"On demand, in USD an hour: {'; '.join(each)}."


async def _spot_prices(settings: Ec2Settings, prices: Prices) -> str:
    await prices.read_spot()
    lowest = {
        name: min(filter(None, (prices.spot(name, subnet) for subnet in settings.subnets or (None,))), default=None)
        for name in settings.spot_types_to_price
    }
    if unpriced := [name for name, price in lowest.items() if price is None]:
        detail = f"EC2 has no spot price for {some_of(unpriced)} in the subnets' zones."
        raise Misconfigured(detail, "Add a subnet in another zone, or choose other types.")
    return f"On spot, in USD an hour: {'; '.join(f'{name} {price:g}' for name, price in lowest.items())}."


async def _notices(api: Api) -> str:
    await read_notices(api)
    return "Spot's interruption notices can be read."


async def _subnets(settings: Ec2Settings, api: Api) -> str:
    if not settings.subnets:
        return "Instances go to the launch template's subnet, with no other to fall back on."
    subnets = await api.read("DescribeSubnets", "Subnets", SubnetIds=list(settings.subnets))
    if len(networks := sorted({subnet["VpcId"] for subnet in subnets})) > 1:
        remedy = "Keep those in the network of the template's security groups."
        raise Misconfigured(f"The subnets are in different networks: {', '.join(networks)}.", remedy)
    zones = {subnet["AvailabilityZone"] for subnet in subnets}
    return f"{counted(len(subnets), 'subnet')} in {counted(len(zones), 'zone')}."


async def _template(settings: Ec2Settings, api: Api, *, by_playbook: bool) -> str:
    spec = template_spec(settings)
    version = spec.pop("Version")
    found = await api.read("DescribeLaunchTemplateVersions", "LaunchTemplateVersions", Versions=[version], **spec)
    if not found:
        raise Misconfigured(f"The launch template has no version {version}.", "Mend launch_template_version.")
    for flaw, remedy in _flaws(settings, found[0]["LaunchTemplateData"], by_playbook=by_playbook):
        raise Misconfigured(f"The launch template {settings.launch_template} {flaw}.", remedy)
    return f"Version {found[0]['VersionNumber']} of {settings.launch_template} suits these settings."


def _flaws(settings: Ec2Settings, data: Payload, *, by_playbook: bool) -> Iterator[tuple[str, str]]:
    """Yield each way in which the launch template does not suit the settings, with its remedy."""
    if not data.get("ImageId"):
        yield "names no image", "Add one."
    if data.get("DisableApiTermination"):
        yield "protects instances from termination", "Turn that off."
    if data.get("InstanceMarketOptions"):
        yield "asks for a market", "Remove that, and set provider.market."
    if data.get("NetworkInterfaces") and settings.subnets:
        yield "has network interfaces, with which EC2 refuses a subnet", "Remove them, or provider.subnets."
    reads_its_role = settings.warm_pool.size and settings.warm_pool.stop_after is None
    if reads_its_role and data.get("MetadataOptions", {}).get("InstanceMetadataTags") != "enabled":
        flaw = "hides its tags from the instance, so a warm one cannot tell that it has to power off"
        yield flaw, "Allow tags in its metadata options."
    if settings.warm_pool.stop_after is not None and not by_playbook:
        flaw = "has to join workers by itself, so a warm one may have a job when it is stopped"
        yield flaw, "Remove warm_pool.stop_after, and have the user data power off."


async def _launch(settings: Ec2Settings, api: Api) -> str:
    # Try each type and each target once, not every pair: a permission or an image rarely fails for just one pair.
    first, *others = settings.instance_types
    as_spot = [True] * settings.buys_spot + [False] * settings.buys_on_demand
    targets = [LaunchTarget(subnet, spot) for spot in as_spot for subnet in settings.subnets or (None,)]
    trials = [(first, target) for target in targets] + [(name, targets[0]) for name in others]
    for name, target in trials:
        await _dry_run(api, "RunInstances", **run_parameters(settings, name, target, Role.WORKER, "doctor", 1))
    return "A dry run passes for every instance type, subnet and market."


async def _instance_rights(settings: Ec2Settings, api: Api, alive: list[Instance]) -> str:
    if not alive:
        return "The right to terminate can be tried only while there is an instance."
    instance = alive[0]
    actions = ["TerminateInstances"]
    actions += ["StartInstances"] if settings.warm_pool.size else []
    actions += ["StopInstances"] if settings.warm_pool.stop_after is not None else []
    for action in actions:
        await _dry_run(api, action, InstanceIds=[instance.id])
    await _dry_run(api, "CreateTags", Resources=[instance.id], Tags=tag_list({Tag.ROLE: instance.role}))
    return f"Dry runs of {', '.join(actions)} and CreateTags pass on {instance.id}."


async def _inventory(playbook_dir: Path) -> str:
    return f"{playbook_dir / FILE} holds {counted(len(InventoryFile(FILE, playbook_dir).written()), 'worker')}."


async def _dry_run(api: Api, action: str, **parameters: object) -> None:
    with suppress(DryRunSucceeded):
        await api.change(action, DryRun=True, **parameters)
