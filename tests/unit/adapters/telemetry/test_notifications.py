import json
import re
import socketserver
import threading
from contextlib import contextmanager
from itertools import takewhile

import pytest

from adapters.telemetry.notifications import Notifier
from adapters.telemetry.settings import NotificationSettings
from adapters.telemetry.sinks import Sinks
from controller.model.events import Event
from tests.support.publications import Logged, free_address
from tests.support.rig import wait_for

LOCK_OUT = {"trouble": "locked_out", "subject": "provider", "detail": "Refused <!channel> $(x).", "remedy": "Renew it."}
TAKEN = b"HTTP/1.1 204 No Content\r\n\r\n"
REFUSED = b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"


@contextmanager
def webhook(*replies):
    """Gives its address and the bodies that it got. It repeats the last reply, and holds the line on an empty one."""
    bodies, replies = [], replies or [TAKEN]

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(takewhile(b"\r\n".__ne__, self.rfile))
            if not head:
                # On a busy machine, a client with a short timeout hangs up before it has sent anything.
                return
            assert head.startswith(b"POST /hooks/s3cret ") and b"application/json" in head
            bodies.append(json.loads(self.rfile.read(int(re.search(rb"Length: (\d+)", head)[1]))))
            self.wfile.write(replies[min(len(bodies), len(replies)) - 1])
            self.rfile.read()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/hooks/s3cret", bodies
        finally:
            server.shutdown()


@contextmanager
def notifying(**settings):
    sinks = Sinks([logged := Logged()])
    sinks.listeners.append(notifier := Notifier(NotificationSettings(**settings), sinks.log))
    with sinks.watching(*notifier.outlets):
        yield sinks, logged


def clear(sinks, problem, *, needed_a_person=True):
    about = {key: problem[key] for key in ("trouble", "subject")}
    sinks.log(Event.PROBLEM_CLEARED, **about, needed_a_person=needed_a_person)


def failures_of_one_notification(**settings):
    with notifying(**settings) as (sinks, logged):
        sinks.log(Event.PROBLEM_FOUND, **LOCK_OUT)
        sinks.log(Event.PERSON_NEEDED, **LOCK_OUT)
    assert "s3cret" not in str(logged)
    return {each["detail"] for each in logged if each["event"] is Event.NOTIFICATION_FAILED}


def mails_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_webhook_and_the_command_each_hear_once_of_what_needs_a_person(tmp_path):
    with webhook() as (url, bodies):
        assert not failures_of_one_notification(webhook=url, command=["tee", "-a", str(tmp_path / "mail")])

    for (message,) in bodies, mails_in(tmp_path / "mail"):
        assert message.items() >= LOCK_OUT.items()
        assert message["text"] == f"fleetkeeper on {message['host']}: Refused &lt;!channel&gt; $(x). Renew it."


def test_a_budget_is_notified_once_at_each_level_and_with_every_key_of_an_alert():
    with webhook() as (url, bodies), notifying(webhook=url) as (sinks, _):
        for percent in (50, 80, 100):
            sinks.log(Event.BUDGET_WARNING, period="day", percent=percent, unit="USD", detail=f"{percent}% is spent.")
        sinks.log(Event.PERSON_NEEDED, **LOCK_OUT | {"trouble": "budget_spent", "pool": None})

    half, most, spent = bodies
    assert (half["event"], half["percent"], most["percent"], half["unit"]) == ("budget_warning", 50, 80, "USD")
    assert half["text"] == f"fleetkeeper on {half['host']}: 50% is spent."
    assert spent["trouble"] == "budget_spent"
    assert half.keys() >= spent.keys()


def test_an_all_clear_has_the_keys_of_an_alert_and_follows_only_what_needed_a_person():
    with webhook() as (url, bodies), notifying(webhook=url) as (sinks, _):
        clear(sinks, LOCK_OUT | {"subject": "scheduler"}, needed_a_person=False)
        sinks.log(Event.PERSON_NEEDED, **LOCK_OUT)
        clear(sinks, LOCK_OUT)

    alert, end = bodies
    assert end.keys() == alert.keys()
    assert (end["event"], end["trouble"], end["subject"]) == ("problem_cleared", "locked_out", "provider")
    assert end["text"].endswith(": All clear: the problem `locked_out` of provider has ended.")


def test_a_refused_alert_is_repeated_until_it_is_taken_and_its_all_clear_waits():
    with webhook(REFUSED, REFUSED, TAKEN) as (url, bodies), notifying(webhook=url) as (sinks, _):
        sinks.log(Event.PERSON_NEEDED, **LOCK_OUT)
        clear(sinks, LOCK_OUT)
        (problem,) = wait_for(sinks.problems, "the problem")
        wait_for(lambda: len(bodies) == 4, "the all-clear")
        assert sinks.problems() == []

    assert [body["event"] for body in bodies] == [*["person_needed"] * 3, "problem_cleared"]
    assert problem.key == "not_recorded/webhook"
    assert problem.detail == "The webhook answered 503. Nothing is dropped yet."


def test_only_the_other_channel_hears_of_a_failing_one(tmp_path):
    failing = LOCK_OUT | {"trouble": "not_recorded", "subject": "webhook"}
    with webhook() as (url, bodies), notifying(webhook=url, command=["tee", "-a", f"{tmp_path}/mail"]) as (sinks, _):
        sinks.log(Event.PERSON_NEEDED, **failing)
        clear(sinks, failing)

    assert (len(bodies), len(mails_in(tmp_path / "mail"))) == (0, 2)


def test_a_hundred_problems_run_one_command_at_a_time_in_order(tmp_path):
    script = f"cd {tmp_path} && mkdir running && cat >> mail && rmdir running"
    (tmp_path / "mail").touch()
    with notifying(command=["sh", "-c", script]) as (sinks, logged):
        for number in range(100):
            sinks.log(Event.PERSON_NEEDED, **LOCK_OUT | {"subject": number})
        wait_for(lambda: (tmp_path / "mail").read_text().count("\n") == 100, "every mail")

    assert [mail["subject"] for mail in mails_in(tmp_path / "mail")] == list(range(100))
    assert len(logged) == 100


def test_the_exit_makes_one_last_try_and_counts_the_rest():
    with webhook(REFUSED) as (url, bodies), notifying(webhook=url) as (sinks, logged):
        for subject in "provider", "scheduler":
            sinks.log(Event.PERSON_NEEDED, **LOCK_OUT | {"subject": subject})
        wait_for(sinks.problems, "the problem")

    assert {body["subject"] for body in bodies} == {"provider"}
    assert logged[-1]["detail"] == "The webhook answered 503. Dropped 2 notifications in all."


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (b"HTTP/1.1 500 /hooks/s3cret\r\nContent-Length: 0\r\n\r\n", "The webhook answered 500."),
        (b"HTTP/1.1 307 Moved\r\nLocation: /hooks/s3cret\r\nContent-Length: 0\r\n\r\n", "The webhook answered 307."),
        (b"what is /hooks/s3cret?\r\n\r\n", "The call to the webhook failed with a RemoteProtocolError."),
    ],
)
def test_a_refusal_is_logged_without_the_address(reply, complaint):
    with webhook(reply) as (url, _):
        assert failures_of_one_notification(webhook=url) == {complaint}


def test_a_webhook_and_a_command_that_hang_are_given_up_on():
    with webhook(b"") as (url, _):
        failures = failures_of_one_notification(webhook=url, command=["sleep", "600"], timeout=0.1)

    assert sorted(each.split(" within ")[0] for each in failures) == [
        "The webhook gave no answer",
        "sleep gave no answer",
    ]


def test_a_webhook_that_is_down_does_not_keep_the_command_from_running(tmp_path):
    (failure,) = failures_of_one_notification(
        webhook=f"http://{free_address()}/hooks/s3cret", command=["tee", str(tmp_path / "mail")]
    )

    assert failure.startswith("Cannot reach the webhook") and "s3cret" not in failure
    assert "locked_out" in (tmp_path / "mail").read_text()


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["sh", "-c", "echo no relay >&2; exit 3"], "sh ended with status 3. no relay"),
        (["no-such-mailer"], "Cannot run no-such-mailer"),
    ],
)
def test_a_failing_command_is_logged_with_its_cause(command, complaint):
    (failure,) = failures_of_one_notification(command=command)

    assert failure.startswith(complaint)


def test_a_proxy_that_cannot_be_used_is_logged(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")

    with webhook() as (url, _):
        (failure,) = failures_of_one_notification(webhook=url)

    assert "ALL_PROXY" in failure
