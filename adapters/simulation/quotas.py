"""Arithmetic on a cloud's quota, in which None stands for no limit."""

from collections.abc import Mapping

from controller.model.cloud import Flavor, Quota


def changed_by(quota: Quota, counts: Mapping[Flavor, int]) -> Quota:
    """Returns the quota with that added which so many workers of each flavor take. A count may be negative."""
    taken = [Quota.taken_by(flavor, count) for flavor, count in counts.items()]
    return Quota(*(None if most is None else most + sum(changes) for most, *changes in zip(quota, *taken, strict=True)))


def room_in(quota: Quota, flavor: Flavor) -> list[int]:
    """Returns how many workers of the flavor there is room for under each of the limits that bear on it."""
    pairs = zip(quota, Quota.taken_by(flavor), strict=True)
    return [int(left // taken) for left, taken in pairs if left is not None and taken]
