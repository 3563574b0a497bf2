"""The calendar of a storm, and the budgets and limits that its operator sets."""

import math
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from adapters.simulation.virtual_time import EPOCH, elapsed
from controller.model.units import HOUR, MINUTE

BUDGETS = ("budget_per_day", "budget_per_month")
# One user's jobs go to both accounts.
OWNERS = (("ada", "physics"), ("ada", "physics"), ("bob", "physics"), ("bob", "teaching"), ("eve", "teaching"))
# A plain worker costs 6 an hour and one with a GPU 38, or up to 20 more in the second pool.
_LIMITS = (
    {"max_cost_per_hour": 7},
    {"max_cost_per_hour": 13},
    {"max_cost_per_hour": 50},
    {"budget_per_day": 0.3},
    {"budget_per_month": 1},
    {"max_cost_per_hour": 45, "budget_per_day": 2, "budget_per_month": 4},
)


@dataclass
class Calendar:
    """A storm has the day 0, and after a midnight the day 1."""

    epoch: float = EPOCH + 4 * HOUR
    timezone: str = "UTC"
    midnight: float = math.inf
    ends_month: bool = False

    @classmethod
    def draw(cls, weather, seconds):
        if not weather.strikes("a midnight", 0.4):
            return cls()
        zone, day = weather.choice(["UTC", "Asia/Kathmandu"]), weather.choice([1, 15])
        midnight = weather.randrange(seconds // 3, seconds, MINUTE)
        return cls(datetime(2026, 2, day, tzinfo=ZoneInfo(zone)).timestamp() - midnight, zone, midnight, day == 1)

    def day_at(self, second):
        return int(second >= self.midnight)

    @property
    def today(self):
        return self.day_at(elapsed())

    def days_of(self, period):
        """The days so far of the present `day` or `month`, or of the `storm`."""
        today = self.today
        return [today] if period == "day" or (period == "month" and self.ends_month) else range(today + 1)


def draw_settings(weather, seconds):
    settings = {"prefer_cheap_nodes": weather.strikes("prefer_cheap_nodes", 0.3)}
    if weather.strikes("a budget that drains", 0.25):
        budget = weather.choice(["budget_per_day", "budget_per_day", "budget_per_month"])
        settings |= {"budget_action": "drain", budget: weather.choice([8, 15, 30]) * seconds / HOUR}
    if weather.strikes("limits for users", 0.35):
        settings["users"] = weather.choice([{"eve": {}}, {"ada": weather.choice(_LIMITS)}])
        settings["users"] |= {weather.choice(["*", "b*"]): weather.choice(_LIMITS)}
    if weather.strikes("limits for accounts", 0.2):
        settings["accounts"] = {weather.choice(["*", "physics", "teaching"]): weather.choice(_LIMITS)}
    return settings


def raised(policy, weather):
    """The policy with the fleet's budgets doubled, or one entry's limits doubled or removed."""
    entries = [(kind, name) for kind in ("users", "accounts") for name in getattr(policy, kind)]
    if not entries:
        return policy.model_copy(update={key: (getattr(policy, key) or 0) * 2 or None for key in BUDGETS})
    (kind, name), factor = weather.choice(entries), weather.choice([2, None])
    limits = getattr(policy, kind)[name]
    return with_limits(policy, kind, name, {key: factor and old and old * factor for key, old in limits})


def with_limits(policy, kind, name, changes):
    entries = getattr(policy, kind)
    return policy.model_copy(update={kind: {**entries, name: entries[name].model_copy(update=changes)}})
