"""Shows the demo: a live view if the output is a terminal, and at the end its events as sentences, with a summary."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import anyio
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from adapters._shared.output import console, say, show
from adapters.cli.views.status import LiveView, StatusView
from adapters.cli.views.text import labelled, priced, text
from adapters.simulation.demo import SITE, Demo
from adapters.simulation.replay import Outcome, outcome_of
from adapters.simulation.simulation import Simulation, raise_crashes
from adapters.simulation.virtual_time import elapsed, run_in_virtual_time
from adapters.simulation.world import World
from adapters.storage.published_status import PublishedStatus
from controller.model.events import Event
from controller.model.reasons import JobReason
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE, format_duration
from controller.policy import Rules
from controller.ports import Heartbeat, Publication

SPEED = 100
"""Virtual seconds for each real one."""
_FRAMES_PER_SECOND = 4
_SHOWN_REASONS = (JobReason.LAUNCHING, JobReason.RESUMING, JobReason.FORECAST, JobReason.FLEET_STOPPED)
_SHOWN_STATUSES = (FleetStatus.STOPPING, FleetStatus.STOPPED, FleetStatus.RUNNING)


class _DemoLog:
    """Acts as the controller's log and publisher, and keeps what the demo shows."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, Text]] = []
        self.latest: Publication | None = None

    def announce(self, action: str) -> None:
        self._add(text(action, "bold cyan"))

    def log(self, event: Event, /, **fields: object) -> None:
        raise_crashes(event, **fields)
        if sentence := _sentence_of(event, fields):
            self._add(sentence)

    def publish(self, publication: Publication) -> None:
        self.latest = publication

    def beat(self, heartbeat: Heartbeat) -> None:
        pass

    def last_lines(self, screen: Console) -> list[Text]:
        return [
            Text.assemble((" " * len(at) if index else at, "dim"), "  ", line)
            for at, sentence in self.lines[-screen.height // 2 :]
            for index, line in enumerate(sentence.wrap(screen, max(10, screen.width - len(at) - 2)))
        ]

    def _add(self, sentence: Text) -> None:
        self.lines.append((_clock_time(elapsed()), sentence))


def show_demo() -> None:
    demo_log, screen = _DemoLog(), console()
    simulation = Simulation(SITE, (), log=demo_log.log, publishers=[demo_log])
    demo = Demo(simulation, demo_log.announce)
    if screen.is_interactive:
        with Live(console=screen, screen=True, auto_refresh=False) as live:
            run_in_virtual_time(_watch(demo, demo_log, simulation.ports.clock, live))
    else:
        run_in_virtual_time(demo.play())
    say("The real controller, on a simulated cluster and cloud. It begins at midnight.")
    say("")
    show(labelled((text(at, "dim"), sentence) for at, sentence in demo_log.lines))
    say("")
    show(_summary(simulation.world, outcome_of(simulation), Rules.currency))


async def _watch(demo: Demo, demo_log: _DemoLog, clock: Callable[[], float], live: Live) -> None:
    async def draw() -> None:
        """Draw frames and hold virtual time to `SPEED`. A slow machine draws one a second, so as to end on time."""
        began, drawn_at = time.monotonic(), -math.inf
        while True:
            now = time.monotonic()
            early = began + elapsed() / SPEED - now
            if demo_log.latest and (early > 0 or now > drawn_at + 1):
                time.sleep(max(0, early))  # noqa: ASYNC251 - virtual time stands still meanwhile
                drawn_at = time.monotonic()
                controller = f"on a simulated cluster at {_clock_time(elapsed())}, {SPEED} times as fast as life"
                events = demo_log.last_lines(live.console)
                summary = StatusView(PublishedStatus.of(demo_log.latest), controller)
                live.update(LiveView(summary, clock(), events), refresh=True)
            await anyio.sleep(SPEED / _FRAMES_PER_SECOND)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(draw)
        await demo.play()
        tasks.cancel_scope.cancel()


def _sentence_of(event: Event, fields: Mapping[str, Any]) -> Text | None:
    """Describe a log event, or return None for one that the demo leaves out."""
    worker = f"{fields.get('worker')} ({fields.get('flavor')})"
    match event:
        case Event.JOBS_WAITING if fields["reason"] in _SHOWN_REASONS:
            first, others = f"Job {fields['jobs'][0]}", fields["count"] - 1
            return text(fields["detail"].replace(first, f"{first} (like {others} more)" if others else first, 1))
        case Event.WORKER_READY:
            return text(f"{worker} takes jobs, {format_duration(fields['seconds'])} after it was ordered.", "green")
        case Event.WORKER_DRAINING if fields["jobs"]:
            return text(f"{worker} drains. {fields['detail']}", "magenta")
        case Event.WORKER_RESUMED:
            return text(f"{worker} takes jobs again.", "green")
        case Event.WORKER_DELETING:
            return text(f"{worker} is deleted. {fields['detail']}", "magenta")
        case Event.FLEET_STATUS_CHANGED if fields["status"] in _SHOWN_STATUSES:
            return text(f"The fleet is {fields['status']}.", "yellow")
    return None


def _clock_time(seconds: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(seconds // MINUTE), 60))


def _summary(world: World, outcome: Outcome, unit: str) -> Table:
    finished = len(world.jobs) - world.unfinished
    interrupted = sum(job.runs > 1 for job in world.jobs.values())
    always_on = _peak_cost_per_hour(world) * outcome.seconds / HOUR
    cost = priced(outcome.credits or 0, unit)
    rows = {
        "Jobs": f"{finished} finished, {interrupted} interrupted, mean wait {format_duration(outcome.mean_wait_s)}",
        "Workers": f"{outcome.workers_started} started, {len(world.machines)} left",
        "Cost": f"{cost}; the fleet at its peak, left on, would cost {priced(always_on, unit)}",
        "Next": "`fleetkeeper simulate` replays your own jobs; `init` sets it up.",
    }
    return labelled((text(label, "bold"), value) for label, value in rows.items())


def _peak_cost_per_hour(world: World) -> float:
    return max(
        sum(other.flavor.price or 0 for other in world.deleted if other.created_at <= at < (other.deleted_at or 0))
        for at in (machine.created_at for machine in world.deleted)
    )
