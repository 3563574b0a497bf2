"""Ends the runs that the controller has judged. Slurm addresses a job by its id, which a rerun has too."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from adapters.slurm.client import SlurmClient
from adapters.slurm.hostlist import expand
from adapters.slurm.jobs import ENDING, PENDING, is_requeueable
from adapters.slurm.table import Separators, format_option, rows
from adapters.slurm.values import count
from adapters.slurm.view import parsing
from controller.model.cluster import Job

_COLUMNS = ("JobArrayID", "State", "StartTime", "NodeList", "Requeue", "BatchFlag")


class _Run(NamedTuple):
    job: str
    started_at: float
    nodes: tuple[str, ...]
    requeueable: bool


class Eviction:
    def __init__(self, client: SlurmClient, jobs: Collection[Job]) -> None:
        self._client = client
        self._judged = {(job.id, job.started_at): job for job in jobs if job.nodes}

    async def requeue(self) -> None:
        # Without `Incomplete`, a job that has just ended would run a second time.
        await self._end(lambda ids: ("scontrol", "requeue", "Incomplete", ",".join(ids)), requeueable=True)

    async def cancel(self) -> None:
        await self._end(lambda ids: ("scancel", *ids), requeueable=False)

    async def nodes_to_clear(self) -> set[str]:
        """Returns the judged jobs' nodes on which no other run is under way.

        The nodes of a multi-node job are left out: one of them may be only slow.
        """
        in_use = {node for run in await self._runs() if not self._judged_job(run) for node in run.nodes}
        return {job.nodes[0] for job in self._judged.values() if len(job.nodes) == 1} - in_use

    async def _end(self, command: Callable[[list[str]], tuple[str, ...]], *, requeueable: bool) -> None:
        async def due() -> set[str]:
            judged = ((run, job) for run in await self._runs() if (job := self._judged_job(run)))
            # The parts of a heterogeneous job can only go together.
            return {
                run.job.partition("+")[0] for run, job in judged if (run.requeueable and job.requeueable) == requeueable
            }

        await self._client.change_all(due, command)

    def _judged_job(self, run: _Run) -> Job | None:
        return self._judged.get((run.job, run.started_at))

    async def _runs(self) -> list[_Run]:
        """Reads the runs that have begun, and are not ending already."""
        separators = Separators.random()
        output = await self._client.read("squeue", "--all", "--noheader", format_option(_COLUMNS, separators))
        with parsing("squeue"):
            return [
                _Run(job, count(started), expand(hosts), is_requeueable(requeue, batch))
                for job, state, started, hosts, requeue, batch in rows(output, len(_COLUMNS), separators)
                if state not in PENDING and state not in ENDING
            ]
