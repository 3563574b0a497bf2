"""What an hour of a type or an instance costs: as the settings state it, or as AWS last told it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from adapters._shared.files import write_atomically
from adapters.ec2.api import Api
from adapters.ec2.background import BackgroundRead
from adapters.ec2.instances import Instance
from adapters.ec2.price_list import Price, read_on_demand_price, read_spot_prices, read_zones
from adapters.ec2.settings import Ec2Settings
from controller.model.errors import Misconfigured
from controller.model.units import HOUR, MINUTE, some_of

ON_DEMAND_INTERVAL = 12 * HOUR
SPOT_INTERVAL = 5 * MINUTE


class KnownPrices(BaseModel):
    """What has been read from AWS. Its fields are stored keys: a renamed one needs an alias."""

    on_demand: dict[str, Price] = {}
    spot: dict[str, dict[str, Price]] = {}
    """By type and zone."""
    zones: dict[str, str] = {}
    """By subnet."""


class PriceFile:
    """Keeps the prices, so that workers are counted and limits hold after a restart while AWS gives none."""

    def __init__(self, folder: Path, settings: Ec2Settings) -> None:
        self._path = folder / f"ec2-prices.{settings.region}.{settings.cluster_id}.json"

    def load(self) -> KnownPrices:
        with suppress(OSError, ValidationError):
            return KnownPrices.model_validate_json(self._path.read_bytes())
        return KnownPrices()

    def save(self, prices: KnownPrices) -> None:
        # The prices can be read again, and the controller itself reports a state folder that cannot be written.
        with suppress(OSError):
            if prices != self.load():
                write_atomically(self._path, prices.model_dump_json())


class Prices:
    def __init__(
        self, settings: Ec2Settings, api: Api, pricing: Api, known: KnownPrices, clock: Callable[[], float]
    ) -> None:
        self._settings, self._api, self._pricing, self._clock = settings, api, pricing, clock
        self.known = known
        self.reads: list[BackgroundRead] = []
        if settings.on_demand_types_to_price:
            self.reads.append(BackgroundRead("on-demand prices", self.read_on_demand, ON_DEMAND_INTERVAL, clock))
        if settings.spot_types_to_price:
            self.reads.append(BackgroundRead("spot prices", self.read_spot, SPOT_INTERVAL, clock))

    async def read_on_demand(self) -> None:
        unlisted, region = [], self._settings.region
        # Types without a price come first, so that throttling cannot cut every attempt short before the same one.
        for name in sorted(self._settings.on_demand_types_to_price, key=self.known.on_demand.__contains__):
            if price := await read_on_demand_price(self._pricing, region, name):
                self.known.on_demand[name] = price
            else:
                unlisted.append(name)
        if unlisted:
            detail = f"AWS lists no price in USD for {some_of(unlisted)} in {region}."
            raise Misconfigured(detail, "State it in provider.instance_types.")

    async def read_spot(self) -> None:
        if any(subnet not in self.known.zones for subnet in self._settings.subnets):
            self.known.zones = await read_zones(self._api, self._settings.subnets)
        self.known.spot |= await read_spot_prices(self._api, self._settings.spot_types_to_price, self._clock())

    def on_demand(self, instance_type: str) -> float | None:
        stated = self._settings.instance_types[instance_type]
        return self.known.on_demand.get(instance_type) if stated is None else stated

    def spot(self, instance_type: str, subnet: str | None) -> float | None:
        """The zone of the launch template's subnet, None, is not known, so it is taken to be the dearest."""
        by_zone = self._spot_by_zone(instance_type)
        return by_zone.get(self.known.zones.get(subnet, "")) if subnet else max(by_zone.values(), default=None)

    def of_instance(self, instance: Instance) -> float | None:
        """Return None where its flavor's price is what counts."""
        if instance.spot:
            return self._spot_by_zone(instance.type).get(instance.zone)
        return self.on_demand(instance.type) if instance.type in self._settings.on_demand_types_to_price else None

    def _spot_by_zone(self, instance_type: str) -> dict[str, float]:
        return self.known.spot.get(instance_type, {}) if instance_type in self._settings.spot_types_to_price else {}
