import ast
import csv
import os
from contextlib import contextmanager
from dataclasses import replace

import pytest

from adapters.denbi.files.csv_log import CsvLog
from adapters.denbi.files.csv_timeline import read_csv
from adapters.denbi.files.takeover import take_over
from adapters.telemetry.sinks import Sinks
from adapters.telemetry.totals import totals_of
from controller.model.actions import Configure, Delete, Launch, Result
from controller.model.cloud import CloudView, PlaybookRun, Worker, WorkerState
from controller.model.cluster import Drain
from controller.model.errors import Misconfigured
from controller.model.phase import Phase
from controller.model.plan import JobVerdict
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.snapshot import Reading
from controller.ports import Heartbeat
from controller.runtime.event_log import EventLog
from controller.state.records import State
from controller.state.worker_record import Health, Joining, JoinStage
from tests.support.builders import with_pool
from tests.support.publications import NOON, Logged, Machine, before_the_first_read, job, publication
from tests.support.rig import wait_for

HEADER = (
    "time,scale,worker_cnt,worker_cnt_use,worker_cnt_free,cpu_alloc,cpu_idle,mem_alloc,mem_idle,jobs_cnt_running,"
    "job_cnt_pending,jobs_cpu_alloc,jobs_cpu_pending,jobs_mem_alloc,jobs_mem_pending,worker_mem_alloc_drain,"
    "worker_mem_alloc,worker_mem_idle_drain,worker_mem_idle,worker_mem_mix_drain,worker_mem_mix,worker_drain_cnt,"
    "w_change,reason,credit,cluster_worker,worker_credit_data"
)
DOWN = Problem(Trouble.UNAVAILABLE, "portal", "It is down.")
FULL = Problem(Trouble.NO_CAPACITY, "portal", "It is full.")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "autoscaling.csv"


def rows_in(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@contextmanager
def csv_log(file):
    log = CsvLog(file)
    with Sinks([]).watching(log.outlet):
        yield log


def events_of(file, *passes, results=()):
    """As the controller's own event log reports them. The results come with the last pass."""
    with csv_log(file) as log:
        event_log = EventLog(log, State(), dry_run=False, summaries=True)
        for each in passes:
            event_log.log_pass(each, results if each is passes[-1] else (), (), each.state)
            log.publish(each)
    return [(row["scale"], row["reason"], row["w_change"]) for row in rows_in(file) if row["scale"] != "C"]


def lived(*phases, reason=NodeReason.BUSY, **record):
    """The passes of two workers that go through these phases. `record` holds in the last two."""
    for number, phase in enumerate(phases):
        seen = publication(NOON + number, Machine("w1", phase), Machine("w2", phase))
        late = record if number >= len(phases) - 2 else {}
        workers = {name: replace(each, **late) for name, each in seen.state.workers.items()}
        rows = tuple(replace(row, reason=reason) for row in seen.plan.nodes)
        yield replace(seen, state=with_pool(seen.state, workers=workers), plan=replace(seen.plan, nodes=rows))


def test_a_sample_sums_whole_nodes_by_their_state_and_jobs_by_their_requests(file):
    jobs = [job("1", on="full", cpus=8), job("2", on="mixed"), job("3", cpus=4, mem_mib=100, copies=3)]
    seen = publication(NOON, *map(Machine, ("full", "mixed", "idle")), Machine("new", Phase.BOOTING), jobs=jobs)
    full, mixed, idle = seen.snapshot.cluster.view.nodes
    view = replace(seen.snapshot.cluster.view, nodes=(full, replace(mixed, drain=Drain.OURS), idle))
    with csv_log(file) as log:
        log.publish(replace(seen, snapshot=replace(seen.snapshot, cluster=Reading(view, NOON, NOON))))

    header, line = file.read_text().splitlines()
    assert header == HEADER
    assert line.startswith(
        "1798200000,C,3,2,1,16,8,65536,32768,2,3,10,12,2048,300,0,32768,0,32768,32768,0,1,0,0,240,4,"
    )
    assert ast.literal_eval(rows_in(file)[0]["worker_credit_data"]) == {"large": {"cnt": 4, "credit": 240}}


def test_their_file_goes_on_with_a_sample_each_minute_and_none_while_blind(file):
    file.write_text(f"{HEADER}\r\n")
    with csv_log(file) as log:
        log.publish(before_the_first_read(NOON - 10))
        log.publish(publication(NOON))
        for seconds in range(5, 130, 5):
            log.beat(Heartbeat(NOON + seconds, None, None))
    assert [int(row["time"]) - NOON for row in rows_in(file)] == [0, 60, 120]


@pytest.mark.parametrize(
    ("passes", "events"),
    [
        (lived(Phase.BOOTING, Phase.READY, Phase.DRAINING, Phase.GONE), [("U", "5"), ("D", "3")]),
        (lived(Phase.BOOTING, Phase.READY, request="r"), [("U", "8")]),
        (lived(Phase.DRAINING, Phase.GONE, reason=NodeReason.OVERSIZED), [("Y", "0")]),
        (lived(Phase.DRAINING, Phase.READY, Phase.GONE, reason=NodeReason.OVERSIZED), [("X", "1"), ("D", "3")]),
        (lived(Phase.BOOTING, Phase.GONE, health=Health(fault="Late.")), [("E", "11"), ("E", "0")]),
        (
            lived(Phase.DRAINING, Phase.GONE, health=Health(fault="Silent."), joining=Joining(NOON, JoinStage.JOINED)),
            [("E", "17"), ("E", "0")],
        ),
    ],
)
def test_what_happens_to_workers_has_its_letter_and_their_number(file, passes, events):
    assert events_of(file, *passes) == [(*event, "2") for event in events]


@pytest.mark.parametrize(
    ("result", "event"),
    [
        (Result(Launch("de.NBI large", 3, pool="default"), 1, DOWN), ("E", "13", "3")),
        (Result(Launch("de.NBI large", 3, pool="default"), 1, FULL), ("L", "0", "de.NBI large")),
        (Result(Launch('=cmd("a,b")\n', 1, pool="default"), 1, FULL), ("L", "0", '\'=cmd("a,b")\\n')),
        (Result(Delete(("w1", "w2"), pool="default"), 1, DOWN), ("D", "4", "2")),
        (Result(Configure(frozenset(), "", pool="default"), 1, DOWN), ("E", "20", "0")),
        (Result(Configure(frozenset(), "", pool="default"), 1, run=PlaybookRun(error="No.")), ("E", "20", "0")),
    ],
)
def test_a_failed_action_has_its_letter(file, result, event):
    assert events_of(file, publication(), results=[result]) == [event]


def test_a_full_quota_a_failed_boot_and_a_portal_that_is_down_are_each_written_once(file):
    def with_cloud(seen, cloud):
        return replace(seen, snapshot=replace(seen.snapshot, clouds={"default": cloud}))

    full = publication(verdicts=[JobVerdict(("7",), JobReason.QUOTA, "waits.", 1)])
    listing = CloudView((Worker("w1", "large", WorkerState.FAILED),))
    failed = with_cloud(publication(NOON, Machine("w1", Phase.BOOTING, fault="Error.")), Reading(listing, NOON, NOON))
    down = with_cloud(failed, Reading(listing, problem=DOWN))
    assert events_of(file, full, full, failed, down, down) == [("L", "0", ""), ("E", "12", "1"), ("E", "16", "0")]


async def test_a_file_that_cannot_be_written_is_a_problem_until_it_can_and_loses_no_row(file):
    file.mkdir()
    async with take_over(file.parent, Sinks([logged := Logged()])) as sinks:
        for minutes in (0, 1):
            sinks.publishers[0].publish(publication(NOON + 60 * minutes))
        (problem,) = wait_for(sinks.problems, "the problem")
        file.rmdir()
        wait_for(lambda: not sinks.problems(), "its end")
    assert (problem.key, logged) == ("not_recorded/csv", [])
    assert problem.detail == f"Cannot write to {file}: Is a directory. Nothing is dropped yet."
    assert [int(row["time"]) - NOON for row in rows_in(file)] == [0, 60]


async def test_a_file_that_hangs_holds_up_neither_a_pass_nor_the_exit(file):
    os.mkfifo(file)
    async with take_over(file.parent, Sinks([logged := Logged()])) as sinks:
        for minutes in (0, 1):
            sinks.publishers[0].publish(publication(NOON + 60 * minutes))
    assert [entry["detail"] for entry in logged] == [f"Writing to {file} hangs. Dropped 2 rows in all."]


@pytest.fixture
def written(file):
    """Two workers for two minutes, and after a gap none for one."""
    passes = zip((0, 60, 3600), lived(Phase.READY, Phase.READY, Phase.GONE), strict=True)
    events_of(file, *(replace(seen, at=NOON + seconds) for seconds, seen in passes))
    return file.read_text()


@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n,,,\r\n"), lambda text: text.upper().replace(",", ", ")],
)
def test_the_timeline_has_what_was_written_however_it_was_saved(file, written, saved):
    file.write_text(saved(written))
    timeline, skipped = read_csv(file)
    totals = totals_of(timeline)
    assert (totals.watched_hours * 60, totals.worker_hours * 60, totals.cost) == pytest.approx((3, 4, 4), rel=1e-4)
    assert (totals.launched, skipped) == (2, [])


def test_a_torn_row_is_named_and_costs_no_other(file, written):
    header, *rows = written.splitlines()
    file.write_text("\n".join([header, '1798200001,C,"2', *rows]))
    timeline, skipped = read_csv(file)
    assert (len(timeline.samples), skipped) == (len(rows), ["line 2, column worker_cnt_use"])


@pytest.mark.parametrize(
    ("text", "words"),
    [(HEADER.replace(",", ";"), "commas between"), (HEADER, "no rows yet"), (f"{HEADER}\n1,2", "line 2, column time")],
)
def test_a_file_with_nothing_to_draw_names_the_cause(file, text, words):
    file.write_text(text)
    with pytest.raises(Misconfigured, match=words):
        read_csv(file)
