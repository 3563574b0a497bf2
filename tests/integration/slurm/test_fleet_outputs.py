"""Outputs that take nothing, with real daemons."""

import json
import subprocess

from adapters.telemetry.logs import LOG_FILE
from tests.support.fleet import COMMAND, fleet_on_rig
from tests.support.pipes import full_pipe


def test_with_standard_error_full_a_job_gets_its_worker_and_sigterm_ends_the_controller():
    with fleet_on_rig() as fleet, full_pipe() as (_, pipe):
        job = fleet.submit()
        environment = [f"FLEETKEEPER_CONFIG={fleet.write_settings()}", f"TMPDIR={fleet.home}/tmp"]
        streams = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe}
        fleet.controller = fleet.rig.spawn("env", *environment, COMMAND, "run", **streams)
        fleet.wait_until_done(job)
        fleet.wait_until_empty()
        fleet.wait_for(lambda: "Writing to standard error hangs." in fleet.command("status", "--json"), "the problem")
        assert fleet.end() == 0

        *events, loss = map(json.loads, (fleet.state_dir / LOG_FILE).read_text().splitlines())
        assert events[-1]["event"] == "controller_stopped"
        assert "task_crashed" not in {event["event"] for event in events}
        assert loss["detail"] == f"Writing to standard error hangs. Dropped {len(events)} events in all."
