"""Replays a workload, starting and ending without workers, and adds up its cost and waiting times."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import anyio

from adapters.simulation.simulation import Simulation
from adapters.simulation.virtual_time import run_in_virtual_time
from adapters.simulation.workload import Site, WorkloadJob
from adapters.simulation.world import World
from controller.model.units import DAY, HOUR, MINUTE
from controller.policy import Rules
from controller.ports import Publisher
from controller.runtime.controller import Controller

# How long jobs may stay stuck before a replay gives up: long enough for a daily budget to be renewed.
GIVE_UP_AFTER = DAY + HOUR


@dataclass(frozen=True)
class Outcome:
    credits: float | None
    """The total cost, or None if a flavor that was used has no price."""
    mean_wait_s: float
    p95_wait_s: float
    workers_started: int
    playbook_runs: int
    utilisation: float
    """The share of the CPU time paid for that jobs used."""
    seconds: int
    never_ran: tuple[str, ...]
    """The jobs that the policy or the quota gave no worker, and those that depend on them."""
    events: Sequence[Mapping[str, object]]


def replay(
    jobs: Sequence[WorkloadJob],
    site: Site,
    rules: Rules,
    *,
    publishers: Sequence[Publisher] = (),
    progress: Callable[[int], None] = lambda finished: None,
) -> Outcome:
    simulation = Simulation(site, jobs, publishers=publishers)
    run_in_virtual_time(_run(simulation, rules, progress))
    return outcome_of(simulation)


async def _run(simulation: Simulation, rules: Rules, progress: Callable[[int], None]) -> None:
    world, policy = simulation.world, rules.policy
    controller = Controller(simulation.ports, rules)
    keeps_workers = policy.min_workers or policy.spare_workers or policy.schedule
    last_submit = max((job.spec.submit_s + job.spec.lag_s for job in world.jobs.values()), default=0)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(controller.run)
        while world.unfinished and not _is_stuck(world, last_submit):
            await anyio.sleep(MINUTE)
            progress(len(world.jobs) - world.unfinished)
        if world.unfinished or keeps_workers:
            simulation.request(start=False)
        while world.machines:  # noqa: ASYNC110 - the world moves only when it is polled
            await anyio.sleep(MINUTE)
        controller.shut_down()


def _is_stuck(world: World, last_submit: int) -> bool:
    if world.running or world.now < last_submit + GIVE_UP_AFTER:
        return False
    return world.now > max(job.ended_at or 0 for job in world.jobs.values()) + GIVE_UP_AFTER


def outcome_of(simulation: Simulation) -> Outcome:
    world = simulation.world
    lives = [(m.flavor, (m.deleted_at or world.now) - m.created_at) for m in (*world.deleted, *world.machines)]
    ran = [job for job in world.jobs.values() if job.ended_at is not None]
    waits = sorted((job.started_at or 0) - (job.visible_at or 0) for job in ran)
    paid = sum(flavor.size.cpus * seconds for flavor, seconds in lives)
    used = sum(job.spec.size.cpus * job.spec.nodes * job.spec.runtime_s for job in ran)
    priced = all(flavor.price is not None for flavor, _ in lives)
    return Outcome(
        credits=sum((flavor.price or 0) * seconds for flavor, seconds in lives) / HOUR if priced else None,
        mean_wait_s=sum(waits) / len(waits) if waits else 0,
        p95_wait_s=waits[math.ceil(0.95 * len(waits)) - 1] if waits else 0,
        workers_started=len(lives),
        playbook_runs=simulation.playbook.runs,
        utilisation=used / paid if paid else 0,
        seconds=world.now,
        never_ran=tuple(job.spec.id for job in world.jobs.values() if job.ended_at is None),
        events=world.events,
    )
