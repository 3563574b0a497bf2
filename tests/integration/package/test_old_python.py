"""The manual's installation, typed on a head node whose only Python is 3.8, as on Ubuntu 20.04.

A temporary folder stands in for /opt, so `sudo` adds no rights. The line for `apt-get` is not run.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

PAGE = (Path(__file__).parents[3] / "docs/getting-started.md").read_text()
EXAMPLE_ADDRESS = "https://git.example.org/fleetkeeper.git"
TOOLS = "basename", "chmod", "git", "mkdir", "rm", "sh", "sleep", "uname"


def block_with(words):
    blocks = (token.content for token in MarkdownIt().parse(PAGE) if token.type in ("fence", "code_block"))
    (block,) = (each for each in blocks if words in each)
    return block


class HeadNode:
    def __init__(self, root, python):
        self.home, self.opt, self._path = root / "home", root / "opt", root / "bin"
        for folder in (self.home, self.opt, self._path):
            folder.mkdir()
        for tool in TOOLS:
            (self._path / tool).symlink_to(shutil.which(tool))
        (self._path / "sudo").write_text('#!/bin/sh\nexec "$@"\n')
        (self._path / "sudo").chmod(0o755)
        (self._path / "python3").symlink_to(python)

    def run(self, lines):
        # What pip needs to reach its packages from here is inherited.
        kept = {name: value for name, value in os.environ.items() if re.match(r"PIP_|SSL_|(?i:\w+_proxy)", name)}
        done = subprocess.run(
            ["/bin/bash", "-ec", lines.replace("/opt/", f"{self.opt}/")],
            cwd=self.home,
            env=kept | {"HOME": str(self.home), "PATH": str(self._path), "LANG": "C.UTF-8", "PIP_COMPILE": "no"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    """Debian 12 has none, so it comes the same way as the newer one."""
    machine = HeadNode(tmp_path_factory.mktemp("old"), Path(sys.executable).resolve())
    machine.run(re.sub(r"python=[\d.]+", "python=3.8", block_with("conda-forge")))
    python = next(machine.opt.glob("*/bin/python3.8"), None)
    assert python, "The manual's Python must be in /opt: the service may run on it, and cannot enter root's home."
    return python


@pytest.fixture(scope="module")
def head_node(old_python, repository, tmp_path_factory):
    node = HeadNode(tmp_path_factory.mktemp("head"), old_python)
    assert node.run("python3 --version").startswith("Python 3.8.")
    node.run(block_with("conda-forge"))
    (newer,) = re.findall(r"`(\S+)` in place of `python3`", PAGE)
    install = block_with(EXAMPLE_ADDRESS).replace("python3", newer)
    node.run(install.replace(EXAMPLE_ADDRESS, f"file://localhost{repository}"))
    return node


def test_fleetkeeper_runs_and_knows_time_zones(head_node):
    flavors = {"flavors": [{"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 10}]}
    (head_node.home / "flavors.json").write_text(json.dumps(flavors))
    (head_node.home / "jobs.csv").write_text("id,submit_s,runtime_s,cpus,mem_mib\n1,0,600,4,1000\n")
    (head_node.home / "berlin.yaml").write_text("policy: {timezone: Europe/Berlin}\n")
    head_node.run(
        "fleetkeeper/bin/fleetkeeper simulate jobs.csv --flavors flavors.json --config berlin.yaml --report a.png"
    )
    assert (head_node.home / "a.png").read_bytes().startswith(b"\x89PNG")


def test_its_ansible_can_configure_a_host_with_the_old_python(head_node, old_python):
    (head_node.home / "site.yaml").write_text("- {hosts: all, gather_facts: false, tasks: [ping: ]}\n")
    host = f"ansible_connection=local ansible_python_interpreter={old_python} ansible_remote_tmp={head_node.home}/tmp"
    (head_node.home / "hosts").write_text(f"head {host}\n")
    assert "ok=1" in head_node.run("fleetkeeper/bin/ansible-playbook --inventory hosts site.yaml")
