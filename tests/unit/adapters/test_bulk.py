import pytest

from adapters._shared.bulk import Refused, for_each
from controller.model.errors import Unavailable


@pytest.mark.parametrize(("error", "expected"), [(Refused, [1, 2, 3]), (Unavailable, [1, 2])])
async def test_a_refusal_holds_up_no_other_subject_but_an_outage_ends_the_action(error, expected):
    tried = []

    async def act(subject):
        tried.append(subject)
        if subject == 2:
            raise error("Not 2.")

    with pytest.raises(error, match="Not 2"):
        await for_each([1, 2, 3], act)
    assert tried == expected
