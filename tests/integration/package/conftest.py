import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """All that git would track, committed elsewhere: the test sees today's changes, and no build litters the checkout.

    The checkout's own `.git` is not asked, since it may be shallow or missing.
    """
    if not shutil.which("git"):
        pytest.skip("needs git; run tests/integration/package/prepare")
    folder = tmp_path_factory.mktemp("fleetkeeper")
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for step in (
        ["init"],
        ["--work-tree", CHECKOUT, "add", "--all"],
        ["commit", "--no-verify", "--message", "Snapshot"],
        ["checkout", "."],
    ):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return folder
