"""The JobHolds port for Slurm. A hold is an administrator's, and is ours if the job's AdminComment has our mark."""

from collections.abc import Collection

from adapters._shared.bulk import in_turn
from adapters.slurm.client import SlurmClient
from adapters.slurm.holds import MARK
from adapters.slurm.job_records import JobRecords, address_of
from adapters.slurm.settings import SlurmSettings
from controller.model.cluster import Job, OurHold


class SlurmJobHolds:
    def __init__(self, settings: SlurmSettings) -> None:
        self._client = SlurmClient(settings)
        self._records = JobRecords(self._client)

    async def hold(self, jobs: Collection[Job]) -> None:
        with self._client.deadline():
            await in_turn(lambda: self._hold(jobs), lambda: self._remove_leftovers(jobs))

    async def release(self, jobs: Collection[Job]) -> None:
        with self._client.deadline():
            await in_turn(lambda: self._release(jobs), lambda: self._remove_leftovers(jobs))

    async def _hold(self, jobs: Collection[Job]) -> None:
        """Marks and holds in one update, so that no crash and no other hold can come between the two."""
        records = await self._records.read(jobs)
        free = {job.id for job in jobs} - {each.job for each in records if each.held and not each.held_by_us}
        due = [each for each in records if each.job in free and each.waits and not each.held]
        comments = ((address_of(each, records), _marked(each.admin_comment)) for each in due)
        await self._records.set_comments(comments, "Priority=0")

    async def _release(self, jobs: Collection[Job]) -> None:
        copies = {job.id: job.copies for job in jobs if job.our_hold is not OurHold.MARK_ONLY}
        records = await self._records.read(jobs) if copies else []
        due = [each for each in records if each.job in copies and each.held_by_us]
        await self._records.release([address_of(each, records, copies[each.job]) for each in due])

    async def _remove_leftovers(self, jobs: Collection[Job]) -> None:
        """Removes the marks that stand for no hold. A mark goes only once a read has shown that its hold is gone.

        Slurm also holds a job that has started since it was read, which would then stay held after a requeue.
        """
        records = await self._records.read(jobs)
        if started := [each.id for each in records if each.held_by_us and not each.waits]:
            await self._records.release(started)
            records = await self._records.read(jobs)
        due = [each for each in records if MARK in each.admin_comment and not each.held_by_us]
        await self._records.set_comments((address_of(each, records), _unmarked(each.admin_comment)) for each in due)


def _marked(comment: str) -> str:
    return comment if MARK in comment else f"{MARK} {comment}" if comment else MARK


def _unmarked(comment: str) -> str:
    return comment.replace(f"{MARK} ", "").replace(MARK, "")
