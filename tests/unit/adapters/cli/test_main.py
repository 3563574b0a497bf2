import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
import typer

from adapters.cli.main import app
from adapters.cli.views.demand import COLUMNS
from tests.support.terminal import fleetkeeper

COMMANDS = typer.main.get_command(app).commands
INSTALLED = Path(sysconfig.get_path("scripts")) / "fleetkeeper"


def test_the_version_needs_no_settings():
    assert re.fullmatch(r"fleetkeeper \d+\.\d+\.\d+\n", fleetkeeper("--version").out)


@pytest.mark.parametrize("command", [*COMMANDS, *(f"workers {name}" for name in COMMANDS["workers"].commands)])
def test_every_command_has_help(command):
    outcome = fleetkeeper(*command.split(), "--help")
    assert outcome.status == 0
    assert f"fleetkeeper {command}" in outcome.words
    assert not re.search(r"<bool>|\[\]|refused", outcome.out, re.IGNORECASE)


def test_the_help_names_every_column():
    assert set(COLUMNS) <= set(re.findall(r"\w+", fleetkeeper("plan", "--help").out))


@pytest.mark.parametrize(
    "line",
    [
        "statu",
        "stop --nwo",
        "why 1 2",
        "workers",
        "workers add -n 0",
        "workers keep w --for soon",
        "plan -c absent",
        "report -o r.txt",
    ],
)
def test_wrong_usage_is_two_lines_and_status_2(line):
    outcome = fleetkeeper(*line.split())
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (2, "", 2)


def test_the_nearest_choice_of_settings_file_wins(tmp_path, monkeypatch):
    def folder(*arguments):
        return Path(fleetkeeper(*arguments).out.rstrip(".\n")).name

    for name in ("fleetkeeper", "variable", "before", "after"):
        (tmp_path / f"{name}.yaml").write_text(f"state_dir: {name}")
    assert folder("health") == "fleetkeeper"
    monkeypatch.setenv("FLEETKEEPER_CONFIG", "variable.yaml")
    assert folder("health") == "variable"
    assert folder("--config", "before.yaml", "health") == "before"
    assert folder("--config", "before.yaml", "health", "--config", "after.yaml") == "after"


def test_the_installed_command_completes_in_bash():
    typing = {"_FLEETKEEPER_COMPLETE": "complete_bash", "COMP_WORDS": "fleetkeeper workers re", "COMP_CWORD": "2"}
    assert subprocess.run([INSTALLED], env=typing, capture_output=True, text=True).stdout.split() == [
        "remove",
        "resume",
    ]


def test_a_letter_that_the_locale_lacks_is_spelt_out():
    variables = {"PYTHONIOENCODING": "ascii", "FLEETKEEPER_CONFIG": "/dev/null", "FLEETKEEPER_STATE_DIR": "größe"}
    done = subprocess.run([INSTALLED, "health"], env=variables, capture_output=True, text=True)
    assert (done.stdout.endswith("gr\\xf6\\xdfe.\n"), done.stderr) == (True, "")
