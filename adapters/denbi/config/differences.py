"""The old script's keys that have no effect here, or a different one, each with an explanation for the operator."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from adapters.denbi.config.keys import Keys
from adapters.denbi.config.meaning import ONE_GROUP, is_bound_to_default
from adapters.denbi.config.presets import MODES, deletes_at_once, policy_for

UPGRADE = "To upgrade, install a newer fleetkeeper as you installed this one, then run `autoscaling -start`."
_NOW_HAS_DATA = (
    "The old script's history stayed empty on real clusters. Ours fills from Slurm's accounting, so forecasts now act."
)


class Difference(NamedTuple):
    """A key of the old script's configuration that has no effect here, or a different one."""

    key: str
    detail: str


def _keeps_warm(keys: Keys) -> object:
    ours = policy_for(keys)
    # As in any settings file, an idle timeout of one's own turns the mode's warm workers off.
    return ours.get("warm_share", "idle_timeout" not in ours and MODES[ours["mode"]].settings.get("warm_share"))


_DETAILS = {
    "scaling_script_url": (
        "It selects the 2.x protocol, and nothing is downloaded: we write the playbook's files ourselves."
    ),
    "automatic_update": f"We never run downloaded code. {UPGRADE}",
    "database_reset": "Our history stays valid when settings change, so it is kept. `autoscaling -clean` resets it.",
    "pattern_id": "Of a job's fields, only `comment` can stand in for its name, and it is cleaned like a name.",
    "pending_jobs_percent": (
        "It is a fraction of at most 1, and multiplies scale_force. So that none starves, "
        "a job counts anyway once it has waited for policy.max_wait."
    ),
    "service_frequency": (
        "There are no cycles to sleep between: we read Slurm every 5 s, and the portal at least every 10 s."
    ),
    "scale_force": (
        "It is the share, at most 1, of the jobs that get workers at once; the rest do by policy.max_wait. "
        "It does not slow removal, since each idle worker has its own timer."
    ),
    "worker_weight": "It has no effect: we count the room that each worker really has, in place of a discount for it.",
    "worker_cool_down": (
        "A few idle workers stay longer, paid for by a share of recent spending; `fleetkeeper modes` shows how much. "
        "policy.warm_share: 0, or FLEETKEEPER_POLICY__WARM_SHARE=0, turns that off."
    ),
    "limit_memory": (
        "It limits advertised memory, also in fractions of a TB. By mistake, the old script also took it for "
        "the most workers; limit_workers sets that."
    ),
    "limit_workers": "The old script never read it. We enforce it.",
    "limit_worker_starts": (
        "With no cycles, it becomes policy.max_launches_per_minute, over all flavors together: "
        "at most this many for each service_frequency, on average."
    ),
    "limit_flavor_usage": (
        "It holds for any flavor, and counts this cluster's workers, since the portal's count lacks those on order."
    ),
    "flavor_default": (
        "As in 1.x, no other flavor is launched, so a job that does not fit it waits. Empty it to allow others."
    ),
    "flavor_restriction": (
        "It never worked as described, and drops no flavor: we favour large ones. "
        "allowed_flavor_names rules flavors out."
    ),
    "flavor_depth": (
        "We plan for the whole queue at once, so no group of jobs waits for another. "
        f"{ONE_GROUP} strongly favours large flavors."
    ),
    "large_flavors_except_hmf": "High-memory flavors are scarce, so we launch them only for jobs that need them.",
    "auto_activate_large_flavors": (
        "No threshold is needed: we take a larger flavor whenever the waiting jobs fill it at no higher cost."
    ),
    "drain_only_hmf": "GPU workers are as scarce, and are closed as well.",
    "drain_delay": "An oversized worker is closed at once, since we take it back as soon as a job needs it.",
    "forecast_by_job_history": _NOW_HAS_DATA,
    "forecast_by_flavor_history": f"Jobs are compared by their size, since many flavors can run one. {_NOW_HAS_DATA}",
    "flavor_time_threshold": "A job's flavor is not fixed in advance, so job_time_threshold holds for all.",
    "forecast_active_worker": (
        "It is no switch of its own: every forecast counts what the present workers will get done."
    ),
    "forecast_occupied_worker": (
        "It is always on, so that no job starves: one for which no worker is expected to free up gets a new one."
    ),
    "job_name_remove_pattern": "It is applied to the whole name, before digits are removed and not after.",
}
_CONDITIONS: Mapping[str, Callable[[Keys], object]] = {
    "scaling_script_url": lambda keys: True,
    "pattern_id": lambda keys: keys.pattern_id not in ("", "name"),
    "pending_jobs_percent": lambda keys: keys.pending_jobs_percent != 1,
    "service_frequency": lambda keys: keys.service_frequency > 5,
    "scale_force": lambda keys: keys.scale_force != 1,
    "worker_cool_down": _keeps_warm,
    "flavor_default": is_bound_to_default,
    "flavor_depth": lambda keys: keys.flavor_depth != -1,
    "large_flavors_except_hmf": lambda keys: not keys.large_flavors_except_hmf,
    "auto_activate_large_flavors": lambda keys: True,
    "drain_only_hmf": lambda keys: keys.drain_large_nodes and keys.drain_only_hmf,
    "forecast_active_worker": lambda keys: keys.forecasts != (keys.forecast_active_worker > 0),
    "forecast_occupied_worker": lambda keys: keys.forecasts or keys.forecast_occupied_worker,
    "job_name_remove_pattern": lambda keys: keys.job_name_remove_pattern.pattern and keys.job_name_remove_numbers,
}
"""When each key of `_DETAILS` is reported. A key not listed here is reported unless it is off, zero or empty."""


def differences(keys: Keys) -> Iterator[Difference]:
    """Yield the differences for the keys that the file sets, and for the idle timeout of the mode `min`."""
    for key, detail in _DETAILS.items():
        if key in keys.model_fields_set and _CONDITIONS.get(key, attrgetter(key))(keys):
            yield Difference(key, detail)
    if deletes_at_once(keys):
        change = f"policy.idle_timeout is 0 and not {keys.scale_delay}. Keys that you change count as written."
        yield Difference("active_mode", f"So that `min` is no dearer or slower than it was, {change}")
