"""The reserve: the minimum and the spare workers, which the operator wants even without any job."""

from collections.abc import Mapping
from typing import NamedTuple

from controller.model.schedule import local_time
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.placement import Use
from controller.planning.scale_up.supply import Room
from controller.state.offerings import Offering


class Reserve(NamedTuple):
    minimum: int
    spares: int


def wanted_reserve(inputs: PlanInput) -> Reserve:
    policy = inputs.policy
    if policy.schedule:
        inputs.wake_at((inputs.now // MINUTE + 1) * MINUTE)
        moment = local_time(inputs.now, policy.timezone)
        if period := next((period for period in policy.schedule if period.covers(moment)), None):
            minimum = policy.min_workers if period.min_workers is None else period.min_workers
            return Reserve(minimum, policy.spare_workers if period.spare_workers is None else period.spare_workers)
    return Reserve(policy.min_workers, policy.spare_workers)


def reserve_launches(
    reserve: Reserve, rooms: list[Room], uses: Mapping[Room, Use], headroom: Headroom, inputs: PlanInput
) -> list[Offering]:
    """Returns an offering for each worker that the reserve lacks. Subtracts the launches from `headroom`."""
    ours = [room for room in rooms if room.offering]
    unused = [room for room in ours if not (room.running or (room in uses and uses[room].taken))]
    spares = sum(is_worth_keeping(room.offering, inputs) for room in unused)
    lacking = max(reserve.minimum - (len(ours) - len(unused)), reserve.spares) - spares
    launches: list[Offering] = []
    for offering in spare_offerings(inputs) if lacking > 0 else ():
        count = min(lacking - len(launches), headroom.room_for(offering))
        headroom.spend(offering, count)
        launches += [offering] * count
    return launches


def is_worth_keeping(offering: Offering | None, inputs: PlanInput) -> bool:
    """Whether a worker may count toward the reserve. A GPU worker that happens to be the last one must not."""
    return offering is not None and (not offering.special or offering in spare_offerings(inputs))


def spare_offerings(inputs: PlanInput) -> list[Offering]:
    """Returns the offerings to launch for the reserve, in order of preference."""
    allowed = [offering for offering in inputs.offerings.values() if offering.allowed]
    if chosen := inputs.policy.spare_flavor:
        return [offering for offering in allowed if offering.name == chosen]
    plain = [offering for offering in allowed if not offering.special] or allowed
    return sorted(plain, key=lambda offering: not offering.preferred)
