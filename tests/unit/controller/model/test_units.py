import pytest

from controller.model.units import format_duration, parse_duration


@pytest.mark.parametrize(("typed", "seconds"), [("90", 90), ("1h30m", 5400), (" 10 M ", 600), ("1.5d", 129600)])
def test_a_duration_is_read_as_people_type_it(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize("typed", ["", "-5", "10 minutes", "1h30", "nan", "9" * 400])
def test_what_is_no_duration_is_refused_with_an_example(typed):
    with pytest.raises(ValueError, match="such as 90s"):
        parse_duration(typed)


@pytest.mark.parametrize(("seconds", "shown"), [(-3, "0s"), (59.6, "1m"), (5425, "1h30m"), (86405, "1d")])
def test_a_duration_is_shown_in_its_two_largest_units(seconds, shown):
    assert format_duration(seconds) == shown
