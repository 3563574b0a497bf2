"""Interprets the portal's replies. The HTTP status alone is ambiguous, so the body decides."""

import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

from pydantic_core import from_json

from adapters.portal.settings import ScriptVersion
from controller.model.errors import Misconfigured, NoCapacity, OutcomeUnknown, PortError, Unavailable
from controller.model.units import HOUR

MAX_MIB = 16
MAX_DEPTH = 32
_MAX_PASSWORD = 4096
_NO_CAPACITY = re.compile(r"only -?\d+ possible|quota|capacity|flavou?r", re.IGNORECASE)
_OUTDATED = re.compile(r"wrong script version|outdated", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    status: int
    content: Any = field(repr=False)
    """The parsed body, or None if it is not JSON within `MAX_MIB` and `MAX_DEPTH`."""
    retry_after: float
    sent_password: str = field(repr=False)

    @property
    def ok(self) -> bool:
        return HTTPStatus.OK <= self.status < HTTPStatus.MULTIPLE_CHOICES

    def text(self, key: str) -> str:
        value = self.content.get(key) if isinstance(self.content, dict) else None
        return value if isinstance(value, str) else ""

    @property
    def new_password(self) -> str:
        """What may be the next password. One so long that the password file would become unreadable is none."""
        password = self.text("password").strip()
        return password if len(json.dumps(password)) <= _MAX_PASSWORD else ""

    @property
    def proves_password(self) -> bool:
        """Whether this is a listing of flavors or workers. A proxy's page can have status 200 for any password."""
        lists_workers = isinstance(self.content, dict) and bool(self.content.keys() & {"workers", "active_worker"})
        return self.ok and (lists_workers or isinstance(self.content, list))

    @property
    def message(self) -> str:
        return self.text("error") or self.text("message") or self.text("detail")

    @property
    def refuses_version(self) -> bool:
        if not HTTPStatus.BAD_REQUEST <= self.status < HTTPStatus.INTERNAL_SERVER_ERROR or self._says_wrong_password:
            return False
        return bool(_OUTDATED.search(self.message) or self.text("latest_version"))

    def refuses_password(self, generation: int) -> bool:
        if self.status != HTTPStatus.UNAUTHORIZED:
            return False
        return self._says_wrong_password or (generation == 1 and not self.refuses_version)

    @property
    def _says_wrong_password(self) -> bool:
        return "invalid password" in self.message.lower()

    def failure(self, version: ScriptVersion, *, scaling: bool, secrets: Iterable[str] = ()) -> PortError:
        """Return the error for a reply that is neither a success nor a refused password."""
        said = f"HTTP {self.status}" + safe_quote(self.message, [self.sent_password, self.text("password"), *secrets])
        if self.refuses_version:
            return version.refused(self.text("latest_version"))
        if scaling and self.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return OutcomeUnknown(f"The portal answered a scaling call with {said}.", retry_after=self.retry_after)
        if scaling and self.status != HTTPStatus.TOO_MANY_REQUESTS and _NO_CAPACITY.search(self.message):
            return NoCapacity(f"The portal refused the workers with {said}.", retry_after=self.retry_after)
        # A redirect is never followed: it would lose the body, or send the password to another host.
        if self.status < HTTPStatus.BAD_REQUEST or (self.status == HTTPStatus.NOT_FOUND and not scaling):
            return Misconfigured(f"The portal answered with {said}.", "Check provider.url and provider.cluster_id.")
        return Unavailable(f"The portal answered with {said}.", retry_after=self.retry_after)


def safe_quote(text: str, passwords: Iterable[str]) -> str:
    """Return text from outside in parentheses, for a message, or "" if it may contain part of a password.

    The search is for runs of letters and digits, because no escaping changes those.
    """
    for password in passwords:
        runs = sorted(re.findall(r"[0-9A-Za-z]+", password), key=len, reverse=True) or [password]
        pieces = [run[start : start + 6] for run in runs for start in range(len(run) - 5)] or runs[:1]
        if any(piece and piece in text for piece in pieces):
            return ""
    line = "".join(letter if letter.isprintable() else " " for letter in text[:200]).strip()
    return f" ({line})" if line else ""


def parse_body(body: bytes) -> Any:
    try:
        content = from_json(body, allow_inf_nan=False)
    except ValueError:
        return None
    level = [content]
    for _ in range(MAX_DEPTH):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [inner for items in nested for inner in items]
    return None if level else content


def parse_retry_after(header: str) -> float:
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        seconds = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    return min(max(seconds, 0), HOUR)
