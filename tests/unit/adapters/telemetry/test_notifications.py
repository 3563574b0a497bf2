import asyncio
import json
import re
from contextlib import asynccontextmanager

import pytest

from adapters.telemetry.notifications import Notifier
from adapters.telemetry.settings import NotificationSettings
from controller.model.events import Event
from tests.support.publications import Logged, free_address

LOCK_OUT = {"trouble": "locked_out", "subject": "provider", "detail": "Refused <!channel> $(x).", "remedy": "Renew it."}


@asynccontextmanager
async def webhook(reply=b"HTTP/1.1 204 No Content\r\n\r\n"):
    """Gives its address and the bodies that it got. Without a reply, it holds the line until the caller hangs up."""
    bodies = asyncio.Queue()

    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"POST /hooks/s3cret ") and b"application/json" in head
        bodies.put_nowait(json.loads(await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1]))))
        writer.write(reply)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/hooks/s3cret", bodies


async def failures_of_one_notification(**settings):
    logged = Logged()
    notifier = Notifier(NotificationSettings(**settings), logged)
    notifier(Event.PROBLEM_FOUND, **LOCK_OUT)
    notifier(Event.PERSON_NEEDED, **LOCK_OUT)
    await notifier.finish()
    assert all(each["event"] is Event.NOTIFICATION_FAILED for each in logged)
    return [each["detail"] for each in logged]


async def test_the_webhook_and_the_command_each_hear_once_of_what_needs_a_person(tmp_path):
    async with webhook() as (url, bodies):
        assert not await failures_of_one_notification(webhook=url, command=["tee", "-a", str(tmp_path / "mail")])

    assert bodies.qsize() == 1
    for message in bodies.get_nowait(), json.loads((tmp_path / "mail").read_text()):
        assert message.items() >= LOCK_OUT.items()
        assert message["text"] == f"fleetkeeper on {message['host']}: Refused &lt;!channel&gt; $(x). Renew it."


async def test_a_silent_webhook_holds_up_neither_the_caller_nor_the_next_notification():
    async with webhook(reply=b"") as (url, bodies):
        notifier = Notifier(NotificationSettings(webhook=url, timeout="1h"), Logged())
        for subject in "provider", "scheduler":
            notifier(Event.PERSON_NEEDED, **LOCK_OUT | {"subject": subject})
            assert (await asyncio.wait_for(bodies.get(), 60))["subject"] == subject

        with pytest.raises(TimeoutError):
            await asyncio.wait_for(notifier.finish(), 0.01)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (b"HTTP/1.1 500 /hooks/s3cret\r\nContent-Length: 0\r\n\r\n", "The webhook answered 500."),
        (b"HTTP/1.1 307 Moved\r\nLocation: /hooks/s3cret\r\nContent-Length: 0\r\n\r\n", "The webhook answered 307."),
        (b"what is /hooks/s3cret?\r\n\r\n", "The call to the webhook failed with a RemoteProtocolError."),
    ],
)
async def test_a_refusal_is_logged_without_the_address_and_not_repeated(reply, complaint):
    async with webhook(reply) as (url, bodies):
        assert await failures_of_one_notification(webhook=url) == [complaint]

    assert bodies.qsize() == 1


async def test_a_webhook_and_a_command_that_hang_are_given_up_on():
    async with webhook(reply=b"") as (url, _):
        failures = await failures_of_one_notification(webhook=url, command=["sleep", "600"], timeout=0.1)

    assert sorted(each.split(" within ")[0] for each in failures) == [
        "The webhook gave no answer",
        "sleep gave no answer",
    ]


async def test_a_webhook_that_is_down_does_not_keep_the_command_from_running(tmp_path):
    (failure,) = await failures_of_one_notification(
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
async def test_a_failing_command_is_logged_with_its_cause(command, complaint):
    (failure,) = await failures_of_one_notification(command=command)

    assert failure.startswith(complaint)


async def test_a_proxy_that_cannot_be_used_is_logged(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")

    async with webhook() as (url, _):
        (failure,) = await failures_of_one_notification(webhook=url)

    assert "ALL_PROXY" in failure
