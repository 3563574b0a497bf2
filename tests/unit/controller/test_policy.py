import pytest

from controller.policy import MODES, policy_in_mode


def test_the_operators_keys_win_over_the_modes_and_null_leaves_the_choice_to_it():
    policy = policy_in_mode({"mode": " Economy ", "patience": "7s", "forecast": None})

    assert (policy.mode, policy.patience, policy.forecast) == ("economy", 7, MODES["economy"].settings["forecast"])


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"mode": "fast"}, "speed, balanced, economy"),
        ({"timezone": "Berlin"}, "Europe/Berlin"),
        ({"schedule": [{"hours": "8-18"}]}, "08:00-18:00"),
    ],
)
def test_a_wrong_setting_is_refused_with_a_right_one(settings, remedy):
    with pytest.raises(ValueError, match=remedy):
        policy_in_mode(settings)


@pytest.mark.parametrize("name", ["gpu", "GPU:a100", "cpus", "mem_mib"])
def test_a_flavors_size_cannot_be_given_as_a_generic_resource(name):
    with pytest.raises(ValueError, match=f"{name} is no generic resource"):
        policy_in_mode({"flavors": {"*": {"resources": {name: 1}}}})
