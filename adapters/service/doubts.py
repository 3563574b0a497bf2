"""The settings that are valid but probably not what the operator meant, for `doctor` and for the log."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from adapters._shared.findings import Finding, Grade
from adapters.service.unmatched import Listings, unmatched_names
from adapters.settings.model import Settings
from adapters.settings.pools import PoolSettings
from controller.model.cloud import Flavor
from controller.model.events import Event
from controller.model.pools import PoolSpec
from controller.policy import Rules, SpendingLimits
from controller.ports import Heartbeat, Log, Publication

PoolLimits = Mapping[str, PoolSettings | PoolSpec]


def find_doubts(listings: Listings, pools: PoolLimits) -> Iterator[Finding]:
    yield from unmatched_names(listings)
    if unlimited := _unlimited_pools(listings, pools):
        what = "the fleet" if unlimited == listings.buying_pools else f"the pool {' or '.join(unlimited)}"
        detail = f"No limit is set on the size or the cost of {what}, so only the cloud's quota holds it."
        remedy = "Set policy.max_workers, policy.max_cost_per_hour or a budget."
        yield Finding("no_limit", Grade.WARNING, detail, remedy)
    if not (listings.settings.notifications.webhook or listings.settings.notifications.command):
        detail = "No notification is set, so nobody is told when the fleet needs a person."
        remedy = "Set notifications.webhook or notifications.command, and try it with `fleetkeeper notify --test`."
        yield Finding("no_notification", Grade.WARNING, detail, remedy)


def _unlimited_pools(listings: Listings, pools: PoolLimits) -> list[str]:
    policy = listings.policy
    for_everyone = (entries.get("*", SpendingLimits()) for entries in (policy.users, policy.accounts))
    of_fleet = policy.max_workers, policy.max_cost_per_hour, policy.max_memory_gib
    if of_fleet != (None, None, None) or policy.has_budget or any(each.limits_anything for each in for_everyone):
        return []

    def limits_every_flavor(pool: str) -> bool:
        if pool in listings.unlisted_pools:
            return any(rules.max_workers is not None for rules in policy.flavors.values())
        return all(each.max_workers is not None for each in listings.offerings if each.allowed and each.pool == pool)

    return [
        pool
        for pool in listings.buying_pools
        if (pools[pool].max_workers, pools[pool].max_cost_per_hour) == (None, None) and not limits_every_flavor(pool)
    ]


class DoubtLog:
    """A publisher that logs each doubt once. It looks again only when the rules change, or a listing shows more."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings, self._log = settings, log
        self._flavors: dict[str, dict[str, Flavor]] = {pool: {} for pool in settings.all_pools}
        """Every flavor that was ever listed, since a cloud may leave out those that are sold out."""
        self._listed: dict[str, tuple[Flavor, ...]] = {}
        self._judged: tuple[Rules, PoolLimits] | None = None
        self._seen: tuple[bool, ...] = ()
        """Whether the scheduler has been read, and whether each pool has workers."""
        self._logged: set[str] = set()

    def publish(self, publication: Publication) -> None:
        snapshot = publication.snapshot
        cluster = None if snapshot.cluster.read_at is None else snapshot.cluster.view
        in_force = publication.rules, snapshot.pools
        seen = cluster is not None, *(bool(cloud.view.workers) for cloud in snapshot.clouds.values())
        has_new_flavors = self._learn_flavors({pool: cloud.view.flavors for pool, cloud in snapshot.clouds.items()})
        if (in_force, seen) == (self._judged, self._seen) and not has_new_flavors:
            return
        was_reloaded, self._judged, self._seen = in_force != self._judged, in_force, seen
        clouds = {
            pool: replace(cloud.view, flavors=tuple(self._flavors[pool].values()))
            for pool, cloud in snapshot.clouds.items()
        }
        listings = Listings(self._settings, publication.rules.policy, clouds, cluster)
        doubts = {doubt.detail: doubt for doubt in find_doubts(listings, snapshot.pools)}
        for detail, doubt in doubts.items():
            if detail not in self._logged:
                self._log(Event.SETTING_IS_DOUBTFUL, check=doubt.check, detail=detail, remedy=doubt.remedy)
        # Only a reload mends a doubt. One that goes with the last worker would otherwise be logged with the next.
        self._logged = set(doubts) if was_reloaded else self._logged.union(doubts)

    def beat(self, heartbeat: Heartbeat) -> None:
        pass

    def _learn_flavors(self, listed: dict[str, tuple[Flavor, ...]]) -> bool:
        """Return whether any flavor's name is new."""
        if listed == self._listed:
            return False
        self._listed, before = listed, sum(map(len, self._flavors.values()))
        for pool, flavors in listed.items():
            self._flavors[pool] |= {flavor.name: flavor for flavor in flavors}
        return sum(map(len, self._flavors.values())) > before
