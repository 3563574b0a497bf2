"""`doctor`'s checks of Ansible, which run none of the playbook's tasks and write nothing in its folder."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from adapters._shared.findings import Finding, Grade
from adapters.ansible import invocation
from adapters.ansible.control_node import ControlNode, find_control_node
from adapters.ansible.results import NO_HOSTS, last_error, summarize_run
from adapters.ansible.settings import AnsibleSettings
from controller.model.cloud import Inventory
from controller.model.errors import PortError
from controller.model.units import MINUTE

CONTAINER_MARKERS = Path("/.dockerenv"), Path("/run/.containerenv")
_DEADLINE = 2 * MINUTE
_MISSING = re.compile(r"couldn't resolve module|role .* was not found", re.IGNORECASE)
_USE_HEADS_ANSIBLE = "set configurator.executable to the ansible-playbook of the head node"


async def diagnose(settings: AnsibleSettings, *, placeholders: Collection[str] = ()) -> list[Finding]:
    """Check Ansible, the playbook and SSH. `placeholders` are inventory hosts without a machine, and are skipped."""
    findings: list[Finding] = []
    check = "ansible_playbook"
    try:
        playbook = invocation.playbook(settings)
        check = "ansible_executable"
        node = await find_control_node(settings.model_copy(update={"timeout": _DEADLINE}))
        where = "on the head node, over SSH." if node.is_remote else f"here. {node.why_local}".strip()
        findings.append(Finding(check, Grade.OK, f"The playbook is run by {node.executable} {where}"))
        findings.append(_folder(settings.playbook_dir))
        check = "ansible_playbook"
        findings.append(syntax := await _syntax(node, playbook))
        check = "ansible_inventory"
        findings += await _hosts(node, playbook if syntax.grade is Grade.OK else None, frozenset(placeholders))
    except PortError as error:
        findings.append(Finding(check, Grade.FAILED, error.detail, error.remedy or "Try the same by hand."))
    return findings


def _folder(folder: Path) -> Finding:
    if os.access(folder, os.W_OK):
        return Finding("ansible_folder", Grade.OK, f"The inventory can be written in {folder}.")
    return Finding("ansible_folder", Grade.FAILED, f"{folder} cannot be written.", "Give our user the right to.")


async def _syntax(node: ControlNode, playbook: Path) -> Finding:
    done = await invocation.check_syntax(node, playbook)
    if done.status == 0:
        return Finding("ansible_playbook", Grade.OK, f"{playbook} has sound syntax, and its modules are installed.")
    detail = f"Ansible refuses {playbook}: {last_error(done)}"
    if _MISSING.search(done.stderr):
        remedy = f"Install it with ansible-galaxy, or {_USE_HEADS_ANSIBLE}. {node.why_local}".strip()
        return Finding("ansible_collections", Grade.FAILED, detail, remedy)
    remedy = f"Mend it. If it was written for an older Ansible, {_USE_HEADS_ANSIBLE}."
    return Finding("ansible_playbook", Grade.FAILED, detail, remedy)


async def _hosts(node: ControlNode, playbook: Path | None, placeholders: frozenset[str]) -> list[Finding]:
    """Check the inventory and the connections to its hosts. `playbook` is None if it failed the syntax check."""
    path = node.settings.playbook_dir / invocation.INVENTORY
    if not path.exists():
        detail = f"There is no {path} yet, so SSH was not tried."
        return [Finding("ansible_inventory", Grade.WARNING, detail, "Create it, with the head node in it.")]
    done = await invocation.list_inventory(node)
    if done.status != 0:
        detail = f"Ansible cannot read {path}: {last_error(done)}"
        return [Finding("ansible_inventory", Grade.FAILED, detail, "Mend it.")]
    variables = json.loads(done.stdout)["_meta"]["hostvars"]
    local = [host for host in variables if str(variables[host].get("ansible_connection")).endswith("local")]
    findings = [_head_node([] if node.is_remote else local), await _ssh(node, placeholders)]
    if playbook:
        findings.append(await _local_tasks(node, playbook, placeholders, lists_localhost="localhost" in variables))
    return findings


def _head_node(local: list[str]) -> Finding:
    if local and any(marker.exists() for marker in CONTAINER_MARKERS):
        detail = f"The inventory connects to {local[0]} locally, so the playbook would configure this container."
        remedy = "Unless the container is the head node, set configurator.head_address to where SSH reaches that."
        return Finding("ansible_head_node", Grade.WARNING, detail, remedy)
    return Finding("ansible_head_node", Grade.OK, "No play for the head node ends up in a container.")


async def _ssh(node: ControlNode, placeholders: frozenset[str]) -> Finding:
    if error := await _try_connection(node, placeholders, hosts="all"):
        return Finding("ansible_ssh", Grade.FAILED, error, "Check the SSH key and user, and that the name resolves.")
    return Finding("ansible_ssh", Grade.OK, "Every host of the inventory can be reached.")


async def _local_tasks(
    node: ControlNode, playbook: Path, placeholders: frozenset[str], *, lists_localhost: bool
) -> Finding:
    """Check that sudo works where Ansible runs, if the playbook has a task with `become` for localhost."""
    check, plays = "ansible_local_tasks", [{"import_playbook": str(playbook)}]
    without_tasks = "--check", "--skip-tags=all,always"
    done = await invocation.run_plays(node, plays, *without_tasks, placeholders=placeholders, callback="local_tasks")
    if not done.events:
        if done.status == 0:
            return Finding(check, Grade.OK, "No task of the playbook needs sudo on localhost.")
        detail = f"The playbook's tasks cannot be listed: {last_error(done)}"
        return Finding(check, Grade.WARNING, detail, "Run `doctor` again once the playbook and its variables load.")
    needs = f"The task `{done.events[0]['task']}` needs sudo on localhost"
    if node.why_local and not lists_localhost:
        # Testing sudo would mislead: `doctor` runs in a shell, outside the sandbox that denies the service sudo.
        detail = f"{needs}, which is our container or sandbox. {node.why_local}"
        return Finding(check, Grade.FAILED, detail, f"Mend that, or {_USE_HEADS_ANSIBLE}.")
    if error := await _try_connection(node, placeholders, hosts="localhost", become=True):
        remedy = "Use a user who may run sudo without a password. In a container, set configurator.head_address."
        return Finding(check, Grade.FAILED, f"{needs}. {error}", remedy)
    return Finding(check, Grade.OK, f"{needs}, and gets it.")


async def _try_connection(node: ControlNode, placeholders: frozenset[str], **keywords: object) -> str:
    """Run a play that only connects, and return its error or "". `--check` keeps a controller from waiting for it."""
    play = {"gather_facts": False, "tasks": [{"name": "Connect", "raw": "true", "check_mode": False}], **keywords}
    done = await invocation.run_plays(node, [play], "--check", placeholders=placeholders)
    error = summarize_run(done, Inventory({}), _DEADLINE).error
    return "" if error == NO_HOSTS else error
