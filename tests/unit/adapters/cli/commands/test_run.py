"""The service as a process, on a dq folder with no hosts yet."""

import json
import select
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from adapters.storage.heartbeat import read_heartbeat
from adapters.storage.journal import SqliteJournal
from tests.support.dq.folder import DqFolder
from tests.support.portal.server import Held
from tests.support.publications import Logged
from tests.support.rig import wait_for
from tests.support.state_folder import MISHAPS, lock_of_release_1_0
from tests.support.terminal import fleetkeeper


@pytest.fixture
def queue(tmp_path, portal, settings_file):
    queue = DqFolder(tmp_path / "dq")
    scheduler = {"kind": "dq", "folder": "dq", "host_prefix": "deep", "new_hosts": "1", "ssh_config": "ssh.conf"}
    (tmp_path / "ssh.conf").write_text("ProxyCommand false\n")
    settings_file(scheduler=scheduler, provider=portal.settings(tmp_path / "cluster_pw.json"))
    return queue


@contextmanager
def service(*arguments, prelude=""):
    command = [sys.executable, "-c", f"{prelude}\nfrom adapters.cli.main import main; main()", "run", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def await_event(process, name):
    return next(entry for entry in map(json.loads, process.stderr) if entry["event"] == name)


def test_the_service_is_alone_on_its_folder_and_on_sigterm_saves_the_password_in_flight(queue, portal, tmp_path):
    portal.fail(held := Held(), "scale-up")
    queue.submit()
    with service() as process:
        assert held.served.wait(60)
        second = fleetkeeper("run")
        assert second.status == 1
        assert f"process {process.pid}" in second.err
        assert fleetkeeper("health").status == 0
        for impatient in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            process.send_signal(impatient)
        held.release.set()
        await_event(process, "controller_stopped")
        assert (process.wait(20), process.stdout.read()) == (0, "")
    assert json.loads((tmp_path / "cluster_pw.json").read_text())["password"] == portal.passwords[1]
    assert len(portal.cloud.listed()) == 1
    assert fleetkeeper("health").status == 1
    assert "launch_requested" in (tmp_path / "state/logs/fleetkeeper.jsonl").read_text()


ENDLESS_PLANNING = """
import threading

def hang(frame, event, _):
    if frame.f_code.co_name == "plan" and frame.f_locals["snapshot"].cluster.view.jobs:
        print("planning", flush=True)
        threading.Event().wait()

threading.settrace(hang)
"""


def test_during_a_pass_that_never_ends_the_heartbeat_goes_on_and_sigterm_ends_the_service(queue, portal, tmp_path):
    queue.submit()
    with service(prelude=ENDLESS_PLANNING) as process:
        assert select.select([process.stdout], [], [], 60)[0] and process.stdout.readline() == "planning\n"
        hung_at = time.time()
        wait_for(lambda: (beat := read_heartbeat(tmp_path / "state")) and beat.at > hung_at, "a heartbeat")
        assert fleetkeeper("health").status == 0

        process.terminate()

        assert process.wait(20) == 0
        await_event(process, "controller_stopped")
    assert portal.cloud.launched == []


def test_a_dry_run_logs_its_plan_and_writes_nothing(queue, portal, tmp_path):
    queue.submit()
    before = set(tmp_path.rglob("*"))
    with service("--dry-run") as process:
        while not await_event(process, "planned")["actions"]:
            pass
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
    assert (set(tmp_path.rglob("*")), portal.cloud.launched) == (before, [])


def test_a_journal_from_a_newer_release_ends_the_start(site):
    site.state.mkdir()
    SqliteJournal(site.state, Logged()).load()
    with closing(sqlite3.connect(site.state / "journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 99")
    outcome = fleetkeeper("run")
    assert (outcome.status, site.portal.calls) == (1, [])
    assert "newer release" in outcome.err


def test_a_missing_extra_says_how_to_install_it(settings_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    ec2 = {"cluster_id": "c", "region": "eu-central-1", "launch_template": "ours", "instance_types": {"m6i.large": 1}}
    settings_file(provider={"kind": "ec2", "endpoint_url": "http://127.0.0.1:1", **ec2})
    outcome = fleetkeeper("run")
    assert outcome.status == 2
    assert "ec2" in outcome.err.splitlines()[-1]


def test_a_service_whose_lock_another_has_taken_saves_the_password_in_flight_and_ends(queue, portal, tmp_path):
    portal.fail(held := Held(), "scale-up")
    queue.submit()
    with service() as process:
        assert held.served.wait(60)
        with lock_of_release_1_0(tmp_path / "elsewhere"):
            (tmp_path / "elsewhere/controller.lock").replace(tmp_path / "state/controller.lock")
            queue.submit()
            held.release.set()
            errors = process.communicate(timeout=60)[1]
    assert (process.returncode, len(portal.cloud.launched)) == (1, 1)
    assert "another controller has taken it (release 1.0)" in errors.splitlines()[-2]
    assert json.loads((tmp_path / "cluster_pw.json").read_text())["password"] == portal.passwords[1]


def test_after_the_folder_is_deleted_a_command_still_leaves_the_work_to_the_service(queue, tmp_path):
    with service() as process:
        await_event(process, "controller_started")
        MISHAPS["folder deleted"](tmp_path / "state")
        outcome = fleetkeeper("pause", "--timeout", "30")
        assert (outcome.out, "does the work itself" in outcome.err, process.poll()) == ("Paused.\n", False, None)
