"""Starts and stops a controller's metrics server, notifier and sample recorder together."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from adapters.telemetry.logs import StructuredLog
from adapters.telemetry.metrics import serve_metrics
from adapters.telemetry.notifications import Notifier
from adapters.telemetry.outlet import Destination, Outlet, close_outlets
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.samples import FOLDER, SampleFiles
from adapters.telemetry.settings import MetricsSettings, NotificationSettings
from controller.model.events import Event
from controller.model.problems import Problem
from controller.ports import Log, Publisher


@dataclass(frozen=True)
class Sinks:
    """Everything that receives the controller's events and publications."""

    listeners: list[Log]
    publishers: list[Publisher] = field(default_factory=list)
    outlets: list[Outlet] = field(default_factory=list)

    def __post_init__(self) -> None:
        for listener in self.listeners:
            if isinstance(listener, StructuredLog):
                self.outlets.extend(listener.outlets)

    def log(self, event: Event, /, **fields: object) -> None:
        for listener in self.listeners:
            listener(event, **fields)

    def problems(self) -> list[Problem]:
        return [problem for outlet in self.outlets if (problem := outlet.problem())]

    @contextmanager
    def watching(self, *outlets: Outlet) -> Iterator[None]:
        """Report the outlets' problems and drops, and close them at the end."""
        self.outlets.extend(outlets)
        try:
            yield
        finally:
            close_outlets(outlets, self.log)


@asynccontextmanager
async def open_sinks(
    log: Log,
    *,
    metrics: MetricsSettings,
    notifications: NotificationSettings,
    state_dir: Path,
    was_public: bool = False,
) -> AsyncIterator[Sinks]:
    """Yield the `log` and `publishers` for the controller's ports. The caller must hold the state folder's lock."""
    sinks = Sinks([log])
    with ExitStack() as stack:
        if metrics.address:
            served = stack.enter_context(serve_metrics(metrics.address, sinks.outlets, was_public=was_public))
            sinks.listeners.append(served)
            sinks.publishers.append(served)
        notifier = Notifier(notifications, sinks.log)
        sinks.listeners.append(notifier)
        stack.enter_context(sinks.watching(*notifier.outlets))
        if metrics.keep_samples:
            files = SampleFiles(state_dir, keep=metrics.keep_samples)
            outlet = Outlet(Destination("samples", str(state_dir / FOLDER), "sample"))
            stack.enter_context(sinks.watching(outlet))
            recorder = Recorder(lambda sample: outlet.put(partial(files.add, sample), len(repr(sample))))
            sinks.publishers.append(recorder)
            stack.callback(recorder.flush)
        yield sinks
