import pytest

from controller.model.cluster import Drain, NodeState
from controller.model.resources import Resources
from tests.support.slurm_captures import VERSIONS, node_cases, nodes_view
from tests.support.slurm_output import config, job_row, node_row, view_of

IN_SERVICE = {"state": NodeState.UP, "busy": False, "drain": None, "reserved": False, "note": ""}
CAPTURED = {
    "dummy": None,
    "future": None,
    "cloud": {"state": NodeState.UNREGISTERED},
    "unknown": {"state": NodeState.UNREGISTERED},
    "static": {},
    "idle": {},
    "planned": {},
    "downed": {},
    "dead": {"state": NodeState.UNRESPONSIVE, "note": "Not responding"},
    "silent": {"state": NodeState.UNRESPONSIVE, "busy": True},
    "drained": {"drain": Drain.ADMIN, "note": "autoscaler: idle since 12:00"},
    "draining": {"drain": Drain.ADMIN, "busy": True, "note": 'a|b "q" State=IDLE\nline2'},
    "invalid": {"drain": Drain.SCHEDULER, "note": "gres/gpu count reported lower than configured (1 < 2)"},
    "allocated": {"busy": True},
    "mixed": {"busy": True},
    "completing": {"busy": True},
    "reserved": {"reserved": True},
    "maint": {"reserved": True},
}


def captured_node(version, name):
    return next((node for node in nodes_view(version).nodes if node.name == name), None)


@pytest.mark.parametrize(("version", "name"), node_cases())
def test_a_captured_node_is_read_as_what_it_is(version, name):
    node = captured_node(version, name)
    if CAPTURED[name] is None:
        assert node is None
    else:
        assert {key: getattr(node, key) for key in IN_SERVICE} == IN_SERVICE | CAPTURED[name]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_node_shows_its_size_and_its_use(version):
    node = captured_node(version, "mixed")
    assert (node.size, node.used) == (Resources(28, 64000, 2), Resources(4, 8192, 1))
    assert (node.gpu_type, node.features, node.address) == ("a100", {"big", "ssd"}, "192.0.2.14")


@pytest.mark.parametrize(
    ("state", "reason", "drain"),
    [
        ("idle+drain", "drained by fleetkeeper", Drain.OURS),
        ("down+drain+not_responding", "drained by fleetkeeper", Drain.OURS),
        ("down+drain+not_responding", "drained by fleetkeeper : Not responding", Drain.OURS),
        ("down+drain+not_responding", "Kill task failed : Not responding", Drain.SCHEDULER),
        ("down+drain+not_responding", "new disk : Not responding", Drain.ADMIN),
        ("idle+drain", "Prolog/Epilog failure", Drain.SCHEDULER),
        ("idle+drain+invalid_reg", "gres/gpu type (a100) reported but not configured", Drain.SCHEDULER),
        ("down", "drained by fleetkeeper", Drain.SCHEDULER),
        ("idle", "drained by fleetkeeper", None),
        ("idle+drain", "not drained by fleetkeeper, leave it", Drain.ADMIN),
        ("idle+drain", "Kill task failed", Drain.SCHEDULER),
        ("idle+drain", "Kill task failed (JobId=7 StepId=batch)", Drain.SCHEDULER),
        ("idle+drain", "Kill task failed twice, I am looking into it", Drain.ADMIN),
        ("idle+drain+invalid_reg", "Low RealMemory (reported:900 < 100.00% of configured:1000)", Drain.SCHEDULER),
        ("down", "Node unexpectedly rebooted", Drain.SCHEDULER),
        ("down", "Not responding", Drain.SCHEDULER),
        ("down+not_responding", "new disk", Drain.ADMIN),
        ("idle+drain", "ticket=7 Reason=none", Drain.ADMIN),
        ("idle+fail", "new disk", Drain.ADMIN),
    ],
)
def test_the_reason_tells_who_took_a_node_out_of_service(state, reason, drain):
    assert view_of([], [node_row(StateComplete=state, Reason=reason)]).nodes[0].drain is drain


def test_a_node_in_two_partitions_is_one_node():
    (node,) = view_of([], [node_row(Partition="main*"), node_row(Partition="long")]).nodes
    assert node.queues == {"main", "long"}


def test_a_node_that_got_its_job_between_the_two_listings_is_busy():
    assert view_of([job_row(on="w1")], [node_row("w1")]).nodes[0].busy


def test_placeholders_and_every_head_node_are_left_out():
    spared = ["dummy", "dummy12", "bibigrid-worker-autoscaling_dummy", "bibigrid-worker-autoscaling-dummy", "head", "b"]
    cluster = config(**{"SlurmctldHost[1]": "b.example.org"})
    view = view_of([], map(node_row, [*spared, "header", "w1"]), config=cluster)
    assert [node.name for node in view.nodes] == ["header", "w1"]


def test_a_placeholders_disk_shows_that_scratch_is_counted():
    assert view_of([], [node_row("dummy1", Disk=1000)]).counts_scratch
    assert not view_of([], [node_row("dummy1")]).counts_scratch
