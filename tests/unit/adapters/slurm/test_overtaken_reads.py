from adapters.slurm.settings import SlurmSettings
from adapters.slurm.view import parse
from tests.support.slurm_output import job_row, node_row, outputs


def test_a_job_that_starts_between_squeue_and_sinfo_still_has_its_room_and_its_node_is_busy():
    started_since = node_row("w1", StateComplete="allocated", CPUsState="28/0/0/28", AllocMem=200)
    queue = [job_row(1, cpus=4, on="w1"), job_row(2, cpus=24)]

    (node,) = parse(outputs(queue, [started_since]), SlurmSettings(), {}).view.nodes

    assert (node.used.cpus, node.used.mem_mib, node.busy) == (4, 100, True)
