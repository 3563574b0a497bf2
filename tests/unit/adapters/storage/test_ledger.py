import math
import random
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from adapters.storage import ledger_rows
from adapters.storage.ledger import LEDGER_FILE, LedgerReader, ReadOnlyLedger
from controller.model.events import Event
from controller.model.snapshot import Boot
from controller.model.units import DAY, HOUR, MINUTE
from controller.state.bill import NO_JOB, Bill, Split
from controller.state.charges import Use
from controller.state.records import State
from controller.state.resuming import resume
from controller.state.spending_record import Spending
from tests.support.ledger_file import Writer, at, charge
from tests.support.publications import disk_full_at

NOON = at("2026-03-10T12:00Z")


def costs(folder, split=Split.USER, since=-math.inf, until=math.inf):
    bill = LedgerReader(folder).bill(since, until, by_job=split is Split.JOB)
    return pytest.approx({name: amount.cost for name, amount in bill.by(split.name_of).items()})


def rows_in(folder):
    with closing(sqlite3.connect(folder / LEDGER_FILE)) as connection:
        return connection.execute("SELECT count(*) FROM charges").fetchone()[0]


def sampled(*charges):
    return lambda since, until: [
        each._replace(start=max(since, each.start), end=min(until, each.end)) for each in charges
    ]


@pytest.fixture
def writer(tmp_path):
    writer = Writer(tmp_path).begin()
    writer.book(charge(NOON, HOUR, 6, "ada", job="1"))
    return writer


def test_every_user_may_read_it_and_it_states_its_unit_and_time_zone(tmp_path):
    Writer(tmp_path, unit="EUR", zone="Asia/Kolkata").begin().book(charge(NOON, HOUR, 6))

    assert LedgerReader(tmp_path).head()[:2] == ("EUR", "Asia/Kolkata")
    assert stat.S_IMODE((tmp_path / LEDGER_FILE).stat().st_mode) == 0o644


def test_a_period_that_cuts_a_charge_gets_its_part(writer, tmp_path):
    assert costs(tmp_path, since=NOON + 10 * MINUTE, until=NOON + 20 * MINUTE) == {"ada": 1}


def test_an_estimate_that_is_taken_back_leaves_no_row(writer, tmp_path):
    rows = rows_in(tmp_path)
    for minute in range(50):
        writer.book(charge(NOON + HOUR + minute * 60.1, 60.1, 7, use=Use.UNKNOWN, estimated=True))

    writer.book(charge(NOON + HOUR, 50 * 60.1, 7, use=Use.UNKNOWN, estimated=True).taken_back())

    assert rows_in(tmp_path) == rows


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu", "America/Santiago"])
def test_years_take_few_rows_and_keep_every_months_totals(tmp_path, zone):
    writer, chance, booked = Writer(tmp_path, zone=zone).begin(), random.Random(0), []
    for day in range(0, 900, 5):
        start = NOON + day * DAY + chance.uniform(0, DAY)
        names = ({"user": chance.choice("ab"), "flavor": chance.choice("xy"), "job": f"{day}_{n}"} for n in range(8))
        charges = [charge(start, chance.uniform(60, DAY), chance.random(), **each) for each in names]
        writer.book(*charges)
        booked += charges

    # Four items for 17 months and for 60 runs of two days, and eight jobs in each of 20 runs, the last in quarters.
    assert rows_in(tmp_path) < 4 * 17 + 4 * 2 * 60 + 8 * 2 * 20 + 8 * 97
    for month in ("2026-04", "2026-09", "2027-03", "2027-10", "2028-07"):
        since, until = (at_midnight(f"{month}-01", zone), at_midnight(next_month(month), zone))
        for split in (Split.USER, Split.FLAVOR):
            truth = Bill.of(booked, since, until).by(split.name_of)
            assert {name: amount.cost for name, amount in truth.items()} == costs(tmp_path, split, since, until)
    jobs = costs(tmp_path, Split.JOB).expected
    assert ("895_0" in jobs, "820_0" in jobs, "700_0" in jobs, "(other jobs)" in jobs) == (True, True, False, True)


def at_midnight(day, zone):
    return datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)).timestamp()


def next_month(month):
    return f"{month[:5]}{int(month[5:]) + 1:02}-01"


def test_with_too_many_jobs_the_oldest_days_lose_their_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_rows, "MOST_JOB_ROWS", 25)
    writer = Writer(tmp_path).begin()
    for day in range(10):
        writer.book(*(charge(NOON + day * DAY, 15 * MINUTE, 4, "ada", job=f"{day}_{n}") for n in range(10)))

    kept = {f"{day}_{n}": 1 for day in range(6, 10) for n in range(10)}
    assert {"(other jobs)": 60} | kept == costs(tmp_path, Split.JOB)


def test_with_too_many_long_jobs_the_quarters_are_summed_up_early(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_rows, "MOST_JOB_ROWS", 200)
    writer = Writer(tmp_path).begin()
    for day in range(4):
        writer.book(*(charge(NOON + day * DAY, DAY, 1, "ada", job=str(n)) for n in range(10)))

    assert rows_in(tmp_path) <= 200 + 10 * 5
    assert costs(tmp_path, Split.JOB) == {str(n): 4 * 24 for n in range(10)}


def test_a_gap_of_decades_is_stored_by_months(writer, tmp_path):
    """A machine can boot with a clock that is that wrong."""
    writer.book(charge(NOON + HOUR, 30 * 365 * DAY, 1))

    assert rows_in(tmp_path) < 1200
    assert costs(tmp_path) == {"ada": 6, NO_JOB: 30 * 365 * 24}


def test_what_cannot_be_written_is_written_once_when_it_can(writer, tmp_path):
    with disk_full_at(100):
        writer.book(charge(NOON + HOUR, HOUR, 2, "bob"))
        writer.book(charge(NOON + 2 * HOUR, HOUR, 2, "bob"))
    assert f"Cannot write {tmp_path / LEDGER_FILE}" in writer.error.detail

    writer.book(charge(NOON + 3 * HOUR, HOUR, 2, "bob"))

    assert costs(tmp_path) == {"ada": 6, "bob": 6}


def test_what_only_the_journal_knows_after_a_restart_is_booked_as_an_estimate(writer, tmp_path):
    with disk_full_at(100):
        writer.book(charge(NOON + HOUR, DAY, 1, "bob"), charge(NOON + HOUR, DAY, 2))
    now, restarted = writer.state.at, Writer(tmp_path)

    restarted.begin(resume(writer.state, restarted.ledger.load(now), Boot("", 0), "UTC", now)).book(now=now)

    assert costs(tmp_path) == {"ada": 6, "bob": 24, NO_JOB: 48}
    assert costs(tmp_path, since=at("2026-03-11T00:00Z")) == {"bob": 13, NO_JOB: 26}
    assert LedgerReader(tmp_path).bill(0, now).total.estimated == pytest.approx(72)


def test_a_ledger_that_is_months_behind_the_journal_catches_up_from_the_samples(writer, tmp_path):
    """So it is when restored from a backup, or after an older release has run, whose journal knows no users."""
    april = at("2026-04-01T00:00Z")
    samples = sampled(charge(NOON, HOUR, 6, "ada"), charge(april - DAY, 2 * DAY, 1, "bob"))
    journal = State(now := april + 2 * DAY, spending=Spending("2026-04-03", this_month=30))
    restarted = Writer(tmp_path, earlier=samples)

    restarted.begin(resume(journal, restarted.ledger.load(now), Boot("", 0), "UTC", now)).book(now=now)

    assert costs(tmp_path, until=april) == {"ada": 6, "bob": 24}
    assert costs(tmp_path, since=april) == {"bob": 24, NO_JOB: 6}
    spending = restarted.state.spending
    assert (spending.this_month, spending.users["bob"].this_month) == pytest.approx((30, 24))


@pytest.mark.parametrize("mishap", [Path.unlink, lambda path: path.write_text("not a database" * 100)])
def test_a_ledger_that_is_lost_under_its_controller_begins_again_with_the_months_totals(writer, tmp_path, mishap):
    mishap(tmp_path / LEDGER_FILE)

    writer.book(charge(NOON + HOUR, HOUR, 2, "bob"))

    assert costs(tmp_path) == {"ada": 6, "bob": 2}
    kept = [Path(entry["path"]).exists() for entry in writer.logged if entry["event"] is Event.LEDGER_SET_ASIDE]
    assert kept == [True] * (mishap is not Path.unlink)


def test_damage_that_no_write_would_touch_is_found_at_the_start(writer, tmp_path):
    writer.book(*(charge(NOON + HOUR, 60, 60, "bob", job=f"job{n:04}") for n in range(2000)))
    content = bytearray((tmp_path / LEDGER_FILE).read_bytes())
    page = content.index(b"job1000") // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    (tmp_path / LEDGER_FILE).write_bytes(content)

    Writer(tmp_path).begin().book(charge(NOON + 2 * HOUR, HOUR, 2, "cyd"))

    assert costs(tmp_path) == {"ada": 6, "bob": 2000, "cyd": 2}


@pytest.mark.parametrize(
    ("damage", "is_set_aside"),
    [
        ("charges SET use = 'jpb'", True),
        ("charges SET cost = NULL", True),
        ("charges SET user = CAST(user AS BLOB)", False),
        ("head SET timezone = 'UTD'", False),
    ],
)
def test_a_controller_sets_a_ledger_aside_only_for_a_value_that_it_cannot_mend(writer, tmp_path, damage, is_set_aside):
    with closing(sqlite3.connect(tmp_path / LEDGER_FILE)) as connection, connection:
        connection.execute(f"UPDATE {damage}")
    restarted = Writer(tmp_path).begin()

    restarted.book(charge(NOON + HOUR, HOUR, 2, "bob"))

    assert any(entry["event"] is Event.LEDGER_SET_ASIDE for entry in restarted.logged) == is_set_aside
    assert (costs(tmp_path), LedgerReader(tmp_path).head().zone) == ({"ada": 6, "bob": 2}, "UTC")


def test_every_upsert_names_its_conflict_as_sqlite_before_3_35_requires():
    sources = Path(ledger_rows.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "ON CONFLICT DO UPDATE" in path.read_text()] == []


def test_a_new_ledger_does_not_count_twice_what_the_samples_hold_as_nobodys(tmp_path):
    """The scheduler was down for that hour, and the accounting told of the job later."""
    writer = Writer(tmp_path, earlier=sampled(charge(NOON, HOUR, 6, use=Use.UNKNOWN))).begin(State())
    writer.book(now=NOON)
    writer.book(charge(NOON, HOUR, 6, "ada"), charge(NOON + HOUR, HOUR, 2, "ada"))
    (tmp_path / LEDGER_FILE).unlink()

    writer.book(now=NOON + 2 * HOUR)

    assert costs(tmp_path) == {NO_JOB: 6, "ada": 2}


def test_a_ledger_of_a_newer_release_is_reported_and_left_alone(writer, tmp_path):
    with closing(sqlite3.connect(tmp_path / LEDGER_FILE)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before, restarted = (tmp_path / LEDGER_FILE).read_bytes(), Writer(tmp_path).begin()

    restarted.book(charge(NOON + HOUR, HOUR, 2))

    assert "newer release" in restarted.error.detail
    assert (tmp_path / LEDGER_FILE).read_bytes() == before


KILLED_IN_A_WRITE = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")
connection.execute("UPDATE charges SET cost = 1000")
connection.executemany("INSERT INTO head VALUES (?, ?, ?)", [("x" * 5000,) * 3] * 100)
os.kill(os.getpid(), 9)
"""


def test_a_write_that_a_kill_cut_off_is_undone(writer, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_WRITE, tmp_path / LEDGER_FILE])
    assert (killed.returncode, (tmp_path / f"{LEDGER_FILE}-journal").exists()) == (-signal.SIGKILL, True)

    assert Writer(tmp_path).ledger.load(None).spending.today == pytest.approx(6)
    assert costs(tmp_path) == {"ada": 6}


def test_a_ledger_of_format_1_opens_whole(tmp_path):
    """The file is never edited."""
    with closing(sqlite3.connect(tmp_path / LEDGER_FILE)) as connection:
        connection.executescript(Path(__file__).with_name("ledger-1.sql").read_text())
    spending = ReadOnlyLedger(tmp_path).load(None).spending
    assert (spending.today, spending.users["ada"].this_month, spending.meters["w1"].per_hour) == (1.5, 7, 6)
    assert [gap.end - gap.start for gap in spending.gaps] == [300]

    Writer(tmp_path).begin().book(charge(NOON + 500 * DAY, HOUR, 1, "ada", account="lab"))

    assert costs(tmp_path, Split.ACCOUNT) == {"lab": 8, "class": 40, NO_JOB: 300.5}
