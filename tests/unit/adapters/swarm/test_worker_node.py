"""Which node updates are safe once a service and its tasks have different constraints."""

import pytest

from tests.unit.adapters.swarm.docker_json import READY, amounts, node, service, snapshot, task

IS_READY = f"node.labels.{READY}==true"
ON_SSD = "node.labels.disk==ssd"


def paused(tasks, services):
    worker = node("w1", "pause", {READY: "true", "fleetkeeper.drained": "pause"})
    return snapshot([worker], tasks, services, drain_by="label").workers_by_name["w1"][0]


def test_a_node_stays_paused_if_an_exporter_gained_the_ready_constraint_after_it_started():
    assert paused([task(on="w1")], [service(mode="Global", constraints=[IS_READY])]).step_to_drain() is None


def test_a_node_gets_its_label_if_an_exporter_lost_the_ready_constraint_after_it_started():
    assert paused([task(IS_READY, on="w1")], [service(mode="Global")]).step_to_drain().labels[READY] == "false"


def test_a_node_is_not_reopened_under_a_task_whose_service_no_longer_allows_it():
    assert paused([task(on="w1")], [service(constraints=[ON_SSD])]).step_to_resume() is None


def test_a_node_is_reopened_under_a_task_whose_service_now_allows_it():
    assert paused([task(ON_SSD, on="w1")], [service()]).step_to_resume().availability == "active"


def test_labels_wait_while_they_would_break_a_constraint_that_a_service_gained():
    services = [service(constraints=["node.labels.disk!=ssd"])]
    swarm = snapshot([node(labels={})], [task(on="w1")], services, node_labels={"disk": "ssd"})
    assert swarm.workers_by_name["w1"][0].step_to_admit() is None


def test_a_task_without_a_service_is_judged_by_its_own_constraints():
    assert paused([task(ON_SSD, on="w1")], []).step_to_resume() is None
    assert paused([task(IS_READY, on="w1")], []).step_to_resume().availability == "active"


def test_a_task_that_is_told_to_stop_does_not_keep_its_node_closed():
    stopping = task(ON_SSD, on="w1", desired="shutdown")
    assert paused([stopping], [service(constraints=[ON_SSD])]).step_to_resume().availability == "active"


def test_reservations_are_the_tasks_own_whatever_its_service_asks_for_now():
    grown = service(TaskTemplate={"Resources": {"Reservations": amounts(64, gpu=1)}})
    assert paused([task(on="w1", size=amounts(1))], [grown]).step_to_resume().availability == "active"


@pytest.mark.parametrize(
    ("constraint", "met"),
    [
        ("node.labels.disk!=hdd", True),
        ("node.lables.disk!=hdd", False),
        ("node.labels.!=hdd", False),
        ("image.arch==amd64", False),
        ("node.ip!=203.0.113.0/24", True),
        ("node.ip!=203.0.113", False),
    ],
)
def test_no_node_meets_a_constraint_with_an_unknown_key_or_a_malformed_address(constraint, met):
    assert paused([task(constraint, on="w1")], [service(constraints=[constraint])]).can_reopen == met
