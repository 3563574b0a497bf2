"""Adds each pass's charges to the counters of money spent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from controller.model.units import HOUR
from controller.state.bill import Split
from controller.state.charges import Charge, Item, Use
from controller.state.spending_record import Spending

MOST_NAMES = 200
OTHERS = "(others)"


class Counters:
    """Sums by name. Prometheus takes a fall for a restart, so after a refund a counter waits for its sum."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self.shown: Mapping[str, float] = {}
        """It is replaced and never changed, since the server's thread reads it."""

    def add(self, amounts: Iterable[tuple[str, float]]) -> None:
        sums = self._sums
        for name, amount in amounts:
            key = name if name in sums or len(sums) < MOST_NAMES else OTHERS
            sums[key] = sums.get(key, 0) + amount
        self.shown = {name: max(value, self.shown.get(name, 0)) for name, value in sums.items()}


class CostCounters:
    def __init__(self) -> None:
        self.total, self.pools, self.users, self.accounts = Counters(), Counters(), Counters(), Counters()

    def add(self, spending: Spending, pools: Iterable[str]) -> None:
        of_pools, of_users, of_accounts = (defaultdict[str, float](float) for _ in range(3))
        of_pools |= dict.fromkeys(pools, 0)
        for item, cost in _costs_by_payer(spending.charges):
            of_pools[item.pool] += cost
            if item.use is Use.JOB:
                of_users[Split.USER.name_of(item)] += cost
                of_accounts[Split.ACCOUNT.name_of(item)] += cost
        self.total.add([("", sum(of_pools.values()))])
        self.pools.add(of_pools.items())
        self.users.add(of_users.items())
        self.accounts.add(of_accounts.items())


def _costs_by_payer(charges: Iterable[Charge]) -> list[tuple[Item, float]]:
    """This runs on the event loop, so each of the many jobs gets no more than an addition."""
    sums = defaultdict[tuple[Use, str, str, str], float](float)
    for start, end, rates in charges:
        hours = (end - start) / HOUR
        for item, _, per_hour in rates:
            sums[item.use, item.pool, item.user, item.account] += per_hour * hours
    return [(Item(use, pool, user=user, account=account), cost) for (use, pool, user, account), cost in sums.items()]
