"""Shows the demo: live in a terminal, and then, there as elsewhere, as lines."""

import math
import time
from collections.abc import Callable

import anyio
from rich.console import Console
from rich.live import Live
from rich.text import Text

from adapters._shared.output import console, say, show
from adapters.cli.views.demo import clock_time, sentence_of, summary_view
from adapters.cli.views.status import LiveView
from adapters.cli.views.text import labelled, text
from adapters.simulation.demo import SITE, Demo
from adapters.simulation.replay import outcome_of
from adapters.simulation.simulation import Simulation, raise_crashes
from adapters.simulation.virtual_time import elapsed, run_in_virtual_time
from adapters.storage.published_status import PublishedStatus
from controller.model.events import Event
from controller.ports import Heartbeat, Publication

SPEED = 100
"""Virtual seconds for each real one."""
_FRAMES_PER_SECOND = 4


class _DemoLog:
    """The controller's log and its publisher."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, Text]] = []
        self.latest: Publication | None = None

    def announce(self, action: str) -> None:
        self._add(text(action, "bold cyan"))

    def log(self, event: Event, /, **fields: object) -> None:
        raise_crashes(event, **fields)
        if sentence := sentence_of(event, fields):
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
        self.lines.append((clock_time(elapsed()), sentence))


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
    show(summary_view(simulation.world, outcome_of(simulation)))


async def _watch(demo: Demo, demo_log: _DemoLog, clock: Callable[[], float], live: Live) -> None:
    async def draw() -> None:
        """It also sets the pace. A slow machine falls back to a frame a second, and so ends on time."""
        began, drawn_at = time.monotonic(), -math.inf
        while True:
            now = time.monotonic()
            early = began + elapsed() / SPEED - now
            if demo_log.latest and (early > 0 or now > drawn_at + 1):
                time.sleep(max(0, early))  # noqa: ASYNC251 - virtual time stands still meanwhile
                drawn_at = time.monotonic()
                controller = f"on a simulated cluster at {clock_time(elapsed())}, {SPEED} times as fast as life"
                events = demo_log.last_lines(live.console)
                live.update(LiveView(PublishedStatus.of(demo_log.latest), clock(), controller, events), refresh=True)
            await anyio.sleep(SPEED / _FRAMES_PER_SECOND)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(draw)
        await demo.play()
        tasks.cancel_scope.cancel()
