import pytest

from controller.model.units import HOUR
from tests.scenarios.faults.storm import storm


@pytest.mark.parametrize("seed", range(36))
def test_the_promises_hold_under_faults_and_the_fleet_empties_afterwards(seed):
    assert storm(seed, HOUR).broken_promises == []


def test_a_seed_replays_exactly():
    first, second = storm(1000, HOUR // 2), storm(1000, HOUR // 2)

    assert first.events
    assert (first.events, first.log) == (second.events, second.log)


def test_a_new_worker_is_not_charged_from_the_end_of_the_last_one_of_its_name():
    assert storm(1174, 4 * HOUR, keeps_log=False).broken_promises == []
