"""`doctor`'s checks of the policy against the flavors that the pools list, and of the pools against the journal."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from adapters._shared.errors import UsageError
from adapters._shared.findings import Finding, Grade
from adapters.service.doubts import find_doubts
from adapters.service.prices import require_prices
from adapters.service.unmatched import Listings
from adapters.service.wiring import Clouds
from adapters.settings.model import Settings
from adapters.storage.journal import ReadOnlyJournal
from controller.model.errors import PortError
from controller.model.units import some_of
from controller.state.dropped_pools import dropped_pool_problems
from controller.state.offerings import Offering


def diagnose(listings: Listings, clouds: Clouds) -> Iterator[Finding]:
    settings, offerings = listings.settings, listings.offerings
    doubts = list(find_doubts(listings, settings.all_pools))
    allowed = sum(offering.allowed for offering in offerings)
    if allowed and all(doubt.check != "policy_flavors" for doubt in doubts):
        yield Finding("policy_flavors", Grade.OK, f"The policy allows {allowed} of {len(offerings)} flavors.")
    yield from doubts
    if offerings:
        yield from _prices(settings, clouds, offerings)
    # The check of the journal says why it cannot be read.
    with suppress(PortError):
        listed = {worker.name for worker in clouds.as_one.workers}
        for problem in dropped_pool_problems(ReadOnlyJournal(settings.state_dir).load(), settings.all_pools, listed):
            yield Finding("dropped_pool", Grade.FAILED, problem.detail, problem.remedy)


def _prices(settings: Settings, clouds: Clouds, offerings: Sequence[Offering]) -> Iterator[Finding]:
    check = "policy_prices"
    try:
        require_prices(settings.policy, clouds.flavors)
    except UsageError as error:
        yield Finding(check, Grade.FAILED, error.detail, error.remedy)
    unpriced = [str(offering.id) for offering in offerings if offering.held_for_price]
    if unpriced and len(settings.all_pools) > 1:
        detail = f"With several pools, flavors without a price are not bought: {some_of(unpriced)}."
        yield Finding(check, Grade.FAILED, detail, "Give each a `price` under policy.flavors, or deny it.")
    # A price that the operator has written over the provider's is taken to be converted.
    as_listed = {each.pool for each in offerings if each.allowed and each.price and each.price == each.flavor.price}
    units = sorted({settings.all_pools[pool].provider.currency for pool in as_listed})
    if len(units) > 1 and not settings.policy.currency:
        remedy = "Give prices in one unit under policy.flavors, and name it in policy.currency."
        yield Finding(check, Grade.WARNING, f"Prices in {' and '.join(units)} are compared as if alike.", remedy)
