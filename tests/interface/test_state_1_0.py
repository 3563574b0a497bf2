"""Every release opens, whole, what release 1.0 stored."""

import shutil
from dataclasses import replace

import pytest

from adapters.dq.state import DispatchState
from adapters.ec2.launch_progress import LaunchStore
from adapters.portal.password import read_password
from adapters.settings.loading import load_settings
from adapters.storage.heartbeat import read_heartbeat
from adapters.storage.journal import ReadOnlyJournal, RequestStore, SqliteJournal
from adapters.storage.publisher import read_published_status
from adapters.storage.status_file import StatusFile
from adapters.telemetry.samples import read_timeline
from tests.interface import state_1_0 as stored
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(stored.FOLDER, tmp_path / "copy")


@pytest.fixture
def state(folder):
    return folder / "state"


def test_a_controller_remembers_everything(state):
    logged = Logged()
    assert SqliteJournal(state, logged).load() == stored.STATE
    assert logged == []


def test_a_plan_remembers_everything_before_any_controller_has_run(state):
    assert ReadOnlyJournal(state).load() == stored.STATE


def test_a_controller_carries_on_in_the_same_journal(state):
    journal = SqliteJournal(state, Logged())
    journal.save(replace(journal.load(), paused=False))
    assert SqliteJournal(state, Logged()).load() == replace(stored.STATE, paused=False)


def test_an_open_request_is_still_open_and_an_answer_still_stands(state):
    assert SqliteJournal(state, Logged()).open_requests() == [stored.OPEN_REQUEST]
    assert RequestStore(state).answer_to(stored.ANSWER.request) == stored.ANSWER


def test_a_status_that_was_reached_is_not_taken_for_a_request(state):
    assert StatusFile(state).read() == stored.FLEET


def test_what_was_published_is_read(state):
    assert read_published_status(state) == stored.PUBLISHED
    assert read_heartbeat(state) == stored.HEARTBEAT


def test_the_samples_are_read(state):
    assert read_timeline(state, title="").samples == [stored.SAMPLE]


def test_a_launch_on_ec2_goes_on_where_it_was(state):
    assert LaunchStore(state).get("token") == stored.EC2_ORDER


def test_dq_keeps_its_drains_admissions_and_pending_starts(folder):
    assert DispatchState.load(folder / "dq-queue") == stored.DQ_STATE


def test_dq_state_is_written_with_the_same_keys(tmp_path):
    stored.DQ_STATE.save(tmp_path)
    written, released = (folder / ".fleetkeeper.json" for folder in (tmp_path, stored.FOLDER / "dq-queue"))
    assert written.read_text() == released.read_text()


def test_the_settings_and_the_password_are_read(folder, state):
    settings = load_settings(folder / "fleetkeeper.yaml")
    assert (settings.state_dir, settings.policy.mode, settings.policy.idle_timeout) == (state, "economy", 5400)
    assert read_password(settings.provider.password_file) == stored.PASSWORD


def test_the_commands_show_what_was_stored(folder):
    def shown(*words):
        return fleetkeeper(*words, "--json", "--config", folder / "fleetkeeper.yaml").json

    status, report = shown("status"), shown("report")
    assert (status["fleet_status"], status["paused"], status["spent_this_month"]) == ("STOPPED", True, 340.75)
    assert (report["start"], report["cost"], report["launched"]) == ("2026-12-25T11:00:00Z", 20.25, 3)
    assert [(kind["key"], kind["runs"]) for kind in shown("jobs", "--history")] == [("blast", 3), ("4 CPUs", 9)]


def test_the_history_shows_the_boot_and_playbook_times(folder):
    shown = fleetkeeper("jobs", "--history", "-c", folder / "fleetkeeper.yaml").words
    assert "A worker takes 3m4s to boot and 1m11s to join." in shown
