"""`stop` and `pause` with their reasons, and what `stop --now` does before it ends jobs."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.terminal import fleetkeeper


@pytest.fixture(autouse=True)
def behind_sudo(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ada")


def test_status_shows_at_once_who_stopped_the_fleet_and_why(site):
    fleetkeeper("stop", "--reason", " new\nkernel \x1b[2J")

    shown = fleetkeeper("status", "--json").json

    assert (shown["stopped_by"], shown["stop_reason"]) == ("ada", "new kernel \\x1b[2J")
    assert "STOP_REQUESTED (by ada: new kernel" in fleetkeeper("status").words
    fleetkeeper("start")
    assert fleetkeeper("status", "--json").json["stopped_by"] is None


def test_why_tells_of_a_stop_and_of_a_pause_with_their_reasons(site):
    with site.controller():
        fleetkeeper("pause", "--for", "2h", "--reason", "Slurm upgrade")
        site.submit("7")
        site.until(lambda: fleetkeeper("why", "7").status == 0)
        paused, status = fleetkeeper("why", "7"), fleetkeeper("status", "--json").json
        fleetkeeper("unpause")
        fleetkeeper("stop", "--wait", "--reason", "holidays")
        site.until(lambda: "(by ada: holidays)" in fleetkeeper("why", "7").out)

    assert "paused until 20" in paused.out and "(by ada: Slurm upgrade)" in paused.out
    assert "`fleetkeeper unpause`" in paused.out
    assert (status["paused_by"], status["pause_reason"], bool(status["paused_until"])) == ("ada", "Slurm upgrade", True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["stop", "--reason", "x" * 201], "200 characters"), (["pause", "--for", "0"], "no length")],
)
def test_a_request_that_makes_no_sense_changes_nothing(site, arguments, cause):
    done = fleetkeeper(*arguments)

    assert (done.status, cause in done.err, site.state.exists()) == (2, True, False)


@pytest.mark.parametrize("how", [{"piped": b""}, {"typed": ""}])
def test_stop_now_lists_the_jobs_and_does_not_wait_in_a_script_or_with_yes(site, how):
    worker = site.worker(running="41")

    done = fleetkeeper("stop", "--now", *["--yes"] * ("typed" in how), **how)

    assert f"{worker}: 41" in done.err and "Ctrl-C" not in done.err
    assert json.loads((site.state / "fleet-status.json").read_text())["immediate"]


def test_stop_now_goes_ahead_if_the_jobs_cannot_be_listed(site, settings_file, tmp_path):
    settings_file(provider=site.portal.settings(tmp_path / "cluster_pw.json") | {"url": "http://127.0.0.1:1"})

    done = fleetkeeper("stop", "--now")

    assert (done.status, "cannot be listed" in done.err, done.out) == (0, True, "The fleet is STOP_REQUESTED.\n")


@pytest.mark.parametrize(("ctrl_c", "status"), [(True, "RUNNING"), (False, "STOP")])
def test_on_a_terminal_ctrl_c_calls_stop_now_off_and_silence_does_not(site, ctrl_c, status):
    site.worker(running="41")
    command = [sys.executable, "-c", "from adapters.cli.main import main; main()", "stop", "--now"]
    keyboard, terminal = pty.openpty()
    with site.controller(), subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE, text=True) as process:
        assert "Going on in 5 s" in next(line for line in process.stderr if "Ctrl-C" in line)
        if ctrl_c:
            process.send_signal(signal.SIGINT)

        assert process.wait(30) == ctrl_c
        assert fleetkeeper("status", "--json").json["fleet_status"].startswith(status)
    os.close(keyboard), os.close(terminal)
