"""The make targets, in a fresh clone that has no history."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement


@pytest.fixture(scope="module")
def clone(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", repository, folder], check=True)
    return folder


def make(clone, *arguments):
    """The options of the make that runs this test are not passed on."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTHON", "VENV"))}
    command = "make", f"PYTHON={sys.executable}", *arguments
    done = subprocess.run(command, cwd=clone, env=variables, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def first_demo(clone):
    return make(clone, "demo")


def test_the_demo_runs_with_no_extra_and_no_tool_installed(clone, first_demo):
    extras = tomllib.loads((clone / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    optional = {Requirement(line).name for lines in extras.values() for line in lines}
    (packages,) = clone.glob(".venv/lib/*/site-packages")
    installed = {each.name for each in metadata.distributions(path=[str(packages)])}

    assert "29 finished, 0 interrupted" in first_demo
    assert installed & {"fleetkeeper", *optional} == {"fleetkeeper"}


def test_a_second_demo_installs_nothing(clone, first_demo):
    assert "pip install" in first_demo
    assert "pip install" not in make(clone, "demo")


@pytest.mark.parametrize("target", ["check", "test"])
def test_after_the_demo_the_tools_are_still_installed_when_they_are_needed(clone, first_demo, target):
    assert "--editable '.[dev," in make(clone, "--dry-run", target)


def test_without_the_commit_of_release_1_0_the_upgrade_test_says_that_it_was_not_run(clone):
    assert "NOT RUN" in make(clone, "--assume-old=.venv/.ready", "test-upgrade")
