import fcntl
import time

import pytest

from adapters.dq.folder import Folder
from adapters.dq.hosts import Probe, parse_probe
from adapters.dq.settings import DqSettings
from adapters.dq.state import DispatchState, PendingStart
from adapters.dq.view import START_GRACE, Occupancy, view_of
from controller.model.cluster import Hold, NodeState
from controller.model.resources import Resources
from controller.planning.scale_up.fit import suits
from controller.state.node_specs import NodeSpec

FREE = Probe(Resources(8, 1024, 2), frozenset({0, 1}))
SILENT = Probe(error="No route to host.")


def look(dq, *, later=0, **probes):
    settings = DqSettings(folder=dq.path, host_prefix="deep", hosts="1-2", new_hosts="3-4")
    folder = Folder(settings)
    probes = {"deep1": FREE, "deep2": FREE, "deep3": SILENT, "deep4": SILENT} | probes
    return view_of(Occupancy.read(folder, probes, time.time() + later), folder.queued(), {}, settings)


def used(view):
    return [node.used.gpus for node in view.nodes]


def started(dq, **files):
    job = dq.submit()
    dq.move(job, "queue", "active", **files)
    return job


def test_a_silent_fixed_host_is_shown_but_not_as_idle_and_one_that_is_yet_to_be_added_is_not(dq):
    nodes = look(dq, deep2=SILENT).nodes
    assert [(node.name, node.state, node.reserved) for node in nodes] == [
        ("deep1", NodeState.UP, False),
        ("deep2", NodeState.UNRESPONSIVE, True),
    ]


@pytest.mark.parametrize(
    ("numbers", "admitted", "buys"),
    [
        ("", [], True),
        ("1-2", [], False),
        ("3", [], True),
        ("4", [], False),
        ("4", ["deep3"], True),
        ("3", ["deep3"], False),
        ("", ["deep3", "deep4"], False),
    ],
)
def test_a_job_suits_a_new_host_only_if_it_allows_the_next_number(dq, numbers, admitted, buys):
    DispatchState(admitted=admitted).save(dq.jobs / "queue")
    dq.submit(DQ_RANGE=numbers)
    view = look(dq)
    assert suits(NodeSpec(FREE.size, None, view.new_node_features), view.jobs[0].needs[0]) == buys


def test_a_job_that_has_not_said_where_it_runs_may_be_anywhere_for_a_while(dq):
    started(dq)
    assert used(look(dq)) == [2, 2]
    assert used(look(dq, later=START_GRACE + 1)) == [0, 0]


def test_a_pending_start_holds_its_gpu_and_its_job_until_it_expires(dq):
    job = dq.submit()
    DispatchState(pending_starts={job: PendingStart(host="deep2", gpu=0, at=time.time())}).save(dq.jobs / "queue")
    for later, gpus, nodes in ((0, [0, 1], ("deep2",)), (START_GRACE + 1, [0, 0], ())):
        view = look(dq, later=later)
        assert (used(view), [each.nodes for each in view.jobs]) == (gpus, [nodes])


def test_a_job_seen_in_two_folders_counts_once(dq):
    job = started(dq, host="deep1", gpu="0")
    (dq.jobs / "queue" / job).symlink_to(f"../backend/{job}")
    assert [each.nodes for each in look(dq).jobs] == [("deep1",)]


def test_a_gpu_is_free_once_the_script_has_returned_though_the_link_has_not_moved(dq):
    started(dq, host="deep1", gpu="0", finish="now")
    assert used(look(dq)) == [0, 0]


def test_a_link_left_by_a_crash_counts_until_both_the_lock_and_the_probe_deny_it(dq):
    job = started(dq, host="deep1", gpu="0")
    later = START_GRACE + 1
    with (dq.of(job) / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert look(dq, later=later).jobs
    assert look(dq, later=later, deep1=SILENT).jobs
    assert not look(dq, later=later).jobs


def test_a_probe_is_read_past_a_login_banner():
    output = "Welcome to GPU-1 land\n/proc/cpuinfo:processor\t: 0\n/proc/meminfo:MemTotal:  2097152 kB\n"
    output += "GPU 0: A100 (UUID: GPU-1)\n  MIG 1g.5gb Device 0: (UUID: MIG-1)\nGPU 1: A100 (UUID: GPU-1)\nGPU-0\n"
    assert parse_probe(output) == Probe(Resources(1, 2048, 2), frozenset({0}))


def test_a_probe_without_gpus_says_nothing_about_the_host():
    assert parse_probe("No devices were found\n") == Probe(error="nvidia-smi lists no GPU.")


def test_a_job_in_the_closed_queue_is_no_demand(dq):
    dq.submit()
    DispatchState(closed=True).save(dq.jobs / "queue")
    assert [job.hold for job in look(dq).jobs] == [Hold.QUEUE_CLOSED]
