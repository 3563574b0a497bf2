"""Gathers the checks of every adapter in use."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import assert_never

from adapters._shared.findings import Finding, Grade
from adapters.cli.denbi import succession
from adapters.cli.errors import Mistake
from adapters.cli.prices import offerings_of, require_prices
from adapters.cli.settings.model import Settings
from adapters.cli.setup import checks
from adapters.cli.setup.machine import Machine
from adapters.cli.wiring import read_cloud
from adapters.telemetry import checks as telemetry
from controller.model.cloud import CloudView
from controller.model.errors import PortError
from controller.state.records import State


async def examine(settings: Settings, file: Path | None, machine: Machine) -> list[Finding]:
    cloud = CloudView()
    # If it cannot be read, the provider's own checks say why.
    with suppress(PortError, Mistake):
        cloud = await read_cloud(settings)
    return [
        *checks.diagnose(settings, file, machine),
        *succession.diagnose(settings),
        *await _scheduler(settings, cloud),
        *await _provider(settings),
        *_policy(settings, cloud),
        *await _configurator(settings),
        *await telemetry.diagnose(metrics=settings.metrics, notifications=settings.notifications),
    ]


async def _scheduler(settings: Settings, cloud: CloudView) -> list[Finding]:
    section = settings.scheduler
    if section.kind == "slurm":
        from adapters.slurm import checks as slurm

        offerings = [offering for offering in offerings_of(cloud.flavors, settings.policy, State()) if offering.allowed]
        return await slurm.diagnose(
            section,
            flavors=[replace(o.flavor, size=o.spec.size, gpu_type=o.spec.gpu_type or "") for o in offerings],
            workers=[name for worker in cloud.workers for name in (worker.name, *worker.aliases)],
            features={feature for offering in offerings for feature in offering.spec.features},
        )
    if section.kind == "swarm":
        from adapters.swarm import checks as swarm

        return await swarm.diagnose(section)
    if section.kind == "dq":
        from adapters.dq import checks as dq

        return await dq.diagnose(section, state_dir=settings.state_dir)
    assert_never(section)


async def _provider(settings: Settings) -> list[Finding]:
    section = settings.provider
    if section.kind == "portal":
        from adapters.portal import checks as portal

        return await portal.diagnose(section, playbook_dir=settings.playbook_dir)
    if section.kind == "ec2":
        from adapters.ec2 import checks as ec2

        return await ec2.diagnose(section, playbook_dir=settings.playbook_dir)
    if section.kind == "none":
        return []
    assert_never(section)


async def _configurator(settings: Settings) -> list[Finding]:
    if settings.configurator.kind == "none":
        return []
    from adapters.ansible import checks as ansible
    from adapters.portal.listing import PLACEHOLDERS

    placeholders = PLACEHOLDERS if settings.provider.kind == "portal" else ()
    return await ansible.diagnose(settings.configurator, placeholders=placeholders)


def _policy(settings: Settings, cloud: CloudView) -> list[Finding]:
    if not cloud.flavors:
        return []
    policy = settings.policy
    allowed = [offering.name for offering in offerings_of(cloud.flavors, policy, State()) if offering.allowed]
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
    except Mistake as mistake:
        return [*findings, Finding("policy_prices", Grade.FAILED, mistake.detail, mistake.remedy)]
    return findings
