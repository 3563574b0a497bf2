"""A state folder that release 1.0 left in the middle of its work gives the plan that release 1.0 makes of it.

`state-1.0-interrupted/write.py` describes the cases and their files.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from adapters.simulation.virtual_time import run_in_virtual_time
from adapters.storage.journal import ReadOnlyJournal, RequestStore, SqliteJournal
from adapters.storage.status_file import StatusFile
from controller.model.actions import Configure, Launch
from controller.model.cloud import CloudView, Flavor, Quota, Worker, WorkerState
from controller.model.cluster import ClusterView, Drain, Hold, Job, Node, NodeState, Queue
from controller.model.requests import Request, RequestKind
from controller.model.resources import Needs, Resources
from controller.ports import Pool, Ports
from controller.runtime.controller import Controller, plan_once
from tests.support.builders import rules

FOLDER = Path(__file__).with_name("state-1.0-interrupted")
CASES = ("launch", "launch-unknown", "delete-claimed", "delete-failed", "stop", "stop-then-start", "pause", "playbook")
# Each sentence of release 1.0 that has other words now, with those words.
REWORDED = {
    "gets no worker until `fleetkeeper unpause`": "gets no new worker: the controller is paused",
    "It stays until `fleetkeeper unpause`": "It stays: the controller is paused",
    "waits for `fleetkeeper start`: the fleet is": "waits for the fleet to be started: it is",
    "15m, it gets a worker in any case": "`policy.max_wait` (15m), it gets a worker if the limits allow one",
    "It runs 1 job, and has room for 1 waiting job": "It runs 1 job. As jobs end, it should take 1 further job",
    # In these cases, the launch of each small worker has had no reply.
    "has room on a small worker that is on its way": (
        "is to get a small worker, but the cloud has not confirmed its order"
    ),
}


class StillScheduler:
    def __init__(self, world):
        self._world = world

    async def observe(self):
        jobs = tuple(
            Job(
                job["id"],
                (Needs(Resources(*job["size"])),),
                name=job["name"],
                submitted_at=job["submitted_at"],
                started_at=job["started_at"],
                hold=job["hold"] and Hold(job["hold"]),
                nodes=tuple(job["nodes"]),
            )
            for job in self._world["jobs"]
        )
        nodes = tuple(
            Node(
                node["name"],
                Resources(*node["size"]),
                used=Resources(*node["used"]),
                busy=node["busy"],
                state=NodeState(node["state"]),
                drain=node["drain"] and Drain(node["drain"]),
            )
            for node in self._world["nodes"]
        )
        return ClusterView(jobs, nodes, tuple(Queue(**queue) for queue in self._world["queues"]))

    async def history(self, since):
        return ()

    async def completed(self, jobs):
        return ()


class StillCloud:
    def __init__(self, world):
        self._world = world
        self.repeats_launches = world["repeats_launches"]

    async def observe(self):
        workers = tuple(Worker(**each | {"state": WorkerState(each["state"])}) for each in self._world["workers"])
        flavors = tuple(Flavor(**each | {"size": Resources(*each["size"])}) for each in self._world["flavors"])
        return CloudView(workers, flavors, revision=self._world["revision"], quota=Quota.implied_by(flavors))


class Case:
    """A copy of one state folder, in a world that can be read but not changed, and whose clock stands still."""

    def __init__(self, name, tmp_path):
        self.state = shutil.copytree(FOLDER / name / "state", tmp_path / "state")
        self.world = json.loads((FOLDER / name / "world.json").read_text())
        expected = (FOLDER / name / "expected.json").read_text()
        for old, new in REWORDED.items():
            expected = expected.replace(old, new)
        self.expected = json.loads(expected)
        self.rules = rules(**self.world["policy"], fleet=self.world["fleet"])
        self.events = []

    def log(self, event, /, **fields):
        self.events.append(event)

    def read_only(self):
        return ReadOnlyJournal(self.state)

    def writable(self):
        return SqliteJournal(self.state, self.log)

    def ports(self, journal):
        return Ports(
            scheduler=StillScheduler(self.world),
            # There is a playbook, but no test gets as far as running it.
            pools=[Pool(provider=StillCloud(self.world), inventory=object(), configurator=object())],
            status=StatusFile(self.state),
            journal=journal,
            log=self.log,
            clock=lambda: self.world["clock"],
            uptime=lambda: ("a later boot", 0),
            random=lambda: 0.5,
        )

    def plan(self, journal):
        plan = run_in_virtual_time(plan_once(self.ports(journal), self.rules)).plan
        if plan.timed_problems:
            # Release 1.0 did not time its problems, and so had one reason less for an early pass.
            assert fields(plan, "next_deadline")["next_deadline"] <= self.expected["plan"]["next_deadline"]
            plan = replace(plan, next_deadline=self.expected["plan"]["next_deadline"])
        # Release 1.0 gave prices without their unit.
        problems = (replace(each, detail=each.detail.replace(" credits ", " ")) for each in plan.problems)
        plan = replace(plan, problems=tuple(problems))
        return {
            "actions": [str(action) for action in plan.actions],
            "repeated_tokens": [launch.token for launch in plan.actions_of(Launch) if launch.token],
            "playbook_hosts": [host for run in plan.actions_of(Configure) for host in sorted(run.hosts)],
            "jobs": {job: fields(verdict, "reason", "detail") for verdict in plan.jobs for job in verdict.jobs},
            "nodes": [fields(row, "name", "reason", "detail", "phase", "until") for row in plan.nodes],
            "problems": [fields(problem, "trouble", "subject", "detail") for problem in plan.problems],
            **fields(plan, "fleet_status", "next_status", "next_deadline", "cost_per_hour", "budget_left"),
        }

    def files(self):
        return {path.name: path.read_bytes() for path in self.state.iterdir()}


def fields(value, *names):
    """As JSON gives them back, with moments and money to three decimals."""
    found = json.loads(json.dumps({name: getattr(value, name) for name in names}))
    return {name: round(field, 3) if isinstance(field, float) else field for name, field in found.items()}


def open_requests(journal):
    return [{"ask": request.kind, **fields(request, "id", "workers")} for request in journal.open_requests()]


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    return Case(request.param, tmp_path)


def test_a_plan_is_that_of_release_1_0_and_leaves_the_folder_as_it_is(case):
    before = case.files()
    assert case.plan(case.read_only()) == case.expected["plan"]
    assert open_requests(case.read_only()) == case.expected["open_requests"]
    assert case.files() == before


def test_a_controller_plans_as_release_1_0_does_each_time_it_opens_the_folder(case):
    for _ in range(2):
        journal = case.writable()
        assert case.plan(journal) == case.expected["plan"]
        assert open_requests(journal) == case.expected["open_requests"]
        # The first write migrates the journal.
        journal.save(journal.load())
        journal.flush()
    assert case.plan(case.read_only()) == case.expected["plan"]
    assert case.events == []


def test_without_its_journal_a_folder_gives_another_plan_for_the_workers(case):
    (case.state / "journal.sqlite").unlink()
    assert case.plan(case.read_only())["nodes"] != case.expected["plan"]["nodes"]


def test_after_a_pause_a_removal_still_waits_and_the_timers_go_on_where_they_were(tmp_path):
    case = Case("pause", tmp_path)

    async def run_and_unpause():
        ports = case.ports(case.writable())
        with anyio.move_on_after(5):
            await Controller(ports, case.rules).run()
        RequestStore(case.state).submit(Request("unpause", RequestKind.UNPAUSE))
        with anyio.fail_after(5):
            await Controller(ports, case.rules, only_request="unpause").run()

    run_in_virtual_time(run_and_unpause())
    assert open_requests(case.read_only()) == case.expected["open_requests"]
    assert case.plan(case.read_only()) == case.expected["plan_after_unpause"]
