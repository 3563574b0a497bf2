import json
import threading

from adapters.cli import requests
from tests.support.portal.server import Held
from tests.support.terminal import fleetkeeper


def status_file(state):
    fields = json.loads((state / "fleet-status.json").read_text())
    return fields["status"], fields.get("immediate", False)


def test_stop_and_start_only_write_the_request(site):
    site.worker()
    outcome = fleetkeeper("stop")
    assert (outcome.status, status_file(site.state)) == (0, ("STOP_REQUESTED", False))
    assert "No controller is running" in outcome.err
    fleetkeeper("start")
    assert (status_file(site.state), site.portal.calls) == (("START_REQUESTED", False), [])
    fleetkeeper("stop", "--now")
    assert status_file(site.state) == ("STOP_REQUESTED", True)
    assert (len(site.cloud.listed()), site.scheduler.open) == (1, True)


def test_with_wait_they_return_when_the_fleet_has_arrived(site):
    site.worker(running="1")
    with site.controller():
        assert fleetkeeper("stop", "--now", "--wait", "--timeout", "20").out.endswith("The fleet is STOPPED.\n")
        assert (site.cloud.listed(), site.scheduler.evicted, site.scheduler.open) == ([], ["1"], False)
        assert fleetkeeper("start", "--wait", "--timeout", "20").out.endswith("The fleet is RUNNING.\n")
        assert site.scheduler.open


def test_a_stop_that_waits_for_a_job_says_so_and_stands_after_the_timeout(site, monkeypatch):
    monkeypatch.setattr(requests, "QUIET_SECONDS", 0)
    site.worker(running="41")
    with site.controller():
        (site.state / "fleet-status.json").write_text("stopped")
        site.until(lambda: fleetkeeper("health", "--json").json["problems"])
        outcome = fleetkeeper("stop", "--wait", "--timeout", "0.1s")
    assert outcome.status == 1
    assert "41" in outcome.err
    assert "The request stands" in outcome.err
    assert (len(site.cloud.listed()), status_file(site.state)) == (1, ("STOPPING", False))


def test_a_wait_fails_when_the_opposite_is_requested(site):
    file = site.state / "fleet-status.json"

    def overrule():
        site.until(lambda: file.exists() and file.read_text())
        file.write_text("running")

    other_operator = threading.Thread(target=overrule)
    other_operator.start()
    outcome = fleetkeeper("stop", "--wait", "--timeout", "20")
    other_operator.join()
    assert outcome.status == 1
    assert "it has become START_REQUESTED" in outcome.err


def test_a_wait_gives_up_when_no_controller_comes(state, monkeypatch):
    monkeypatch.setattr(requests, "RESTART_SECONDS", 0)
    outcome = fleetkeeper("stop", "--wait")
    assert outcome.status == 1
    assert "No controller has taken up the request" in outcome.err


def test_a_pause_without_a_controller_holds_for_the_next_one(site):
    site.submit("7")
    assert fleetkeeper("pause").out == "Paused.\n"
    assert fleetkeeper("status", "--json").json["paused"]
    with site.controller():
        assert fleetkeeper("why", "7", "--json").json["reason"] == "paused"
        assert "paused" in fleetkeeper("stop").err
        fleetkeeper("start")
        assert site.cloud.launched == []
        assert fleetkeeper("unpause", "--timeout", "20").status == 0
        site.until(lambda: site.cloud.launched)


def test_only_pause_with_wait_waits_for_a_scaling_call(site):
    site.portal.fail(held := Held(), "scale-up")
    site.submit("7")
    with site.controller():
        site.until(held.served.is_set)
        assert fleetkeeper("pause", "--timeout", "20").out == "Paused. Still under way: launch 1 x small.\n"
        assert fleetkeeper("pause", "--wait", "--timeout", "0.2").status == 1
        held.release.set()
        assert fleetkeeper("pause", "--wait", "--timeout", "20").out == "Paused.\n"
