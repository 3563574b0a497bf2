"""Finds the jobs that no policy could run. A replay leaves them out, since waiting for them would add cost."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from adapters.simulation.workload import WorkloadJob
from controller.model.cloud import Flavor
from controller.model.resources import Resources


def unfit_jobs(jobs: Sequence[WorkloadJob], flavors: Sequence[Flavor]) -> dict[str, str]:
    """Return the reason by job id: first for the jobs that fit no flavor, then for those that depend on them."""

    @cache
    def fits(size: Resources) -> bool:
        return any(flavor.size.holds(size) for flavor in flavors)

    successors = defaultdict(list)
    for job in jobs:
        for predecessor in job.after:
            successors[predecessor].append(job.id)
    unfit = {job.id: f"needs {job.size}, which no flavor has" for job in jobs if not fits(job.size)}
    causes = [(job, job) for job in unfit]
    while causes:
        job_id, cause = causes.pop()
        for successor in successors[job_id]:
            if successor not in unfit:
                unfit[successor] = f"depends on job {cause}, which fits no flavor"
                causes.append((successor, cause))
    return unfit
