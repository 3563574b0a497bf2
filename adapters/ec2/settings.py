"""The settings of `provider.kind: ec2`."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, NonNegativeFloat, NonNegativeInt, model_validator

from controller.model.section import AnyCase, Section, like
from controller.model.units import MINUTE, Duration, Interval

InstanceType = Annotated[str, AnyCase, like(r"[a-z0-9-]+\.[a-z0-9-]+", "an instance type, such as c6i.2xlarge")]
Region = Annotated[str, AnyCase, like(r"[a-z]+(-[a-z]+)+-[0-9]+", "a region, such as eu-central-1")]
Subnet = Annotated[str, AnyCase, like(r"subnet-[0-9a-f]+", "a subnet's id, such as subnet-0a1b2c3d")]
# In EC2's filters, * and ? would match the instances of other clusters.
ClusterId = Annotated[str, like(r"[A-Za-z0-9._-]{1,128}", "up to 128 letters, digits, dots, hyphens and underscores")]


def _version(text: str) -> str:
    if (word := text.removeprefix("$").title()) in ("Default", "Latest"):
        return f"${word}"
    if not text.isdecimal():
        raise ValueError("write default, latest or a number")
    return text


class WarmPoolSettings(Section):
    size: NonNegativeInt = 0
    """How many stopped instances to keep. They are on-demand, and only their disks cost money."""
    instance_type: InstanceType | None = None
    """Their type. Unset: the first of `instance_types`."""
    stop_after: Duration | None = None
    """Stop a new one after this long. Only for instances that cannot join by themselves; the others power off."""
    timeout: Interval = 15 * MINUTE
    """How long a new one may take to power off. Then it counts as a worker, since it may have joined."""


class Ec2Settings(Section):
    kind: Literal["ec2"] = "ec2"
    """Instances of Amazon EC2."""
    cluster_id: ClusterId
    """The value of the tag `fleetkeeper:cluster`. Every instance with it is ours, and no other."""
    region: Region
    """Such as `eu-central-1`."""
    launch_template: Annotated[str, Field(min_length=3, max_length=128)]
    """The name or id of the template that gives the image, security groups, disks and user data."""
    launch_template_version: Annotated[str, AfterValidator(_version)] = "$Default"
    """`default`, `latest` or a number."""
    instance_types: Annotated[Mapping[InstanceType, NonNegativeFloat | None], Field(min_length=1)]
    """The types to choose from, each with the price of an hour. `null` reads the price from AWS."""
    subnets: tuple[Subnet, ...] = ()
    """Tried in this order; for spot whose price is read, the cheapest first. Empty: the template's subnet."""
    market: Literal["on_demand", "spot", "spot_then_on_demand", "auto"] = "on_demand"
    """`spot_then_on_demand` buys on demand what no subnet has as spot. `auto` chooses by expected cost."""
    warm_pool: WarmPoolSettings = WarmPoolSettings()
    """Stopped instances that are started before new ones are launched."""
    profile: str | None = None
    """A profile of AWS's credentials file. Unset: boto3's usual sources, such as the head node's role."""
    endpoint_url: HttpUrl | None = None
    """In place of the region's public endpoint."""
    pricing_endpoint_url: HttpUrl | None = None
    """In place of the pricing service's public endpoint, which is never used if `endpoint_url` is set."""
    poll_interval: Interval = 10
    """How often the instances are listed."""
    request_timeout: Interval = MINUTE
    """The longest that one call, or one whole listing, may take."""

    @property
    def warm_type(self) -> str:
        return self.warm_pool.instance_type or next(iter(self.instance_types))

    @property
    def buys_spot(self) -> bool:
        return self.market != "on_demand"

    @property
    def buys_on_demand(self) -> bool:
        return self.market != "spot"

    @property
    def on_demand_types_to_price(self) -> list[str]:
        """The types whose on-demand price is read from AWS."""
        return [name for name, price in self.instance_types.items() if price is None and self.buys_on_demand]

    @property
    def spot_types_to_price(self) -> list[str]:
        """The types whose spot price is read from AWS. Except with `auto`, a stated price counts in either market."""
        types = self.instance_types if self.buys_spot else {}
        return [name for name, price in types.items() if price is None or self.market == "auto"]

    @model_validator(mode="after")
    def _warm_pool_is_usable(self) -> Self:
        if self.warm_type not in self.instance_types:
            raise ValueError(f"warm_pool.instance_type {self.warm_type} is not one of instance_types")
        if self.warm_pool.size and not self.buys_on_demand:
            raise ValueError("a warm pool holds on-demand instances; choose a market other than spot")
        return self
