"""`doctor`'s checks of the policy against the flavors that the pools list, and of the pools against the journal."""

import fnmatch
from collections.abc import Iterator, Sequence
from contextlib import suppress

from adapters._shared.errors import UsageError
from adapters._shared.findings import Finding, Grade
from adapters.service.prices import require_prices
from adapters.service.wiring import Clouds
from adapters.settings.model import Settings
from adapters.storage.journal import ReadOnlyJournal
from controller.model.errors import PortError
from controller.model.units import some_of
from controller.policy import Policy
from controller.state.dropped_pools import dropped_pool_problems
from controller.state.offerings import Offering


def diagnose(settings: Settings, clouds: Clouds, offerings: Sequence[Offering]) -> Iterator[Finding]:
    if offerings:
        yield _flavors(settings.policy, offerings)
        yield from _pool_patterns(settings, offerings)
        yield from _prices(settings, clouds, offerings)
    # The check of the journal says why it cannot be read.
    with suppress(PortError):
        listed = {worker.name for worker in clouds.as_one.workers}
        for problem in dropped_pool_problems(ReadOnlyJournal(settings.state_dir).load(), settings.all_pools, listed):
            yield Finding("dropped_pool", Grade.FAILED, problem.detail, problem.remedy)


def _flavors(policy: Policy, offerings: Sequence[Offering]) -> Finding:
    check, allowed = "policy_flavors", [offering for offering in offerings if offering.allowed]
    if not allowed:
        remedy = "Compare policy.allowed_flavors and denied_flavors with `fleetkeeper flavors`."
        return Finding(check, Grade.FAILED, "The policy allows none of the provider's flavors.", remedy)
    for key, name in (("preferred_flavor", policy.preferred_flavor), ("spare_flavor", policy.spare_flavor)):
        if name and not any(offering.id.is_named(name) for offering in allowed):
            detail = f"policy.{key} is {name}, which is not listed or not allowed."
            return Finding(check, Grade.WARNING, detail, "Choose one from `fleetkeeper flavors`.")
    return Finding(check, Grade.OK, f"The policy allows {len(allowed)} of {len(offerings)} flavors.")


def _pool_patterns(settings: Settings, offerings: Sequence[Offering]) -> Iterator[Finding]:
    policy = settings.policy
    for pattern in (*policy.flavors, *policy.allowed_flavors, *policy.denied_flavors):
        pool, slash, _ = pattern.partition("/")
        if slash and not (
            fnmatch.filter(settings.all_pools, pool) or any(each.id.matches(pattern) for each in offerings)
        ):
            remedy = f"The pools are {', '.join(settings.all_pools)}."
            yield Finding("policy_pools", Grade.FAILED, f"The pattern {pattern} in the policy names no pool.", remedy)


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
