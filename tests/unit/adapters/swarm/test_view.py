import pytest

from controller.model.cluster import Drain, Hold
from controller.model.resources import Resources
from controller.planning.scale_up.fit import suits
from controller.state.node_specs import NodeSpec
from tests.unit.adapters.swarm.docker_json import READY, amounts, node, service, snapshot, task


def needs_of(waiting, nodes=(), services=()):
    return snapshot(nodes, [waiting], services).view().jobs[0].needs[0]


def suits_a_new_worker(waiting, **settings):
    view = snapshot(tasks=[waiting], **settings).view()
    return suits(NodeSpec(Resources(), None, view.new_node_features), view.jobs[0].needs[0])


@pytest.mark.parametrize(
    ("constraint", "suitable"),
    [
        (f"node.labels.{READY}==true", True),
        (" NODE.Labels.disk == SSD ", True),
        ("node.labels.DISK==ssd", False),
        ("node.labels.disk!=ssd", False),
        ("node.labels.absent!=x", True),
        ("engine.labels.zone==a", True),
        ("node.labels.zone==a", False),
        ("node.role==manager", False),
        ("node.role!=manager", True),
        ("node.platform.os==linux", True),
        ("node.platform.arch==x86_64", True),
        ("node.platform.arch==amd64", False),
        ("node.lables.disk!=hdd", False),
        ("node.ip!=192.0.2", False),
    ],
)
def test_a_new_worker_is_judged_by_dockers_rules(constraint, suitable):
    assert suits_a_new_worker(task(constraint), node_labels={"disk": "ssd"}, engine_labels={"zone": "A"}) == suitable


def test_an_image_needs_one_of_its_platforms_under_either_name():
    arm, amd = {"OS": "linux", "Architecture": "arm64"}, {"OS": "linux", "Architecture": "amd64"}
    assert suits_a_new_worker(task(Platforms=[arm, amd]))
    assert not suits_a_new_worker(task(Platforms=[arm]))
    assert suits_a_new_worker(task(Platforms=[arm]), platform="linux/aarch64")


def test_a_generic_resource_other_than_gpus_is_a_feature():
    assert suits_a_new_worker(task(size=amounts(gpu=1)))
    assert not suits_a_new_worker(task(size=amounts(fpga=1)))


@pytest.mark.parametrize(
    ("constraint", "named", "excluded"),
    [
        ("node.hostname==W1", {"w1"}, set()),
        ("node.id==idw2", {"w2"}, set()),
        ("node.hostname==gone", {"gone"}, set()),
        ("node.hostname!=w1", set(), {"w1"}),
        ("node.ip==192.0.2.2", {"w1"}, set()),
        ("node.ip==192.0.2.0/24", set(), {"w2"}),
        ("node.ip==203.0.113.0/24", {"203.0.113.0/24"}, set()),
    ],
)
def test_a_constraint_on_identity_names_or_excludes_nodes(constraint, named, excluded):
    needs = needs_of(task(constraint), [node("w1"), node("w2", address="198.51.100.2")])
    assert (needs.named_nodes, needs.excluded_nodes) == (named, excluded)


def test_replica_limits_count_for_each_service_alone():
    one, other = (needs_of(task(of=name, MaxReplicas=2)) for name in ("one", "other"))
    assert one.max_per_node == 2
    assert one != other


def test_a_port_of_the_host_allows_one_task_on_a_node():
    web = service(EndpointSpec={"Ports": [{"PublishMode": "host", "PublishedPort": 80}]})
    assert needs_of(task(), services=[web]).max_per_node == 1


def test_ten_tenths_of_a_cpu_fit_one():
    assert 0.99 < sum([needs_of(task(size=amounts(0.1))).size.cpus] * 10) <= 1


def test_named_gpus_are_counted():
    named = {"GenericResources": [{"NamedResourceSpec": {"Kind": "NVIDIA-GPU", "Value": id}} for id in "ab"]}
    assert snapshot([node(size=named)], gpu_resource="NVIDIA-GPU").view().nodes[0].size.gpus == 2


@pytest.mark.parametrize(
    ("waiting", "holds"),
    [
        (task(desired="complete"), [None]),
        (task(desired="ready"), [None]),
        (task(state="new"), [Hold.BLOCKED]),
        (task(desired="remove"), []),
        (task(on="w1", state="pending"), []),
    ],
)
def test_demand_is_what_is_wanted_and_has_no_node(waiting, holds):
    assert [job.hold for job in snapshot([node()], [waiting]).view().jobs] == holds


def test_an_exporter_takes_room_but_keeps_no_node_busy():
    view = snapshot([node()], [task(on="w1", size=amounts(1, 192))], [service(mode="Global")]).view()
    assert (view.jobs, view.nodes[0].busy, view.nodes[0].size) == ((), False, Resources(3, 8000))


@pytest.mark.parametrize(("state", "busy"), [("ready", True), ("down", False)])
def test_a_task_that_is_told_to_stop_counts_until_it_has_or_its_node_is_lost(state, busy):
    assert snapshot([node(state=state)], [task(on="w1", desired="shutdown")]).view().nodes[0].busy == busy


@pytest.mark.parametrize(
    ("availability", "ready", "mark", "drain"),
    [
        ("active", "true", None, None),
        ("pause", "true", "pause", Drain.OURS),
        ("active", "false", "active", Drain.OURS),
        ("pause", "true", None, Drain.ADMIN),
        ("active", "False", None, Drain.ADMIN),
        ("drain", "true", "pause", Drain.ADMIN),
        ("pause", "false", "active", Drain.ADMIN),
        ("active", "true", "pause", None),
        ("active", "true", "active", None),
        ("drain", None, None, Drain.ADMIN),
    ],
)
def test_a_drain_is_ours_only_while_the_node_is_as_we_left_it(availability, ready, mark, drain):
    labels = {name: value for name, value in {READY: ready, "fleetkeeper.drained": mark}.items() if value}
    assert snapshot([node("w1", availability, labels)], drain_by="label").view().nodes[0].drain is drain


def test_a_node_drained_by_label_shows_the_features_that_it_has_once_resumed():
    drained = node(labels={READY: "false", "fleetkeeper.drained": "active"})
    assert f"node.labels.{READY}==true" in snapshot([drained], drain_by="label").view().nodes[0].features


def test_two_live_nodes_with_one_name_are_never_idle():
    (shown,) = snapshot([node(), node(id="twin")]).view().nodes
    assert shown.reserved


@pytest.mark.parametrize(
    "tasks",
    [
        [task(on="w1", size=amounts(gpu=1))],
        [task("node.labels.disk!=ssd", on="w1")],
        [task(on="w1", size=amounts(3)), task(on="w1", size=amounts(3), state="complete", desired="complete")],
    ],
)
def test_labels_wait_while_writing_them_could_kill_a_task(tasks):
    def step(tasks):
        return snapshot([node(labels={})], tasks, node_labels={"disk": "ssd"}).workers_by_name["w1"][0].step_to_admit()

    assert step([task(on="w1", size=amounts(3))]).availability == "pause"
    assert step(tasks) is None


def test_a_node_stays_paused_if_its_label_would_stop_an_exporter():
    def step(*constraints):
        paused = node("w1", "pause", {READY: "true", "fleetkeeper.drained": "pause"})
        exporter = service(mode="Global", constraints=constraints)
        swarm = snapshot([paused], [task(*constraints, on="w1")], [exporter], drain_by="label")
        return swarm.workers_by_name["w1"][0].step_to_drain()

    assert step().availability == "active"
    assert step(f"node.labels.{READY}==true") is None


def test_a_label_that_yaml_reads_as_a_boolean_or_a_number_is_text():
    assert suits_a_new_worker(task("node.labels.a==true", "node.labels.b==2"), node_labels={"a": True, "b": 2})
