"""Instance types as flavors: their sizes, and the prices by which launches are planned."""

from collections.abc import Sequence
from dataclasses import replace

from adapters._shared.bulk import batches
from adapters._shared.memory import usable_mib
from adapters.ec2.api import Api, Payload
from adapters.ec2.instances import Instance
from adapters.ec2.launching import spot_targets
from adapters.ec2.prices import Prices
from adapters.ec2.settings import Ec2Settings
from controller.model.cloud import Flavor, Market
from controller.model.errors import Unavailable
from controller.model.resources import Resources

_BATCH = 100


async def read_flavors(api: Api, settings: Ec2Settings) -> tuple[Flavor, ...]:
    """Return the flavors, without prices."""
    described: list[Payload] = []
    for names in batches(list(settings.instance_types), _BATCH):
        described += await api.read("DescribeInstanceTypes", "InstanceTypes", InstanceTypes=names)
    try:
        by_name = {each["InstanceType"]: each for each in described}
        return tuple(_flavor(by_name[name]) for name in settings.instance_types)
    except KeyError as error:
        raise Unavailable(f"EC2's description of the instance types lacks {error}.") from None


def priced(flavor: Flavor, settings: Ec2Settings, prices: Prices, listing: Sequence[Instance]) -> Flavor:
    """Return the flavor with its market and prices. Its spot price is that of the subnet that a launch would try."""
    in_turn = (prices.spot(flavor.name, each.subnet) for each in spot_targets(settings, flavor.name, listing, prices))
    spot, on_demand = next(filter(None, in_turn), None), prices.on_demand(flavor.name)
    match settings.market:
        case "on_demand":
            return replace(flavor, price=on_demand)
        case "auto":
            return replace(flavor, price=on_demand, spot_price=spot, lacks_spot_price=spot is None)
        case "spot":
            return replace(flavor, price=spot or settings.instance_types[flavor.name], market=Market.SPOT)
        case "spot_then_on_demand":
            # Any launch may end up on demand, and the limits on cost must hold then too.
            return replace(flavor, price=on_demand, market=Market.SPOT)


def _flavor(described: Payload) -> Flavor:
    ram_mib = described["MemoryInfo"]["SizeInMiB"]
    gpus = described.get("GpuInfo", {}).get("Gpus", [])
    disk_gb = described.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0)
    size = Resources(
        cpus=described["VCpuInfo"]["DefaultVCpus"],
        mem_mib=usable_mib(ram_mib),
        # A fraction of a GPU, as on g6f, has a count of 0.
        gpus=sum(gpu["Count"] or 1 for gpu in gpus),
        tmp_mib=disk_gb * 10**9 >> 20,
    )
    gpu_type = gpus[0]["Name"].lower() if gpus else ""
    return Flavor(described["InstanceType"], size, ram_mib, gpu_type=gpu_type)
