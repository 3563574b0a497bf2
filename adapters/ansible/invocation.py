"""Builds the command lines of Ansible's programs, and the temporary files that they refer to."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from adapters.ansible.control_node import AnsibleResult, ControlNode, remote_source
from adapters.ansible.results import LAST_PLAY
from adapters.ansible.settings import AnsibleSettings
from controller.model.errors import Misconfigured

INVENTORY = "ansible_hosts"
OUR_PLAYBOOK = "fleetkeeper-run.yaml"
"""The generated playbook that imports the real one. Its name identifies a run that outlived a killed controller."""

Play = Mapping[str, object]


def playbook(settings: AnsibleSettings) -> Path:
    names = [settings.playbook] if settings.playbook else ["site.yaml", "site.yml"]
    for name in names:
        if os.access(settings.playbook_dir / name, os.R_OK):
            return settings.playbook_dir / name
    detail = f"There is no readable {' or '.join(names)} in {settings.playbook_dir}."
    raise Misconfigured(detail, "Check configurator.playbook_dir and configurator.playbook.")


async def run_plays(
    node: ControlNode, plays: Sequence[Play], *options: str, placeholders: Collection[str], callback: str = "events"
) -> AnsibleResult:
    scratch = node.new_scratch()
    sources, files = _inventories(node, scratch)
    # Ansible silently skips all later plays once every host of a play or batch has failed. This play detects that.
    last = {"name": LAST_PLAY, "hosts": "all", "gather_facts": False, "tasks": []}
    files[OUR_PLAYBOOK] = json.dumps([*plays, last], ensure_ascii=False)
    files[f"callback_plugins/fleetkeeper_{callback}.py"] = remote_source(callback)
    forks = node.settings.forks or 4 * (os.cpu_count() or 1)
    command = [str(node.executable), *options, *sources, "--forks", str(forks)]
    if placeholders:
        command += ["--limit", ",".join(["all", "localhost", *(f"!{host}" for host in sorted(placeholders))])]
    return await node.run([*command, str(scratch / OUR_PLAYBOOK)], scratch=scratch, files=files)


async def check_syntax(node: ControlNode, path: Path) -> AnsibleResult:
    command = [str(node.executable), "--syntax-check", "--inventory", "localhost,", str(path)]
    return await node.run(command, scratch=node.new_scratch(), files={})


async def list_inventory(node: ControlNode) -> AnsibleResult:
    scratch = node.new_scratch()
    sources, files = _inventories(node, scratch)
    command = [str(node.executable.with_name("ansible-inventory")), "--list", *sources]
    return await node.run(command, scratch=scratch, files=files, keep_stdout=True)


def _inventories(node: ControlNode, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Return the `--inventory` options and the generated files that they name.

    If Ansible should run on the head node but runs here, those files turn local connections into SSH to the head node.
    """
    settings, files = node.settings, {}
    if settings.head_address and not node.is_remote:
        user, _, host = settings.head_address.rpartition("@")
        # `ansible_connection` comes last, because the other two are set only while it is still local.
        changes = {"ansible_host": host, "ansible_user": user, "ansible_connection": "ssh"}
        is_local = "ansible_connection in ('local', 'ansible.builtin.local')"
        compose = {key: f"'{value}' if {is_local} else undef()" for key, value in changes.items() if value}
        # Until all inventories are read, a host lacks the variables of `all`, unless it is put into that group.
        for name, step in {"all": {"groups": {"all": "true"}}, "head": {"compose": compose}}.items():
            files[f"{name}.yaml"] = json.dumps({"plugin": "constructed", "use_vars_plugins": True, **step})
    paths = [settings.playbook_dir / INVENTORY, *(scratch / name for name in files)]
    return [word for path in paths for word in ("--inventory", str(path))], files
