"""The controller's child process that runs one command for a caller of its socket; see `service/queries.py`."""

import io
import os
import pickle
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import anyio

from adapters._shared.errors import Failure
from adapters._shared.output import note
from adapters.cli import own_jobs
from adapters.cli.main import app, exit_status_of
from adapters.cli.read_status import StatusReading, read_status
from adapters.cli.sources import Catalogue, PastUsage, Source
from adapters.service.ledger import Books
from adapters.service.prices import offerings_of
from adapters.service.queries import CRASHED, Call
from adapters.storage.privacy import was_public
from adapters.storage.published_status import PublishedStatus
from controller.model.cluster import Job
from controller.model.errors import PortError, Unavailable
from controller.model.plan import JobVerdict
from controller.model.units import format_duration
from controller.ports import Publication
from controller.state.records import State

_NARROWEST, _WIDEST = 20, 1000


class ControllerSource(Source):
    """Answers from the running controller's last pass, with only what the caller may see."""

    def __init__(self, call: Call, seen: Publication) -> None:
        self._call, self._seen = call, seen
        self.is_for_administrator = call.is_administrator
        cluster = seen.snapshot.cluster
        is_private = not was_public(call.folder) if cluster.read_at is None else cluster.view.is_private
        self._hides_others = is_private and not call.is_administrator

    @cached_property
    def _name(self) -> str:
        return anyio.run(self._call.scheduler.user_name, self._call.uid)

    def caller(self) -> str:
        return self._name

    def zone(self) -> str:
        return self._seen.rules.policy.timezone

    def status(self) -> StatusReading:
        reading = read_status(self._call.folder)
        if self.is_for_administrator:
            return reading
        return replace(reading, published=self._as_shown(reading.published)).for_ordinary_user()

    def plan(self) -> tuple[PublishedStatus, Publication]:
        self._require_cluster()
        return self._as_shown(PublishedStatus.of(self._seen)), self._seen

    def whole_pass(self) -> Publication:
        snapshot = self._seen.snapshot
        if not snapshot.fresh:
            raise Unavailable("The controller cannot read the scheduler or the cloud at present.")
        return self._seen

    def queue(self) -> tuple[Sequence[Job], Sequence[JobVerdict]]:
        self._require_cluster()
        return self.visible(self._seen.snapshot.cluster.view.jobs), self._seen.plan.jobs

    def state(self) -> State:
        state = self._seen.state
        return replace(state, history=own_jobs.history_of(self._name, state.history)) if self._hides_others else state

    def catalogue(self) -> Catalogue:
        clouds, rules = self._seen.snapshot.clouds, self._seen.rules
        unread = {pool: "The controller has yet to read it." for pool, cloud in clouds.items() if cloud.read_at is None}
        if len(unread) == len(clouds):
            raise Unavailable("The controller has not been able to read the cloud's flavors yet.")
        flavors = {pool: cloud.view.flavors for pool, cloud in clouds.items()}
        return Catalogue(offerings_of(flavors, rules.policy, self._seen.state), len(clouds) > 1, rules.currency, unread)

    def books(self) -> Books:
        books = Books(self._call.folder, lambda: self._seen.currency, self.zone())
        if self._hides_others:
            books.as_shown = lambda bill: own_jobs.bill_of(self._name, bill)
        return books

    def accounting(self, since: float, until: float) -> PastUsage:
        scheduler = self._call.scheduler
        try:
            usage = anyio.run(scheduler.read_usage, since, until)
        except PortError:
            if not self._hides_others:
                raise
            # The error may quote another user's job.
            raise Unavailable("The scheduler's accounting cannot be read.") from None
        if usage and self._hides_others:
            usage = usage._replace(runs=[run for run in usage.runs if run.job.user == self._name])
        if usage and not self.is_for_administrator:
            usage = usage._replace(why_unmeasured="Your administrator can tell why.")
        return PastUsage(usage, scheduler.kind, self._seen.rules.policy.history)

    def visible(self, jobs: Sequence[Job]) -> Sequence[Job]:
        self._note_privacy()
        return own_jobs.jobs_of(self._name, jobs) if self._hides_others else jobs

    def _note_privacy(self) -> None:
        """Another user's job answers like one that has ended, which alone would be untrue."""
        if self._hides_others and self._seen.snapshot.cluster.view.is_private:
            note("Jobs are private on this cluster, so only yours are shown.")

    def _as_shown(self, published: PublishedStatus) -> PublishedStatus:
        self._note_privacy()
        if self._hides_others:
            # Before the first read there is no job to own, and the scheduler may be unable to name the caller.
            has_read = self._seen.snapshot.cluster.read_at is not None
            published = own_jobs.status_of(self._name if has_read else "", published, self._seen)
        return published if self.is_for_administrator else own_jobs.without_remedies(published)

    def _require_cluster(self) -> None:
        """A queue that cannot be read must not pass for an empty one."""
        cluster = self._seen.snapshot.cluster
        if cluster.read_at is None:
            cause = str(cluster.problem or "") if self.is_for_administrator else ""
            raise Failure("The controller has not been able to read the scheduler yet.", cause)
        if not cluster.fresh:
            age = format_duration(self._seen.at - cluster.read_at)
            note(f"The controller cannot read the scheduler at present. These jobs are from at least {age} ago.")


class _CallersTerminal(io.TextIOWrapper):
    def isatty(self) -> bool:
        return True


def main() -> int:
    # If memory runs out, the kernel should end this process and not the controller.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    call: Call = pickle.load(sys.stdin.buffer)
    source, query = ControllerSource(call, pickle.load(sys.stdin.buffer)), call.query
    for name in ("FLEETKEEPER_CONFIG", "FORCE_COLOR", "TTY_COMPATIBLE"):
        os.environ.pop(name, None)
    os.environ["COLUMNS"] = str(min(max(_NARROWEST, query.columns), _WIDEST))
    os.environ.update(TERM="xterm", NO_COLOR="" if query.has_colour else "1")
    stream = _CallersTerminal if query.is_terminal else io.TextIOWrapper
    sys.stdout = stream(sys.stdout.buffer, encoding="utf-8")
    return exit_status_of(app, "fleetkeeper", query.words, source)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:
        traceback.print_exc()
        sys.exit(CRASHED)
