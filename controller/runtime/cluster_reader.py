"""Reads the scheduler, refuses a view that contradicts itself, and collects the jobs that finish."""

import anyio

from controller.model.cluster import ClusterView, FinishedJob
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.problems import Problem
from controller.model.units import DAY, MINUTE
from controller.ports import Ports
from controller.runtime.observers import LONGEST_BACKOFF, as_port_error
from controller.runtime.wakeup import Wakeup
from controller.state.backoff import delay
from controller.state.clock import SMALLEST_JUMP


class ClusterReader:
    def __init__(self, ports: Ports, history_since: float) -> None:
        self._ports, self._history_since = ports, history_since
        self._began = ports.clock()
        self._last = ClusterView()
        self._last_at = self._last_uptime = 0.0
        self._ran_across_a_jump: set[tuple[str, float]] = set()
        """The id and the start of each run whose start and end are by different settings of the clock."""
        self._unconfirmed: list[FinishedJob] = []
        self._some_ended = Wakeup()
        self.finished: list[FinishedJob] = []

    async def read(self, skipped: float) -> ClusterView:
        """`skipped` is for how long the last view is known to have held after it was read."""
        view = await self._ports.scheduler.observe()
        if _contradicts_itself(view):
            # The last job may have ended between the read of the nodes and that of the jobs.
            view = await self._ports.scheduler.observe()
        if _contradicts_itself(view):
            raise Unavailable("The scheduler shows busy nodes but no jobs.", "Check that we may see all users' jobs.")
        now, (_, uptime) = self._ports.clock(), self._ports.uptime()
        if abs(now - self._last_at - (uptime - self._last_uptime)) >= SMALLEST_JUMP and self._last_at:
            self._ran_across_a_jump = {(job.id, job.started_at) for job in (*self._last.jobs, *view.jobs) if job.nodes}
        ended = self._ended_since(self._last_at + skipped, view, now)
        self._last, self._last_at, self._last_uptime = view, now, uptime
        self._unconfirmed += ended
        if ended:
            self._some_ended.set()
        return view

    async def confirm_ended(self, changed: Wakeup) -> None:
        """Asks how the jobs that left the view have ended. That takes a call, for which no view should wait."""
        while True:
            await self._some_ended.wait(DAY)
            ended, self._unconfirmed = self._unconfirmed, []
            try:
                completed = set(await self._ports.scheduler.completed([job.id for job in ended]) if ended else ())
            except Exception as error:
                as_port_error(error, "history", self._ports)
                continue
            self.finished += [job for job in ended if job.id in completed]
            if completed:
                changed.set()

    async def recall(self) -> Problem | None:
        """Fetches from the accounting the jobs that ended before we began to watch."""
        try:
            jobs = await self._ports.scheduler.history(self._history_since)
        except Exception as error:
            return as_port_error(error, "history", self._ports).problem("history")
        self.finished += [job for job in jobs if self._history_since < job.ended_at <= self._began]
        return None

    async def recall_until_done(self, changed: Wakeup) -> None:
        """Retries `recall` until it succeeds: after a boot, the accounting may come up later than we do."""
        if problem := await self.recall():
            fields = {"trouble": problem.trouble, "detail": problem.detail, "remedy": problem.remedy}
            self._ports.log(Event.PROBLEM_FOUND, subject="history", pool=None, **fields)
        failures = 0
        while problem:
            failures += 1
            await anyio.sleep(delay(failures, MINUTE, DAY))
            problem = await self.recall()
        if self.finished:
            changed.set()

    def _ended_since(self, last_seen: float, view: ClusterView, now: float) -> list[FinishedJob]:
        if view is self._last or not 0 <= now - last_seen <= LONGEST_BACKOFF:
            return []
        # A job that is requeued stays in the view, and so teaches nothing.
        remaining = {job.id for job in view.jobs}
        ended_at = (last_seen + now) / 2
        return [
            FinishedJob(
                job.id, job.name, job.needs[0].size, job.submitted_at, job.started_at, ended_at, job.user, job.comment
            )
            for job in self._last.jobs
            if job.nodes and job.started_at and job.id not in remaining
            if (job.id, job.started_at) not in self._ran_across_a_jump
        ]


def _contradicts_itself(view: ClusterView) -> bool:
    return not view.jobs and any(node.busy and node.used.cpus for node in view.nodes)
