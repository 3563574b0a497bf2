"""Finds out which jobs ran in the gaps: from the accounting, and from the views before and after each gap."""

import anyio

from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.snapshot import Runs, Snapshot
from controller.model.units import DAY, MINUTE
from controller.ports import Ports
from controller.runtime.observers import as_port_error
from controller.runtime.wakeup import Wakeup
from controller.state.backoff import delay
from controller.state.gaps import is_due
from controller.state.spending_record import Gap, Spending

# The scheduler tells the accounting of a job's end a moment after the job has left its view.
ACCOUNTING_LAG = 2
GIVE_UP_AFTER = DAY


class GapReader:
    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._view, self._seen_at, self._noted_at = ClusterView(), 0.0, 0.0
        self._seen: dict[tuple[str, float], FinishedJob] = {}
        """The runs that the views showed, by id and start. They stand in where the accounting has none."""
        self._due: list[Gap] = []
        self._some_due = Wakeup()
        self.runs: Runs | None = None
        """The answer, until a pass has had it."""

    def note(self, snapshot: Snapshot, spending: Spending, now: float) -> None:
        """Takes in what a pass saw, and the gaps that it left."""
        if snapshot.runs is self.runs:
            self.runs = None
        if not spending.gaps:
            self._seen.clear()
        if snapshot.cluster.fresh:
            if any(gap.end > self._noted_at for gap in spending.gaps):
                self._remember(self._view, ended_at=(self._seen_at + now) / 2)
                self._remember(snapshot.cluster.view, ended_at=now)
            self._view, self._seen_at, self._noted_at = snapshot.cluster.view, now, now
        else:
            self._seen_at = snapshot.cluster.read_at or self._seen_at
        self._due = [gap for gap in spending.gaps if is_due(gap, snapshot)]
        if self._due:
            self._some_due.set()

    async def run(self, changed: Wakeup) -> None:
        failures = 0
        while True:
            await self._some_due.wait()
            due = self._due
            if not due or self.runs:
                continue
            since, until = min(gap.start for gap in due), max(gap.end for gap in due)
            await anyio.sleep(ACCOUNTING_LAG)
            try:
                accounted = await self._ports.scheduler.history(since)
            except Exception as error:
                as_port_error(error, "history", self._ports)
                if self._ports.clock() < min(gap.end for gap in due) + GIVE_UP_AFTER:
                    failures += 1
                    await anyio.sleep(delay(failures, 10, 10 * MINUTE))
                    self._some_due.set()
                    continue
                accounted = ()
            runs = self._seen | {(job.id, job.started_at): job for job in accounted if job.ran_on}
            self.runs, failures = Runs(since, until, tuple(runs.values())), 0
            changed.set()

    def _remember(self, view: ClusterView, ended_at: float) -> None:
        self._seen |= {(job.id, job.started_at): _as_run(job, ended_at) for job in view.jobs if job.nodes}


def _as_run(job: Job, ended_at: float) -> FinishedJob:
    run = FinishedJob(job.id, job.name, job.needs[0].size, job.submitted_at, job.started_at, ended_at, job.user)
    return run._replace(account=job.account, ran_on=job.nodes, completed=False)
