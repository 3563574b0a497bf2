"""A builder for what a finished job used."""

from itertools import count

from controller.model.cluster import FinishedJob
from controller.model.usage import Ending, JobUsage
from tests.support.builders import NOW, needs

_ids = count(1)


def run(cpus=1, gib=8, *, peak=600, mean=None, name="align", user="ada", nodes=1, gpus=0, time_limit=None, **fields):
    """It took an hour. Unless a `mean` is given, it kept its CPUs busy."""
    size = needs(cpus, gib, gpus=gpus).size
    job = FinishedJob(str(next(_ids)), name, size, NOW, NOW, NOW + 3600, user, nodes=nodes, time_limit=time_limit)
    usual = {"ending": Ending.COMPLETED, "measured": True, "peak_mem_per_cpu_mib": peak / cpus}
    return JobUsage(job, peak_mem_mib=peak, mean_cpus=cpus if mean is None else mean, **usual | fields)
