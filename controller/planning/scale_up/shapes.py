"""Which offerings can meet a request, and what the request is worth."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, product

from controller.model.resources import Needs, Resources
from controller.planning.scale_up.fit import fewest_tasks, most_memory, part_of, spread_to_fit, taken_on, tasks_held
from controller.state.node_specs import NodeSpec
from controller.state.offerings import Offering


@dataclass(eq=False, slots=True)
class Shape:
    """The needs of one node's part of a job, and the offerings that can meet them."""

    asked: Needs
    needs: Needs
    """What was asked, split over more nodes if no flavor is large enough."""
    offerings: dict[Offering, float] = field(default_factory=dict)
    """The share that the part takes of each flavor that it may buy, cheapest first."""
    worth: float = 0
    """The weight of the cheapest of those shares."""
    most_tasks: dict[str, int] = field(default_factory=dict)
    """How many tasks one new worker of each pool can hold, if the job's tasks may be split among several nodes."""
    with_tasks: Callable[[int], "Shape"] | None = None
    """For such a job, gives the shape of one node's part by its number of tasks."""
    _taken: dict[NodeSpec, Resources | None] = field(default_factory=dict)
    _in_pool: dict[str, "Shape"] = field(default_factory=dict)

    def in_pool(self, pool: str) -> "Shape":
        """Returns the shape with the offerings of this pool only."""
        if pool not in self._in_pool:
            own = {offering: share for offering, share in self.offerings.items() if offering.pool == pool}
            self._in_pool[pool] = self if len(own) == len(self.offerings) else replace(self, offerings=own, _in_pool={})
        return self._in_pool[pool]

    def taken_on(self, spec: NodeSpec) -> Resources | None:
        if spec not in self._taken:
            self._taken[spec] = taken_on(spec, self.needs)
        return self._taken[spec]

    def copies_on(self, offering: Offering) -> int:
        """Returns how many such parts an empty worker of one of `offerings` holds."""
        return int(1 / self.offerings[offering] + 1e-9)


class Shapes:
    """A cache of the `Shape` of each distinct request, for one pass."""

    def __init__(self, offerings: Iterable[Offering], is_to_be_had: Callable[[Offering], bool]) -> None:
        self._is_to_be_had = cache(is_to_be_had)
        self._allowed = [offering for offering in offerings if offering.allowed]
        self._tiers = _tiers(self._allowed)
        pools = dict.fromkeys(offering.pool for offering in self._allowed)
        self._tiers_by_pool = {pool: _tiers([each for each in self._allowed if each.pool == pool]) for pool in pools}
        self._preferred = [offering for offering in self._allowed if offering.preferred]
        self._memory_limits: dict[Needs, list[int]] = {}
        self._known: dict[Needs, Shape] = {}

    def of(self, needs: Needs) -> Shape:
        if needs not in self._known:
            self._known[needs] = self._work_out(needs)
        return self._known[needs]

    def fits_plainer(self, needs: Needs, special: Offering) -> bool:
        """Whether a flavor of a lower tier than this GPU or high-memory one could hold one node's part."""
        plainer = () if needs.size.gpus else self._tiers[_tier_of(special) - 1]
        return any(taken_on(offering.spec, needs) for offering in reversed(plainer))

    def memory_limits(self, needs: Needs) -> list[int]:
        """Returns each amount of memory above which the request would need a dearer flavor, or find none."""
        if needs not in self._memory_limits:
            tiers = dict.fromkeys(tier for each in (self._tiers, *self._tiers_by_pool.values()) for tier in each)
            choices = (*tiers, *(list(filter(self._is_to_be_had, tier)) for tier in tiers))
            ways = product(choices, {fewest_tasks(needs), needs.tasks})
            limits = ([most_memory(each.spec, needs, tasks) for each in offerings] for offerings, tasks in ways)
            self._memory_limits[needs] = sorted({most for each in limits for most in accumulate(each, max)})
        return self._memory_limits[needs]

    def _work_out(self, asked: Needs) -> Shape:
        """Adds the pools that could run the request only on more nodes, or on a special flavor that costs less."""
        shape = self._in_lowest_tier(asked, self._tiers)
        left_out = self._tiers_by_pool.keys() - {offering.pool for offering in shape.offerings}
        others = (self._in_lowest_tier(asked, self._tiers_by_pool[pool]) for pool in left_out if shape.offerings)
        if not (rivals := [other for other in others if other.offerings and _can_compete(other, shape)]):
            return shape
        needs = max((each.needs for each in (shape, *rivals)), key=lambda needs: needs.nodes)
        offerings = {offering for each in (shape, *rivals) for offering in each.offerings}
        return self._shape(asked, [offering for offering in self._allowed if offering in offerings], needs)

    def _in_lowest_tier(self, asked: Needs, tiers: Iterable[Sequence[Offering]]) -> Shape:
        known_queues_only = False
        for tier in tiers:
            choice = [each for each in tier if not each.spec.queues_in_doubt] if known_queues_only else tier
            if (shape := self._shape(asked, choice)).offerings:
                if asked.excluded_offerings:
                    return self._shape(asked, [each for each in choice if each.id not in asked.excluded_offerings])
                return shape
            # If only its queue keeps the job off these flavors, no dearer one is bought on the chance that it joins.
            known_queues_only |= self._is_only_in_other_queues(asked, tier)
        return Shape(asked, asked)

    def _shape(self, asked: Needs, offerings: Sequence[Offering], needs: Needs | None = None) -> Shape:
        needs = needs or self._spread(asked, offerings)
        if not (shares := _shares(needs, offerings)):
            return Shape(asked, asked)
        shares |= _shares(needs, (each for each in self._preferred if each.id not in asked.excluded_offerings))
        if (most := asked.max_price) is not None:
            shares = {offering: share for offering, share in shares.items() if (offering.price or 0) <= most}
            if not shares:
                return Shape(asked, asked)
        shape = Shape(asked, needs, shares, min(offering.weight * share for offering, share in shares.items()))
        if asked.tasks > 1 and needs.nodes > 1:
            for pool in {offering.pool for offering in shares}:
                own = [offering for offering in shares if offering.pool == pool]
                to_be_had = list(filter(self._is_to_be_had, own)) or own
                shape.most_tasks[pool] = max(tasks_held(each.spec, asked, asked.all_tasks) for each in to_be_had)
            shape.with_tasks = cache(lambda tasks: self.of(part_of(asked, tasks)))
        return shape

    def _is_only_in_other_queues(self, needs: Needs, offerings: Sequence[Offering]) -> bool:
        anywhere = needs._replace(queues=frozenset())
        return bool(needs.queues and spread_to_fit(anywhere, (offering.spec for offering in offerings)))

    def _spread(self, needs: Needs, offerings: Sequence[Offering]) -> Needs:
        if needs.tasks <= 1:
            return needs
        to_be_had = spread_to_fit(needs, (offering.spec for offering in offerings if self._is_to_be_had(offering)))
        return to_be_had or spread_to_fit(needs, (offering.spec for offering in offerings)) or needs


def _tiers(allowed: Sequence[Offering]) -> list[tuple[Offering, ...]]:
    """A request may buy a high-memory or GPU flavor only if no plainer one could ever run it."""
    return [tuple(offering for offering in allowed if _tier_of(offering) <= tier) for tier in range(3)]


def _tier_of(offering: Offering) -> int:
    return 2 if offering.flavor.size.gpus else int(offering.flavor.special)


def _can_compete(other: Shape, shape: Shape) -> bool:
    is_as_plain = min(map(_tier_of, other.offerings)) <= min(map(_tier_of, shape.offerings))
    return is_as_plain or other.worth * other.needs.nodes < shape.worth * shape.needs.nodes


def _shares(needs: Needs, offerings: Iterable[Offering]) -> dict[Offering, float]:
    sizes = ((offering, taken_on(offering.spec, needs)) for offering in offerings)
    # A request for nothing must still be worth something, or no flavor would be better for it than another.
    return {offering: offering.spec.size.share_taken_by(size) or 1e-6 for offering, size in sizes if size}
