"""Translates EC2's errors into port errors. The code outranks the HTTP status, since a lack of capacity is a 500."""

from collections.abc import Mapping
from typing import Any

from controller.model.errors import LockedOut, Misconfigured, NoCapacity, OutcomeUnknown, PortError, Unavailable
from controller.model.units import MINUTE

CREDENTIALS_REMEDY = "Give the head node an IAM role, or correct the keys in AWS's credentials file."

_CAPACITY = {
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientHostCapacity",
    "InsufficientInstanceCapacity",
    "InsufficientReservedInstanceCapacity",
    "InsufficientVolumeCapacity",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
}
_QUOTA = {"InstanceLimitExceeded", "MaxSpotInstanceCountExceeded", "VcpuLimitExceeded", "VolumeLimitExceeded"}
_THROTTLED = {"RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling", "ThrottlingException"}
_CREDENTIALS = {"AuthFailure", "ExpiredToken", "InvalidClientTokenId", "RequestExpired", "SignatureDoesNotMatch"}
_TOKEN_CONFLICT = {"IdempotentInstanceTerminated", "IdempotentParameterMismatch"}
_BAD_INSTANCE = {"IncorrectInstanceState", "InvalidInstanceID.NotFound", "OperationNotPermitted"}


class OverQuota(NoCapacity):
    """An account quota is used up, so no other subnet will help."""


class BadInstance(Unavailable):
    """One instance in the call is unknown, protected or in the wrong state, so EC2 refused the whole call."""


class DryRunSucceeded(PortError):
    """A dry run passed, which EC2 reports as an error."""


def translate_error(action: str, response: Mapping[str, Any], on_no_answer: type[PortError]) -> PortError:
    error, status = response.get("Error", {}), response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    code = error.get("Code") or ""
    if not code or code.isdigit():
        return on_no_answer(f"{action} ended in HTTP {status}, with a reply that is not EC2's.")
    # The text after this heading is a kilobyte that only STS can decode.
    message = (error.get("Message") or "").partition("Encoded authorization failure message")[0]
    detail = f"EC2 refused {action} with {code[:80]}: {' '.join(message.split())[:400].rstrip('.')}."
    return _by_code(code, action, detail) or (
        on_no_answer(detail) if status >= 500 else Misconfigured(detail, "Run `fleetkeeper doctor`.")
    )


def _by_code(code: str, action: str, detail: str) -> PortError | None:
    if code in _CAPACITY:
        return NoCapacity(detail, "More subnets or instance types make this rarer.")
    if code in _QUOTA:
        return OverQuota(detail, "Ask for more in Service Quotas, or lower the limits.", retry_after=10 * MINUTE)
    if code in _THROTTLED:
        return Unavailable(detail, "If it lasts, raise provider.poll_interval.")
    if code in _CREDENTIALS:
        return LockedOut(detail, f"{CREDENTIALS_REMEDY} Check the clock too.")
    if code in _TOKEN_CONFLICT:
        return OutcomeUnknown(detail)
    if code in _BAD_INSTANCE:
        return BadInstance(detail)
    if code == "UnauthorizedOperation":
        return Misconfigured(detail, f"Allow ec2:{action} as docs/ec2.md shows.")
    return DryRunSucceeded(detail) if code == "DryRunOperation" else None
