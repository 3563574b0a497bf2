"""Instance types as flavors: their sizes come from EC2, their prices from the settings."""

from adapters._shared.bulk import batches
from adapters._shared.memory import usable_mib
from adapters.ec2.api import Api, Payload
from adapters.ec2.settings import Ec2Settings
from controller.model.cloud import Flavor, Market
from controller.model.errors import Unavailable
from controller.model.resources import Resources

_BATCH = 100


async def read_flavors(api: Api, settings: Ec2Settings) -> tuple[Flavor, ...]:
    prices = settings.instance_types
    market = Market.ON_DEMAND if settings.market == "on_demand" else Market.SPOT
    described: list[Payload] = []
    for names in batches(list(prices), _BATCH):
        described += await api.read("DescribeInstanceTypes", "InstanceTypes", InstanceTypes=names)
    try:
        by_name = {each["InstanceType"]: each for each in described}
        return tuple(_flavor(by_name[name], price, market) for name, price in prices.items())
    except KeyError as error:
        raise Unavailable(f"EC2's description of the instance types lacks {error}.") from None


def _flavor(described: Payload, price: float, market: Market) -> Flavor:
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
    return Flavor(described["InstanceType"], size, ram_mib, price, gpu_type=gpu_type, market=market)
