"""What `tests/interface` leaves out: the cases that 1.0's folders do not hold, and a migration that is cut short."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from typing import get_args

import pytest

from adapters.storage.journal import ReadOnlyJournal, RequestStore, SqliteJournal
from controller.model.actions import Action, CommentOnJobs, HoldJobs, Lane, ReleaseJobs, SetWeights
from controller.model.errors import CannotWrite
from controller.state.backoff import retry_key
from controller.state.records import State
from controller.state.worker_record import Condition, JoinStage
from tests.interface import state_1_0 as stored
from tests.support.publications import Logged, disk_full_at

PAUSE_ENDED = replace(stored.STATE, paused=False)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(stored.FOLDER / "state", tmp_path / "state")


def sql(folder, statement, *parameters):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def store(folder, field, value):
    sql(folder, "UPDATE memory SET value = ? WHERE field = ?", json.dumps(value), field)


def test_the_first_write_migrates_the_journal_and_keeps_the_requests(folder):
    journal = SqliteJournal(folder, Logged())
    journal.load()
    assert sql(folder, "PRAGMA user_version") == [(1,)]

    journal.save(PAUSE_ENDED)

    assert sql(folder, "PRAGMA user_version") == [(2,)]
    assert (ReadOnlyJournal(folder).load(), RequestStore(folder).unanswered()) == (PAUSE_ENDED, [stored.OPEN_REQUEST])


@pytest.mark.parametrize("room", range(0, 40_000, 4096))
def test_a_migration_that_a_full_disk_cuts_short_leaves_format_1_whole_and_is_made_later(folder, room):
    journal, large = SqliteJournal(folder, Logged()), replace(PAUSE_ENDED, closed_queues=frozenset({"q" * 50_000}))
    journal.load()

    with disk_full_at(room), pytest.raises(CannotWrite):
        journal.save(large)

    assert (SqliteJournal(folder, Logged()).load(), sql(folder, "PRAGMA user_version")) == (stored.STATE, [(1,)])
    journal.save(large)
    assert ReadOnlyJournal(folder).load() == large


def test_the_back_off_of_every_kind_of_action_is_kept(folder):
    classes = "DrainNodes ResumeNodes AdmitNodes ForgetNodes SetQueues Evict Dispatch Launch Delete Park Configure"
    store(folder, "retries", {name: {"failures": n, "until": 0} for n, name in enumerate(classes.split())})

    retries = ReadOnlyJournal(folder).load().retries

    added_since = SetWeights, HoldJobs, ReleaseJobs, CommentOnJobs
    of_release_1_0 = (action for action in get_args(Action) if action not in added_since)
    keys = [retry_key(action.kind, "" if action.lane is Lane.SCHEDULER else "default") for action in of_release_1_0]
    assert [retries[key].failures for key in keys] == list(range(11))


@pytest.mark.parametrize(
    ("flags", "stage", "condition"),
    [
        ({}, JoinStage.WAITING, Condition.HEALTHY),
        ({"configured": True, "odd_since": 0}, JoinStage.CONFIGURED, Condition.UNHEALTHY),
        ({"joined": True, "odd_since": 5, "lost_since": 5}, JoinStage.JOINED, Condition.LOST),
        ({"joined": True, "configured": True}, JoinStage.JOINED, Condition.HEALTHY),
        ({"joined": True, "admitted": True}, JoinStage.ADMITTED, Condition.HEALTHY),
    ],
)
def test_the_flags_of_a_worker_become_its_join_stage_and_its_condition(folder, flags, stage, condition):
    ((workers,),) = sql(folder, "SELECT value FROM memory WHERE field = 'workers'")
    store(folder, "workers", {"w2": json.loads(workers)["w2"] | flags})

    worker = ReadOnlyJournal(folder).load().workers["w2"]

    assert (worker.joining.stage, worker.health.condition) == (stage, condition)


@pytest.mark.parametrize("nonsense", [7, {"w1": 7}, {"w1": {"name": "w1"}}], ids=str)
def test_an_old_journal_that_makes_no_sense_is_set_aside(folder, nonsense):
    store(folder, "workers", nonsense)

    assert SqliteJournal(folder, Logged()).load() == State()
    assert len(list(folder.glob("*.damaged-*"))) == 1
