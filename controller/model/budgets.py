"""How each of the fleet's budgets stands."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Budget:
    period: Literal["day", "month"]
    amount: float
    spent: float
    renews_at: float
    runs_out_at: float | None = None
    """When the budget will be spent at the present rate. None if it is spent already, or lasts until it is renewed."""
    drains: bool = False
    """Whether workers are drained once the budget is spent. Otherwise it is no cap."""

    @property
    def left(self) -> float:
        return max(0, self.amount - self.spent)

    @property
    def overshoot(self) -> float:
        return max(0, self.spent - self.amount)
