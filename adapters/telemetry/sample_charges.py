"""Reads the samples as charges, for the time before there was a ledger."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from adapters.telemetry.samples import read_samples
from adapters.telemetry.timeline import Load, Usage
from controller.model.pools import OfferingId
from controller.model.units import DAY
from controller.state.charges import Charge, Item, Rate, Use


def charges_in_samples(state_dir: Path, since: float, until: float) -> Iterator[Charge]:
    for sample in read_samples(state_dir, since - DAY, until):
        if (start := max(since, sample.start)) < (end := min(until, sample.end)):
            yield Charge(start, end, rates_in(sample.load))


def rates_in(load: Load) -> list[Rate]:
    """A sample does not tell who used which flavor, so every user gets each flavor's part of the whole."""
    offerings = load.offerings or {OfferingId("", ""): Usage(load.workers, load.cost_per_hour)}
    whole, of_users = _sum(offerings.values()), _sum(load.users.values())
    rest = Usage(max(0, load.workers - of_users.workers), max(0, load.cost_per_hour - of_users.cost_per_hour))
    payers = [(Use.UNKNOWN, "", rest), *((Use.JOB, user, usage) for user, usage in load.users.items())]
    return [
        Rate(
            Item(use, pool, flavor, user=user),
            usage.workers * part.workers / (whole.workers or 1),
            usage.cost_per_hour * part.cost_per_hour / (whole.cost_per_hour or 1),
        )
        for (pool, flavor), part in offerings.items()
        for use, user, usage in payers
        if any(usage)
    ]


def _sum(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))
