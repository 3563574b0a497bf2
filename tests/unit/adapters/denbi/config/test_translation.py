from dataclasses import replace

import pytest

from adapters.denbi.config.keys import GlobalKeys, Keys
from adapters.denbi.config.presets import MODES, PRESETS
from adapters.denbi.config.translation import InvalidKey, translate
from controller.model.reasons import JobReason
from controller.policy import Rules, policy_in_mode
from controller.state.job_kinds import name_key
from tests.support.builders import LARGE, NOW, SMALL, flavor, job, launches, needs, plan_for, snapshot, verdict_of
from tests.support.denbi import V2, their_values

FORECASTING = {"forecast_by_job_history": True, "forecast_active_worker": 1}


def translation(given=(), modes=(), *, as_root=True):
    """`given` has global keys and those of `basic`."""
    basic = {key: value for key, value in dict(given).items() if key not in GlobalKeys.model_fields}
    top = {key: value for key, value in dict(given).items() if key in GlobalKeys.model_fields}
    return translate(their_values(basic, modes, **top), as_root=as_root)


def policy(given=(), modes=()):
    return policy_in_mode(translation(given, modes).settings["policy"], MODES)


def setting(given, name):
    section, _, key = name.rpartition(".")
    if section in ("scheduler", "provider"):
        return translation(given).settings[section].get(key)
    return getattr(policy(given).history if section else policy(given), key)


def reported(given=(), modes=()):
    return [difference.key for difference in translation(given, modes).differences]


def bought(given, jobs, **seen):
    return launches(plan_for(snapshot(jobs, **seen), Rules(policy({"scale_force": 1, **given}))))


KEPT = [
    ({"portal_scaling_link": "https://a.invalid/api"}, "provider.url", "https://a.invalid/api"),
    ({"portal_webapp_link": "https://a.invalid/#/x"}, "provider.web_page", "https://a.invalid/#/x"),
    ({}, "provider.version", "1.8.7"),
    (V2, "provider.version", "2.3.0"),
    ({"scheduler": " Slurm"}, "scheduler.adopted_drain_reasons", ["REPLACE"]),
    (
        {"scheduler_settings": "PriorityType=priority/basic"},
        "provider.scheduler_settings",
        "PriorityType=priority/basic",
    ),
    ({"active_mode": "MAX"}, "mode", "max"),
    ({"info": "mine"}, "mode", "basic"),
    ({"pattern_id": "comment"}, "history.match_by", "comment"),
    ({"history_recall": 2}, "history.recall", 2 * 86400),
    ({"history_recall": 0}, "history.recall", 7 * 86400),
    ({"ignore_workers": ["w1", "w2"]}, "ignore_workers", ("w1", "w2")),
    ({"pending_jobs_percent": 0.5, "scale_force": 0.8}, "launch_share", 0.4),
    ({"pending_jobs_percent": 50, "scale_force": 2}, "launch_share", 1),
    ({"resource_sorting": False}, "order", "priority"),
    ({"service_frequency": 2}, "scheduler.poll_interval", 2),
    ({"service_frequency": 7}, "provider.poll_interval", 7),
    ({"service_frequency": 600}, "provider.poll_interval", None),
    ({"scale_delay": 20}, "launch_delay", 20),
    ({"scale_delay": 20, "worker_cool_down": 0}, "idle_timeout", 20),
    ({"worker_cool_down": 900}, "idle_timeout", 900),
    ({"limit_memory": 0.512}, "max_memory_gib", 500),
    ({"limit_memory": 2}, "max_workers", None),
    ({"limit_workers": 3}, "max_workers", 3),
    ({"limit_worker_starts": 6}, "max_launches_per_minute", 6),
    ({"limit_worker_starts": 6, "service_frequency": 10}, "max_launches_per_minute", 6),
    ({"limit_worker_starts": 6, "service_frequency": 180}, "max_launches_per_minute", 2),
    ({"limit_worker_starts": 5, "service_frequency": 120}, "max_launches_per_minute", 2),
    ({"limit_worker_starts": 1, "service_frequency": 300}, "max_launches_per_minute", 0.2),
    ({"allowed_flavor_names": None}, "allowed_flavors", ()),
    ({"flavor_default": "large", **V2}, "spare_flavor", "large"),
    ({"flavor_ephemeral": True}, "require_scratch", True),
    ({"flavor_gpu": 1}, "gpu_flavors", "deny"),
    ({"flavor_gpu": 0}, "gpu_flavors", "allow"),
    ({"flavor_gpu": -1}, "gpu_flavors", "only"),
    ({"flavor_gpu": 0}, "provider.placeholder_gpus", True),
    ({"flavor_depth": -2}, "fewer_workers", 2),
    ({"large_flavors": True}, "fewer_workers", 0.5),
    ({"drain_large_nodes": True}, "drain_oversized", "all"),
    ({"drain_large_nodes": True, "drain_only_hmf": True}, "drain_oversized", "special"),
    ({"forecast_by_job_history": True}, "forecast", True),
    ({"forecast_by_flavor_history": True}, "history.match_by", "size"),
    ({"forecast_by_flavor_history": True}, "history.match_by_size", True),
    ({**FORECASTING, "job_time_threshold": 0.9}, "patience", 700),
    ({**FORECASTING, "time_range_min": 1000, "time_range_max": 3000}, "patience", 1800),
    ({"smoothing_coefficient": 0.3}, "history.smoothing", 0.3),
    ({"job_match_value": 0.7}, "history.similarity", 0.7),
]
CLEANED = [
    ({}, "map"),
    ({"job_name_remove_numbers": False}, "map7"),
    ({"job_name_remove_text_within_parentheses": False}, "map (chr)"),
    (
        {
            "job_name_remove_numbers": False,
            "job_name_remove_num_brackets": False,
            "job_name_remove_text_within_parentheses": False,
        },
        "map7(12) (chr3)",
    ),
    ({"job_name_remove_pattern": "(?i)^M"}, "ap"),
    ({"job_name_remove_pattern": "(?i)^M", "job_name_remove_numbers": False}, "ap7"),
]
DIFFERENT = {
    **V2,
    "automatic_update": True,
    "database_reset": True,
    "pattern_id": "account",
    "pending_jobs_percent": 0.5,
    "service_frequency": 60,
    "scale_force": 0.6,
    "worker_weight": 0.1,
    "limit_memory": 1,
    "limit_workers": 5,
    "limit_worker_starts": 5,
    "limit_flavor_usage": {"large": 1},
    "flavor_restriction": 0.5,
    "flavor_depth": 1,
    "large_flavors_except_hmf": False,
    "auto_activate_large_flavors": 10,
    "drain_delay": -1,
    "forecast_by_job_history": True,
    "forecast_by_flavor_history": True,
    "flavor_time_threshold": {"large": 0.1},
    "forecast_active_worker": 0,
    "forecast_occupied_worker": False,
    "job_name_remove_pattern": "x",
}


@pytest.mark.parametrize(("given", "name", "value"), KEPT)
def test_a_key_keeps_its_meaning(given, name, value):
    assert setting(given, name) == value


@pytest.mark.parametrize(("given", "cleaned"), CLEANED)
def test_each_switch_cleans_its_part_of_a_name(given, cleaned):
    assert name_key("map7(12) (chr3)", "", policy(given).history) == cleaned


def test_a_key_that_acts_in_another_way_is_reported_once():
    assert sorted(reported(DIFFERENT)) == sorted(DIFFERENT)


@pytest.mark.parametrize("mode", PRESETS)
@pytest.mark.parametrize("given", [{"worker_cool_down": 60}, {"worker_cool_down": 900}, FORECASTING])
def test_idle_workers_outstay_their_cool_down_only_where_that_is_reported(mode, given):
    keys = {"worker_cool_down": 900, **given, "active_mode": mode}
    assert ("worker_cool_down" in reported(keys)) == (policy(keys).warm_share > 0)


def test_no_key_is_dropped_in_silence():
    covered = {key for given, *_ in KEPT + CLEANED for key in given} | set(DIFFERENT)
    assert covered == set(Keys.model_fields)


def test_a_key_that_is_off_or_absent_is_not_reported():
    assert reported({"worker_weight": 0, "drain_delay": 0, "automatic_update": False, "limit_workers": 0}) == []


def test_an_unknown_or_misplaced_key_is_reported_with_the_right_one():
    values = their_values({"limit_worker": 3, "ignore_workers": []}, limit_memory=1) | {"policy": {}}
    found = dict(translate(values, as_root=True).differences)
    assert found["scaling.mode.basic.limit_worker"].endswith("Did you mean limit_workers?")
    assert found["scaling.mode.basic.ignore_workers"].endswith("It belongs in scaling.")
    assert found["scaling.limit_memory"].endswith("It belongs in a mode.")
    assert "policy" in found


def test_a_mode_of_their_own_inherits_from_basic_and_then_from_the_script():
    values = {"scaling": {"active_mode": "night", "mode": {"basic": {"limit_workers": 4, "scale_delay": 5}}}}
    values["scaling"]["mode"]["night"] = {"scale_delay": 300, "limit_workers": None}
    night = policy_in_mode(translate(values, as_root=True).settings["policy"], MODES)
    assert (night.launch_delay, night.max_workers) == (300, 4)
    assert (night.max_launches_per_minute, night.require_scratch) == (10, True)


@pytest.mark.parametrize("name", PRESETS)
def test_a_mode_as_shipped_is_the_preset_of_its_name_with_the_files_flavor_filter(name):
    from_file = policy({"active_mode": name}, {name: PRESETS[name].keys} if name != "basic" else {})
    preset = policy_in_mode({"mode": name}, MODES)
    assert from_file == preset.model_copy(update={"gpu_flavors": "deny"})
    assert (preset.gpu_flavors, preset.require_scratch, preset.preferred_flavor) == ("allow", False, None)


def test_min_with_its_shipped_delays_has_no_idle_timeout_and_says_so():
    said = dict(translate(their_values(active_mode="min"), as_root=True).differences)
    assert "policy.idle_timeout is 0 and not 60" in said["active_mode"]
    changed = their_values(modes={"min": {**PRESETS["min"].keys, "scale_delay": 10}}, active_mode="min")
    found = translate(changed, as_root=True)
    assert (found.settings["policy"]["idle_timeout"], "active_mode" in dict(found.differences)) == (10, False)


@pytest.mark.parametrize(
    ("keys", "idle_timeout"),
    [
        ({"worker_cool_down": 0}, 0),
        ({"worker_cool_down": 30}, 60),
        ({"worker_cool_down": 60}, 60),
        ({"worker_cool_down": 60, "scale_delay": 10}, 60),
    ],
)
def test_a_changed_cool_down_counts_in_min_even_where_the_delay_hides_it(keys, idle_timeout):
    assert policy({"active_mode": "min"}, {"min": {**PRESETS["min"].keys, **keys}}).idle_timeout == idle_timeout


def test_one_history_setting_leaves_the_others_to_the_mode():
    preset = policy_in_mode({"mode": "flavor"}, MODES).history
    given = policy_in_mode({"mode": "flavor", "history": {"recall": "14d", "match_by": None}}, MODES).history
    assert (given, given.match_by) == (preset.model_copy(update={"recall": 14 * 86400}), "size")


def test_a_history_key_at_our_default_still_overrides_the_preset():
    keys = {**PRESETS["flavor"].keys, "forecast_by_job_history": True, "smoothing_coefficient": 0.2}
    history = policy({"active_mode": "flavor"}, {"flavor": keys}).history
    assert (history.match_by, history.smoothing, history.similarity) == ("auto", 0.2, 0.95)


def test_the_file_may_lift_a_presets_limit_but_a_preset_never_lifts_the_files():
    assert policy({"active_mode": "approach"}, {"approach": {"limit_worker_starts": 0}}).max_launches_per_minute is None
    assert policy({"active_mode": "approach", "limit_worker_starts": 2}).max_launches_per_minute == 2


def test_limits_outlast_a_change_of_mode():
    ours = translation({"active_mode": "approach", "limit_workers": 4}).settings["policy"]
    under_speed = policy_in_mode(ours | {"mode": "speed"})
    assert (under_speed.max_workers, under_speed.max_launches_per_minute) == (4, 10)


def test_changes_to_slurm_go_through_sudo_unless_we_are_root():
    assert translation(as_root=False).settings["scheduler"]["change_prefix"] == ["sudo", "-n"]
    assert "change_prefix" not in translation(as_root=True).settings["scheduler"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"active_mode": "turbo"}, "scaling.active_mode is 'turbo', which is no mode. Choose from basic, approach"),
        ({"scheduler": "pbs"}, "scaling.scheduler is wrong. It should be 'slurm'."),
        ({"limit_workers": -1}, "scaling.mode.basic.limit_workers is wrong"),
        ({"limit_memory": "2 TB"}, "limit_memory is wrong"),
        ({"limit_flavor_usage": ["large"]}, "Write lines such as"),
        ({"limit_flavor_usage": [{"large": 1}, {"large": 9}]}, "Name each flavor once."),
        ({"ignore_workers": "w1"}, "Write a list"),
        ({"job_name_remove_pattern": "("}, "regular expression"),
    ],
)
def test_a_wrong_value_is_an_error_and_never_a_default(given, words):
    with pytest.raises(InvalidKey) as error:
        translation(given)
    assert words in str(error.value)


def whole_workers(count, of=SMALL):
    return [job(needs(of.size.cpus)) for _ in range(count)]


@pytest.mark.parametrize(
    ("limit", "workers"),
    [
        ({}, 8),
        ({"limit_workers": 3}, 3),
        ({"limit_worker_starts": 2}, 2),
        ({"limit_memory": 0.033}, 4),
        ({"limit_memory": 0.001}, 0),
        ({"limit_flavor_usage": {"small": 5}}, 5),
        ({"limit_flavor_usage": [{"large": 1}, {"small": 5}]}, 5),
        ({"limit_flavor_usage": {"small": 0}}, 0),
    ],
)
def test_a_limit_holds_in_the_plan_even_against_the_first_worker(limit, workers):
    assert sum(bought(limit, whole_workers(8), flavors=[SMALL]).values()) == workers


def test_flavor_names_are_exact_and_never_patterns():
    starred = flavor("s*", 4, 16)
    assert bought({"allowed_flavor_names": ["s*"]}, [job()], flavors=[SMALL, starred]) == {"s*": 1}


@pytest.mark.parametrize("given", [{"pending_jobs_percent": 0.1}, {"scale_force": 0}])
def test_no_share_hides_a_lone_job(given):
    assert bought(given, [job()]) == {"small": 1}


def test_a_sold_out_flavor_gives_way_to_a_larger_one():
    assert bought({}, [job()], flavors=[replace(SMALL, available=0), LARGE]) == {"large": 1}


def test_a_job_beyond_the_default_flavor_gets_another_in_2x_and_waits_in_1x():
    wide = job(needs(16), submitted_at=NOW - 3600)
    assert bought({"flavor_default": "large", **V2}, [job()]) == {"large": 1}
    assert bought({"flavor_default": "small", **V2}, [wide]) == {"large": 1}
    old = plan_for(snapshot([wide]), Rules(policy({"flavor_default": "small"})))
    assert launches(old) == {}
    assert verdict_of(old, wide.id).reason in (JobReason.NO_FLAVOR, JobReason.TOO_LARGE)
    assert reported({"flavor_default": "small"}) == ["flavor_default"]


def test_closing_oversized_workers_copes_with_a_job_that_fits_no_flavor():
    assert bought({"drain_large_nodes": True}, [job(needs(999)), job()]) == {"small": 1}
