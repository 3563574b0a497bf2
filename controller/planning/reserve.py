"""The workers that the operator wants without any job: the minimum and the spares."""

from collections.abc import Mapping
from typing import NamedTuple

from controller.catalogue import Offer
from controller.planning.limits import Allowance
from controller.planning.placement import Use
from controller.planning.situation import Situation
from controller.planning.supply import Room
from controller.schedule import local_time
from controller.units import MINUTE


class Reserve(NamedTuple):
    minimum: int
    spares: int


def wanted_reserve(situation: Situation) -> Reserve:
    policy = situation.policy
    if policy.schedule:
        situation.wake_at((situation.now // MINUTE + 1) * MINUTE)
        moment = local_time(situation.now, policy.timezone)
        if period := next((period for period in policy.schedule if period.covers(moment)), None):
            return Reserve(
                policy.min_workers if period.min_workers is None else period.min_workers,
                policy.spare_workers if period.spare_workers is None else period.spare_workers,
            )
    return Reserve(policy.min_workers, policy.spare_workers)


def reserve_launches(
    reserve: Reserve, rooms: list[Room], uses: Mapping[Room, Use], allowance: Allowance, situation: Situation
) -> list[Offer]:
    """One entry for each worker. It charges the allowance."""
    ours = [room for room in rooms if room.offer]
    unused = [room for room in ours if not (room.running or (room in uses and uses[room].taken))]
    spares = sum(is_worth_keeping(room.offer, situation) for room in unused)
    lacking = max(reserve.minimum - (len(ours) - len(unused)), reserve.spares) - spares
    launches: list[Offer] = []
    for offer in spare_offers(situation) if lacking > 0 else ():
        count = min(lacking - len(launches), allowance.room_for(offer))
        allowance.spend(offer, count)
        launches += [offer] * count
    return launches


def is_worth_keeping(offer: Offer | None, situation: Situation) -> bool:
    """The last worker standing may be a GPU one, and must not be paid for for ever as the minimum."""
    return offer is not None and (not offer.special or offer in spare_offers(situation))


def spare_offers(situation: Situation) -> list[Offer]:
    """In order of preference."""
    allowed = [offer for offer in situation.offers.values() if offer.allowed]
    if chosen := situation.policy.spare_flavor:
        return [offer for offer in allowed if offer.name == chosen]
    plain = [offer for offer in allowed if not offer.special] or allowed
    return sorted(plain, key=lambda offer: not offer.preferred)
