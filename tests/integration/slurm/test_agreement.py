"""Real Slurm agrees with the planner on seeded cases, and the judge finds fault with plans that are wrong."""

from dataclasses import replace

import pytest

from tests.agreement.advice import FixedPlanner
from tests.agreement.case import Case, Cluster, Machine, Request, Round
from tests.agreement.generator import generate
from tests.agreement.outcome import Verdict
from tests.agreement.report import describe
from tests.agreement.runner import run_case

MINI = Machine("mini", 4, 1, 1, 8, 7900, 7800)
SMALL = Machine("small", 8, 1, 1, 16, 15900, 15800)
CLUSTER = Cluster((MINI, SMALL), ("PartitionName=main Nodes=ALL Default=YES",), first=MINI)


def case_of(*requests):
    return Case(0, CLUSTER, (Round(requests),))


# Under MaxCPUsPerNode, Slurm 22.05 gives a job of this seed enough CPUs in all, but no room for whole tasks.
FEWER_NODES_THAN_TASKS_NEED = 7


def test_the_one_known_disagreement_starves_no_job():
    outcome = run_case(generate(FEWER_NODES_THAN_TASKS_NEED))
    assert not outcome.crash
    assert {verdict for verdict in outcome.verdicts if not verdict.agrees} <= {Verdict.SPARE_WORKER}, describe(outcome)


@pytest.mark.parametrize("seed", [seed for seed in range(1, 26) if seed != FEWER_NODES_THAN_TASKS_NEED])
def test_slurm_agrees_with_the_plan_on_every_job(seed):
    outcome = run_case(generate(seed))
    assert outcome.agrees, describe(outcome)


@pytest.mark.parametrize(
    ("cpus", "launches", "verdict"),
    [
        (6, ("small",), Verdict.BOUGHT),
        (6, ("small", "small"), Verdict.SPARE_WORKER),
        (6, ("mini",), Verdict.NOT_STARTED),
        (6, (), Verdict.RUNNABLE),
        (12, (), Verdict.REFUSED),
    ],
)
def test_the_judge_tells_a_right_plan_from_a_wrong_one(cpus, launches, verdict):
    outcome = run_case(case_of(Request((f"-c{cpus}", "--mem=1G"))), FixedPlanner(launches))
    assert outcome.verdicts == {verdict: 1}, describe(outcome, whole=True)
    assert outcome.agrees == (verdict in (Verdict.BOUGHT, Verdict.REFUSED))


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [
        ("MaxWall=60", Verdict.REFUSED),
        ("MaxTRESMinsPerJob=cpu=100", Verdict.REFUSED),
        ("MaxTRESMinsPerJob=cpu=200", Verdict.BOUGHT),
    ],
)
def test_slurm_shortens_a_job_to_fit_its_cpu_minutes_but_not_its_max_wall(limit, verdict):
    cluster = replace(
        CLUSTER,
        conf=(f"{CLUSTER.conf[0]} MaxTime=120", "AccountingStorageEnforce=limits,qos"),
        accounting=("add account lab", "add user daemon Account=lab", f"modify qos normal set {limit}"),
    )
    rounds = [Round((Request(("-c6", "--mem=1G", f"-t{minutes}", "--time-min=20")),)) for minutes in (90, 240)]
    outcome = run_case(Case(0, cluster, tuple(rounds)))
    assert outcome.verdicts == {verdict: 2}, describe(outcome, whole=True)


def test_each_task_of_an_array_is_judged():
    outcome = run_case(case_of(Request(("-c8", "--mem=1G", "-a1-3%2"), tasks=3)), FixedPlanner(()))
    assert outcome.verdicts == {Verdict.RUNNABLE: 2, Verdict.REFUSED: 1}, describe(outcome, whole=True)


def test_a_case_that_crashes_does_not_agree():
    outcome = run_case(case_of(Request(("-c1",))), FixedPlanner(("no-such-flavor",)))
    assert not outcome.agrees
    assert "CRASHED" in describe(outcome)
