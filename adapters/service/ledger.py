"""Opens the ledger: for a controller to write, and for commands to read."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from adapters.settings.model import Settings
from adapters.storage.ledger import LEDGER_FILE, LedgerReader, SqliteLedger
from adapters.storage.lock import FolderLock
from adapters.telemetry.outlet import Destination, Outlet
from adapters.telemetry.sample_charges import charges_in_samples
from adapters.telemetry.sinks import Sinks
from adapters.telemetry.timeline import Timeline
from controller.state.bill import Bill

# The first write reads all samples, and the first of a day sums up old rows.
_PATIENCE = 30
_REMEDY = "Free some space, or mend the rights or the mount. A file from a newer release needs that release."


@contextmanager
def open_ledger(settings: Settings, sinks: Sinks, lock: FolderLock) -> Iterator[SqliteLedger]:
    folder = settings.state_dir
    outlet = Outlet(Destination("ledger", str(folder / LEDGER_FILE), "write", _REMEDY, _PATIENCE))

    ledger = SqliteLedger(
        folder,
        settings.currency,
        settings.policy.timezone,
        earlier=partial(charges_in_samples, folder),
        write_soon=lambda write: outlet.put(write, 0),
        log=sinks.log,
        lock=lock,
    )
    with sinks.watching(outlet):
        try:
            yield ledger
        finally:
            ledger.flush()


class Books:
    """What a state folder says was spent: its ledger, or its samples until a controller has begun one."""

    def __init__(self, folder: Path, unit: Callable[[], str], zone: str) -> None:
        """`unit` and `zone` serve only while there is no ledger, which states its own."""
        self._folder, self._ledger = folder, LedgerReader(folder)
        self._ledger.recover()
        head = self._ledger.head()
        self._unit: Callable[[], str] = (lambda: head.unit) if head else unit
        self.zone = self._ledger.zone_of(head) if head else zone
        self.charged_until = head.state.at if head else None
        self.per_hour = head.state.spending.per_hour if head else 0
        self.as_shown: Callable[[Bill], Bill] = lambda bill: bill
        """Takes out of each bill what its reader may not see."""

    @cached_property
    def unit(self) -> str:
        return self._unit()

    def bill(self, since: float | None, until: float | None, *, by_job: bool = False) -> Bill:
        first, last = -math.inf if since is None else since, math.inf if until is None else until
        if self.charged_until is None:
            return self.as_shown(Bill.of(charges_in_samples(self._folder, first, last), first, last))
        return self.as_shown(self._ledger.bill(first, last, by_job=by_job))

    def with_bill(self, timeline: Timeline, since: float | None, until: float | None) -> Timeline:
        """Adds the ledger's bill and its period, which reaches beyond the samples where the ledger does."""
        if self.charged_until is None or not timeline.samples:
            return timeline
        start, end = timeline.samples[0].start, max(timeline.samples[-1].end, self.charged_until)
        start, end = start if since is None else self._ledger.first_charged(since, start), min(end, until or end)
        return replace(timeline, bill=self.bill(start, end), billed_period=(start, end))
