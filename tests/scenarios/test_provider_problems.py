"""What a provider does without, such as prices, is shown and holds up no job."""

from dataclasses import replace

import pytest

from controller.model.events import Event
from controller.model.problems import Problem, Trouble
from controller.model.units import HOUR
from tests.support.embedded.world import Cloud


@pytest.mark.parametrize(("trouble", "alerts"), [(Trouble.UNAVAILABLE, 0), (Trouble.MISCONFIGURED, 1)])
def test_it_alerts_only_if_its_trouble_needs_a_person(new_fleet, trouble, alerts):
    problem = Problem(trouble, "spot prices", "Cannot read the spot prices.")

    class CloudWithoutPrices(Cloud):
        async def observe(self):
            return replace(await super().observe(), problems=(problem,))

    fleet = new_fleet(running=False)
    fleet.cloud = CloudWithoutPrices(fleet.world)
    fleet.run_controller()
    fleet.run_jobs(1)
    fleet.wait(2 * HOUR)

    assert fleet.plan.problems == (replace(problem, pool="default"),)
    assert len(fleet.logged(Event.PERSON_NEEDED)) == alerts
