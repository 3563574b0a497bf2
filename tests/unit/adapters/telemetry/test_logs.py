import json
import logging
import os
import pty
import sys
import warnings
from contextlib import redirect_stderr

import pytest

from adapters.telemetry.logs import LOG_FILE, open_log
from adapters.telemetry.settings import LogSettings
from adapters.telemetry.sinks import Sinks
from controller.model.events import Event
from controller.model.reasons import NodeReason
from tests.support.pipes import full_pipe
from tests.support.publications import NOON, disk_full_at
from tests.support.rig import wait_for

UNRULY = "w1\x1b[2J\r\nforged\x7f\x9b\u202e\udcff"


def entries(text):
    return [json.loads(line) for line in text.splitlines()]


def test_an_event_is_one_json_line_on_standard_error(capsys):
    with open_log(LogSettings(), clock=lambda: NOON + 0.25) as log:
        log(Event.WORKER_DRAINING, worker="w1", reason=NodeReason.UNNEEDED, jobs=("7",))

    assert capsys.readouterr() == (
        "",
        '{"timestamp": "2026-12-25T12:00:00.250Z", "level": "info", "event": "worker_draining", '
        '"worker": "w1", "reason": "unneeded", "jobs": ["7"]}\n',
    )


def test_a_terminal_gets_readable_text_and_the_copy_stays_json(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, os.fdopen(screen, "rb", buffering=0) as shown:
        with redirect_stderr(stream), open_log(LogSettings(), state_dir=tmp_path, clock=lambda: NOON) as log:
            log(Event.WORKER_READY, worker="w1", seconds=9)
        words = shown.read(200).decode().split()

    assert words == ["2026-12-25T12:00:00.000Z", "[info", "]", "worker_ready", "worker=w1", "seconds=9"]
    assert entries((tmp_path / LOG_FILE).read_text())[0]["worker"] == "w1"


def test_amounts_of_money_have_their_unit_and_stay_numbers_in_json(capsys, tmp_path):
    with open_log(LogSettings(format="text"), state_dir=tmp_path, unit="USD") as log:
        log(Event.SUMMARY, workers=2, cost_per_hour=None, spent_today=1234.5678)
        log(Event.WORKER_READY, seconds=9)

    assert "workers=2 cost_per_hour=None spent_today='1,234.57 USD'\n" in capsys.readouterr().err
    summary, ready = entries((tmp_path / LOG_FILE).read_text())
    assert (summary["spent_today"], summary["unit"], "unit" in ready) == (1234.5678, "USD", False)


@pytest.mark.parametrize("format", ["json", "text"])
def test_control_characters_neither_reach_the_terminal_nor_forge_a_line(capsys, format):
    with open_log(LogSettings(format=format)) as log:
        log(Event.JOB_EVICTED, user=UNRULY, job="\x1b", workers=[UNRULY])

    line = capsys.readouterr().err.removesuffix("\n")
    assert line.isprintable()
    assert line.count("forged") == 2


@pytest.mark.parametrize("format", ["json", "text"])
def test_a_traceback_shows_no_local_variable_and_no_control_character(capsys, format):
    def sign_in(password):
        raise ValueError("refused\x1b[2J")

    secret = "".join(reversed("2retnuh"))
    with pytest.raises(ValueError) as caught:
        sign_in(secret)
    with open_log(LogSettings(format=format)) as log:
        log(Event.TASK_CRASHED, task="reconciler", exc_info=caught.value)

    shown = capsys.readouterr().err
    assert "in sign_in" in shown and "ValueError: refused" in shown
    assert secret not in shown and "\x1b" not in shown


def test_what_libraries_log_or_warn_of_becomes_an_event(capsys, caplog):
    caplog.set_level(logging.DEBUG)
    with open_log(LogSettings()), warnings.catch_warnings(action="always"):
        logging.getLogger("httpx").info("POST https://chat.example.org/hooks/secret")
        logging.getLogger("asyncio").error("lost %d tasks", 2)
        warnings.warn("going away", DeprecationWarning, stacklevel=1)

    logged, warned = entries(capsys.readouterr().err)
    assert (logged["event"], logged["logger"], logged["message"]) == ("library_message", "asyncio", "lost 2 tasks")
    assert "DeprecationWarning: going away" in warned["message"]


def test_the_level_thins_standard_error_but_not_the_copy(capsys, tmp_path):
    with open_log(LogSettings(level=" Warning"), state_dir=tmp_path) as log:
        log(Event.WORKER_READY)
        log(Event.WORKER_FAILED)

    assert [each["event"] for each in entries(capsys.readouterr().err)] == ["worker_failed"]
    assert [each["event"] for each in entries((tmp_path / LOG_FILE).read_text())] == ["worker_ready", "worker_failed"]


def test_the_copy_keeps_the_latest_events_within_its_size_and_sorts_by_age(tmp_path):
    with open_log(LogSettings(level="error", keep_mib=1), state_dir=tmp_path) as log:
        for count in range(300):
            log(Event.JOBS_WAITING, count=count, detail="x" * 10_000)

    text = "".join(path.read_text() for path in sorted((tmp_path / "logs").iterdir()))
    counts = [each["count"] for each in entries(text)]
    assert 2**19 <= len(text) <= 2**20
    assert counts == list(range(counts[0], 300))


def test_no_copy_is_kept_at_a_size_of_zero(tmp_path):
    with open_log(LogSettings(keep_mib=0), state_dir=tmp_path) as log:
        log(Event.SUMMARY)

    assert not list(tmp_path.iterdir())


def test_what_is_printed_to_standard_error_becomes_an_event_until_the_log_is_closed(capsys):
    with open_log(LogSettings()):
        print("Exception ignored in", "a finalizer", file=sys.stderr)
    print('{"message": "as it was printed"}', file=sys.stderr)

    stray, later = entries(capsys.readouterr().err)
    assert (stray["event"], stray["message"]) == ("library_message", "Exception ignored in a finalizer")
    assert later == {"message": "as it was printed"}


def test_a_full_disk_is_a_problem_while_it_lasts_and_neither_tears_nor_loses_a_line(capsys, tmp_path):
    with open_log(LogSettings(), state_dir=tmp_path) as log:
        problems = Sinks([log]).problems
        with disk_full_at(10):
            log(Event.WORKER_READY, worker="w1")
            log(Event.WORKER_READY, worker="w2")
            (problem,) = wait_for(problems, "the problem")
        wait_for(lambda: not problems(), "its end")

    assert problem.key == "not_recorded/logs" and "No space left on device" in problem.detail
    for text in capsys.readouterr().err, (tmp_path / LOG_FILE).read_text():
        assert [each["worker"] for each in entries(text)] == ["w1", "w2"]


def test_a_rotation_that_fails_doubles_no_line(tmp_path):
    older = (tmp_path / LOG_FILE).with_suffix(".1.jsonl")
    older.mkdir(parents=True)
    with open_log(LogSettings(level="error", keep_mib=1), state_dir=tmp_path) as log:
        for count in range(2):
            log(Event.JOBS_WAITING, count=count, detail="x" * 300_000)
        wait_for(Sinks([log]).problems, "the problem")
        older.rmdir()

    assert [each["count"] for each in entries(older.read_text() + (tmp_path / LOG_FILE).read_text())] == [0, 1]


def test_the_copy_goes_on_when_standard_error_cannot_be_written_and_has_the_count(tmp_path):
    with open("/dev/full", "w") as full, redirect_stderr(full), open_log(LogSettings(), state_dir=tmp_path) as log:  # noqa: PTH123
        log(Event.SUMMARY)

    summary, loss = entries((tmp_path / LOG_FILE).read_text())
    assert (summary["event"], loss["subject"]) == ("summary", "stderr")
    assert loss["detail"] == "Cannot write to standard error: No space left on device. Dropped 1 event in all."


def test_standard_error_goes_on_when_the_copy_hangs_and_has_the_count(capsys, tmp_path):
    (tmp_path / LOG_FILE).parent.mkdir()
    os.mkfifo(tmp_path / LOG_FILE)
    with open_log(LogSettings(), state_dir=tmp_path) as log:
        log(Event.SUMMARY)
        log(Event.SUMMARY)

    *summaries, loss = entries(capsys.readouterr().err)
    assert (len(summaries), loss["subject"]) == (2, "logs")
    assert loss["detail"].endswith("hangs. Dropped 2 events in all.")


@pytest.mark.parametrize("blocking", [True, False])
def test_a_reader_that_comes_back_gets_every_event_whole_and_in_order(blocking):
    with full_pipe() as (reader, writer):
        os.set_blocking(writer.fileno(), blocking)
        with redirect_stderr(writer), open_log(LogSettings()) as log:
            for count in range(50):
                log(Event.JOBS_WAITING, count=count, detail="x" * 10_000)
            lines = filter(str.strip, reader)
            assert [json.loads(next(lines))["count"] for _ in range(50)] == list(range(50))


def test_the_copy_belongs_to_the_owner_of_the_state_folder(tmp_path):
    owner = os.getuid() or 1234
    os.chown(tmp_path, owner, -1)
    with open_log(LogSettings(), state_dir=tmp_path) as log:
        log(Event.SUMMARY)

    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {owner}
