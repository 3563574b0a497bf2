"""How each of the fleet's budgets stands."""

from dataclasses import dataclass
from typing import Literal

from controller.model.units import format_duration, format_money

WARN_AT = (50, 80, 100)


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
    def key(self) -> str:
        return f"{self.period}/{self.renews_at:.0f}"

    @property
    def left(self) -> float:
        return max(0, self.amount - self.spent)

    @property
    def overshoot(self) -> float:
        return max(0, self.spent - self.amount)

    @property
    def percent(self) -> int:
        """How much is spent. It is rounded down, so that 100 means all."""
        percent = int(round(100 * self.spent / self.amount, 9)) if self.amount else 100
        return min(percent, 99) if self.left else percent

    @property
    def warning(self) -> int | None:
        """The highest of `WARN_AT` that is reached."""
        return max((level for level in WARN_AT if self.percent >= level), default=None)

    def in_words(self, unit: str, now: float) -> str:
        """Says how the budget stands and what follows from that, in whole sentences."""
        budget = f"{self.period}'s budget of {format_money(self.amount, unit)}"
        if not self.left and self.drains:
            return f"The {budget} is spent, so the workers are drained. Running jobs finish, and no others start."
        if not self.left:
            return f"The {budget} is spent, so nothing is launched. It is no cap: the workers go on taking jobs."
        words = f"Of the {budget}, {self.percent}% is spent."
        if self.runs_out_at:
            words += f" At the present rate it runs out in {format_duration(self.runs_out_at - now)}."
        return words if self.drains else f"{words} It is no cap: it only stops launches."
