"""Sends each `person_needed` event to a webhook or a command."""

import asyncio
import html
import json
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
import httpx

from adapters._shared import process
from adapters._shared.http import http_client
from adapters._shared.text import timestamp
from adapters.telemetry.settings import NotificationSettings
from controller.model.errors import PortError, Unavailable
from controller.model.events import Event
from controller.model.units import format_duration
from controller.ports import Log

_Channel = Callable[[bytes], Awaitable[None]]


class Notifier:
    """A `Log` that sends notifications in the background. A failed delivery is logged, and not retried."""

    def __init__(self, settings: NotificationSettings, log: Log) -> None:
        self._log = log
        self._timeout = settings.timeout
        self._channels: list[_Channel] = []
        if settings.webhook:
            self._channels.append(partial(self._post, str(settings.webhook.get_secret_value())))
        if settings.command:
            self._channels.append(partial(self._run, settings.command))
        # Not a task group: when the controller exits, the notification that says why must not be cancelled.
        self._pending: set[asyncio.Task[None]] = set()

    def __call__(self, event: Event, /, **fields: object) -> None:
        if event is not Event.PERSON_NEEDED:
            return
        for channel in self._channels:
            delivery = asyncio.create_task(self._deliver(channel, _message(fields)))
            self._pending.add(delivery)
            delivery.add_done_callback(self._pending.discard)

    async def finish(self) -> None:
        """Wait for the deliveries under way, each of which has its deadline."""
        await asyncio.gather(*self._pending)

    async def _deliver(self, channel: _Channel, message: bytes) -> None:
        try:
            await channel(message)
        except PortError as error:
            self._log(Event.NOTIFICATION_FAILED, detail=str(error))

    async def _post(self, url: str, message: bytes) -> None:
        """Post the message without reading the reply's body. The URL is a secret, so no error quotes it."""
        try:
            with anyio.fail_after(self._timeout):
                # Loading the trusted certificates takes long enough to hold up a pass.
                client = await anyio.to_thread.run_sync(partial(http_client, timeout=None))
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


def _message(fields: dict[str, object]) -> bytes:
    host = socket.gethostname()
    # Chat services show `text`, and would take what stands in angle brackets for a link or a mention.
    text = html.escape(f"fleetkeeper on {host}: {fields['detail']} {fields['remedy']}".strip(), quote=False)
    head = {"timestamp": timestamp(time.time()), "event": Event.PERSON_NEEDED, "host": host, "text": text}
    return json.dumps(head | fields).encode()
