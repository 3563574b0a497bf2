import pytest

from tests.support.embedded.fleet import Fleet
from tests.support.embedded.pools import TwoPools


@pytest.fixture
def new_fleet():
    fleets = []

    def build(*offered, **settings):
        fleets.append(Fleet(offered, **settings) if offered else Fleet(**settings))
        return fleets[-1]

    yield build
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def fleet(new_fleet):
    return new_fleet()


@pytest.fixture
def new_two_pools():
    fleets = []

    def build(**settings):
        fleets.append(TwoPools(**settings))
        return fleets[-1]

    yield build
    for fleet in fleets:
        fleet.close()
