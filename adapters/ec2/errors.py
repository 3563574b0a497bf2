"""Translates AWS's errors into port errors. The code outranks the HTTP status, since a lack of capacity is a 500."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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
_BAD_CREDENTIALS = {
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}


class AwsService(NamedTuple):
    id: str
    """Its name in boto3 and in IAM policies."""
    name: str


EC2, PRICING = AwsService("ec2", "EC2"), AwsService("pricing", "AWS Pricing")


class OverQuota(NoCapacity):
    """An account quota is used up, so no other subnet will help."""


class BadInstance(Unavailable):
    """One instance in the call is unknown, protected or in the wrong state, so EC2 refused the whole call."""


class DryRunSucceeded(PortError):
    """A dry run passed, which EC2 reports as an error."""


def translate_error(
    service: AwsService, action: str, response: Mapping[str, Any], on_no_answer: type[PortError]
) -> PortError:
    error, status = response.get("Error", {}), response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    code = error.get("Code") or ""
    if not code or code.isdigit():
        return on_no_answer(f"{action} ended in HTTP {status}, with a reply that is not {service.name}'s.")
    # The text after this heading is a kilobyte that only STS can decode.
    message = (error.get("Message") or "").partition("Encoded authorization failure message")[0]
    detail = f"{service.name} refused {action} with {code[:80]}: {' '.join(message.split())[:400].rstrip('.')}."
    match code:
        case _ if code in _CAPACITY:
            return NoCapacity(detail, "More subnets or instance types make this rarer.")
        case "InstanceLimitExceeded" | "MaxSpotInstanceCountExceeded" | "VcpuLimitExceeded" | "VolumeLimitExceeded":
            return OverQuota(detail, "Ask for more in Service Quotas, or lower the limits.", retry_after=10 * MINUTE)
        case "RequestLimitExceeded" | "RequestResourceCountExceeded" | "Throttling" | "ThrottlingException":
            return Unavailable(detail, "If it lasts, raise provider.poll_interval." if service is EC2 else "")
        case _ if code in _BAD_CREDENTIALS:
            return LockedOut(detail, f"{CREDENTIALS_REMEDY} Check the clock too.")
        case "IdempotentInstanceTerminated" | "IdempotentParameterMismatch":
            return OutcomeUnknown(detail)
        case "IncorrectInstanceState" | "InvalidInstanceID.NotFound" | "OperationNotPermitted":
            return BadInstance(detail)
        case "UnauthorizedOperation" | "AccessDeniedException":
            return Misconfigured(detail, f"Allow {service.id}:{action} as docs/ec2.md shows.")
        case "DryRunOperation":
            return DryRunSucceeded(detail)
    return on_no_answer(detail) if status >= 500 else Misconfigured(detail, "Run `fleetkeeper doctor`.")
