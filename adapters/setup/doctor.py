"""Gathers the checks of every adapter in use."""

from contextlib import suppress
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters._shared.findings import Finding, Grade
from adapters._shared.machine import LocalMachine
from adapters.denbi.files import takeover
from adapters.service.prices import allowed_offerings, require_prices
from adapters.service.wiring import read_cloud
from adapters.settings.model import Settings
from adapters.setup import checks
from adapters.telemetry import checks as telemetry
from controller.model.cloud import CloudView
from controller.model.errors import PortError
from controller.policy import Policy


async def diagnose(settings: Settings, file: Path | None, machine: LocalMachine) -> list[Finding]:
    cloud = CloudView()
    # If the cloud cannot be read, the provider's own checks say why.
    with suppress(PortError, UsageError):
        cloud = await read_cloud(settings)
    provider, offerings = settings.provider, allowed_offerings(cloud.flavors, settings.policy)
    return [
        *checks.diagnose(settings, file, machine),
        *takeover.diagnose(settings.denbi_folder),
        *await settings.scheduler.diagnose(settings.state_dir, cloud, offerings),
        *await provider.diagnose(settings.state_dir, settings.playbook_dir),
        *_policy(settings.policy, cloud),
        *await settings.configurator.diagnose(provider.placeholder_hosts()),
        *await telemetry.diagnose(metrics=settings.metrics, notifications=settings.notifications),
    ]


def _policy(policy: Policy, cloud: CloudView) -> list[Finding]:
    if not cloud.flavors:
        return []
    allowed = [offering.name for offering in allowed_offerings(cloud.flavors, policy)]
    if not allowed:
        remedy = "Compare policy.allowed_flavors and denied_flavors with `fleetkeeper flavors`."
        return [Finding("policy_flavors", Grade.FAILED, "The policy allows none of the provider's flavors.", remedy)]
    findings = [
        Finding("policy_flavors", Grade.OK, f"The policy allows {len(allowed)} of {len(cloud.flavors)} flavors.")
    ]
    for key, name in (("spare_flavor", policy.spare_flavor), ("preferred_flavor", policy.preferred_flavor)):
        if name and name not in allowed:
            detail = f"policy.{key} is {name}, which is not listed or not allowed."
            findings = [Finding("policy_flavors", Grade.WARNING, detail, "Choose one from `fleetkeeper flavors`.")]
    try:
        require_prices(policy, cloud.flavors)
    except UsageError as error:
        return [*findings, Finding("policy_prices", Grade.FAILED, error.detail, error.remedy)]
    return findings
