import subprocess
import sys
import time

import pytest

from adapters.storage.publisher import FilePublisher
from controller.model.problems import Problem, Trouble
from controller.ports import Heartbeat
from tests.support.publications import publication
from tests.support.terminal import fleetkeeper


def last_pass(state, *troubles, ago=0):
    problems = tuple(Problem(trouble, "provider", "It went wrong.", "Mend it.") for trouble in troubles)
    FilePublisher(state).publish(publication(time.time() - ago, problems=problems))


def test_a_controller_that_completes_its_passes_is_healthy(state):
    last_pass(state)
    outcome = fleetkeeper("health", "--strict")
    assert (outcome.status, outcome.out) == (0, "Healthy.\n")


def test_no_controller_is_not_healthy(state):
    outcome = fleetkeeper("health", "--json")
    verdicts = dict.fromkeys(("healthy", "can_run_jobs", "needs_a_person", "paused"), False)
    assert (outcome.status, outcome.json) == (1, {**verdicts, "heartbeat_age_seconds": None, "problems": []})


def test_a_silent_controller_is_not_healthy(state):
    last_pass(state, ago=90)
    outcome = fleetkeeper("health")
    assert outcome.status == 1
    assert "Restart it" in outcome.out


@pytest.mark.parametrize(("trouble", "strictly"), [(Trouble.LOCKED_OUT, 1), (Trouble.UNAVAILABLE, 0)])
def test_what_needs_a_person_is_printed_and_fails_only_the_strict_check(state, trouble, strictly):
    last_pass(state, trouble)
    outcome = fleetkeeper("health")
    assert (outcome.status, fleetkeeper("health", "--strict").status) == (0, strictly)
    assert f"{trouble}: It went wrong. Mend it." in outcome.out


@pytest.mark.parametrize("has_published", [False, True])
def test_a_pass_that_does_not_end_is_not_healthy(state, has_published):
    publisher = FilePublisher(state)
    if has_published:
        publisher.publish(publication(time.time() - 600))
    publisher.beat(Heartbeat(time.time(), None, None, (Problem(Trouble.BUG, "pass", "It does not end."),)))
    outcome = fleetkeeper("health")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (1, "bug: It does not end.")


def test_health_loads_neither_the_controller_nor_an_adapters_libraries(state):
    last_pass(state)
    script = "import sys\nfrom adapters.cli.main import main\ntry: main(['health'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    slow = {"anyio", "httpx", "rich", "sqlite3", "structlog", "pydantic_settings", "controller.policy"}
    assert slow.isdisjoint(loaded)
