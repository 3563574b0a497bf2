"""For every captured job and node, the plan has room for the true need or gives the right reason to buy nothing."""

from dataclasses import replace
from itertools import permutations

import pytest

from controller.model.actions import Delete, DrainNodes
from controller.model.cloud import Flavor
from controller.model.cluster import ClusterView, Node, NodeState
from controller.model.reasons import JobReason, NodeReason
from controller.model.resources import Resources
from controller.planning.planner import plan
from controller.state.records import State
from controller.state.update import update_state
from tests.support.builders import NOW, job, launches, needs, plan_for, row_of, rules, snapshot, verdict_of, worker
from tests.support.slurm_captures import job_cases, job_of, node_cases, nodes_view, queue_view

# The cheaper ones are there to be chosen wrongly.
FLAVORS = {
    flavor.name: flavor
    for flavor in (
        Flavor("tiny", Resources(2, 4000), 4096, price=1),
        Flavor("lean", Resources(8, 8000), 8192, price=3),
        Flavor("ssd", Resources(8, 16000), 16384, price=5),
        Flavor("large", Resources(28, 64000, 0, 100_000), 65536, price=14),
        Flavor("t4", Resources(4, 16000, 1), 16384, price=20, gpu_type="t4"),
        Flavor("a100", Resources(28, 64000, 4, 100_000), 65536, price=70, gpu_type="a100"),
    )
}
FEATURES = {"ssd": ["ssd"], "large": ["big", "ssd"]}
RULES = rules(flavors={name: {"features": features} for name, features in FEATURES.items()})
SATISFYING = {"big&ssd": {"large"}, "hdd|ssd": {"ssd", "large"}, "(hdd|ssd)&big": {"large"}}

NOTHING_BOUGHT = {
    "nodelist": JobReason.NAMED_NODE,
    "partition_down": JobReason.QUEUE_CLOSED,
    "partition_time": JobReason.BLOCKED,
    "held": JobReason.HELD,
    "held_admin": JobReason.HELD,
    "dependency": JobReason.DEPENDENCY,
    "dependency_never": JobReason.DEPENDENCY,
    "begin": JobReason.DEFERRED,
    "licence": JobReason.BLOCKED,
    "licence_big": JobReason.BLOCKED,
    "reservation": JobReason.BLOCKED,
    "qos_max_jobs": JobReason.BLOCKED,
    "too_big_for_workers": JobReason.TOO_LARGE,
}


def cases(wanted):
    chosen = [pytest.param(v, case, id=f"{v}-{case['case']}") for v, case in job_cases() if wanted(case)]
    return pytest.mark.parametrize(("version", "case"), chosen)


def alone(version, case, nodes=(), workers=()):
    captured = job_of(version, case)
    jobs = [captured._replace(submitted_at=NOW)] if captured else []
    cluster = replace(queue_view(version), jobs=tuple(jobs), nodes=tuple(nodes))
    return {"cluster": cluster, "workers": workers, "flavors": FLAVORS.values()}


def parts_held(flavor, true):
    """How often one node of the flavor holds what the case truly needs of a node."""
    size, cpus, state = flavor.size, true["cpus_per_node"], true["mem_mb_per_node"]
    if true.get("gpu_type", flavor.gpu_type) != flavor.gpu_type or true.get("tmp_mb", 0) > size.tmp_mib:
        return 0
    if flavor.name not in SATISFYING.get(true.get("features"), FLAVORS):
        return 0
    state = {"all": size.mem_mib, "1024 per CPU of the node": 1024 * size.cpus}.get(state, state)
    asked = (size.cpus if cpus == "all" else cpus, state, true.get("gpus_per_node", 0))
    return min(has // wants for has, wants in zip(size[:3], asked, strict=True) if wants)


def has_room(bought, true):
    held = [parts_held(flavor, true) for flavor in bought]
    if "second_component" in true:
        return any(parts_held(a, true) and parts_held(b, true["second_component"]) for a, b in permutations(bought, 2))
    if "total_cpus" in true:
        return sum(held) * true["cpus_per_node"] >= true["total_cpus"]
    if "total_gpus" in true:
        return sum(held) >= true["total_gpus"]
    if "at_once" in true:
        return sum(held) >= true["at_once"]
    return sum(map(bool, held)) >= int(str(true["nodes"]).partition("-")[0])


@cases(lambda case: case["new_workers_help"])
def test_a_job_that_workers_help_gets_room_for_its_true_need_and_no_worker_more(version, case):
    planned = plan_for(snapshot(**alone(version, case)), RULES)
    bought = [FLAVORS[name] for name, count in launches(planned).items() for _ in range(count)]
    assert verdict_of(planned, str(case["job_id"])).reason is JobReason.LAUNCHING
    assert has_room(bought, case["needs"])
    assert not any(has_room(bought[:n] + bought[n + 1 :], case["needs"]) for n in range(len(bought)))


@cases(lambda case: case["case"] in NOTHING_BOUGHT)
def test_a_job_that_no_worker_helps_buys_none_and_has_the_right_reason(version, case):
    full = Node("small", Resources(4, 4000), Resources(4, 400), busy=True)
    planned = plan_for(snapshot(**alone(version, case, nodes=[full])), RULES)
    assert (launches(planned), verdict_of(planned, str(case["job_id"])).reason) == ({}, NOTHING_BOUGHT[case["case"]])


@cases(lambda case: "observed" not in case)
def test_a_job_that_runs_or_has_ended_is_no_demand(version, case):
    planned = plan_for(snapshot(**alone(version, case)), RULES)
    assert (launches(planned), planned.jobs) == ({}, ())


def passes(seen, minutes):
    """The plans of a controller that sees the same for that long."""
    state, last = State(), None
    for now in range(int(NOW), int(NOW) + minutes * 60, 20):
        current = snapshot(**seen, now=now)
        state = update_state(state, current, last, (), RULES, now)
        last = plan(current, state, RULES, now)
        yield last


@cases(lambda case: "observed" in case and not case["new_workers_help"] and case["case"] not in NOTHING_BOUGHT)
def test_a_job_whose_limit_slurm_masks_is_noticed_beside_an_idle_worker_and_buys_no_other(version, case):
    large = FLAVORS["large"]
    plans = list(passes(alone(version, case, [Node("w1", large.size)], [worker("w1", large)]), minutes=5))
    assert not any(map(launches, plans))
    assert JobReason.NOT_STARTING in {verdict_of(each, str(case["job_id"])).reason for each in plans}


# The reason while no job waits, and whether a waiting job can count on the node.
NODES = {
    "static": (NodeReason.IDLE, True),
    "idle": (NodeReason.IDLE, True),
    "planned": (NodeReason.IDLE, True),
    "downed": (NodeReason.IDLE, True),
    "cloud": (NodeReason.ON_ITS_WAY, True),
    "unknown": (NodeReason.ON_ITS_WAY, True),
    "mixed": (NodeReason.BUSY, True),
    "completing": (NodeReason.BUSY, True),
    "allocated": (NodeReason.BUSY, False),
    "drained": (NodeReason.ADMIN_DRAIN, False),
    "draining": (NodeReason.ADMIN_DRAIN, False),
    "reserved": (NodeReason.RESERVED, False),
    "maint": (NodeReason.RESERVED, False),
    "dead": (NodeReason.SUSPECT, False),
    "silent": (NodeReason.SUSPECT, False),
    "invalid": (NodeReason.FAILED, False),
}


@pytest.mark.parametrize(("version", "name"), node_cases())
def test_a_node_has_the_right_reason_and_is_room_only_if_it_takes_jobs(version, name):
    nodes = tuple(node for node in nodes_view(version).nodes if node.name == name)
    workers = [worker(node.name, FLAVORS["large"]) for node in nodes]
    held = nodes_view(version).jobs

    # A node that has registered was at work an hour ago.
    state, earlier = State(), NOW - 3600
    if nodes and nodes[0].state is not NodeState.UNREGISTERED:
        at_work = ClusterView((job(on=name),), (Node(name, nodes[0].size, busy=True),))
        seen = snapshot(cluster=at_work, workers=workers, flavors=FLAVORS.values(), now=earlier)
        state = update_state(state, seen, None, (), RULES, earlier)
    if nodes and nodes[0].state is NodeState.UNRESPONSIVE:
        # A node is silent for a moment after a restart or a resume, so only a minute of silence counts.
        seen = snapshot(cluster=ClusterView(held, nodes), workers=workers, flavors=FLAVORS.values(), now=NOW - 60)
        state = update_state(state, seen, None, (), RULES, NOW - 60)

    def planned(*waiting):
        cluster = ClusterView((*held, *waiting), nodes)
        return plan_for(snapshot(cluster=cluster, workers=workers, flavors=FLAVORS.values()), RULES, state=state)

    reason, is_room = NODES.get(name, (None, False))
    assert (row_of(planned(), name).reason if nodes else None) is reason
    assert bool(launches(planned(job(needs(1, 1))))) != is_room
    assert name == "invalid" or not (planned().actions_of(DrainNodes) or planned().actions_of(Delete))
