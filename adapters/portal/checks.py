"""`doctor`'s checks of the portal, which make no scaling call and write nothing."""

import os
import re
from pathlib import Path

from adapters._shared.findings import Finding, Grade
from adapters.portal.password import read_password
from adapters.portal.playbook import PlaybookFolder
from adapters.portal.provider import Portal
from adapters.portal.settings import PortalSettings
from controller.model.cloud import CloudView
from controller.model.errors import LockedOut, PortError, VersionRefused
from controller.model.units import counted

_SLURM_TEMPLATE = "roles/bibigrid/templates/slurm/slurm.j2"


async def diagnose(settings: PortalSettings, *, playbook_dir: Path | None = None) -> list[Finding]:
    try:
        portal = Portal(settings, playbook_dir=playbook_dir)
    except PortError as error:
        return [_failed("portal_cluster_id", error)]
    async with portal:
        file = _password_file(settings.password_file)
        return [file] if file.grade is Grade.FAILED else [file, *await _api_findings(portal, settings, playbook_dir)]


def _password_file(path: Path) -> Finding:
    check = "portal_password_file"
    try:
        read_password(path)
    except PortError as error:
        return _failed(check, error)
    if os.path.ismount(path.resolve()) or not os.access(path.resolve().parent, os.W_OK):
        remedy = "Make its folder writable. In a container, mount the folder and not the file."
        return Finding(check, Grade.FAILED, f"{path} cannot be replaced, so no scaling call would be made.", remedy)
    if path.stat().st_mode & 0o077:
        return Finding(check, Grade.WARNING, f"Other users have access to {path}.", f"Run chmod 600 {path}")
    return Finding(check, Grade.OK, f"{path} is private, and can be replaced.")


async def _api_findings(portal: Portal, settings: PortalSettings, playbook_dir: Path | None) -> list[Finding]:
    try:
        view = await portal.observe()
    except LockedOut as error:
        return [_failed("portal_password", error)]
    except VersionRefused as error:
        return [_failed("portal_version", error)]
    except PortError as error:
        return [_failed("portal_address", error, "Check provider.url, the network and the portal's own status.")]
    findings = [
        Finding("portal_address", Grade.OK, f"{settings.url} lists {counted(len(view.workers), 'worker')}."),
        Finding("portal_password", Grade.OK, "The portal accepts the password."),
        Finding("portal_version", Grade.OK, f"The portal accepts version {settings.version}."),
        _quota(view),
        _prices(view),
    ]
    return [*findings, *await _inventory(portal, view, PlaybookFolder(playbook_dir))] if playbook_dir else findings


def _quota(view: CloudView) -> Finding:
    if free := [flavor for flavor in view.flavors if flavor.available != 0]:
        return Finding("portal_quota", Grade.OK, f"{counted(len(free), 'flavor')} can be started now.")
    remedy = "Delete machines of the project, or ask for a larger quota."
    return Finding("portal_quota", Grade.WARNING, "No flavor can be started now.", remedy)


def _prices(view: CloudView) -> Finding:
    if unpriced := [flavor.name for flavor in view.flavors if flavor.price is None]:
        detail = f"The portal gives no price for {', '.join(unpriced)}."
        return Finding("portal_prices", Grade.WARNING, detail, "For costs and budgets, set prices in policy.flavors.")
    return Finding("portal_prices", Grade.OK, "Every flavor has a price.")


async def _inventory(portal: Portal, view: CloudView, playbook: PlaybookFolder) -> list[Finding]:
    try:
        await portal.inventory([worker.name for worker in view.workers])
        power_saving = _power_saving(await portal.groups_on_demand(), playbook)
    except PortError as error:
        return [_failed("portal_inventory", error, "Check that provider.version is of the cluster's generation.")]
    made = Finding("portal_inventory", Grade.OK, "The playbook's files can be made from the portal's listing.")
    return [made, power_saving]


def _power_saving(on_demand: list[str], playbook: PlaybookFolder) -> Finding:
    check, effect = "portal_power_saving", "so a job on a new worker would wait in CONFIGURING for a boot"
    if re.search(r"^NodeName=.*\bState=CLOUD\b", playbook.text(_SLURM_TEMPLATE) or "", re.MULTILINE | re.IGNORECASE):
        detail = f"{playbook.folder / _SLURM_TEMPLATE} gives nodes State=CLOUD whatever their variables say, {effect}."
        return Finding(check, Grade.FAILED, detail, "Write State={{ node.state }} there, as BiBiGrid does.")
    if on_demand:
        detail = f"The portal marks the group {on_demand[0]} as on demand, {effect}, and Slurm may delete the worker."
        return Finding(check, Grade.WARNING, detail, "Use a cluster whose workers are not on demand.")
    return Finding(check, Grade.OK, "Slurm will not take a new worker for powered down.")


def _failed(check: str, error: PortError, remedy: str = "") -> Finding:
    return Finding(check, Grade.FAILED, error.detail, error.remedy or remedy)
