"""The programs that judge and run what is in deploy/."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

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
