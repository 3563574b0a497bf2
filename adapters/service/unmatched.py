"""Finds the names and patterns in the settings that match nothing, and so have no effect.

A name is judged only against a listing that holds something, so an outage or an empty fleet causes no warning.
"""

import fnmatch
import pwd
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from adapters._shared.findings import Finding, Grade
from adapters._shared.machine import LocalMachine
from adapters.openstack.settings import OpenStackSettings
from adapters.service.prices import offerings_of
from adapters.settings.model import Settings
from adapters.slurm.settings import SlurmSettings
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.policy import Policy
from controller.state.offerings import Offering

_WILDCARDS = re.compile(r"[*?[\]]")
_LEAST_LIKENESS = 0.75
_SEE_FLAVORS = "`fleetkeeper flavors` lists them."


@dataclass(frozen=True)
class Listings:
    """The settings, with what the clouds and the scheduler list."""

    settings: Settings
    policy: Policy
    """The policy in force, which a reload may have put in place of that in `settings`."""
    clouds: Mapping[str, CloudView]
    """Every pool's view. It is empty for a pool that has not been read."""
    cluster: ClusterView | None

    @cached_property
    def offerings(self) -> list[Offering]:
        return offerings_of({pool: view.flavors for pool, view in self.clouds.items()}, self.policy)

    @cached_property
    def buying_pools(self) -> list[str]:
        return [name for name, pool in self.settings.all_pools.items() if pool.provider.launches_workers]

    @cached_property
    def unlisted_pools(self) -> list[str]:
        """The pools whose flavors are not known."""
        return [pool for pool in self.buying_pools if not self.clouds[pool].flavors]

    def can_judge(self, pattern: str) -> bool:
        """Whether the flavors are known of every pool that the pattern can mean."""
        pool, slash, _ = pattern.partition("/")
        return bool(self.offerings) and not fnmatch.filter(self.unlisted_pools, pool if slash else "*")


def names_part_of_cluster(policy: Policy) -> bool:
    """Whether `unmatched_names` has any use for the scheduler's view."""
    return bool(policy.ignore_workers or any(rules.partitions for rules in policy.flavors.values()))


def unmatched_names(listings: Listings) -> Iterator[Finding]:
    for check in (_chosen_flavors, _flavor_patterns, _covered_rules, _gpu_patterns, _partitions, _ignored, _users):
        yield from check(listings)


def _chosen_flavors(listings: Listings) -> Iterator[Finding]:
    check, policy = "policy_flavors", listings.policy
    allowed = [offering for offering in listings.offerings if offering.allowed]
    if not allowed and listings.can_judge("*"):
        remedy = "Compare policy.allowed_flavors and denied_flavors with `fleetkeeper flavors`."
        yield Finding(check, Grade.FAILED, "The policy allows none of the provider's flavors.", remedy)
        return
    for key, name in (("preferred_flavor", policy.preferred_flavor), ("spare_flavor", policy.spare_flavor)):
        if name and listings.can_judge(name) and not any(offering.id.is_named(name) for offering in allowed):
            detail = f"policy.{key} is {name}, which is not listed or not allowed."
            remedy = f"{_hint(name, _spelt_like(name, allowed))}Choose one from `fleetkeeper flavors`."
            yield Finding(check, Grade.WARNING, detail, remedy)


def _flavor_patterns(listings: Listings) -> Iterator[Finding]:
    offerings, pools = listings.offerings, listings.settings.all_pools
    for key in ("allowed_flavors", "denied_flavors", "flavors"):
        for pattern in getattr(listings.policy, key):
            if not listings.can_judge(pattern) or any(each.id.matches(pattern) for each in offerings):
                continue
            pool, slash, _ = pattern.partition("/")
            if slash and not fnmatch.filter(pools, pool):
                detail = f"The pattern {pattern} in the policy names no pool."
                yield Finding("policy_pools", Grade.FAILED, detail, f"The pools are {', '.join(pools)}.")
            else:
                yield _no_match(f"policy.{key}", pattern, "flavor", _spelt_like(pattern, offerings), _SEE_FLAVORS)


def _covered_rules(listings: Listings) -> Iterator[Finding]:
    """Of the entries in `policy.flavors`, only the first that matches a flavor counts for it."""
    patterns = list(listings.policy.flavors)
    matching = [list(filter(offering.id.matches, patterns)) for offering in listings.offerings]
    for pattern in filter(listings.can_judge, patterns):
        first = [each[0] for each in matching if pattern in each]
        if first and pattern not in first:
            earliest = min(first, key=patterns.index)
            detail = f'The entry "{pattern}" in policy.flavors never counts, since "{earliest}" matches first.'
            yield Finding("unmatched_name", Grade.WARNING, detail, f'Put it above "{earliest}" in the settings file.')


def _gpu_patterns(listings: Listings) -> Iterator[Finding]:
    for name, pool in listings.settings.all_pools.items():
        flavors = [flavor.name for flavor in listings.clouds[name].flavors]
        if flavors and isinstance(pool.provider, OpenStackSettings):
            key = f"pools.{name}.provider.flavor_gpus" if listings.settings.pools else "provider.flavor_gpus"
            for pattern in pool.provider.flavor_gpus:
                if pattern not in flavors and not fnmatch.filter(flavors, pattern):
                    yield _no_match(key, pattern, "flavor", flavors, _SEE_FLAVORS)


def _partitions(listings: Listings) -> Iterator[Finding]:
    known = sorted(listings.cluster.queue_names) if listings.cluster else []
    for pattern, rules in listings.policy.flavors.items():
        for name in rules.partitions or ():
            if known and name not in known:
                remedy = f"The partitions are {', '.join(known)}."
                yield _no_match(f"policy.flavors.{pattern}.partitions", name, "partition", known, remedy)


def _ignored(listings: Listings) -> Iterator[Finding]:
    if listings.cluster is None or listings.unlisted_pools:
        return
    known = {name for view in listings.clouds.values() for each in view.workers for name in (each.name, *each.aliases)}
    known |= {name for node in listings.cluster.nodes for name in (node.name, node.address) if name}
    for name in listings.policy.ignore_workers:
        if known and name not in known:
            remedy = "Write whole names from `fleetkeeper workers list`, and remove those of workers that are gone."
            yield _no_match("policy.ignore_workers", name, "worker", known, remedy)


def _users(listings: Listings) -> Iterator[Finding]:
    """Only whole names are looked up, since a directory of users may refuse to list them all."""
    scheduler, names = listings.settings.scheduler, [name for name in listings.policy.users if name.isprintable()]
    # In a container, or behind a prefix such as ssh, Slurm's users need not be this machine's.
    if not isinstance(scheduler, SlurmSettings) or scheduler.command_prefix or LocalMachine.here().in_container:
        return
    for name in names:
        if not _WILDCARDS.search(name) and not _has_login(name):
            yield _no_match("policy.users", name, "user of this machine", (), "Write the name that `squeue` shows.")


def _has_login(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def _no_match(key: str, name: str, kind: str, known: Collection[str], remedy: str) -> Finding:
    detail = f'"{name}" in {key} matches no {kind}.'
    return Finding("unmatched_name", Grade.WARNING, detail, _hint(name, known) + remedy)


def _spelt_like(pattern: str, offerings: Sequence[Offering]) -> list[str]:
    return [str(offering.id) if "/" in pattern else offering.name for offering in offerings]


def _hint(pattern: str, known: Iterable[str]) -> str:
    """Name what holds the most of the pattern's letters. difflib's own ratio would punish a name for its length."""
    letters = _WILDCARDS.sub("", pattern[:200]).casefold()

    def shared(name: str) -> int:
        return sum(block.size for block in SequenceMatcher(None, letters, name.casefold()).get_matching_blocks())

    nearest = min(known, key=lambda name: (-shared(name), len(name), name), default="")
    return f'The nearest is "{nearest}". ' if shared(nearest) >= _LEAST_LIKENESS * len(letters) > 0 else ""
