"""`health`, `status` and `start --wait` call a fleet well only if it can run jobs."""

import itertools
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from adapters.cli import requests
from adapters.storage.publisher import FilePublisher
from adapters.storage.status_file import StatusFile
from controller.model.problems import Problem, Trouble
from controller.model.status import FleetState, FleetStatus
from tests.support.publications import before_the_first_read, publication
from tests.support.terminal import fleetkeeper

OUTAGE = Problem(Trouble.UNAVAILABLE, "scheduler", "slurmctld is down.", "Start it.", blocks_jobs=True)
CLOSED = Problem(Trouble.QUEUES_CLOSED, "scheduler", "Every partition is down.", "Open one.", blocks_jobs=True)
PROTECTED = Problem(Trouble.PROTECTED, "fleet", "Nothing is launched.", blocks_jobs=True)
IDLE = Problem(Trouble.IDLE_COST, "w1", "w1 runs nothing.")


def having(*problems, status=FleetStatus.RUNNING):
    return lambda at: publication(at, problems=problems, fleet_status=status)


def paused(at):
    well = publication(at)
    return replace(well, state=replace(well.state, paused=True))


def reach(state, status):
    file = StatusFile(state)
    file.request(lambda _: FleetState(status))


@contextmanager
def passes(state, *kinds):
    """Publishes 20 passes of each kind, and goes on with the last. The status file follows them."""
    publisher, done = FilePublisher(state), threading.Event()

    def publish():
        for kind in itertools.chain((kind for kind in kinds for _ in range(20)), itertools.repeat(kinds[-1])):
            publisher.publish(each := kind(time.time()))
            if each.plan.fleet_status is FleetStatus.RUNNING and StatusFile(state).read() != FleetState():
                reach(state, FleetStatus.RUNNING)
            if done.wait(0.01):
                return

    publisher.publish(first := kinds[0](time.time()))
    reach(state, first.plan.fleet_status)
    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    ("kind", "verdict", "strictly", "can_run_jobs"),
    [
        (having(IDLE), "Healthy.", 0, True),
        (having(replace(IDLE, lasting=True)), "but needs a person.", 1, True),
        (having(OUTAGE), "but new jobs may not run.", 0, False),
        (having(replace(OUTAGE, lasting=True)), "but needs a person, and new jobs may not run.", 1, False),
        (paused, "but is paused until `fleetkeeper unpause`.", 0, False),
        (having(status=FleetStatus.STOPPED), "but the fleet is STOPPED.", 0, False),
        (before_the_first_read, "but has yet to read the scheduler or the cloud.", 0, False),
    ],
)
def test_health_says_what_keeps_jobs_from_running(state, kind, verdict, strictly, can_run_jobs):
    FilePublisher(state).publish(kind(time.time()))
    outcome = fleetkeeper("health")
    assert outcome.out.splitlines()[0].endswith(verdict)
    assert (outcome.status, fleetkeeper("health", "--strict").status) == (0, strictly)
    assert [fleetkeeper(command, "--json").json["can_run_jobs"] for command in ("health", "status")] == [
        can_run_jobs
    ] * 2


@pytest.mark.parametrize(
    ("problem", "fleet"),
    [
        (IDLE, "RUNNING"),
        (replace(IDLE, lasting=True), "RUNNING, but it needs you"),
        (OUTAGE, "RUNNING, but new jobs may not run"),
    ],
)
def test_status_qualifies_a_fleet_that_is_running_in_name_only(state, problem, fleet):
    FilePublisher(state).publish(having(problem)(time.time()))
    assert fleetkeeper("status").words.startswith(f"Fleet {fleet} Controller")
    (shown,) = fleetkeeper("status", "--json").json["problems"]
    assert (shown["lasting"], shown["blocks_jobs"]) == (problem.lasting, problem.blocks_jobs)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (having(CLOSED), "Every partition is down."),
        (having(replace(OUTAGE, lasting=True)), "slurmctld is down."),
        (having(replace(OUTAGE, lasting=True), status=FleetStatus.STARTING), "slurmctld is down."),
        (paused, "is paused, so no job"),
    ],
)
def test_a_start_fails_on_what_will_not_pass(state, kind, cause):
    with passes(state, kind):
        outcome = fleetkeeper("start", "--wait", "--timeout", "20")
    assert (outcome.status, "RUNNING" in outcome.out, cause in outcome.err) == (1, False, True)
    assert "The request stands" not in outcome.err


@pytest.mark.parametrize(
    "kind", [having(OUTAGE), before_the_first_read, having(PROTECTED, status=FleetStatus.STARTING)]
)
def test_a_start_waits_for_what_may_pass(state, kind):
    with passes(state, kind):
        outcome = fleetkeeper("start", "--wait", "--timeout", "0.3")
    assert (outcome.status, "The request stands" in outcome.err) == (1, True)
    with passes(state, kind, having(replace(IDLE, lasting=True))):
        outcome = fleetkeeper("start", "--wait", "--timeout", "20")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "The fleet is RUNNING.")


def test_the_files_of_a_controller_that_was_just_killed_prove_no_start(state):
    with passes(state, having()):
        pass
    outcome = fleetkeeper("start", "--wait", "--timeout", "0.1")
    assert (outcome.status, outcome.out, "not been heard of" in outcome.err) == (1, "", True)


def test_without_a_controller_running_is_no_success_but_stopped_is_the_last_known_truth(state, monkeypatch):
    monkeypatch.setattr(requests, "RESTART_SECONDS", 0)
    reach(state, FleetStatus.RUNNING)
    outcome = fleetkeeper("start", "--wait")
    assert (outcome.status, outcome.out, "No controller" in outcome.err) == (1, "", True)
    reach(state, FleetStatus.STOPPED)
    outcome = fleetkeeper("stop", "--wait")
    assert (outcome.status, "the last that is known" in outcome.err) == (0, True)


def test_a_start_is_requested_of_a_running_fleet_only_if_one_of_its_flavors_is_protected(state):
    one_flavor = Problem(Trouble.PROTECTED, "gpu", "No gpu is launched.")
    reach(state, FleetStatus.RUNNING)
    statuses = []

    for problem in IDLE, one_flavor:
        FilePublisher(state).publish(having(problem)(time.time()))
        fleetkeeper("start")
        statuses.append(StatusFile(state).read().status)

    assert statuses == [FleetStatus.RUNNING, FleetStatus.START_REQUESTED]
