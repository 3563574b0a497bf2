"""`doctor`'s checks of our files and the container, with those of the policy and each adapter. They change nothing."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters._shared.findings import Finding, Grade
from adapters._shared.machine import LocalMachine
from adapters._shared.variables import variable_of
from adapters.denbi.files import takeover
from adapters.service.unmatched import Listings, names_part_of_cluster
from adapters.service.wiring import Clouds, read_clouds, read_cluster
from adapters.settings.model import Settings
from adapters.setup import policy_checks, spending_checks
from adapters.storage.database import Damaged
from adapters.storage.folder import JOURNAL_FILE
from adapters.storage.journal import check_journal
from adapters.storage.lock import LOCK_FILE
from adapters.storage.status_file import STATUS_FILE, StatusFile
from adapters.telemetry import checks as telemetry
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.model.errors import PortError
from controller.model.units import format_mib

MIN_FREE_MIB = 200
_WEBHOOK = variable_of("notifications.webhook")


async def diagnose(settings: Settings, file: Path | None, machine: LocalMachine) -> list[Finding]:
    clouds = Clouds(dict.fromkeys(settings.all_pools, CloudView()), {})
    # If a cloud cannot be read, its provider's own checks say why.
    with suppress(PortError, UsageError):
        clouds = await read_clouds(settings)
    listings = Listings(settings, settings.policy, clouds.views, await _cluster_if_named(settings))
    folder, offerings = settings.state_dir, listings.offerings
    findings = [_state_folder(folder), _status_file(folder), _journal(folder), _file_modes(settings, file)]
    if machine.in_container:
        for name, pool in settings.all_pools.items():
            findings += _of_pool(name, [pool.provider.diagnose_host_name(machine.host_name)], settings)
        findings.append(_mounts(settings, machine))
    findings += takeover.diagnose(settings.denbi_folder)
    findings += await settings.scheduler.diagnose(folder, clouds.as_one, [each for each in offerings if each.allowed])
    for name, pool in settings.all_pools.items():
        findings += _of_pool(name, await pool.provider.diagnose(folder, pool.playbook_dir), settings)
    findings += policy_checks.diagnose(listings, clouds)
    findings += spending_checks.diagnose(settings, offerings)
    for name, pool in settings.all_pools.items():
        findings += _of_pool(name, await pool.configurator.diagnose(pool.provider.placeholder_hosts()), settings)
    return [*findings, *await telemetry.diagnose(metrics=settings.metrics, notifications=settings.notifications)]


async def _cluster_if_named(settings: Settings) -> ClusterView | None:
    # If the scheduler cannot be read, its own checks say why.
    with suppress(PortError):
        return await read_cluster(settings) if names_part_of_cluster(settings.policy) else None
    return None


def _of_pool(name: str, findings: list[Finding], settings: Settings) -> list[Finding]:
    if len(settings.all_pools) == 1:
        return findings
    return [replace(finding, detail=f"Pool {name}: {finding.detail}") for finding in findings]


def _state_folder(folder: Path) -> Finding:
    check = "state_folder"
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        detail = f"{folder} cannot be {'written' if nearest == folder else 'created'}."
        return Finding(check, Grade.FAILED, detail, "Make it a folder of this user's, or set state_dir.")
    for path in (folder / JOURNAL_FILE, folder / LOCK_FILE):
        if os.path.lexists(path) and not os.access(path, os.R_OK | os.W_OK):
            return Finding(check, Grade.FAILED, f"{path} cannot be written.", "Give the folder's files to this user.")
    free_mib = shutil.disk_usage(nearest).free >> 20
    if free_mib < MIN_FREE_MIB:
        detail = f"The disk of {folder} has only {format_mib(free_mib)} free."
        return Finding(check, Grade.WARNING, detail, "Make room: on a full disk, nothing is launched or deleted.")
    return Finding(check, Grade.OK, f"{folder} can be written, with {format_mib(free_mib)} free.")


def _status_file(folder: Path) -> Finding:
    try:
        state = StatusFile(folder).read()
    except PortError as error:
        return Finding("status_file", Grade.FAILED, error.detail, error.remedy)
    return Finding("status_file", Grade.OK, f"The fleet is {state.status}." if state else "No status is set yet.")


def _journal(folder: Path) -> Finding:
    try:
        check_journal(folder)
    except PortError as error:
        grade = Grade.WARNING if isinstance(error, Damaged) else Grade.FAILED
        return Finding("journal", grade, error.detail, error.remedy)
    return Finding("journal", Grade.OK, "The journal is sound, or yet to be begun.")


def _file_modes(settings: Settings, file: Path | None) -> Finding:
    for detail, remedy in _wrong_modes(settings, file):
        return Finding("file_modes", Grade.WARNING, detail, remedy)
    return Finding("file_modes", Grade.OK, "Other users can read the status, and cannot change it or the settings.")


def _wrong_modes(settings: Settings, file: Path | None) -> Iterator[tuple[str, str]]:
    folder = settings.state_dir
    for path in filter(None, (file, folder, folder / STATUS_FILE)):
        if _mode_has(path, stat.S_IWOTH):
            yield f"Every user may write to {path}, and so steer the fleet.", f"Run chmod o-w {path}"
    if file and settings.notifications.webhook and _WEBHOOK not in os.environ:
        if _mode_has(file, stat.S_IROTH):
            yield f"Every user may read the webhook in {file}.", f"Move it to {_WEBHOOK}."
    elif file and _mode_has(file, stat.S_IROTH) is False:
        yield (
            f"Other users cannot read {file}, which `status` needs in an outage.",
            f"Run chmod o+r {file}",
        )
    for path in (folder, *folder.parents):
        if _mode_has(path, stat.S_IXOTH) is False:
            yield f"Other users cannot enter {path}, so `status` and `why` fail for them.", f"Run chmod o+x {path}"


def _mode_has(path: Path, bit: int) -> bool | None:
    try:
        return bool(path.stat().st_mode & bit)
    except OSError:
        return None


def _mounts(settings: Settings, machine: LocalMachine) -> Finding:
    check, status_file = "container_mounts", settings.state_dir / STATUS_FILE
    adapters = *settings.providers, *(pool.configurator for pool in settings.all_pools.values()), settings.scheduler
    for path in (status_file, *(file for adapter in adapters for file in adapter.replaced_files())):
        if path.resolve() in machine.mounts:
            detail = f"{path} is mounted by itself. It is replaced by renaming, which such a mount misses or refuses."
            return Finding(check, Grade.FAILED, detail, f"Mount the folder {path.parent} instead.")
    for path in (status_file, *(file for adapter in adapters for file in adapter.persistent_files())):
        if machine.mounts.isdisjoint(path.resolve().parents[:-1]):
            detail = f"{path} is on no volume, so it is lost with the container."
            return Finding(check, Grade.WARNING, detail, f"Mount a folder of the head node on {path.parent}.")
    return Finding(check, Grade.OK, "Whole folders are mounted, and our files outlive the container.")
