"""The pools of a storm: one, or a cheap and small one beside a dear one."""

from dataclasses import dataclass, field, replace

from controller.model.pools import DEFAULT_POOL
from tests.support.builders import flavor

# What spot may cost, as a share of the price on demand.
SPOT_SHARES = (0.3, 0.3, 0.6, 1)


@dataclass(frozen=True, eq=False)
class StormPool:
    name: str
    flavors: tuple
    repeats_launches: bool
    configures: bool
    spot: bool
    quota_cpus: int | None = None
    states_totals: bool = False
    """As OpenStack: it states its quota and not what is available, and tells only afterwards that it is sold out."""
    max_workers: int | None = None
    prefix: str = "w"
    """Of its machines' names."""
    spot_prices: dict = field(default_factory=dict)
    """By flavor, if the pool leaves the choice of market to the controller. They also apply to running machines."""

    def own(self, word):
        """The name of a fault or a problem's subject, as far as it concerns this pool alone."""
        return word if self.name == DEFAULT_POOL else f"{self.name}/{word}"

    def flavor_named(self, name):
        (found,) = (each for each in self.flavors if each.name == name)
        return found


def draw_pools(count, traits, weather):
    return [_with_market(pool, weather) for pool in _draw_pools(count, traits, weather)]


def _with_market(pool, weather):
    if not (pool.spot and weather.strikes("a choice of market", 0.7)):
        return pool
    prices = {each.name: each.price * weather.choice(SPOT_SHARES) for each in pool.flavors if each.price}
    flavors = tuple(replace(each, spot_price=prices.get(each.name)) for each in pool.flavors)
    return replace(pool, flavors=flavors, spot_prices=prices)


def _draw_pools(count, traits, weather):
    price = 0 if weather.strikes("a free flavor", 0.1 if count == 1 else 0.4) else 6
    flavors = flavor("plain", 4, 8, price=price), flavor("gpu", 4, 16, gpus=1)
    first = StormPool(DEFAULT_POOL, flavors, traits.repeats_launches, traits.configures, traits.spot)
    first = replace(first, states_totals=weather.strikes("a cloud that states totals", 0.5))
    if count == 1:
        return [replace(first, quota_cpus=weather.choice([None, 60]))]
    weather.struck.add("two pools")
    bound = weather.choice([{"quota_cpus": 8}, {"quota_cpus": 12}, {"max_workers": 3}, {}])
    dearer = tuple(replace(each, price=each.price + weather.choice([0, 3, 20])) for each in flavors)
    # Only a playbook can remove a node from the scheduler's configuration.
    configures = traits.static_nodes or weather.choice([False, False, True])
    is_like_ec2 = weather.choice([True, True, False])
    second = StormPool("overflow", dearer, is_like_ec2, configures, spot=is_like_ec2, prefix="x")
    return [replace(first, name="own", **bound), second]
