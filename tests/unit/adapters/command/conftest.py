import json
import shlex
import sys
from pathlib import Path

import pytest

from adapters.command.provider import CommandProvider
from adapters.command.settings import CommandSettings
from tests.support.shell import a_plain_shell, settings_file  # noqa: F401

FLAVORS = {"small": {"cpus": 2, "ram_gib": 4, "price": 1}}


@pytest.fixture
def program(tmp_path):
    """Writes `my-cloud`, a shell script with this body."""

    def write(body):
        (file := tmp_path / "my-cloud").write_text(f"#!/bin/sh\n{body}\n")
        file.chmod(0o755)
        return file

    return write


@pytest.fixture
def provider_of(tmp_path):
    def provider(program, **settings):
        return CommandProvider(CommandSettings(program=program, flavors=FLAVORS, **settings), tmp_path / "playbook")

    return provider


@pytest.fixture
def printing(program, provider_of):
    """Gives a provider whose program prints this text, or this value as JSON, for every call."""

    def provider(output, status=0):
        text = output if isinstance(output, str) else json.dumps(output)
        return provider_of(program(f"printf %s {shlex.quote(text)}; exit {status}"))

    return provider


@pytest.fixture
def file_cloud(tmp_path, program):
    """Makes `my-cloud` the program of a cloud without workers, and gives the file that holds this cloud."""
    (file := tmp_path / "cloud.json").write_text('{"workers": []}')
    program(
        f'exec {shlex.join(map(str, [sys.executable, "-IS", Path(__file__).with_name("file_cloud.py"), file]))} "$@"'
    )
    return file
