"""The pass that `docs/architecture.md` works through."""

from controller.model.actions import DrainNodes, Launch
from controller.model.cluster import FinishedJob
from controller.model.purpose import Purpose, Tasks
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import HOUR, MINUTE
from controller.policy import HistoryRules
from controller.state.history import History, learn_run_times
from controller.state.records import State
from tests.support.builders import (
    NOW,
    flavor,
    job,
    launches,
    needs,
    node,
    plan_and_claim,
    row_of,
    rules,
    snapshot,
    verdict_of,
    worker,
)

SMALL, LARGE = flavor("small", 4, 16, price=6), flavor("large", 16, 64, price=20)
ALIGN, ASSEMBLE = needs(4, 8), needs(12, 48)


def test_the_worked_pass():
    ran = [FinishedJob("1", "align", ALIGN.size, 0, 0, HOUR), FinishedJob("2", "assemble", ASSEMBLE.size, 0, 0, HOUR)]
    state = State(history=learn_run_times(History(), ran, HistoryRules()))
    running = job(ALIGN, id="100", name="align", on="w1", started_at=NOW - 58 * MINUTE)
    aligns = [job(ALIGN, id=str(number), name="align") for number in range(101, 106)]
    jobs = [running, *aligns, job(ASSEMBLE, id="106", name="assemble")]
    nodes, workers = [node("w1", SMALL, running=[running]), node("w2", SMALL)], [worker("w1"), worker("w2")]
    seen, balanced = snapshot(jobs, nodes=nodes, workers=workers, flavors=[SMALL, LARGE]), rules("balanced")

    first, state = plan_and_claim(seen, balanced, state)
    second, _ = plan_and_claim(seen, balanced, state)

    assert [verdict_of(first, id).reason for id in ("101", "102")] == [JobReason.HAS_ROOM, JobReason.LAUNCHING]
    assert verdict_of(first, "105").reason is JobReason.FORECAST
    assert [(launch.flavor, launch.purposes) for launch in first.actions_of(Launch)] == [
        ("small", (Purpose(1, 2, (Tasks("105", 0, 1),)), Purpose(1, 3, (Tasks("105", 0, 1),)))),
        ("large", (Purpose(1, 1, (Tasks("106", 0, 1), Tasks("105", 0, 1))),)),
    ]
    assert (row_of(first, "w2").reason, first.actions_of(DrainNodes)) == (NodeReason.NEEDED, [])
    assert (launches(second), verdict_of(second, "106").reason) == ({}, JobReason.WORKER_COMING)
