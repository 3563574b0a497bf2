"""Which Ansible runs, on what, and with which environment."""

import json
import os
import re
import sysconfig
from pathlib import Path

from adapters.ansible.results import LAST_PLAY
from adapters.ansible.settings import AnsibleSettings
from controller.errors import Misconfigured

BIBIGRID_EXECUTABLE = Path("/opt/bibigrid-venv/bin/ansible-playbook")
INVENTORY = "ansible_hosts"
# All else is withheld, since it may be a secret: ansible-runner stores the environment, and local tasks inherit it.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TZ|TMPDIR|SLURM_CONF|SSH_AUTH_SOCK|SSL_CERT_\w+|ANSIBLE_\w+|(?i:(https?|no)_proxy)"
)


def executable(settings: AnsibleSettings) -> Path:
    # Ours is not on PATH after an installation with pipx or uv.
    ours = Path(sysconfig.get_path("scripts"), "ansible-playbook")
    path = settings.executable or (BIBIGRID_EXECUTABLE if os.access(BIBIGRID_EXECUTABLE, os.X_OK) else ours)
    if not os.access(path, os.X_OK) or path.is_dir():
        raise Misconfigured(f"Cannot run {path}.", "Set configurator.executable to the path of ansible-playbook.")
    return path


def playbook(settings: AnsibleSettings) -> Path:
    names = [settings.playbook] if settings.playbook else ["site.yaml", "site.yml"]
    for name in names:
        if os.access(settings.playbook_dir / name, os.R_OK):
            return settings.playbook_dir / name
    raise Misconfigured(
        f"There is no readable {' or '.join(names)} in {settings.playbook_dir}.",
        "Check configurator.playbook_dir and configurator.playbook.",
    )


def with_last_play(playbook: Path, scratch: Path) -> Path:
    """Once every host of a play or batch has failed, Ansible drops all later plays, and no event says so."""
    last = {"name": LAST_PLAY, "hosts": "all", "gather_facts": False, "tasks": []}
    whole = scratch / "playbook.yaml"
    whole.write_text(json.dumps([{"import_playbook": str(playbook)}, last], ensure_ascii=False))
    # Unlike roles and variables, collections are looked for only beside the outermost playbook.
    (scratch / "collections").symlink_to(playbook.parent / "collections")
    return whole


def environment(settings: AnsibleSettings, scratch: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_FORCE_COLOR": "0",
        "ANSIBLE_HOST_KEY_CHECKING": str(settings.host_key_checking),
        # Ansible would otherwise warn, and succeed without the hosts.
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
        "ANSIBLE_LOCAL_TEMP": str(scratch),
        # A connection that an earlier run kept open may lead to a deleted machine whose address was reused.
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(scratch),
        # The image's SSH configuration reaches workers through the head node.
        "FLEETKEEPER_CONFIGURATOR__HEAD_ADDRESS": settings.head_address or "",
    }


def inventories(settings: AnsibleSettings, scratch: Path) -> list[str]:
    """With `head_address`, further inventories turn each local connection of the first into SSH."""
    paths = [settings.playbook_dir / INVENTORY]
    if settings.head_address:
        user, _, host = settings.head_address.rpartition("@")
        # The connection is set last, because the others are set only while it is local.
        changes = {"ansible_host": host, "ansible_user": user, "ansible_connection": "ssh"}
        is_local = "ansible_connection in ('local', 'ansible.builtin.local')"
        compose = {key: f"'{value}' if {is_local} else undef()" for key, value in changes.items() if value}
        # Until all inventories are read, a host lacks the variables of `all`, unless it is put into that group.
        for name, step in {"all": {"groups": {"all": "true"}}, "head": {"compose": compose}}.items():
            paths.append(scratch / f"{name}.yaml")
            paths[-1].write_text(json.dumps({"plugin": "constructed", "use_vars_plugins": True, **step}))
    return [str(path) for path in paths]
