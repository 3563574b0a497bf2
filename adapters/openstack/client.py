"""Calls OpenStack's APIs under a deadline. Retries are left to the controller.

The library blocks, so it runs in a thread that a deadline or a shutdown abandons. The login has a thread of its own:
otherwise one that ended late would go on to send a request that had been given up as never sent.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlsplit

import anyio
from pydantic import BaseModel, ValidationError

from adapters._shared.threads import in_thread
from adapters.openstack.errors import MICROVERSION, RestApi, quoted, refusal, transport_error
from adapters.openstack.login import Endpoint, Login
from adapters.openstack.settings import OpenStackSettings
from controller.model.errors import OutcomeUnknown, PortError, Unavailable
from controller.model.units import format_duration

M = TypeVar("M", bound=BaseModel)
Document = dict[str, Any]

MAX_PAGES = 200
_HEADERS = {"Accept": "application/json"}
_NOVA_HEADERS = {"OpenStack-API-Version": f"compute {MICROVERSION}"}


class OpenStackClient:
    """In each method, `what` says what the call is for, and completes "Nova refused to ..."."""

    def __init__(self, settings: OpenStackSettings) -> None:
        self.timeout = settings.request_timeout
        # The sockets' own timeout only ends abandoned threads, so it must not come first.
        self._login = Login(settings.cloud, 2 * self.timeout)

    def close(self) -> None:
        self._login.forget()

    @contextmanager
    def deadline(self, what: str, error: type[PortError] = Unavailable) -> Iterator[None]:
        """Limit several calls together to the time that each may take."""
        with anyio.move_on_after(self.timeout) as scope:
            yield
        if scope.cancelled_caught:
            raise error(f"OpenStack did not {what} within {format_duration(self.timeout)}.")

    async def project(self) -> str:
        with self.deadline("log us in"):
            return (await in_thread(partial(self._login.endpoint, RestApi.NOVA))).project

    async def read(self, api: RestApi, what: str, path: str, model: type[M], **query: str) -> M:
        return _parsed(api, what, model, await self._call(api, what, "GET", path, query))

    async def read_all(self, api: RestApi, what: str, path: str, model: type[M], **query: str) -> list[M]:
        """Return the items of a collection such as `/servers/detail`, from all its pages."""
        key, items = path.split("/")[1].replace("-", "_"), list[M]()
        with self.deadline(what):
            for _ in range(MAX_PAGES):
                page = await self._call(api, what, "GET", path, query)
                if not isinstance(page.get(key), list):
                    raise Unavailable(f"{api}'s reply, when asked to {what}, holds no {key}.")
                items += (_parsed(api, what, model, item) for item in page[key])
                links = _parsed(api, what, _Links, {"links": page.get(f"{key}_links", ()), "next": page.get("next")})
                if not links.following:
                    return items
                # Only the marker is taken: behind a load balancer, the link itself may name the wrong host.
                query["marker"] = parse_qs(urlsplit(links.following).query).get("marker", [""])[0]
        raise Unavailable(f"{api}'s reply, when asked to {what}, has more than {MAX_PAGES} pages.")

    async def change(self, what: str, method: str, path: str, body: Document | None = None) -> Document:
        return await self._call(RestApi.NOVA, what, method, path, {}, body)

    async def _call(
        self, api: RestApi, what: str, method: str, path: str, query: Mapping[str, str], body: Document | None = None
    ) -> Document:
        on_no_answer = Unavailable if method == "GET" else OutcomeUnknown
        with anyio.move_on_after(self.timeout):
            # A token that is refused has expired early or been revoked, so the call gets a second try with a new one.
            for _ in range(2):
                late: PortError = Unavailable(f"Keystone did not log us in within {format_duration(self.timeout)}.")
                endpoint = await in_thread(partial(self._login.endpoint, api))
                late = on_no_answer(f"{api} did not {what} within {format_duration(self.timeout)}.")
                try:
                    status, document = await in_thread(partial(_send, api, endpoint, method, path, query, body))
                except Exception as error:
                    raise transport_error(str(api), error, on_no_answer) from None
                if status != 401:
                    break
                self._login.forget()
            if 200 <= status < 300 and isinstance(document, dict):
                return document
            raise refusal(api, what, status, document, on_no_answer)
        raise late


def _send(
    api: RestApi, endpoint: Endpoint, method: str, path: str, query: Mapping[str, str], body: Document | None
) -> tuple[int, object]:
    reply = endpoint.session.request(
        endpoint.url + path,
        method,
        params=query,
        json=body,
        headers=_HEADERS | (_NOVA_HEADERS if api is RestApi.NOVA else {}) | endpoint.headers,
        authenticated=False,
        redirect=False,
        raise_exc=False,
        log=False,
    )
    try:
        return reply.status_code, {} if reply.status_code == 204 else reply.json()
    except (ValueError, RecursionError):
        return reply.status_code, None


def _parsed(api: RestApi, what: str, model: type[M], document: object) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "content"
        raise Unavailable(f"{api}'s reply, when asked to {what}, has no usable {quoted(field)}.") from None


class _Link(BaseModel):
    rel: str
    href: str


class _Links(BaseModel):
    """Where a page says that the next is: Glance in `next`, and the others among their links."""

    links: tuple[_Link, ...]
    next: str | None

    @property
    def following(self) -> str | None:
        return next((link.href for link in self.links if link.rel == "next"), self.next)
