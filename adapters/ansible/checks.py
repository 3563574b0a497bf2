"""What `doctor` checks about Ansible. It runs no task of the playbook, and writes nothing in its folder."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from adapters._shared import process
from adapters._shared.findings import Finding, Grade
from adapters.ansible import invocation
from adapters.ansible.results import NO_HOSTS, first_error
from adapters.ansible.running import play
from adapters.ansible.settings import AnsibleSettings
from controller.errors import PortError
from controller.model.cloud import Inventory
from controller.units import MINUTE

CONTAINER_MARKS = Path("/.dockerenv"), Path("/run/.containerenv")
_DEADLINE = 2 * MINUTE
_MISSING = re.compile(r"couldn't resolve module|role .* was not found", re.IGNORECASE)
_GREETING = [{"hosts": "all", "gather_facts": False, "tasks": [{"name": "Connect", "raw": "true"}]}]


async def diagnose(settings: AnsibleSettings, *, placeholders: Collection[str] = ()) -> list[Finding]:
    """`placeholders` are the hosts of the inventory that are no machines."""
    findings: list[Finding] = []
    check = "ansible_executable"
    try:
        findings.append(Finding(check, Grade.OK, f"The playbook is run by {invocation.executable(settings)}."))
        check = "ansible_playbook"
        playbook = invocation.playbook(settings)
        findings.append(_folder(settings.playbook_dir))
        with TemporaryDirectory(prefix="fleetkeeper-") as scratch:
            findings.append(await _syntax(settings, playbook, Path(scratch)))
            check = "ansible_inventory"
            findings += await _hosts(settings, frozenset(placeholders), Path(scratch))
    except PortError as error:
        findings.append(Finding(check, Grade.FAILED, error.detail, error.remedy or "Try the same by hand."))
    return findings


def _folder(folder: Path) -> Finding:
    if os.access(folder, os.W_OK):
        return Finding("ansible_folder", Grade.OK, f"The inventory can be written in {folder}.")
    return Finding("ansible_folder", Grade.FAILED, f"{folder} cannot be written.", "Give our user the right to.")


async def _syntax(settings: AnsibleSettings, playbook: Path, scratch: Path) -> Finding:
    done = await _ansible(settings, scratch, "ansible-playbook", "--syntax-check", "-i", "localhost,", str(playbook))
    if done.status == 0:
        return Finding("ansible_playbook", Grade.OK, f"{playbook} has sound syntax, and its modules are installed.")
    detail = f"Ansible refuses {playbook}: {first_error(done.stderr) or done.stderr[-200:]}"
    if _MISSING.search(done.stderr):
        remedy = "Install it with ansible-galaxy, or set configurator.executable to the cluster's own Ansible."
        return Finding("ansible_collections", Grade.FAILED, detail, remedy)
    remedy = "Mend it. If it was written for an older Ansible, set configurator.executable."
    return Finding("ansible_playbook", Grade.FAILED, detail, remedy)


async def _hosts(settings: AnsibleSettings, placeholders: frozenset[str], scratch: Path) -> list[Finding]:
    path = settings.playbook_dir / invocation.INVENTORY
    if not path.exists():
        detail = f"There is no {path} yet, so SSH was not tried."
        return [Finding("ansible_inventory", Grade.WARNING, detail, "Create it, with the head node in it.")]
    sources = [f"--inventory={source}" for source in invocation.inventories(settings, scratch)]
    done = await _ansible(settings, scratch, "ansible-inventory", "--list", *sources)
    if done.status != 0:
        detail = f"Ansible cannot read {path}: {first_error(done.stderr)}"
        return [Finding("ansible_inventory", Grade.FAILED, detail, "Mend it.")]
    variables = json.loads(done.stdout)["_meta"]["hostvars"]
    local = [host for host in variables if str(variables[host].get("ansible_connection")).endswith("local")]
    return [_head_node(local), await _ssh(settings, placeholders, scratch)]


def _head_node(local: list[str]) -> Finding:
    if local and any(mark.exists() for mark in CONTAINER_MARKS):
        return Finding(
            "ansible_head_node",
            Grade.WARNING,
            f"The inventory connects to {local[0]} locally, so the playbook would configure this container.",
            "Unless the container is the head node, set configurator.head_address to where SSH reaches that.",
        )
    return Finding("ansible_head_node", Grade.OK, "No play for the head node ends up in a container.")


async def _ssh(settings: AnsibleSettings, placeholders: frozenset[str], scratch: Path) -> Finding:
    greeting = scratch / "greeting.yaml"
    greeting.write_text(json.dumps(_GREETING))
    hurried = settings.model_copy(update={"timeout": _DEADLINE})
    run = await play(hurried, greeting, Inventory({}, placeholders=placeholders), scratch)
    if run.error and run.error != NO_HOSTS:
        return Finding(
            "ansible_ssh", Grade.FAILED, run.error, "Check the SSH key and user, and that the name resolves."
        )
    return Finding("ansible_ssh", Grade.OK, "Every host of the inventory can be reached.")


async def _ansible(settings: AnsibleSettings, scratch: Path, program: str, *arguments: str) -> process.Completed:
    path = invocation.executable(settings)
    path = path if program == "ansible-playbook" else path.with_name(program)
    # Ansible looks for its configuration in the current folder.
    command = ["env", f"--chdir={settings.playbook_dir}", str(path), *arguments]
    return await process.run(command, deadline=_DEADLINE, env=invocation.environment(settings, scratch))
