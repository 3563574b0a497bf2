import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed elsewhere: the test sees today's changes, and no build litters the checkout."""
    if not shutil.which("git"):
        pytest.skip("needs git; run tests/integration/package/prepare")
    folder = tmp_path_factory.mktemp("source") / "fleetkeeper"
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".git", ".venv*", "*cache*", "build", "*.egg-info"))
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Snapshot"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return folder
