"""Replays a workload, starting and ending without workers, and adds up its cost and waiting times."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import anyio

from adapters.simulation.limits_met import LimitMet, LimitWatch
from adapters.simulation.polls import Polls
from adapters.simulation.replay_loop import ReplayLoop
from adapters.simulation.simulation import Simulation
from adapters.simulation.waits import WaitTimes, real_waits, wait_times
from adapters.simulation.workload import Site, WorkloadJob
from adapters.simulation.world import Machine, SimJob, World
from controller.model.units import DAY, HOUR, MINUTE
from controller.policy import Rules
from controller.ports import PollTimer, Publisher
from controller.runtime.controller import HEARTBEAT_EVERY, Controller
from controller.runtime.wakeup import Wakeup

# How long jobs may stay stuck before a replay gives up: long enough for a daily budget to be renewed.
GIVE_UP_AFTER = DAY + HOUR
# Any publisher starts the heartbeats, which would slow a replay. The watch for limits needs none.
_NO_HEARTBEATS = 366 * DAY


@dataclass(frozen=True)
class PoolOutcome:
    credits: float | None
    workers_started: int
    worker_hours: float


@dataclass(frozen=True)
class SpotOutcome:
    share: float
    """Of the worker-hours."""
    interruptions: int
    lost_cpu_hours: float
    """What jobs had used in the runs that were interrupted."""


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
    pools: Mapping[str, PoolOutcome]
    spot: SpotOutcome | None
    """None if spot was not offered."""
    real_waits: WaitTimes | None
    """What the jobs that ran here had waited on the real cluster."""
    limits_met: tuple[LimitMet, ...] = ()


def replay(
    jobs: Sequence[WorkloadJob],
    site: Site,
    rules: Rules,
    *,
    publishers: Sequence[Publisher] = (),
    heartbeat_every: float = HEARTBEAT_EVERY,
    progress: Callable[[int], None] = lambda finished: None,
    skips: bool = True,
) -> Outcome:
    """Without `skips`, it makes every poll and pass that a live controller would. That gives the same, more slowly."""
    limits, beat = LimitWatch(), heartbeat_every if publishers else _NO_HEARTBEATS
    simulation = Simulation(site, jobs, publishers=[*publishers, limits])
    polls = Polls(simulation, skips=skips)
    ports = replace(simulation.ports, poll_timer=polls.timer)

    async def run() -> None:
        controller = Controller(ports, rules, heartbeat_every=beat, summaries_when_empty=not skips)
        world, policy = simulation.world, rules.policy
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(controller.run)
            # The newest timer fires last, so the controller's polls of one moment all come before a stop.
            await _until_jobs_end(world, polls.timer(), progress)
            if world.unfinished or policy.min_workers or policy.spare_workers or policy.schedule:
                simulation.request(start=False)
            while world.machines:  # noqa: ASYNC110 - the world moves only when it is polled
                await anyio.sleep(MINUTE)
            world.catch_up()
            controller.shut_down()

    with asyncio.Runner(loop_factory=lambda: ReplayLoop(polls)) as runner:
        runner.run(run())
    return replace(outcome_of(simulation), limits_met=limits.limits_met())


async def _until_jobs_end(world: World, timer: PollTimer, progress: Callable[[int], None]) -> None:
    """Returns when every job has ended, or the rest are stuck."""
    last_submit = max((job.spec.submit_s + job.spec.lag_s for job in world.jobs.values()), default=0)
    wakeup = Wakeup()
    while world.unfinished:
        seconds_left = max(last_submit, world.last_run_ended_at) + GIVE_UP_AFTER - world.now
        if seconds_left <= 0 and not world.running:
            return
        with anyio.move_on_after(None if world.running else seconds_left):
            await wakeup.wait(MINUTE, timer)
        world.catch_up()
        progress(len(world.jobs) - world.unfinished)


def outcome_of(simulation: Simulation) -> Outcome:
    world = simulation.world
    lives = [
        (m, (world.now if m.ended_at is None else m.ended_at) - m.created_at) for m in (*world.deleted, *world.machines)
    ]
    ran = [job for job in world.jobs.values() if job.ended_at is not None]
    waits = wait_times((job.started_at or 0) - (job.visible_at or 0) for job in ran)
    paid = sum(machine.flavor.size.cpus * seconds for machine, seconds in lives)
    used = sum(job.spec.size.cpus * job.spec.nodes * job.spec.runtime_s for job in ran)
    return Outcome(
        credits=_cost(lives),
        mean_wait_s=waits.mean_s,
        p95_wait_s=waits.p95_s,
        workers_started=len(lives),
        playbook_runs=sum(playbook.runs for playbook in simulation.playbooks.values()),
        utilisation=used / paid if paid else 0,
        seconds=world.now,
        never_ran=tuple(job.spec.id for job in world.jobs.values() if job.ended_at is None),
        events=world.events,
        pools={pool: _of_pool([life for life in lives if life[0].pool == pool]) for pool in world.site.all_pools},
        spot=_of_spot(lives, world.jobs.values()) if world.site.spot_life else None,
        real_waits=real_waits([job.spec for job in ran]),
    )


def _of_spot(lives: Sequence[tuple[Machine, int]], jobs: Iterable[SimJob]) -> SpotOutcome:
    in_all = sum(seconds for _, seconds in lives)
    return SpotOutcome(
        share=sum(seconds for machine, seconds in lives if machine.spot) / in_all if in_all else 0,
        interruptions=sum(machine.interrupted_at is not None for machine, _ in lives),
        lost_cpu_hours=sum(job.spec.size.cpus * job.spec.nodes * job.lost_seconds for job in jobs) / HOUR,
    )


def _of_pool(lives: Sequence[tuple[Machine, int]]) -> PoolOutcome:
    return PoolOutcome(_cost(lives), len(lives), sum(seconds for _, seconds in lives) / HOUR)


def _cost(lives: Sequence[tuple[Machine, int]]) -> float | None:
    if any(machine.price is None for machine, _ in lives):
        return None
    return sum((machine.price or 0) * seconds for machine, seconds in lives) / HOUR
