"""The recipes in docs/logs.md, on what the real controller logs in the embedded world."""

import json
import re

import anyio
import pytest

from adapters.simulation.simulation import Simulation
from adapters.simulation.virtual_time import EPOCH, elapsed, run_in_virtual_time
from adapters.simulation.workload import Site, WorkloadJob
from adapters.telemetry.logs import open_log
from adapters.telemetry.settings import LogSettings
from controller.model.resources import Resources
from controller.model.units import HOUR
from controller.runtime.controller import Controller
from tests.integration.image.tools import CHECKOUT, run
from tests.support.builders import LARGE, SMALL, rules

RECIPES = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/logs.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """Two jobs get a worker each. They spend the day's budget, so a third gets none."""
    state_dir = tmp_path_factory.mktemp("state")
    sizes = {0: Resources(4), 1800: Resources(16), 3600: Resources(1)}
    jobs = [WorkloadJob(str(n), "align", at, 600, size) for n, (at, size) in enumerate(sizes.items(), 1)]

    async def two_hours():
        with open_log(LogSettings(), state_dir=state_dir, clock=lambda: EPOCH + elapsed()) as log:
            # With its boot, its job and this, a worker lives for a quarter of an hour.
            policy = rules(budget_per_day=5, idle_timeout=90)
            controller = Controller(Simulation(Site([SMALL, LARGE]), jobs, log=log).ports, policy)
            with anyio.move_on_after(2 * HOUR):
                await controller.run()

    run_in_virtual_time(two_hours())
    run("jq", "--version")
    shown = [run("bash", "-eo", "pipefail", "-c", recipe, cwd=state_dir / "logs").stdout for recipe in RECIPES]
    return dict(zip(["life", "job", "wrong", "deleted", "cost", "boots"], shown, strict=True))


def events_in(text):
    return [json.loads(line) for line in text.splitlines()]


def test_one_name_tells_a_workers_whole_life(answers):
    life = [event.get("action", event["event"]) for event in events_in(answers["life"])]
    stages = ["worker_listed", "worker_booted", "playbook_started", "worker_ready", "delete w1", "worker_gone"]

    assert [step for step in life if step in stages] == stages
    assert {"drain w1", "worker_deleting"} <= set(life)
    assert '"w2"' not in answers["life"]


def test_a_job_leads_to_its_reason_and_its_launch(answers):
    events = events_in(answers["job"])

    assert events[0]["reason"] == "launching"
    assert [event["flavor"] for event in events if event["event"] == "launch_requested"] == ["small"]


def test_what_went_wrong_comes_with_its_detail(answers):
    rows = [line.split("\t") for line in answers["wrong"].splitlines()]

    assert [event for _, event, _, _ in rows] == ["budget_is_no_cap", *["budget_warning"] * 3, "person_needed"]
    assert all("budget" in detail for *_, detail in rows)


def test_deletes_costs_and_boots_add_up(answers):
    assert answers["deleted"].split() == ["2", "unneeded"]
    assert {row["flavor"]: row["cost"] for row in json.loads(answers["cost"])} == pytest.approx(
        {flavor.name: flavor.price / 4 for flavor in (SMALL, LARGE)}, rel=0.1
    )
    assert sorted(line.split("\t")[1] for line in answers["boots"].splitlines()) == ["w1", "w2"]
