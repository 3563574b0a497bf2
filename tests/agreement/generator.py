"""Draws a whole case from its seed."""

from random import Random

from tests.agreement.case import Case, Cluster, Round
from tests.agreement.hardware import Hardware
from tests.agreement.requests import Requests
from tests.agreement.site import HOUSE, Site

ROUNDS = 3


def generate(seed: int) -> Case:
    rng = Random(seed)
    hardware = Hardware.draw(rng)
    machines, site = hardware.machines(rng), Site.draw(rng, hardware)
    # Small flavors are the likelier, because a large idle worker would take most jobs and leave nothing to buy.
    first = rng.choices(machines, [1 / machine.cpus for machine in machines])[0]
    cluster = Cluster(
        machines,
        (*hardware.conf(), *site.conf),
        first,
        first_stays=rng.random() < 0.35 or any(each.on_first_worker for each in site.reservations),
        house=HOUSE if site.has_house else None,
        accounting=tuple(site.accounting),
        partition_updates=tuple(site.partition_updates),
        reservations=tuple(site.reservations),
    )
    requests = Requests(rng, hardware, site)
    return Case(seed, cluster, tuple(_round(rng, requests) for _ in range(ROUNDS)))


def _round(rng: Random, requests: Requests) -> Round:
    count = rng.choices([1, 2, 3], [15, 4, 1])[0]
    drawn = tuple(requests.draw(may_be_array=index == 0) for index in range(count))
    return Round(drawn, jobs_stay=rng.random() < 0.3, workers_stay=rng.random() < 0.1)
