"""Tells a webhook or a command of each problem that needs a person, of its end, and of a budget that runs low."""

import html
import json
import re
import socket
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import anyio
import httpx

from adapters._shared import process
from adapters._shared.findings import Finding, Grade
from adapters._shared.http import http_client
from adapters._shared.text import timestamp
from adapters.telemetry.outlet import Destination, Outlet
from adapters.telemetry.settings import NotificationSettings
from controller.model.errors import PortError, Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.units import MINUTE, format_duration
from controller.ports import Log

_LONGEST_PAUSE = 5 * MINUTE
_START_SECONDS = 3
"""What a delivery may take beyond its timeout, to start and to end a process."""
_NO_TROUBLE = {"trouble": None, "subject": "fleet", "pool": None, "remedy": ""}
"""Fills in a notification that is no alert, since receivers may count on every key of one."""


class _Channel(NamedTuple):
    subject: str
    setting: str
    send: Callable[[bytes], Awaitable[None]]

    @property
    def remedy(self) -> str:
        return f"Mend the receiver, or `{self.setting}`."


class Notifier:
    """A `Log` that sends notifications, one at a time on each channel. The caller closes its `outlets`."""

    def __init__(self, settings: NotificationSettings, log: Log) -> None:
        self._log = log
        self._channels: dict[Outlet, _Channel] = {}
        for channel in _channels(settings):
            subject, patience = channel.subject, settings.timeout + _START_SECONDS
            to = Destination(subject, f"the {subject}", "notification", channel.remedy, patience, _LONGEST_PAUSE)
            self._channels[Outlet(to)] = channel
        self.outlets = list(self._channels)

    def __call__(self, event: Event, /, **fields: object) -> None:
        if event is Event.PROBLEM_CLEARED and fields.get("needed_a_person"):
            which = {key: value for key, value in fields.items() if key != "needed_a_person"}
            detail = f"All clear: the problem `{fields['trouble']}` of {fields['subject']} has ended."
            fields = which | {"detail": detail, "remedy": ""}
        elif event is Event.BUDGET_WARNING and fields["percent"] != 100:
            # At 100 percent, `budget_spent` needs a person.
            fields = {**_NO_TROUBLE, **fields}
        elif event is not Event.PERSON_NEEDED:
            return
        message = _message(event, fields)
        for outlet, channel in self._channels.items():
            # A channel is not told of its own failure, which it could pass on only once that has ended.
            if (fields.get("trouble"), fields.get("subject")) != (Trouble.NOT_RECORDED, outlet.destination.subject):
                outlet.put(partial(self._deliver, channel, message), len(message))

    def _deliver(self, channel: _Channel, message: bytes) -> None:
        """Runs on the outlet's thread, with an event loop of its own."""
        try:
            anyio.run(channel.send, message)
        except PortError as error:
            self._log(Event.NOTIFICATION_FAILED, detail=str(error))
            raise


async def send_test(settings: NotificationSettings) -> list[Finding]:
    """Send one notification through each channel, without repeating it, and return what became of each."""
    message = _message("test", {**_NO_TROUBLE, "detail": "This is a test. Nothing needs a person."})
    return [await _try(channel, message) for channel in _channels(settings)]


async def _try(channel: _Channel, message: bytes) -> Finding:
    try:
        await channel.send(message)
    except PortError as error:
        return Finding(channel.setting, Grade.FAILED, str(error), channel.remedy)
    return Finding(channel.setting, Grade.OK, f"The {channel.subject} took the test. Check that it has reached you.")


def _channels(settings: NotificationSettings) -> Iterator[_Channel]:
    if settings.webhook:
        url = str(settings.webhook.get_secret_value())
        yield _Channel("webhook", "notifications.webhook", partial(_post, url, settings.timeout))
    if settings.command:
        run = partial(_run, settings.command, settings.timeout)
        yield _Channel("notification command", "notifications.command", run)


async def _post(url: str, seconds: float, message: bytes) -> None:
    """Post the message without reading the reply's body. The URL is a secret, so no error quotes it."""
    try:
        with anyio.fail_after(seconds):
            client = http_client(timeout=None)
            headers = {"Content-Type": "application/json"}
            async with client, client.stream("POST", url, content=message, headers=headers) as reply:
                if not reply.is_success:
                    raise Unavailable(f"The webhook answered {reply.status_code}.")
    except TimeoutError:
        raise Unavailable(f"The webhook gave no answer within {format_duration(seconds)}.") from None
    except httpx.ConnectError as error:
        raise Unavailable(f"Cannot reach the webhook: {error}.") from None
    except (httpx.HTTPError, OSError) as error:
        raise Unavailable(f"The call to the webhook failed with a {type(error).__name__}.") from None


async def _run(command: tuple[str, ...], seconds: float, message: bytes) -> None:
    ended = await process.run(command, deadline=seconds, stdin=message + b"\n")
    if ended.status:
        # A command that calls a webhook may quote its address.
        said = re.sub(r"https?://\S+", "(an address)", ended.stderr, flags=re.IGNORECASE)
        raise Unavailable(f"{command[0]} ended with status {ended.status}.", said[-500:])


def _message(event: str, fields: Mapping[str, object]) -> bytes:
    host = socket.gethostname()
    # Chat services show `text`, and would take what stands in angle brackets for a link or a mention.
    text = html.escape(f"fleetkeeper on {host}: {fields['detail']} {fields['remedy']}".strip(), quote=False)
    head = {"timestamp": timestamp(time.time()), "event": event, "host": host, "text": text}
    return json.dumps({**head, **fields}).encode()
