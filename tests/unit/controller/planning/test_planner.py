"""What holds for every plan, over random queues, fleets, catalogues and limits."""

from collections import Counter
from dataclasses import dataclass, replace
from random import Random

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from controller.model.actions import Delete, Evict
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, Hold
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import GIB, HOUR
from controller.state.records import State
from tests.support.builders import (
    NOW,
    flavor,
    job,
    launches,
    needs,
    node,
    plan_and_claim,
    plan_for,
    rules,
    snapshot,
    worker,
)

pytestmark = pytest.mark.parametrize("mode", ["speed", "balanced", "economy"])
# A smaller seed gives no smaller case.
quickly = settings(max_examples=60, phases=[Phase.explicit, Phase.generate])
SERVED = {JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING, JobReason.LAUNCHING, JobReason.FORECAST}


@dataclass
class Case:
    flavors: list
    jobs: list
    workers: list
    nodes: list
    policy: dict
    quota_cpus: int | None
    """What is free of it."""

    def seen(self, booting=()):
        """With these flavors launched and listed."""
        cpus = sum(each.size.cpus for each in booting)
        flavors = self.flavors
        if self.quota_cpus is not None:
            flavors = [replace(each, available=(self.quota_cpus - cpus) // each.size.cpus) for each in flavors]
        new = [worker(f"new{n}", each, WorkerState.BOOTING) for n, each in enumerate(booting)]
        return snapshot(self.jobs, nodes=self.nodes, workers=[*self.workers, *new], flavors=flavors)

    def plan(self, mode):
        return plan_for(self.seen(), rules(mode, **self.policy))

    def launched_by(self, of_plan):
        return [each for each in self.flavors for _ in range(launches(of_plan).get(each.name, 0))]

    @property
    def present(self):
        return [each for each in self.flavors for listed in self.workers if listed.flavor == each.name]

    def suits(self, of, part):
        partitions = self.policy["flavors"][of.name].get("partitions", part.queues)
        allowed = of.name not in self.policy["denied_flavors"]
        return allowed and of.size.holds(part.size) and part.queues <= set(partitions)


MOST = {
    "max_workers": 12,
    "max_cost_per_hour": 400,
    "max_memory_gib": 1000,
    "max_launches_per_minute": 10,
    "min_workers": 3,
    "spare_workers": 2,
}
RARE = {
    "launch_delay": [60],
    "launch_share": [0.3],
    "order": ["largest_first"],
    "drain_oversized": ["all", "special"],
    "preferred_flavor": ["f0", "f1"],
    "spare_flavor": ["f0", "f1"],
    "drain_spares": [True],
}


def any_flavor(pick, name):
    cpus, gib_per_cpu = pick([2, 4, 8, 28]), pick([2, 4, 16])
    fair = flavor(name, cpus, cpus * gib_per_cpu, gpus=pick([0, 0, 0, 2]), high_memory=gib_per_cpu > 8)
    return replace(fair, price=fair.price * pick([0.8, 1, 1.5]))


def any_part(pick):
    return needs(
        pick([1, 2, 3, 4, 8, 20, 64]),
        pick([1, 3, 8, 30, 200]),
        gpus=pick([0, 0, 0, 1]),
        nodes=pick([1, 1, 1, 2, 3]),
        exclusive=pick([False, False, False, True]),
        queues=frozenset(pick(["", "a", "b"])),
    )


def any_job(pick, job_id):
    return job(
        *(any_part(pick) for _ in range(pick([1, 1, 1, 2]))),
        id=job_id,
        copies=pick([1, 1, 3, 25]),
        priority=pick(range(4)),
        hold=pick([None] * 5 + [Hold.HELD]),
        time_limit=pick([None, 60, 10 * HOUR]),
        submitted_at=pick([NOW, NOW - HOUR]),
    )


def any_case(pick, limited):
    flavors = [any_flavor(pick, f"f{n}") for n in range(pick(range(1, 6)))]
    by_flavor = {each.name: pick([{}, {}, {"partitions": ["a"]}, {"partitions": ["b"]}]) for each in flavors}
    jobs = [any_job(pick, f"j{n}") for n in range(pick(range(1, 9)))]

    workers, nodes = [], []
    for n in range(pick(range(5))):
        of, doing, drain = pick(flavors), pick(["booting", "idle", "busy"]), pick([None, None, *Drain])
        workers.append(worker(f"w{n}", of, WorkerState.BOOTING if doing == "booting" else WorkerState.ACTIVE))
        running = [job(needs(2), id=f"r{n}", on=f"w{n}")] if doing == "busy" else []
        queues = frozenset(by_flavor[of.name].get("partitions", "ab"))
        jobs += running
        nodes += [] if doing == "booting" else [node(f"w{n}", of, running=running, drain=drain, queues=queues)]

    policy = {"flavors": by_flavor, "denied_flavors": pick([[], [], ["f1"]]), "keep_added": 0}
    if not limited:
        return Case(flavors, jobs, workers, nodes, policy, None)
    by_flavor["f0"] |= pick([{}, {"max_workers": 2}])
    policy |= {key: pick(range(1, most + 1)) for key, most in MOST.items() if pick([True, False, False])}
    quota_cpus = pick([None, pick(range(121))])
    policy |= {key: pick(values) for key, values in RARE.items() if pick([True, *[False] * 7])}
    return Case(flavors, jobs, workers, nodes, policy, quota_cpus)


def cases(limited=True):
    """From one seed each, since drawing every field through Hypothesis costs many times the planning."""
    return st.integers(0, 2**32).map(lambda seed: any_case(Random(seed).choice, limited))


def with_malleable_jobs(case):
    """Every other job has four tasks on each of its nodes, which may be split among them or among more."""

    def split(part):
        return part._replace(tasks=4, mem_scales=True, max_nodes=part.nodes + 1)

    jobs = [each._replace(needs=tuple(map(split, each.needs))) if n % 2 else each for n, each in enumerate(case.jobs)]
    return replace(case, jobs=[old if old.nodes else new for old, new in zip(case.jobs, jobs, strict=True)])


@quickly
@given(cases() | cases().map(with_malleable_jobs))
def test_no_limit_or_quota_is_exceeded(mode, case):
    new = case.launched_by(case.plan(mode))
    fleet = case.present + new

    totals = {
        "max_workers": len(fleet),
        "max_cost_per_hour": round(sum(each.price for each in fleet), 6),
        "max_memory_gib": sum(each.ram_mib for each in fleet) / GIB,
        "max_launches_per_minute": len(new),
    }
    assert not new or all(total <= case.policy.get(limit, total) for limit, total in totals.items())
    assert case.quota_cpus is None or sum(each.size.cpus for each in new) <= case.quota_cpus
    for each in new:
        assert each.name not in case.policy["denied_flavors"]
        assert fleet.count(each) <= case.policy["flavors"][each.name].get("max_workers", len(fleet))


@example(case=any_case(Random(38009).choice, limited=True))
@quickly
@given(cases())
def test_each_planned_worker_is_needed_by_a_job_or_a_minimum(mode, case):
    planned = case.plan(mode)
    rows = [row for row in planned.nodes if row.reason is NodeReason.PLANNED]
    wanted = [(part, each.copies) for each in case.jobs if not (each.nodes or each.hold) for part in each.needs]

    assert Counter(row.flavor for row in rows) == launches(planned)
    assert sum(not row.planned_jobs for row in rows) <= max(
        case.policy.get("min_workers", 0), case.policy.get("spare_workers", 0)
    )
    for each in case.flavors:
        placed = sum(row.planned_jobs for row in rows if row.flavor == each.name)
        assert placed <= sum(part.nodes * copies for part, copies in wanted if case.suits(each, part))
    assert all(min(row.free.amounts().values()) >= 0 for row in rows)


GANGS_UNDER_A_QUOTA = Case(
    [flavor("f0", 4, 64)],
    [job(needs(4, nodes=3)), job(needs(1, 30), needs(4, 30), copies=25, submitted_at=NOW - HOUR)],
    [],
    [],
    {},
    107,
)
GANGS_UNDER_A_LIMIT = Case(
    [flavor("f0", 4, 16, gpus=2), flavor("f1", 28, 448, gpus=2, high_memory=True)],
    [job(needs(1, 30, nodes=3)), job(needs(3, 3), priority=2), job(needs(3, 8, gpus=1, nodes=3, exclusive=True))],
    [],
    [],
    {"max_workers": 6},
    None,
)
SPARES_BESIDE_A_FORECAST = Case(
    [flavor("f0", 8, 16), flavor("f1", 8, 16)],
    [job(needs(4, 3, queues=frozenset("b"))), job(needs(8), priority=3, time_limit=60)],
    [],
    [],
    {"spare_workers": 2, "flavors": {"f0": {"max_workers": 2}, "f1": {"partitions": ["a"]}}},
    None,
)
WIDE = flavor("f0", 28, 112)
SPARES_BESIDE_GANGS = Case(
    [WIDE, flavor("f1", 8, 16)],
    [job(needs(8, 8, nodes=2), copies=3)],
    [worker("w0", WIDE, WorkerState.BOOTING)],
    [],
    {"spare_workers": 2},
    None,
)
ROOMY = flavor("f0", 8, 128, high_memory=True)
MINIMUM_BESIDE_A_SPECIAL_WORKER = Case(
    [ROOMY, flavor("f1", 2, 4)],
    [job(needs(2, 3))],
    [worker("w0", ROOMY, WorkerState.BOOTING)],
    [],
    {"min_workers": 2},
    None,
)


@example(case=any_case(Random(2470).choice, limited=True), listed=False, came_later=0)
@example(case=any_case(Random(3448).choice, limited=True), listed=False, came_later=0)
@example(case=any_case(Random(8041).choice, limited=True), listed=False, came_later=0)
@example(case=any_case(Random(11398).choice, limited=True), listed=True, came_later=2)
@example(case=any_case(Random(11560).choice, limited=True), listed=False, came_later=2)
@example(case=any_case(Random(22800).choice, limited=True), listed=False, came_later=0)
@example(case=any_case(Random(35920).choice, limited=True), listed=False, came_later=0)
@example(case=any_case(Random(42912).choice, limited=True), listed=False, came_later=2)
@example(case=with_malleable_jobs(any_case(Random(602).choice, limited=True)), listed=False, came_later=0)
@example(case=with_malleable_jobs(any_case(Random(1068).choice, limited=True)), listed=False, came_later=0)
@example(case=MINIMUM_BESIDE_A_SPECIAL_WORKER, listed=False, came_later=0)
@example(case=SPARES_BESIDE_GANGS, listed=False, came_later=0)
@example(case=SPARES_BESIDE_A_FORECAST, listed=False, came_later=0)
@example(case=GANGS_UNDER_A_QUOTA, listed=False, came_later=0)
@example(case=GANGS_UNDER_A_LIMIT, listed=False, came_later=0)
@quickly
@given(cases() | cases().map(with_malleable_jobs), st.booleans(), st.integers(0, 3))
def test_once_its_launches_are_under_way_the_same_queue_launches_nothing_more(mode, case, listed, came_later):
    with_rules = rules(mode, **case.policy)
    # The workers for some of the jobs may be on their way already.
    bought, state = [], State()
    for skipped in sorted({came_later, 0}, reverse=True):
        planned, state = plan_and_claim(replace(case, jobs=case.jobs[skipped:]).seen(), with_rules, state)
        bought += case.launched_by(planned)

    # A new listing's counts can reveal quota that the first one's did not show.
    booting = bought if listed and case.quota_cpus is None else ()
    second = plan_for(case.seen(booting), with_rules, state=state)

    assert launches(second) == {}


@quickly
@given(cases())
def test_every_job_and_node_has_one_reason_and_no_busy_worker_goes(mode, case):
    planned = case.plan(mode)

    explained = [each for verdict in planned.jobs for each in verdict.jobs]
    assert sorted(explained) == sorted(each.id for each in case.jobs if not each.nodes)
    rows = [row.name for row in planned.nodes if row.reason is not NodeReason.PLANNED]
    assert sorted(rows) == sorted(each.name for each in case.workers)
    deleted = {name for delete in planned.actions_of(Delete) for name in delete.workers}
    assert not any(each.name in deleted for each in case.nodes if each.busy or each.drain in (None, Drain.ADMIN))
    assert not planned.actions_of(Evict)


@quickly
@given(cases(limited=False))
def test_without_limits_every_job_that_a_flavor_can_run_gets_room(mode, case):
    served = {each for verdict in case.plan(mode).jobs if verdict.reason in SERVED for each in verdict.jobs}

    for each in case.jobs:
        can_run = all(any(case.suits(of, part) for of in case.flavors) for part in each.needs)
        assert each.id in served or each.nodes or each.hold or not can_run
