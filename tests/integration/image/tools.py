"""The programs that judge and run what is in deploy/."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.docker import Engine

CHECKOUT = Path(__file__).parents[3]
DEPLOY = CHECKOUT / "deploy"
BUILT = CHECKOUT / ".cache/image"


def run(program, *arguments, **options) -> subprocess.CompletedProcess:
    """It has to succeed. If it is not installed, the test is skipped."""
    path = shutil.which(program, path=f"{BUILT}/compose/bin:{os.environ['PATH']}")
    if not path:
        pytest.skip(f"{program} is missing; run tests/integration/image/prepare")
    options.setdefault("input", "")
    done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def compose(engine: Engine, *arguments: object, variables: dict[str, str] | None = None, typed: str = "") -> str:
    env = {"DOCKER_HOST": f"unix://{engine.socket}", "HOME": str(engine.folder), **(variables or {})}
    # Debian's Compose calls the docker client.
    env |= {"PATH": f"{BUILT.parent}/docker/usr/bin"}
    return run("docker-compose", "--file", DEPLOY / "compose.yaml", *arguments, env=env, input=typed).stdout
