"""What may still be spent on keeping idle workers warm."""

import math

from controller.model.phase import Phase
from controller.model.plan import Plan
from controller.model.pools import OfferingId
from controller.model.reasons import NodeReason
from controller.model.units import HOUR
from controller.policy import Policy
from controller.state.changes import updated
from controller.state.offerings import weights
from controller.state.records import State

# The time constant with which unused credit for warm workers fades.
CREDIT_FADES_IN = HOUR


def update_warm_credit(state: State, last_plan: Plan | None, policy: Policy, now: float) -> State:
    elapsed = 0 if state.at is None else now - state.at
    credit = _warm_credit(state, last_plan, policy, elapsed) if policy.warm_share else 0
    return updated(state, spending=updated(state.spending, warm_credit=credit))


def _warm_credit(state: State, last_plan: Plan | None, policy: Policy, elapsed: float) -> float:
    """Every worker adds `warm_share` of its cost to the credit, except a warm one, whose whole cost is taken off."""
    weight, per_hour = weights(state, policy), 0.0
    for row in last_plan.nodes if last_plan else ():
        if row.phase not in (None, Phase.GONE):
            share = -1 if row.reason is NodeReason.WARM else policy.warm_share
            per_hour += weight.get(OfferingId(row.pool, row.flavor), 0) * share
    kept = math.exp(-elapsed / CREDIT_FADES_IN)
    return max(0, state.spending.warm_credit * kept + per_hour * (1 - kept) * CREDIT_FADES_IN / HOUR)
