"""The reserve: the minimum and the spare workers, which the operator wants even without any job."""

from collections.abc import Iterator
from typing import NamedTuple

from controller.model.schedule import local_time, next_change
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import Capacity
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.supply import Bin, offerings_of, planned_bin
from controller.state.offerings import Offering


class Reserve(NamedTuple):
    minimum: int
    spares: int


def wanted_reserve(inputs: PlanInput) -> Reserve:
    policy = inputs.policy
    if policy.schedule:
        moment = local_time(inputs.now, policy.timezone)
        inputs.deadlines.add(next_change(policy.schedule, moment))
        if period := next((period for period in policy.schedule if period.covers(moment)), None):
            minimum = policy.min_workers if period.min_workers is None else period.min_workers
            return Reserve(minimum, policy.spare_workers if period.spare_workers is None else period.spare_workers)
    return Reserve(policy.min_workers, policy.spare_workers)


def reserve_launches(
    reserve: Reserve, bins: list[Bin], capacity: Capacity, headroom: Headroom, inputs: PlanInput
) -> Iterator[Bin]:
    """Yields a worker to launch for each that the reserve lacks, beside those that `capacity` plans for jobs."""
    ours = [bin for bin in (*bins, *capacity.planned) if bin.offering]
    unused = [bin for bin in ours if not _is_taken(bin, capacity)]
    spares = sum(is_worth_keeping(bin.offering, inputs) for bin in unused)
    lacking = max(reserve.minimum - (len(ours) - len(unused)), reserve.spares) - spares
    headroom = headroom.after(offerings_of(capacity.planned))
    for offering in spare_offerings(inputs) if lacking > 0 else ():
        count = min(lacking, headroom.room_for(offering))
        headroom.spend(offering, count)
        lacking -= count
        yield from (planned_bin(offering, inputs) for _ in range(count))


def _is_taken(bin: Bin, capacity: Capacity) -> bool:
    """A spare on its way stays one until it joins, or jobs that the limits refuse would get one spare after another."""
    bought_as_spare = bin.purpose.rank and not bin.purpose.tasks
    return bool(bin.running or bin.reservation) or (capacity.is_used(bin) and not bought_as_spare)


def is_worth_keeping(offering: Offering | None, inputs: PlanInput) -> bool:
    """Whether a worker may count toward the reserve. A GPU worker that happens to be the last one must not."""
    return offering is not None and (not offering.special or offering in spare_offerings(inputs))


def spare_offerings(inputs: PlanInput) -> list[Offering]:
    """Returns the offerings to launch for the reserve, in order of preference."""
    allowed = [offering for offering in inputs.offerings.values() if offering.allowed]
    if chosen := inputs.policy.spare_flavor:
        return [offering for offering in allowed if offering.id.is_named(chosen)]
    plain = [offering for offering in allowed if not offering.special] or allowed
    return sorted(plain, key=lambda offering: not offering.preferred)
