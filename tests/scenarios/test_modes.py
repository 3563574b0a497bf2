"""The modes keep their order on a workload of our own, so that no benchmark is needed to guard it."""

import random

from adapters.simulation.replay import replay
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.resources import Resources
from controller.model.units import MINUTE
from tests.support.builders import FLAVORS, rules


def bursts_of_short_jobs():
    draw = random.Random(1)
    return [
        WorkloadJob(f"{burst}{n:02}", "align", burst * 25 * MINUTE, draw.randint(60, 120), Resources(2, 2048))
        for burst in range(5)
        for n in range(draw.randint(20, 40))
    ]


def test_each_mode_is_cheaper_and_slower_than_the_one_before():
    jobs = bursts_of_short_jobs()

    speed, balanced, economy = (replay(jobs, Site(FLAVORS), rules(mode)) for mode in ("speed", "balanced", "economy"))

    assert speed.never_ran == balanced.never_ran == economy.never_ran == ()
    assert speed.credits > balanced.credits > economy.credits
    assert speed.mean_wait_s < balanced.mean_wait_s < economy.mean_wait_s
