"""A folder as de.NBI's script has it, and a stand-in for that script's process."""

import json
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import yaml

from adapters.cli.autoscaling import main
from tests.support.terminal import fleetkeeper

NOWHERE = "https://portal.invalid/api/autoscaling"
V2 = {"scaling_script_url": "https://scripts.invalid/scaling.py"}
PLAIN = {"limit_worker_starts": 0, "flavor_depth": -1, "flavor_ephemeral": False}
"""A `basic` with no limit and no filter but that on GPUs."""

autoscaling = partial(fleetkeeper, program=main)


def their_values(basic=(), modes=(), **keys):
    return {"scaling": {"portal_scaling_link": NOWHERE, **keys, "mode": {"basic": PLAIN | dict(basic), **dict(modes)}}}


def write_their_file(folder: Path, basic=(), modes=(), **keys) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "autoscaling_config.yaml"
    file.write_text(yaml.safe_dump(their_values(basic, modes, **keys), sort_keys=False))
    return file


def write_their_database(folder: Path, **runs_by_flavor) -> Path:
    """Each flavor has the run times of its jobs by name."""
    flavors = {
        flavor: {"similar_data": {name: {"job_sum": sum(runs), "job_cnt": len(runs)} for name, runs in jobs.items()}}
        for flavor, jobs in runs_by_flavor.items()
    }
    file = folder / "autoscaling_database.json"
    file.write_text(json.dumps({"VERSION": "1.8.7", "update_time": 1_700_000_000, "flavor_name": flavors}))
    return file


@contextmanager
def old_script(folder: Path, name="autoscaling.py"):
    """It runs, and has written its number."""
    with subprocess.Popen([sys.executable, "-c", "input()", name, "-s"], stdin=subprocess.PIPE) as process:
        try:
            (folder / "autoscaling.pid").write_text(str(process.pid))
            yield process
        finally:
            process.kill()
