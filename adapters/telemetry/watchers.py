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
from controller.ports import Log, Publisher


@dataclass(frozen=True)
class Watchers:
    listeners: list[Log]
    publishers: list[Publisher] = field(default_factory=list)

    def log(self, event: Event, /, **fields: object) -> None:
        for listener in self.listeners:
            listener(event, **fields)


@asynccontextmanager
async def watching(
    log: Log, *, metrics: MetricsSettings, notifications: NotificationSettings, state_dir: Path
) -> AsyncIterator[Watchers]:
    """Yield the `log` and `publishers` for the controller's ports. The caller must hold the state folder's lock."""
    watchers = Watchers([log])
    async with AsyncExitStack() as stack:
        if metrics.address:
            served = stack.enter_context(serve_metrics(metrics.address))
            watchers.listeners.append(served)
            watchers.publishers.append(served)
        notifier = Notifier(notifications, watchers.log)
        watchers.listeners.append(notifier)
        stack.push_async_callback(notifier.finish)
        if metrics.keep_samples:
            recorder = Recorder(SampleFiles(state_dir, keep=metrics.keep_samples, log=watchers.log).add)
            watchers.publishers.append(recorder)
            stack.callback(recorder.flush)
        yield watchers
