"""Tells a webhook or a command of each problem that needs a person, of its end, and of a budget that runs low."""

import html
import json
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

import anyio
import httpx

from adapters._shared import process
from adapters._shared.http import http_client
from adapters._shared.text import timestamp
from adapters.telemetry.outlet import Destination, Outlet
from adapters.telemetry.settings import NotificationSettings
from controller.model.errors import PortError, Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.units import MINUTE, format_duration
from controller.ports import Log

_Channel = Callable[[bytes], Awaitable[None]]
_LONGEST_PAUSE = 5 * MINUTE
_START_SECONDS = 3
"""What a delivery may take beyond its timeout, to start and to end a process."""


class Notifier:
    """A `Log` that sends notifications, one at a time on each channel. The caller closes its `outlets`."""

    def __init__(self, settings: NotificationSettings, log: Log) -> None:
        self._log = log
        self._timeout = settings.timeout
        self._channels: dict[Outlet, _Channel] = {}
        if settings.webhook:
            url = str(settings.webhook.get_secret_value())
            self._add("webhook", "notifications.webhook", partial(self._post, url))
        if settings.command:
            self._add("notification command", "notifications.command", partial(self._run, settings.command))
        self.outlets = list(self._channels)

    def __call__(self, event: Event, /, **fields: object) -> None:
        if event is Event.PROBLEM_CLEARED and fields.get("needed_a_person"):
            which = {key: value for key, value in fields.items() if key != "needed_a_person"}
            detail = f"All clear: the problem `{fields['trouble']}` of {fields['subject']} has ended."
            fields = which | {"detail": detail, "remedy": ""}
        elif event is Event.BUDGET_WARNING and fields["percent"] != 100:
            # At 100 percent, `budget_spent` needs a person. Receivers may count on every key of such an alert.
            fields = {"trouble": None, "subject": "fleet", "pool": None, "remedy": ""} | fields
        elif event is not Event.PERSON_NEEDED:
            return
        message = _message(event, fields)
        for outlet, channel in self._channels.items():
            # A channel is not told of its own failure, which it could pass on only once that has ended.
            if (fields.get("trouble"), fields.get("subject")) != (Trouble.NOT_RECORDED, outlet.destination.subject):
                outlet.put(partial(self._deliver, channel, message), len(message))

    def _add(self, subject: str, setting: str, channel: _Channel) -> None:
        remedy = f"Mend the receiver, or `{setting}`."
        patience = self._timeout + _START_SECONDS
        destination = Destination(subject, f"the {subject}", "notification", remedy, patience, _LONGEST_PAUSE)
        self._channels[Outlet(destination)] = channel

    def _deliver(self, channel: _Channel, message: bytes) -> None:
        """Runs on the outlet's thread, with an event loop of its own."""
        try:
            anyio.run(channel, message)
        except PortError as error:
            self._log(Event.NOTIFICATION_FAILED, detail=str(error))
            raise

    async def _post(self, url: str, message: bytes) -> None:
        """Post the message without reading the reply's body. The URL is a secret, so no error quotes it."""
        try:
            with anyio.fail_after(self._timeout):
                client = http_client(timeout=None)
                headers = {"Content-Type": "application/json"}
                async with client, client.stream("POST", url, content=message, headers=headers) as reply:
                    if not reply.is_success:
                        raise Unavailable(f"The webhook answered {reply.status_code}.")
        except TimeoutError:
            raise Unavailable(f"The webhook gave no answer within {format_duration(self._timeout)}.") from None
        except httpx.ConnectError as error:
            raise Unavailable(f"Cannot reach the webhook: {error}.") from None
        except (httpx.HTTPError, OSError) as error:
            raise Unavailable(f"The call to the webhook failed with a {type(error).__name__}.") from None

    async def _run(self, command: tuple[str, ...], message: bytes) -> None:
        ended = await process.run(command, deadline=self._timeout, stdin=message + b"\n")
        if ended.status:
            raise Unavailable(f"{command[0]} ended with status {ended.status}.", ended.stderr[-500:])


def _message(event: Event, fields: Mapping[str, object]) -> bytes:
    host = socket.gethostname()
    # Chat services show `text`, and would take what stands in angle brackets for a link or a mention.
    text = html.escape(f"fleetkeeper on {host}: {fields['detail']} {fields['remedy']}".strip(), quote=False)
    head = {"timestamp": timestamp(time.time()), "event": event, "host": host, "text": text}
    return json.dumps({**head, **fields}).encode()
