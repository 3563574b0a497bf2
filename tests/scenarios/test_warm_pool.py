import pytest

from adapters.simulation.virtual_time import elapsed
from controller.model.cloud import WarmPoolChange, WarmPoolGoal
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from tests.support.builders import SMALL
from tests.support.embedded.world import Defect

WARM_UP = 5 * MINUTE


class PoolOfOne:
    def __init__(self):
        self.state, self._launched_at = None, 0

    async def tend(self, goal):
        if self.state and goal is WarmPoolGoal.EMPTY:
            self.state = None
            return WarmPoolChange(deleted=("p1",))
        if self.state == "running" and elapsed() >= self._launched_at + WARM_UP:
            self.state = "stopped"
            return WarmPoolChange(stopped=("p1",))
        if not self.state and goal is WarmPoolGoal.FILL:
            self.state, self._launched_at = "running", elapsed()
            return WarmPoolChange(SMALL.name, 1)
        return None


@pytest.fixture
def fleet(new_fleet):
    """Its pool's machine has just been launched."""
    fleet = new_fleet(running=False, budget_per_day=SMALL.price * 2 * MINUTE / HOUR, fleet={"protected_after": 1})
    fleet.warm_pool = PoolOfOne()
    fleet.run_controller()
    fleet.until(lambda: fleet.warm_pool.state)
    return fleet


def spend_the_budget(fleet):
    fleet.submit()
    fleet.until(lambda: fleet.problem(Trouble.BUDGET_SPENT))


def fail_a_boot(fleet):
    fleet.cloud.next_defects.append(Defect.ERROR)
    fleet.submit()
    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED)


def pause(fleet):
    fleet.have(RequestKind.PAUSE)


def lose_the_scheduler(fleet):
    fleet.calls.fail("scheduler", Unavailable("Slurm is down."))


@pytest.mark.parametrize("halt_launches", [spend_the_budget, fail_a_boot, pause, lose_the_scheduler])
def test_while_nothing_may_be_launched_a_warming_machine_is_still_stopped_but_none_is_added(fleet, halt_launches):
    halt_launches(fleet)
    assert fleet.warm_pool.state == "running"

    fleet.until(lambda: fleet.warm_pool.state == "stopped")

    fleet.warm_pool.state = None
    fleet.wait(5 * MINUTE)
    assert fleet.warm_pool.state is None


def test_the_pool_is_filled_at_the_start_also_if_the_cloud_answers_before_the_scheduler(new_fleet):
    fleet = new_fleet(running=False)
    fleet.warm_pool = PoolOfOne()
    fleet.calls.delay_replies("scheduler.observe", 2)

    fleet.run_controller()
    fleet.wait(10)

    assert fleet.warm_pool.state == "running"


def test_a_stop_empties_the_pool_only_after_a_pause(fleet):
    pause(fleet)
    fleet.stop()
    fleet.wait(10 * MINUTE)
    assert (fleet.warm_pool.state, fleet.status) == ("stopped", FleetStatus.STOPPING)

    fleet.have(RequestKind.UNPAUSE)
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    assert fleet.warm_pool.state is None


def test_the_log_tells_each_change_of_the_pool_and_nothing_between(fleet):
    fleet.wait(20 * MINUTE)
    fleet.stop()
    fleet.wait(5 * MINUTE)

    assert fleet.logged(Event.WARM_POOL_CHANGED) == [
        {"pool": "default", "flavor": "small", "count": 1, "stopped": [], "deleted": []},
        {"pool": "default", "flavor": None, "count": 0, "stopped": ["p1"], "deleted": []},
        {"pool": "default", "flavor": None, "count": 0, "stopped": [], "deleted": ["p1"]},
    ]


def test_a_command_that_runs_without_a_controller_leaves_the_pool_alone(fleet):
    fleet.kill_controller()
    fleet.wait(10 * MINUTE)

    fleet.have(RequestKind.ADD, count=1)

    assert fleet.warm_pool.state == "running"
