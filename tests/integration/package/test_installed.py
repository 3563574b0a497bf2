"""Installed as a user installs it, with no extras, fleetkeeper works outside the checkout."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]
FLAVORS = {"flavors": [{"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 10}]}


def attempt(*command, cwd):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "FLEETKEEPER_"))}
    return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=1200)


def run(*command, cwd):
    done = attempt(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_a_wheel(repository, folder):
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=repository)
    (wheel,) = folder.glob("*.whl")
    return wheel


def from_a_git_url(repository, folder):
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module", params=[from_a_wheel, from_a_git_url])
def programs(request, repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", "--without-pip", "environment", cwd=folder)
    programs = folder / "environment/bin"
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    source = request.param(repository, folder)
    run(*pip, "install", "--no-compile", "--constraint", CHECKOUT / "requirements.lock", source, cwd=folder)
    return programs


@pytest.fixture
def simulate(programs, tmp_path):
    (tmp_path / "flavors.json").write_text(json.dumps(FLAVORS))
    (tmp_path / "jobs.csv").write_text("id,submit_s,runtime_s,cpus,mem_mib\n1,0,600,4,1000\n2,0,600,4,1000\n")
    return programs / "fleetkeeper", "simulate", "jobs.csv", "--flavors", "flavors.json", "--config", os.devnull


def test_the_code_comes_from_the_new_environment(programs, tmp_path):
    places = run(programs / "python", "-c", "import adapters, controller; print(adapters, controller)", cwd=tmp_path)
    assert places.count(str(programs.parent)) == 2


def test_the_version_is_that_of_the_project(programs, tmp_path):
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert run(programs / "fleetkeeper", "--version", cwd=tmp_path) == f"fleetkeeper {version}\n"


def test_the_demo_runs_to_its_end(programs, tmp_path):
    assert "29 finished, 0 interrupted" in run(programs / "fleetkeeper", "demo", cwd=tmp_path)


def test_simulate_replays_a_workload(simulate, tmp_path):
    (speed,) = json.loads(run(*simulate, "--mode", "speed", "--json", cwd=tmp_path))["modes"]
    assert (speed["launched"], speed["never_ran"]) == (2, [])


def test_a_report_asks_for_its_extra(simulate, tmp_path):
    assert "its extra `report`" in attempt(*simulate, "--report", "run.png", cwd=tmp_path).stderr
