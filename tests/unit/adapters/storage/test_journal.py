import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from adapters.storage import journal as journal_module
from adapters.storage.journal import ReadOnlyJournal, RequestStore, SqliteJournal
from controller.model.errors import CannotWrite, Misconfigured, Unavailable
from controller.model.phase import Phase
from controller.model.requests import Answer, Request, RequestKind
from controller.model.resources import Resources
from controller.state.history import History
from controller.state.records import (
    State,
)
from tests.interface import state_1_0
from tests.support.publications import NOON, Logged, disk_full_at

BUSY_DAY = replace(state_1_0.STATE, at=NOON, paused=False)


@pytest.fixture
def logged():
    return Logged()


@pytest.fixture
def journal(tmp_path, logged):
    journal = SqliteJournal(tmp_path, logged)
    journal.load()
    journal.save(BUSY_DAY)
    return journal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.sqlite"


def after_a_restart(folder, log=None):
    return SqliteJournal(folder, Logged() if log is None else log).load()


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def seconds_later(state, seconds):
    spent = replace(state.spending, today=state.spending.today + seconds)
    return replace(state, at=state.at + seconds, spending=spent)


def test_a_new_folder_remembers_nothing(tmp_path):
    assert after_a_restart(tmp_path) == State()


def test_the_state_survives_a_restart(journal, tmp_path):
    state = after_a_restart(tmp_path)
    assert state == BUSY_DAY
    assert state.workers["w1"].phase is Phase.DRAINING
    assert isinstance(state.pools["default"].flavors["große"].size, Resources)


def test_passes_in_which_only_time_went_by_write_nothing_for_a_minute(journal, path, tmp_path):
    before = path.read_bytes()
    for second in range(60):
        journal.save(seconds_later(BUSY_DAY, second))
    assert path.read_bytes() == before
    journal.save(seconds_later(BUSY_DAY, 60))
    assert after_a_restart(tmp_path) == seconds_later(BUSY_DAY, 60)


@pytest.mark.parametrize(
    "change", [{"paused": True}, {"spending": replace(BUSY_DAY.spending, per_hour=9)}, {"at": NOON - 3600}], ids=str
)
def test_any_other_change_is_written_at_once_with_the_time_and_the_totals(journal, tmp_path, change):
    changed = replace(seconds_later(BUSY_DAY, 5), **change)
    journal.save(changed)
    assert after_a_restart(tmp_path) == changed


def test_a_clean_end_writes_the_totals_that_lagged(journal, tmp_path):
    journal.save(seconds_later(BUSY_DAY, 5))
    journal.flush()
    assert after_a_restart(tmp_path) == seconds_later(BUSY_DAY, 5)


def test_a_field_that_did_not_change_is_not_written(journal, path):
    sql(path, "UPDATE state SET value = '{}' WHERE field = 'history'")
    journal.save(replace(BUSY_DAY, paused=True))
    assert sql(path, "SELECT value FROM state WHERE field = 'history'") == [("{}",)]


def test_fields_that_another_release_added_or_lacked_do_no_harm(journal, path, tmp_path):
    sql(path, "UPDATE state SET field = 'yet_to_come' WHERE field = 'history'")
    assert after_a_restart(tmp_path) == replace(BUSY_DAY, history=History())


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 100),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "scrambled page": lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * (path.stat().st_size - 4096)),
    "lost table": lambda path: sql(path, "DROP TABLE state"),
    "wrong value": lambda path: sql(path, "UPDATE state SET value = '7' WHERE field = 'pools'"),
    "not UTF-8": lambda path: sql(path, "UPDATE state SET value = CAST(x'ff' AS TEXT)"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_is_set_aside_and_logged(journal, path, tmp_path, logged, damage):
    DAMAGE[damage](path)
    evidence = path.read_bytes()
    assert after_a_restart(tmp_path, logged) == State()
    (aside,) = tmp_path.glob("*.damaged-*")
    assert aside.read_bytes() == evidence
    assert [(entry["event"], entry["path"]) for entry in logged] == [("journal_set_aside", str(aside))]


@pytest.mark.parametrize("mishap", [DAMAGE["garbage"], lambda path: path.unlink()], ids=["damaged", "deleted"])
def test_a_journal_that_is_lost_under_the_controller_is_written_again_in_full(journal, path, tmp_path, mishap):
    mishap(path)
    assert journal.open_requests() == []
    assert after_a_restart(tmp_path) == BUSY_DAY


@pytest.mark.parametrize("change", [{}, {"paused": True}], ids=["only time passes", "one field changes"])
def test_a_journal_that_is_restored_under_the_controller_is_written_again_in_full(journal, path, tmp_path, change):
    copy, later = path.read_bytes(), replace(seconds_later(BUSY_DAY, 1), history=History())
    journal.save(later)
    path.write_bytes(copy)
    journal.save(latest := replace(seconds_later(later, 1), **change))
    assert after_a_restart(tmp_path) == latest


def test_a_restored_journal_does_not_reopen_a_request_that_was_carried_out(journal, path, tmp_path):
    RequestStore(tmp_path).submit(Request("1", RequestKind.ADD, count=3))
    copy = path.read_bytes()
    journal.answer(Answer("1", True, "Added."))
    path.write_bytes(copy)
    assert (journal.open_requests(), RequestStore(tmp_path).unanswered()) == ([], [])


def test_after_a_failed_write_no_save_passes_for_done_until_one_is(journal):
    with disk_full_at(0):
        for state in (replace(BUSY_DAY, paused=True), seconds_later(BUSY_DAY, 1)):
            with pytest.raises(CannotWrite):
                journal.save(state)


def test_a_write_that_was_killed_halfway_is_rolled_back(journal, path, tmp_path, logged):
    killed = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1');"
        "db.execute('UPDATE state SET value = zeroblob(100000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed, path], check=True)
    assert (tmp_path / "journal.sqlite-journal").exists()
    assert after_a_restart(tmp_path, logged) == BUSY_DAY
    assert logged == []


@pytest.mark.parametrize("load", [after_a_restart, lambda folder: ReadOnlyJournal(folder).load()], ids=["run", "plan"])
def test_a_journal_from_a_newer_release_is_refused_and_left_alone(journal, path, tmp_path, load):
    sql(path, "PRAGMA user_version = 3")
    before = path.read_bytes()
    with pytest.raises(Misconfigured, match="newer release"):
        load(tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_change_that_a_full_disk_refused_is_written_once_there_is_room(journal, tmp_path, logged):
    paused = replace(BUSY_DAY, paused=True)
    with disk_full_at(0), pytest.raises(CannotWrite, match=r"journal\.sqlite"):
        journal.save(paused)
    journal.save(paused)
    assert after_a_restart(tmp_path) == paused
    assert logged == []


def test_a_request_is_open_until_its_first_answer(journal, tmp_path):
    commands = RequestStore(tmp_path)
    add, keep = (
        Request("b", RequestKind.ADD, flavor="large", count=2),
        Request("a", RequestKind.KEEP, ("w1",), duration=60),
    )
    for request in (add, keep, add):
        commands.submit(request)
    assert journal.open_requests() == [add, keep]
    assert commands.answer_to("b") is None
    journal.answer(Answer("b", True, "Added."))
    journal.answer(Answer("b", False, "Too late."))
    assert journal.open_requests() == [keep]
    assert commands.answer_to("b") == Answer("b", True, "Added.")


def test_old_answers_make_room_but_an_open_request_never_does(journal, path, tmp_path, monkeypatch):
    monkeypatch.setattr(journal_module, "KEPT_ANSWERS", 3)
    commands = RequestStore(tmp_path)
    commands.submit(Request("slow", RequestKind.REMOVE, ("w1",)))
    for number in "12345":
        commands.submit(Request(number, RequestKind.PAUSE))
        journal.answer(Answer(number, True, "Paused."))
    journal.answer(Answer("slow", True, "Removed."))
    assert sql(path, "SELECT id FROM requests ORDER BY number") == [("slow",), ("4",), ("5",)]
    assert not commands.answer_to("1").ok


def test_requests_cannot_pile_up_without_end(journal, tmp_path, monkeypatch):
    monkeypatch.setattr(journal_module, "MAX_OPEN_REQUESTS", 1)
    RequestStore(tmp_path).submit(Request("1", RequestKind.PAUSE))
    with pytest.raises(Unavailable, match="no answer yet"):
        RequestStore(tmp_path).submit(Request("2", RequestKind.PAUSE))


def test_a_reader_beside_the_controller_sees_its_state_and_changes_nothing(journal, path, tmp_path):
    RequestStore(tmp_path).submit(Request("1", RequestKind.PAUSE))
    before = path.read_bytes()
    reader = ReadOnlyJournal(tmp_path)
    assert reader.load() == BUSY_DAY
    assert reader.open_requests() == [Request("1", RequestKind.PAUSE)]
    reader.save(State())
    reader.answer(Answer("1", True, "Paused."))
    assert reader.open_requests() == []
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_reader_neither_begins_a_journal_nor_sets_one_aside(path, tmp_path):
    assert ReadOnlyJournal(tmp_path / "absent").load() == State()
    DAMAGE["garbage"](path)
    reader = ReadOnlyJournal(tmp_path)
    assert (reader.load(), reader.open_requests()) == (State(), [])
    assert list(tmp_path.iterdir()) == [path]
