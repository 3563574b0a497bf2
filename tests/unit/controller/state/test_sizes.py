"""Release 1.0 took 15,906 MiB for the size of a node on which Slurm hands out 10,930."""

from dataclasses import replace

import pytest

from controller.model.cloud import Flavor
from controller.model.resources import Resources
from controller.state.records import NodeTemplate, Stall, State
from controller.state.update import update_state
from tests.support.builders import (
    NOW,
    job,
    launches,
    needs,
    node,
    plan_for,
    pool_of,
    rules,
    snapshot,
    with_pool,
    worker,
)

SMALL = Flavor("small", Resources(8, 10930), 16384, price=2)
MEDIUM = Flavor("medium", Resources(14, 23962), 32768, price=4)
LEARNT_BY_1_0 = NodeTemplate(Resources(8, 15906), frozenset({"main"}), frozenset({"avx2"}), seen_at=NOW)


def seeing(*jobs, **others):
    return snapshot(jobs, flavors=(SMALL, MEDIUM), **others)


def after_a_pass(state, seen):
    return update_state(state, seen, None, (), rules(), NOW)


@pytest.mark.parametrize("stalls", [{}, {"7": Stall(5, NOW, NOW + 9000)}], ids=["new-job", "job-that-did-not-start"])
def test_the_first_pass_buys_medium_for_13_gib(stalls):
    state = with_pool(State(stalls=stalls), node_templates={"small": LEARNT_BY_1_0})

    assert launches(plan_for(seeing(job(needs(2, 13), id="7")), state=state)) == {"medium": 1}


def test_a_worker_that_is_still_there_gives_the_true_size_and_the_rest_of_what_was_learnt_stays():
    true_size = Resources(6, 11906)
    seen = seeing(workers=[worker("w1", SMALL)], nodes=[replace(node("w1"), size=true_size)])
    state = with_pool(after_a_pass(State(), seen), node_templates={"small": LEARNT_BY_1_0})

    template = pool_of(after_a_pass(state, seen)).node_templates["small"]

    assert template == replace(LEARNT_BY_1_0, size=true_size, excludes_reserved=True)


def test_a_size_below_the_estimate_stays_and_so_do_the_pauses_of_jobs():
    template, stalls = replace(LEARNT_BY_1_0, size=Resources(8, 9000)), {"7": Stall(5, NOW, NOW + 9000)}

    state = after_a_pass(with_pool(State(stalls=stalls), node_templates={"small": template}), seeing(job(id="7")))

    assert (pool_of(state).node_templates["small"].size, state.stalls) == (template.size, stalls)


def test_a_size_that_this_release_learnt_may_exceed_the_estimate_after_its_worker_has_gone():
    seen = seeing(workers=[worker("w1", SMALL)], nodes=[replace(node("w1"), size=Resources(8, 11906))])
    state = with_pool(after_a_pass(State(), seen), workers={})

    assert launches(plan_for(seeing(job(needs(2, 11.5))), state=state)) == {"small": 1}
