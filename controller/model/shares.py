"""How the jobs on a worker share its price. The bill and the limits both go by this."""

from collections.abc import Sequence

from controller.model.resources import Resources


def dominant_share(job: Resources, node: Resources) -> float:
    """Returns the largest share that the job has of the node's CPUs, memory or GPUs."""
    pairs = (job.cpus, node.cpus), (job.mem_mib, node.mem_mib), (job.gpus, node.gpus)
    return max((asked / offered for asked, offered in pairs if offered), default=0)


def shares_of_price(jobs: Sequence[Resources], node: Resources) -> list[float]:
    """Returns each job's share. They add up to one, so the jobs also pay for the room that they leave unused."""
    parts = [dominant_share(job, node) for job in jobs]
    whole = sum(parts)
    return [part / whole if whole else 1 / len(parts) for part in parts]
