"""Translates OpenStack's refusals into port errors. Nova tells a full quota from a missing right only by its words."""

import re
import ssl
from collections.abc import Iterator
from enum import Enum

from adapters._shared.bulk import Refused
from adapters._shared.text import printable
from controller.model.errors import LockedOut, Misconfigured, NoCapacity, PortError, Unavailable, VersionRefused

MICROVERSION = "2.61"
"""Of Nova's API, as of the release Rocky. It is the first to list flavors with their extra specs."""
CREDENTIALS_REMEDY = "Put a valid credential into clouds.yaml, which is read again, or restart with new OS_* variables."
OVER_QUOTA = re.compile(r"quota exceeded|maximum number of (ports|volumes)|exceeds .*quota", re.IGNORECASE)

_UNFIT_FLAVOR = re.compile(r"Flavor's (disk|memory) is|flavors with zero disk")
# Nova's schema errors go on to echo the value, which may be the user data or the whole request.
_ECHO = re.compile(r"\bValue: .*|[A-Za-z0-9+/=_-]{64,}")
_LONGEST_QUOTE = 300


class RestApi(Enum):
    NOVA = "compute", "v2.1"
    GLANCE = "image", "v2"
    NEUTRON = "network", "v2.0"
    CINDER = "block-storage", "v3"

    def __init__(self, service_type: str, version: str) -> None:
        self.service_type, self.version = service_type, version

    def __str__(self) -> str:
        return self.name.title()


class NotFound(Misconfigured):
    """The service itself, and no proxy on the way to it, says that there is no such thing."""


class Conflict(Refused):
    """The server is in a state that forbids the call, as when it is locked."""


def quoted(message: str) -> str:
    """The first line of a message from the cloud, without anything that could be user data or a token."""
    line = _ECHO.sub("", message.strip().partition("\n")[0])
    return printable(line[:_LONGEST_QUOTE].rstrip(". "))


def refusal(api: RestApi, what: str, status: int, document: object, on_no_answer: type[PortError]) -> PortError:
    """`what` completes "refused to ...". `document` is the reply's JSON, if it has any."""
    message = _message_in(document)
    if message is None:
        answered = f"{api} answered HTTP {status} when asked to {what}."
        return on_no_answer(answered) if status < 400 or status >= 500 else Unavailable(answered)
    detail = f"{api} refused to {what}: {quoted(message)}."
    match status:
        case 401:
            return LockedOut(f"{api} refuses a token that Keystone has just issued.", CREDENTIALS_REMEDY)
        case 403 | 413 if OVER_QUOTA.search(message):
            return NoCapacity(detail, "Ask for a larger quota, or delete what the project no longer needs.")
        case 400 | 403 if _UNFIT_FLAVOR.search(message):
            remedy = "Add the flavor to policy.denied_flavors or, for want of disk, set provider.boot_volume_gib."
            return Misconfigured(detail, remedy)
        case 404:
            return NotFound(detail, "Run `fleetkeeper doctor`.")
        case 406:
            return VersionRefused(detail, f"fleetkeeper needs version {MICROVERSION} of Nova's API, as of Rocky.")
        case 409:
            return Conflict(detail)
        case 413 | 429:
            return Unavailable(detail, "If it lasts, raise provider.poll_interval.")
    return Misconfigured(detail, "Run `fleetkeeper doctor`.") if 400 <= status < 500 else on_no_answer(detail)


def _message_in(document: object) -> str | None:
    """Each service wraps its message in one key, such as `badRequest` or `NeutronError`."""
    for fault in document.values() if isinstance(document, dict) else ():
        if isinstance(fault, dict) and isinstance(message := fault.get("message"), str):
            return message
    return None


def transport_error(service: str, error: Exception, on_no_answer: type[PortError]) -> PortError:
    """For a call that got no reply. keystoneauth has the same classes for failures before and after the sending."""
    from urllib3.exceptions import ConnectTimeoutError

    *_, root = causes = list(_causes(error))
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return Misconfigured(f"{service}'s certificate cannot be verified.", "Check `cacert` in clouds.yaml.")
    reason = (root.strerror if isinstance(root, OSError) else None) or type(root).__name__
    if any(isinstance(cause, ConnectTimeoutError) for cause in causes):
        return Unavailable(f"{service} cannot be reached: {reason}.")
    return on_no_answer(f"{service} gave no usable answer: {reason}.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
