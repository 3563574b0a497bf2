"""Maps the old script's keys to policy settings. `differences.py` lists what does not carry over."""

import glob
import math
from typing import Any

from adapters.denbi.config.keys import Keys
from controller.model.units import DAY, GIB, MINUTE
from controller.policy import HistoryRules

MIB_PER_TB = 1_000_000
USUAL_BOOT = 200
"""The assumed boot time in seconds. The script's threshold includes it, and `patience` does not."""
MIN_SHARE = 0.0001
LARGE_FLAVORS, ONE_LARGE_FLAVOR = 0.5, 2
"""Values of `fewer_workers`."""
ONE_GROUP = -2
"""The `flavor_depth` that puts all jobs on the largest flavor that any of them needs."""


def behaviour(keys: Keys) -> dict[str, Any]:
    """Return the policy settings that decide when workers are launched and removed."""
    oversized = "special" if keys.drain_only_hmf else "all"
    large = LARGE_FLAVORS if keys.large_flavors or keys.flavor_restriction else 0
    threshold = keys.time_range_min + keys.job_time_threshold * (keys.time_range_max - keys.time_range_min)
    return {
        "launch_delay": keys.scale_delay,
        "launch_share": max(MIN_SHARE, round(min(1, keys.scale_force) * min(1, keys.pending_jobs_percent), 4)),
        # The script also waits for `scale_delay` before every removal.
        "idle_timeout": max(keys.worker_cool_down, keys.scale_delay),
        "order": "largest_first" if keys.resource_sorting else "priority",
        "fewer_workers": ONE_LARGE_FLAVOR if keys.flavor_depth == ONE_GROUP else large,
        "drain_oversized": oversized if keys.drain_large_nodes else "never",
        "forecast": keys.forecasts,
        "patience": max(0, int(threshold) - USUAL_BOOT) if keys.forecasts else 0,
        "history": _history(keys),
    }


def limits(keys: Keys) -> dict[str, Any]:
    """Return the limits that are set. Where the policy counts differently from the script, it is the stricter."""
    rate = keys.limit_worker_starts * MINUTE / max(MINUTE, keys.service_frequency)
    settings = {
        "max_workers": keys.limit_workers,
        "max_memory_gib": keys.limit_memory * MIB_PER_TB / GIB,
        "max_launches_per_minute": math.floor(rate) or rate,
        "flavors": {glob.escape(name): {"max_workers": most} for name, most in keys.limit_flavor_usage.items()},
    }
    return {name: value for name, value in settings.items() if value}


def selection(keys: Keys) -> dict[str, Any]:
    """Return the policy settings that decide which flavors are launched, and which workers are ignored."""
    allowed = (keys.flavor_default,) if is_bound_to_default(keys) else keys.allowed_flavor_names
    settings = {
        # The script takes exact names, and the policy takes patterns.
        "allowed_flavors": [glob.escape(name) for name in allowed],
        "gpu_flavors": {1: "deny", 0: None, -1: "only"}[keys.flavor_gpu],
        "require_scratch": keys.flavor_ephemeral,
        "preferred_flavor": keys.flavor_default,
        "spare_flavor": keys.flavor_default,
        "ignore_workers": list(keys.ignore_workers),
    }
    return {name: value for name, value in settings.items() if value}


def is_bound_to_default(keys: Keys) -> bool:
    """Whether only `flavor_default` may be launched, as in version 1.x of the script when that key is set."""
    default, allowed = keys.flavor_default, keys.allowed_flavor_names
    return bool(default) and not keys.is_v2 and (not allowed or default in allowed)


def _history(keys: Keys) -> dict[str, Any]:
    cleaners = {
        r"\([0-9]+\)": keys.job_name_remove_num_brackets,
        r"[0-9]+": keys.job_name_remove_numbers,
        r"\([^()]*\)": keys.job_name_remove_text_within_parentheses,
    }
    cleans_all = all(cleaners.values())
    patterns = [keys.job_name_remove_pattern.pattern, *(each for each, on in cleaners.items() if on and not cleans_all)]
    by_size_alone = keys.forecasts and not keys.forecast_by_job_history
    settings = {
        "match_by": "size" if by_size_alone else "comment" if keys.pattern_id == "comment" else "auto",
        "match_by_size": keys.forecast_by_flavor_history,
        "clean_names": cleans_all,
        "remove_pattern": "|".join(filter(None, patterns)) or None,
        "similarity": keys.job_match_value,
        "smoothing": keys.smoothing_coefficient,
        "recall": (keys.history_recall or 7) * DAY,
    }
    return {name: value for name, value in settings.items() if value != HistoryRules.model_fields[name].default}
