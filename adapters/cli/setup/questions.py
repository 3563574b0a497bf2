"""The settings that a first file needs, each with the way to find it on the head node."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adapters.cli.errors import Mistake
from adapters.cli.settings.document import read_document
from adapters.cli.settings.source import DEFAULT_STATE_DIR, variable_of
from adapters.cli.setup.machine import Machine
from adapters.legacy.settings import CONFIG_FILE, PASSWORD_FILE, USUAL_FOLDER
from adapters.portal.settings import cluster_id_of

_SUDO_SECONDS = 10


@dataclass(frozen=True)
class Question:
    key: str
    found: Any = None
    prompt: str = ""
    """Without one, a setting that is not found is left to its default."""
    optional: bool = False
    brackets: str = ""
    """What makes the answer a list or a mapping."""


def questions(machine: Machine, file: Path, answers: Mapping[str, Any]) -> Iterator[Question]:
    """The caller puts each answer into `answers` before it takes the next question, which may depend on it."""
    yield Question("state_dir", str(DEFAULT_STATE_DIR) if file.absolute().is_relative_to("/etc") else "state")
    yield Question("scheduler.kind", _scheduler_kind(machine), "Scheduler (slurm, swarm or dq)")
    yield from _BY_KIND.get(answers.get("scheduler.kind", ""), _nothing)(machine)
    yield Question("provider.kind", _provider_kind(machine, answers), "Provider (portal, ec2 or none)")
    yield from _BY_KIND.get(answers.get("provider.kind", ""), _nothing)(machine)
    playbook = machine.home / "playbook"
    has_playbook = any(os.path.lexists(playbook / name) for name in ("site.yaml", "site.yml"))
    provider = answers.get("provider.kind")
    by_playbook = provider == "portal" or (provider == "ec2" and has_playbook)
    by_playbook |= _is_given("configurator.playbook_dir", answers)
    yield Question("configurator.kind", "ansible" if by_playbook else "none")
    if answers.get("configurator.kind") == "ansible":
        yield Question("configurator.playbook_dir", str(playbook) if has_playbook else None, "The playbook's folder")


def denbi_file(machine: Machine) -> Path | None:
    file = machine.home / USUAL_FOLDER.name / CONFIG_FILE
    return file if os.path.lexists(file) else None


def _denbi_settings(machine: Machine) -> Mapping[str, Any]:
    with suppress(Mistake):
        if (file := denbi_file(machine)) and isinstance(section := read_document(file).values.get("scaling"), dict):
            return section
    return {}


def _is_given(key: str, answers: Mapping[str, Any]) -> bool:
    return key in answers or bool(os.environ.get(variable_of(key)))


def _scheduler_kind(machine: Machine) -> str | None:
    if shutil.which("scontrol") or os.environ.get(variable_of("scheduler.command_prefix")):
        return "slurm"
    if shutil.which("dq-submit"):
        return "dq"
    return "swarm" if machine.docker_socket else None


def _provider_kind(machine: Machine, answers: Mapping[str, Any]) -> str | None:
    if _is_given("provider.launch_template", answers):
        return "ec2"
    if _is_given("provider.url", answers) or cluster_id_of(machine.host_name) or denbi_file(machine):
        return "portal"
    if machine.on_ec2:
        return "ec2"
    return "none" if answers.get("scheduler.kind") == "dq" else None


def _slurm(machine: Machine) -> Iterator[Question]:
    yield Question("scheduler.change_prefix", ["sudo", "-n"] if not machine.is_root and _may_sudo() else None)
    yield Question("scheduler.adopted_drain_reasons", ["REPLACE"] if denbi_file(machine) else None)


def _may_sudo() -> bool:
    """`sudo -l` only says whether a command would be allowed."""
    try:
        listed = subprocess.run(["sudo", "-n", "-l", "scontrol"], capture_output=True, timeout=_SUDO_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listed.returncode == 0


def _swarm(machine: Machine) -> Iterator[Question]:
    found = str(machine.docker_socket) if machine.docker_socket else None
    yield Question("scheduler.socket", found, "A manager's Docker socket")


def _dq(machine: Machine) -> Iterator[Question]:
    command = shutil.which("dq-submit")
    yield Question("scheduler.folder", command and str(Path(command).resolve().parent), "The folder of dq")
    # dq itself takes the prefix from the local host's name.
    numbered = re.fullmatch(r"([A-Za-z][A-Za-z_-]*)[0-9]+", machine.host_name.partition(".")[0])
    yield Question("scheduler.host_prefix", numbered and numbered[1], "What comes before a GPU host's number")
    yield Question("scheduler.hosts", None, "The numbers of the fixed GPU hosts, such as 1-24", optional=True)
    yield Question("scheduler.new_hosts", None, "The numbers for a provider's workers", optional=True)


def _portal(machine: Machine) -> Iterator[Question]:
    theirs = _denbi_settings(machine)
    yield Question("provider.url", theirs.get("portal_scaling_link"), "The address of the portal's autoscaling API")
    yield Question("provider.web_page", theirs.get("portal_webapp_link"))
    yield Question("provider.cluster_id", cluster_id_of(machine.host_name), "The cluster's id")
    password_file = machine.home / USUAL_FOLDER.name / PASSWORD_FILE
    # Never a copy: every scaling call replaces the password.
    yield Question("provider.password_file", str(password_file) if os.path.lexists(password_file) else None)
    old_playbook = os.path.lexists(machine.home / "playbook" / "vars" / "instances.yml")
    older = "scaling_script_url" not in theirs if theirs else old_playbook
    yield Question("provider.version", "1.8.7" if older else None)


def _ec2(_: Machine) -> Iterator[Question]:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    yield Question("provider.cluster_id", None, "A name for this cluster, to tag its instances with")
    yield Question("provider.region", region, "The region, such as eu-central-1")
    yield Question("provider.launch_template", None, "The name of the workers' launch template")
    yield Question("provider.instance_types", None, "Types and prices, such as m6i.large: 0.1, ...", brackets="{}")
    yield Question("provider.subnets", None, "Subnets, if not the template's", optional=True, brackets="[]")


def _nothing(_: Machine) -> Iterator[Question]:
    return iter(())


_BY_KIND = {"slurm": _slurm, "swarm": _swarm, "dq": _dq, "portal": _portal, "ec2": _ec2}
