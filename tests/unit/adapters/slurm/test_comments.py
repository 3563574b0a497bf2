import pytest

from adapters.slurm.comments import reason_in, with_reason
from adapters.slurm.holds import MARK

KEY = "spending_limit (policy.users.[ab]*.budget_per_day)"


@pytest.mark.parametrize("comment", ["", MARK])
def test_a_reason_is_added_changed_and_taken_off_without_a_trace(comment):
    written = with_reason(with_reason(comment, "quota"), KEY)

    assert (reason_in(comment), reason_in(written)) == ("", KEY)
    assert written.startswith(comment)
    assert with_reason(written, "") == comment


@pytest.mark.parametrize("comment", ['{"ticket": 12}', f"{MARK} see ticket 12", "fleetkeeper: mine"])
def test_a_comment_with_only_someone_elses_text_is_left_alone(comment):
    assert (reason_in(comment), with_reason(comment, "quota")) == (None, comment)


def test_text_that_someone_has_added_to_ours_stays():
    comment = f"{with_reason('', 'quota')} see ticket 12"

    assert with_reason(comment, "limit") == "{fleetkeeper: limit} see ticket 12"
    assert with_reason(comment, "") == "see ticket 12"
