"""Reads the prices of Linux instances: on demand from AWS's pricing service, and on spot from EC2."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from adapters._shared.bulk import batches
from adapters.ec2.api import Api
from controller.model.errors import Unavailable
from controller.model.units import MINUTE

_BATCH = 100
# Without these, a type has dozens of products: with other systems, licences, tenancies and reservations.
_PLAIN_LINUX = {"operatingSystem": "Linux", "preInstalledSw": "NA", "tenancy": "Shared", "capacitystatus": "Used"}
_LINUX_ON_SPOT = ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]

Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Rate(BaseModel):
    unit: str
    usd: Price = Field(0, validation_alias=AliasPath("pricePerUnit", "USD"))


class _Term(BaseModel):
    rates: dict[str, _Rate] = Field(validation_alias="priceDimensions")


class _Product(BaseModel):
    market: str = Field("OnDemand", validation_alias=AliasPath("product", "attributes", "marketoption"))
    """A capacity block has on-demand terms too."""
    terms: dict[str, _Term] = Field({}, validation_alias=AliasPath("terms", "OnDemand"))


class _SpotPrice(BaseModel):
    type: str = Field(validation_alias="InstanceType")
    zone: str = Field(validation_alias="AvailabilityZone")
    price: Price = Field(validation_alias="SpotPrice")
    since: AwareDatetime = Field(validation_alias="Timestamp")


async def read_on_demand_price(pricing: Api, region: str, instance_type: str) -> float | None:
    """Return the price of an hour in USD, or None if AWS lists none."""
    wanted = {"regionCode": region, "instanceType": instance_type, **_PLAIN_LINUX}
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    listed: list[Any] = await pricing.read("GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=filters)
    try:
        products = [_Product.model_validate_json(text) for text in listed]
    except ValidationError:
        raise Unavailable(f"The pricing service's entry for {instance_type} is malformed.") from None
    terms = (term for product in products if product.market == "OnDemand" for term in product.terms.values())
    return max((rate.usd for term in terms for rate in term.rates.values() if rate.unit == "Hrs"), default=0) or None


async def read_spot_prices(api: Api, instance_types: Sequence[str], now: float) -> dict[str, dict[str, float]]:
    """Return the present price of an hour, by type and zone."""
    # A history includes the price that held at its start, which is early enough to be past on AWS's clock too.
    query = {"ProductDescriptions": _LINUX_ON_SPOT, "StartTime": datetime.fromtimestamp(now - 5 * MINUTE, UTC)}
    listed = []
    for names in batches(instance_types, _BATCH):
        listed += await api.read("DescribeSpotPriceHistory", "SpotPriceHistory", InstanceTypes=names, **query)
    try:
        history = TypeAdapter(list[_SpotPrice]).validate_python(listed)
    except ValidationError:
        raise Unavailable("EC2 listed a spot price with a missing or malformed field.") from None
    prices: dict[str, dict[str, float]] = defaultdict(dict)
    for each in sorted(history, key=lambda each: each.since):
        prices[each.type][each.zone] = each.price
    return dict(prices)


async def read_zones(api: Api, subnets: Sequence[str]) -> dict[str, str]:
    """Return each subnet's zone."""
    listed = await api.read("DescribeSubnets", "Subnets", SubnetIds=list(subnets)) if subnets else []
    try:
        return {each["SubnetId"]: each["AvailabilityZone"] for each in listed}
    except KeyError as error:
        raise Unavailable(f"EC2's description of the subnets lacks {error}.") from None
