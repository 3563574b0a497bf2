"""Starts and stops a controller's metrics server, notifier and sample recorder together."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from adapters.telemetry.metrics import serve_metrics
from adapters.telemetry.notifications import Notifier
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.samples import SampleFiles
from adapters.telemetry.settings import MetricsSettings, NotificationSettings
from controller.model.events import Event
from controller.model.problems import Problem
from controller.ports import Log, Publisher


@dataclass(frozen=True)
class Sinks:
    """Everything that receives the controller's events and publications."""

    listeners: list[Log]
    publishers: list[Publisher] = field(default_factory=list)

    def log(self, event: Event, /, **fields: object) -> None:
        for listener in self.listeners:
            listener(event, **fields)

    def problems(self) -> list[Problem]:
        return []


@asynccontextmanager
async def open_sinks(
    log: Log, *, metrics: MetricsSettings, notifications: NotificationSettings, state_dir: Path
) -> AsyncIterator[Sinks]:
    """Yield the `log` and `publishers` for the controller's ports. The caller must hold the state folder's lock."""
    sinks = Sinks([log])
    async with AsyncExitStack() as stack:
        if metrics.address:
            served = stack.enter_context(serve_metrics(metrics.address))
            sinks.listeners.append(served)
            sinks.publishers.append(served)
        notifier = Notifier(notifications, sinks.log)
        sinks.listeners.append(notifier)
        stack.push_async_callback(notifier.finish)
        if metrics.keep_samples:
            recorder = Recorder(SampleFiles(state_dir, keep=metrics.keep_samples, log=sinks.log).add)
            sinks.publishers.append(recorder)
            stack.callback(recorder.flush)
        yield sinks
