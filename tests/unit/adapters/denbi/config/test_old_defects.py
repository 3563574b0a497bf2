"""What the old script got wrong when it removed workers, planned under its own configuration."""

import pytest

from adapters.denbi.config.presets import MODES
from adapters.denbi.config.translation import translate
from controller.model.actions import Configure, Delete, DrainNodes, ResumeNodes
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, NodeState
from controller.planning.planner import plan
from controller.policy import Rules, policy_in_mode
from controller.state.records import State
from controller.state.update import update_state
from tests.support.builders import NOW, job, node, snapshot, worker
from tests.support.denbi import their_values


def plan_after(seconds, nodes, *, workers=None, jobs=(), **basic):
    """With a pass every ten seconds, in which nothing changes."""
    rules = Rules(policy_in_mode(translate(their_values(basic), as_root=True).settings["policy"], MODES))
    state, workers = State(), workers or [worker(each.name) for each in nodes]
    for now in range(int(NOW), int(NOW) + seconds + 1, 10):
        seen = snapshot(jobs, nodes=nodes, workers=workers, now=now)
        state = update_state(state, seen, None, (), rules, now)
    return plan(seen, state, rules, now)


def removes(of_plan):
    return bool(of_plan.actions_of(DrainNodes) or of_plan.actions_of(Delete))


def test_a_worker_that_got_a_job_just_before_its_drain_is_resumed():
    running = job(on="w1")
    found = plan_after(0, [node("w1", running=[running], drain=Drain.OURS)], jobs=[running])
    assert found.actions_of(ResumeNodes) == [ResumeNodes(("w1",))]


def test_a_silent_node_has_time_to_come_back_and_an_administrators_drain_stays():
    assert not removes(plan_after(60, [node("w1", state=NodeState.UNRESPONSIVE)]))
    assert not removes(plan_after(3600, [node("w1", drain=Drain.ADMIN)]))


def test_a_status_that_the_portal_is_unsure_of_deletes_nothing():
    assert not removes(plan_after(3600, [node("w1")], workers=[worker("w1", state=WorkerState.UNKNOWN)]))


def test_a_worker_that_slurm_lacks_gets_a_run_of_the_playbook():
    assert [run.hosts for run in plan_after(120, [], workers=[worker("w1")]).actions_of(Configure)] == [{"w1"}]


@pytest.mark.parametrize(("seconds", "drained"), [(1100, []), (1300, [("w-1",)])])
def test_a_lone_idle_worker_goes_after_its_cool_down_at_any_force_and_its_busy_namesake_stays(seconds, drained):
    running = job(on="w-10")
    nodes = [node("w-1"), node("w-10", running=[running])]
    found = plan_after(seconds, nodes, jobs=[running], scale_force=0.3, worker_cool_down=1200, drain_large_nodes=True)
    assert [action.nodes for action in found.actions_of(DrainNodes)] == drained
