import csv
import random
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from adapters.storage.ledger import LEDGER_FILE
from adapters.telemetry.samples import SampleFiles
from adapters.telemetry.timeline import Load, Sample
from controller.model.units import DAY, HOUR
from controller.state.bill import Split
from controller.state.charges import Use
from tests.interface import state_1_0
from tests.support.dq.folder import DqFolder
from tests.support.ledger_file import Writer, at, charge
from tests.support.rig import wait_for
from tests.support.terminal import fleetkeeper
from tests.unit.adapters.cli.commands.test_run import await_event, service

NOON = at("2026-03-10T12:00Z")
BERLIN = ZoneInfo("Europe/Berlin")
MARCH = "--since", "2026-03-01"


def costs(*arguments):
    return {row["name"]: row["cost"] for row in fleetkeeper("cost", "--json", *arguments).json["rows"]}


@pytest.fixture
def writer(state):
    writer = Writer(state, unit="EUR", zone="Europe/Berlin").begin()
    writer.book(
        charge(NOON, HOUR, 1.5, use=Use.BOOT),
        charge(NOON + HOUR, HOUR, 9, "ada", account="lab", job="7"),
        charge(NOON + 2 * HOUR, HOUR, 2, estimated=True),
    )
    return writer


def test_the_table_has_the_ledgers_unit_and_tells_boot_idle_time_and_estimates_apart(writer):
    assert fleetkeeper("cost", *MARCH).out.splitlines() == [
        "Spent since 2026-03-01 00:00 (Europe/Berlin): 12.5 EUR",
        "",
        "USER       EUR  SHARE  WORKER-HOURS  ESTIMATED",
        "ada       9.00    72%           1.0       0.00",
        "(no job)  3.50    28%           2.0       2.00",
        "",
        "Without a job: 1.5 EUR booting, 2 EUR idle.",
        "An estimate of 2 EUR stands for time that was not watched.",
    ]


def test_the_table_sums_up_all_but_the_dearest_hundred_rows(state):
    Writer(state).begin().book(*(charge(NOON, HOUR, n, "ada", job=f"7_{n}") for n in range(1, 105)))

    lines = fleetkeeper("cost", *MARCH, "--by", "job").out.splitlines()

    assert [line.split()[:3] for line in lines[102:104]] == [["7_5", "5.00", "0%"], ["(4", "more)", "10.00"]]
    assert len(costs(*MARCH, "--by", "job")) == 104


def test_json_has_the_total_the_unit_the_rows_and_their_estimates(writer):
    shown = fleetkeeper("cost", *MARCH, "--by", "account", "--json").json

    assert (shown["total"], shown["unit"], shown["estimated"], shown["no_job"]["boot"]) == (12.5, "EUR", 2, 1.5)
    rows = [(row["name"], row["cost"], row["estimated"]) for row in shown["rows"]]
    assert rows == [("lab", 9, 0), ("(no job)", 3.5, 2)]


def test_a_name_that_looks_like_one_of_ours_keeps_a_row_of_its_own(writer):
    writer.book(charge(NOON + 3 * HOUR, HOUR, 1, "(no job)", account="(no account)"))

    assert costs(*MARCH) == {"ada": 9, "(no job)": 3.5, '"(no job)"': 1}
    assert costs(*MARCH, "--by", "account") == {"lab": 9, "(no job)": 3.5, '"(no account)"': 1}


def test_the_period_is_this_month_or_the_one_that_until_ends(writer):
    writer.book(charge(time.time() - 1, 1, HOUR, "bob"))

    assert costs() == pytest.approx({"bob": 1})
    assert costs("--until", "2026-04-01") == {"ada": 9, "(no job)": 3.5}
    assert costs("--since", "2026-03-10T14:30", "--until", "2026-03-10T15:00") == {"ada": 4.5}


def test_a_period_may_be_given_in_months_or_words_and_end_with_the_calendar(writer):
    def period(since, until):
        shown = fleetkeeper("cost", "--json", "--since", since, "--until", until).json
        return [datetime.fromisoformat(shown[end]).astimezone(BERLIN) for end in ("since", "until")]

    assert period("2026-03", "2026-04") == [datetime(2026, month, 1, tzinfo=BERLIN) for month in (3, 4)]
    yesterday, today = period("Yesterday", "today")
    assert (today - yesterday, today.hour, today.minute) == (timedelta(1), 0, 0)
    assert 0 <= time.time() - today.timestamp() < DAY + HOUR
    assert period("2026-03", "9999-12-31T23:59-12:00")[1].year == 9999


def test_every_split_adds_up_to_the_same_total_in_any_period(state):
    writer, chance = Writer(state).begin(), random.Random(0)
    for day in range(0, 500, 25):
        names = ({key: chance.choice(["", "a", "b"]) for key in ("flavor", "pool", "account", "job")} for _ in range(6))
        users = [None, "ada", "bob"]
        writer.book(
            *(charge(NOON + day * DAY, chance.uniform(1, 20) * DAY, 3, chance.choice(users), **n) for n in names)
        )

    for since, until in [
        ("2026-03-12", "2026-05-02T03:17"),
        ("2027-07-07T07:07", "2027-12-01"),
        ("2020-01-01", "2030-01-01"),
    ]:
        shown = [fleetkeeper("cost", "--since", since, "--until", until, "--by", by, "--json").json for by in Split]
        totals = [total for each in shown for total in (each["total"], sum(row["cost"] for row in each["rows"]))]
        assert totals == pytest.approx([totals[0]] * 10)
        assert totals[0] > 0


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, f"'{name}") for name in ("=1+1", "+1", "-1", "@SUM(A1)", " =1")),
        ('a,"b"', 'a,"b"'),
        ("größe;=1;b", "größe;'=1;b"),
        ("\t=1\n=2", "\\t=1\\n=2"),
    ],
)
def test_names_stay_text_in_the_csv(state, name, cell):
    Writer(state, unit="=EUR").begin().book(charge(NOON, HOUR, 2, name, estimated=True))

    (row,) = csv.DictReader(fleetkeeper("cost", *MARCH, "--csv").out.splitlines())

    assert (row["name"], row["unit"], float(row["cost"]), float(row["estimated"])) == (cell, "'=EUR", 2, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--json --csv", "not both"),
        ("--by colour", "'user', 'account'"),
        ("--since tuesday", "is not a time"),
        ("--since 1d --until 2d", "not before"),
    ],
)
def test_bad_arguments_are_named(state, arguments, words):
    outcome = fleetkeeper("cost", *arguments.split())
    assert (outcome.status, words in outcome.err) == (2, True)


def test_without_any_record_nothing_was_spent_and_nothing_is_written(state):
    assert "Nothing was spent" in fleetkeeper("cost").out
    assert fleetkeeper("cost", "--json").json["total"] == 0
    assert list(state.iterdir()) == []


def test_a_missing_state_folder_is_named(settings_file, tmp_path):
    settings_file()
    outcome = fleetkeeper("cost")
    assert (outcome.status, f"There is no state folder {tmp_path / 'state'}." in outcome.err) == (0, True)


def test_only_waste_needs_complete_settings(writer, settings_file, state):
    settings_file(provider={"kind": "openstack"})
    assert "(Europe/Berlin): 12.5 EUR" in fleetkeeper("cost", *MARCH).out
    assert fleetkeeper("cost", "--waste").status == 2

    (state / LEDGER_FILE).unlink()
    assert "Nothing was spent" in fleetkeeper("cost").out


def test_without_a_ledger_the_unit_comes_from_the_settings(settings_file):
    settings_file(policy={"currency": "CHF"})
    assert fleetkeeper("cost", "--json").json["unit"] == "CHF"


@pytest.mark.parametrize(
    ("intact", "damaged", "cause"),
    [
        (b"SQLite format", b"SQLite formal", "not a database"),
        (b"idledefault", b"idlfdefault", "'idlf'"),
        (b"Berlin", b"Berlim", "no time zone 'Europe/Berlim'"),
        (b"Europe/", b"/urope/", "no time zone '/urope/Berlin'"),
        (b'"spending":', b'"spending";', "delimiter"),
    ],
)
def test_a_damaged_ledger_is_named_and_the_report_goes_on_without_it(writer, state, intact, damaged, cause):
    SampleFiles(state, keep=DAY).add(Sample(NOON, NOON + HOUR, Load(busy_workers=1, cost_per_hour=4)))
    (state / LEDGER_FILE).write_bytes((state / LEDGER_FILE).read_bytes().replace(intact, damaged))

    cost, report = fleetkeeper("cost", *MARCH), fleetkeeper("report", "--json")

    assert (cost.status, report.status, report.json["cost"]) == (1, 0, 4)
    assert all(f"{LEDGER_FILE} is damaged" in each.err and cause in each.err for each in (cost, report))


@pytest.mark.parametrize(
    ("period", "start", "end", "cost"),
    [
        ("", "2026-03-10T12:00Z", "2026-03-10T14:00Z", 11),
        ("--since 2025-01", "2026-02-08T12:00Z", "2026-03-10T14:00Z", 1011),
        ("--since 2026-02-08T12:30", "2026-02-08T12:30Z", "2026-03-10T14:00Z", 511),
        ("--since 2026-03 --until 2026-03-10T12:20", "2026-03-10T12:00Z", "2026-03-10T12:20Z", 3),
    ],
)
def test_the_report_states_the_period_that_its_cost_is_for(state, period, start, end, cost):
    charges = charge(NOON - 30 * DAY, HOUR, 1000), charge(NOON, HOUR, 9), charge(NOON + HOUR, HOUR, 2)
    Writer(state).begin().book(*charges)
    SampleFiles(state, keep=DAY).add(Sample(NOON, NOON + HOUR, Load(idle_workers=1, cost_per_hour=9)))

    shown = fleetkeeper("report", "--json", *period.split()).json

    assert (at(shown["start"]), at(shown["end"]), shown["cost"]) == (at(start), at(end), pytest.approx(cost))


def test_the_reports_json_keeps_the_names_of_users_as_they_are(state):
    Writer(state).begin().book(charge(NOON, HOUR, 2, ""), charge(NOON, HOUR, 1, "(no job)"))
    SampleFiles(state, keep=DAY).add(Sample(NOON, NOON + HOUR, Load(busy_workers=2)))

    users = {user["name"]: user["cost"] for user in fleetkeeper("report", "--json").json["users"]}

    assert users == {"": 2, "(no job)": 1}


def test_the_report_has_the_ledgers_figures_also_for_time_without_samples(writer, state):
    SampleFiles(state, keep=DAY).add(Sample(NOON, NOON + 60, Load(starting_workers=1, cost_per_hour=1.5)))

    shown = fleetkeeper("report", *MARCH, "--json").json

    assert (shown["cost"], shown["unit"], shown["estimated"], shown["worker_hours"]) == (12.5, "EUR", 2, 3)
    assert shown["users"] == [{"name": "ada", "worker_hours": 1, "cost": 9}]
    assert [each["cost"] for each in (*shown["pools"], *shown["flavors"])] == [12.5, 12.5]


@pytest.fixture
def dq(tmp_path, portal, settings_file):
    """A scheduler on which the service runs as a process."""
    scheduler = {"kind": "dq", "folder": "dq", "host_prefix": "deep", "new_hosts": "1", "ssh_config": "ssh.conf"}
    (tmp_path / "ssh.conf").write_text("ProxyCommand false\n")
    settings_file(scheduler=scheduler, provider=portal.settings(tmp_path / "cluster_pw.json"))
    return DqFolder(tmp_path / "dq")


def run_until(condition):
    with service() as process:
        await_event(process, "controller_started")
        wait_for(condition, "the controller")
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0


def test_the_ledger_begins_once_with_the_samples_of_release_1_0(dq, tmp_path):
    shutil.copytree(state_1_0.FOLDER / "state" / "samples", tmp_path / "state" / "samples")
    december = "--since", "2026-12-25", "--until", "2026-12-25T12:30"
    assert costs(*december) == {"ana": 6.75, "(no job)": 13.5}

    for _ in range(2):
        began = time.time()
        run_until(lambda began=began: fleetkeeper("health").status == 0 and time.time() > began + 1)
    shutil.rmtree(tmp_path / "state" / "samples")

    assert costs(*december) == pytest.approx({"ana": 6.75, "(no job)": 13.5})
    assert costs(*december, "--by", "flavor") == pytest.approx({"große": 20.25})


def of_a_newer_release(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(("make", "remedy"), [(Path.mkdir, "mend the rights"), (of_a_newer_release, "that release")])
def test_a_ledger_that_cannot_be_written_is_reported_and_stops_no_scaling(dq, portal, tmp_path, make, remedy):
    (tmp_path / "state").mkdir()
    make(tmp_path / "state" / LEDGER_FILE)
    dq.submit()

    def is_reported():
        status = fleetkeeper("status", "--json")
        problems = status.json["problems"] if status.out else []
        found = [(each["trouble"], each["subject"]) for each in problems if remedy in each["remedy"]]
        return ("not_recorded", "ledger") in found

    run_until(lambda: portal.cloud.launched and is_reported())


def test_a_budget_holds_by_the_ledger_when_the_journal_is_damaged(dq, portal, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_POLICY__BUDGET_PER_MONTH", "5")
    (state := tmp_path / "state").mkdir()
    Writer(state).begin().book(charge(time.time() - 1, 1, 6 * HOUR, "ada"))
    (state / "journal.sqlite").write_text("not a database" * 100)
    dq.submit()

    def shown():
        status = fleetkeeper("status", "--json")
        return status.json if status.out else {}

    run_until(lambda: shown().get("waiting_by_reason") == {"budget": 1})

    assert (shown()["spent_this_month"], fleetkeeper("cost", "--json").json["total"]) == pytest.approx((6, 6))
    assert portal.cloud.launched == []


def test_a_plan_writes_no_ledger(dq, tmp_path):
    assert fleetkeeper("plan").status == 0
    assert not (tmp_path / "state" / LEDGER_FILE).exists()
