"""Charges what the fleet has cost since the last pass, watched or not, and adds that to the totals."""

from dataclasses import replace

from controller.model.snapshot import Snapshot
from controller.model.units import HOUR
from controller.policy import Policy
from controller.state.charges import Charge
from controller.state.gaps import settle_gaps
from controller.state.meters import read_meters
from controller.state.records import State
from controller.state.spending_record import Spending
from controller.state.totals import on_day_of, with_charges

# A clock that is wrong for a moment must not begin a new day or month, so the calendar follows a jump only after this.
JUMP_IS_BELIEVED_AFTER = HOUR


def update_spending(before: State, state: State, snapshot: Snapshot, policy: Policy, now: float) -> Spending:
    """`before` is the state as the pass found it, and `state` has the workers as the snapshot shows them."""
    spending = settle_gaps(read_meters(before, state, snapshot, policy, now), snapshot)
    if spending.jumped_at is not None and now >= spending.jumped_at + JUMP_IS_BELIEVED_AFTER:
        spending = replace(spending, jumped_by=0, jumped_at=None)
    if jump := spending.jumped_by:
        dated = [Charge(start - jump, end - jump, rates) for start, end, rates in spending.charges]
        spending = replace(spending, charges=dated)
    return with_charges(on_day_of(spending, now, policy.timezone), spending.charges, policy.timezone)
