"""The JobComments port for Slurm, which writes to the AdminComment."""

from collections.abc import Collection, Iterator, Sequence

from adapters.slurm.client import SlurmClient
from adapters.slurm.comments import with_reason
from adapters.slurm.job_records import JobRecord, JobRecords, address_of
from adapters.slurm.settings import SlurmSettings
from controller.model.cluster import Job


class SlurmJobComments:
    def __init__(self, settings: SlurmSettings) -> None:
        self._client = SlurmClient(settings)
        self._records = JobRecords(self._client)

    async def comment(self, jobs: Collection[Job]) -> None:
        """Reads the comments afresh, since the view may be older than a hold of ours or someone else's text."""
        with self._client.deadline():
            await self._records.set_comments(_changes(jobs, await self._records.read(jobs)))


def _changes(jobs: Collection[Job], records: Sequence[JobRecord]) -> Iterator[tuple[str, str]]:
    reasons = {job.id: job.reason_comment or "" for job in jobs}
    for record in records:
        if (id := record.job if record.waits else record.id) in reasons:
            comment = with_reason(record.admin_comment, reasons[id] if record.waits else "")
            if comment != record.admin_comment:
                yield address_of(record, records), comment
