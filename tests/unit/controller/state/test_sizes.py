"""Release 1.0 took 15,906 MiB for the size of a node on which Slurm hands out 10,930."""

from dataclasses import replace

import pytest

from controller.model.cloud import Flavor
from controller.model.resources import Resources
from controller.state.records import NodeShape, Stall, State
from controller.state.update import update_state
from tests.support.builders import NOW, job, launches, needs, node, plan_for, rules, snapshot, worker

SMALL = Flavor("small", Resources(8, 10930), 16384, price=2)
MEDIUM = Flavor("medium", Resources(14, 23962), 32768, price=4)
LEARNT_BY_1_0 = NodeShape(Resources(8, 15906), frozenset({"main"}), frozenset({"avx2"}), seen_at=NOW)


def seeing(*jobs, **others):
    return snapshot(jobs, flavors=(SMALL, MEDIUM), **others)


def after_a_pass(state, seen):
    return update_state(state, seen, None, (), rules(), NOW)


@pytest.mark.parametrize("stalls", [{}, {"7": Stall(5, NOW, NOW + 9000)}], ids=["new-job", "job-that-did-not-start"])
def test_the_first_pass_buys_medium_for_13_gib(stalls):
    state = State(shapes={"small": LEARNT_BY_1_0}, stalls=stalls)

    assert launches(plan_for(seeing(job(needs(2, 13), id="7")), state=state)) == {"medium": 1}


def test_a_worker_that_is_still_there_gives_the_true_size_and_the_rest_of_what_was_learnt_stays():
    true_size = Resources(6, 11906)
    seen = seeing(workers=[worker("w1", SMALL)], nodes=[replace(node("w1"), size=true_size)])
    state = replace(after_a_pass(State(), seen), shapes={"small": LEARNT_BY_1_0})

    shape = after_a_pass(state, seen).shapes["small"]

    assert shape == replace(LEARNT_BY_1_0, size=true_size, excludes_reserved=True)


def test_a_size_below_the_estimate_stays_and_so_do_the_pauses_of_jobs():
    shape, stalls = replace(LEARNT_BY_1_0, size=Resources(8, 9000)), {"7": Stall(5, NOW, NOW + 9000)}

    state = after_a_pass(State(shapes={"small": shape}, stalls=stalls), seeing(job(id="7")))

    assert (state.shapes["small"].size, state.stalls) == (shape.size, stalls)


def test_a_size_that_this_release_learnt_may_exceed_the_estimate_after_its_worker_has_gone():
    seen = seeing(workers=[worker("w1", SMALL)], nodes=[replace(node("w1"), size=Resources(8, 11906))])
    state = replace(after_a_pass(State(), seen), workers={})

    assert launches(plan_for(seeing(job(needs(2, 11.5))), state=state)) == {"small": 1}
