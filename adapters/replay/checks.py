"""Refuses a simulation in which no worker could be bought or join, since it would only show jobs that never ran."""

from collections.abc import Sequence

from adapters._shared.errors import UsageError
from adapters._shared.output import note
from adapters.service.prices import offerings_of, require_prices
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.units import format_duration, some_of
from controller.policy import Policy


def check_site(site: Site, policy: Policy) -> None:
    if site.spot_life and not any(pool.sells_spot for pool in site.all_pools.values()):
        remedy = "Give flavors a `spot_per_hour` in --flavors FILE, or use an EC2 provider with `market: auto`."
        raise UsageError("--spot-life is given, but no flavor has a spot price.", remedy)
    require_prices(policy, site.flavors_by_pool)
    offerings = offerings_of(site.flavors_by_pool, policy)
    if unpriced := [str(offering.id) for offering in offerings if offering.held_for_price]:
        note(f"With several pools, flavors without a price are not bought: {some_of(unpriced)}.")
    if not any(offering.allowed for offering in offerings):
        detail = f"The policy allows none of the flavors: {some_of([flavor.name for flavor in site.all_flavors])}."
        remedy = "See policy.allowed_flavors, denied_flavors, gpu_flavors and require_scratch."
        if any(pool.denied for pool in site.all_pools.values()):
            remedy += ' A flavor with "allowed": false in the file is denied too.'
        raise UsageError(detail, "Give them a `price` under policy.flavors." if unpriced else remedy)
    if (needed := site.boot_s + site.playbook_s * site.has_playbook) >= policy.boot_timeout:
        detail = f"No worker would join within policy.boot_timeout, {format_duration(policy.boot_timeout)}."
        remedy = f"Raise it above {format_duration(needed)}, or give a shorter --boot-time or --playbook-time."
        raise UsageError(detail, remedy)


def note_other_unit(site: Site, policy: Policy) -> None:
    if site.currency and policy.currency and site.currency != policy.currency:
        note(f"The flavors' prices are in {site.currency}. They count as {policy.currency}, and are not converted.")


def note_unused_limits(jobs: Sequence[WorkloadJob], policy: Policy) -> None:
    for column, limits in (("user", policy.users), ("account", policy.accounts)):
        if limits and not any(getattr(job, column) for job in jobs):
            note(f"No job of the workload has a `{column}`, so policy.{column}s does not apply.")
