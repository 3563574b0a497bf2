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
    match code:
        case _ if code in _CAPACITY:
            return NoCapacity(detail, "More subnets or instance types make this rarer.")
        case "InstanceLimitExceeded" | "MaxSpotInstanceCountExceeded" | "VcpuLimitExceeded" | "VolumeLimitExceeded":
            return OverQuota(detail, "Ask for more in Service Quotas, or lower the limits.", retry_after=10 * MINUTE)
        case "RequestLimitExceeded" | "RequestResourceCountExceeded" | "Throttling" | "ThrottlingException":
            return Unavailable(detail, "If it lasts, raise provider.poll_interval.")
        case "AuthFailure" | "ExpiredToken" | "InvalidClientTokenId" | "RequestExpired" | "SignatureDoesNotMatch":
            return LockedOut(detail, f"{CREDENTIALS_REMEDY} Check the clock too.")
        case "IdempotentInstanceTerminated" | "IdempotentParameterMismatch":
            return OutcomeUnknown(detail)
        case "IncorrectInstanceState" | "InvalidInstanceID.NotFound" | "OperationNotPermitted":
            return BadInstance(detail)
        case "UnauthorizedOperation":
            return Misconfigured(detail, f"Allow ec2:{action} as docs/ec2.md shows.")
        case "DryRunOperation":
            return DryRunSucceeded(detail)
    return on_no_answer(detail) if status >= 500 else Misconfigured(detail, "Run `fleetkeeper doctor`.")
