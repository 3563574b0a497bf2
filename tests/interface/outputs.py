"""The JSON that the real commands print, on a made-up cluster where no list of objects is empty."""

import json
import os
import pwd
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

from adapters._shared.adapter import ProviderPorts, SchedulerPorts
from adapters.none.adapter import NoProviderAdapter
from adapters.slurm.adapter import SlurmAdapter
from adapters.storage.journal import SqliteJournal
from adapters.storage.publisher import FilePublisher
from controller.model.budgets import Budget
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.model.snapshot import Reading
from controller.model.usage import UsageRecords
from controller.state.records import State
from tests.interface import state_1_0
from tests.support.builders import FLAVORS, job, needs, node, worker
from tests.support.dq.folder import DqFolder
from tests.support.publications import Logged
from tests.support.terminal import fleetkeeper
from tests.support.usage import run

CALLS = {
    "status": "status",
    "health": "health",
    "why JOB": "why 8",
    "why RUNNING_JOB": "why 7",
    "why NODE": "why w1",
    "why": "why --config new.yaml",
    "settings": "settings --config new.yaml",
    "workers list": "workers list",
    "jobs --history": "jobs --history",
    "report": "report",
    "cost": "cost --since 2026-12-01",
    "cost --waste": "cost --waste --config new.yaml",
    "modes": "modes",
    "doctor": "doctor",
    "jobs": "jobs --config new.yaml",
    "flavors": "flavors --config new.yaml",
    "plan": "plan --config new.yaml",
    "estimate": "estimate 9 --config limited.yaml",
    "dispatch": "dispatch --config dq.yaml",
    "simulate": "simulate jobs.csv --flavors flavors.json --mode speed --config new.yaml",
    "simulate POOLS": "simulate jobs.csv --flavors pools.json --mode speed --config new.yaml",
    "simulate --spot-life": "simulate jobs.csv --flavors spot.json --spot-life 1d --mode speed --config new.yaml",
    "simulate AT_A_LIMIT": "simulate queue.csv --flavors flavors.json --mode speed --config limited.yaml",
    "simulate SACCT_EXPORT": "simulate sacct.txt --flavors flavors.json --mode speed --config new.yaml",
}
_KEYED_BY_DATA = {"status .workers", "status .waiting_by_reason", "modes .[].settings", "settings .settings[].value"}
_KEYED_BY_DATA |= {"status .pools[].workers", "plan .pools[].workers"}

_CLUSTER = ClusterView(
    (job(needs(16, 32), id="9", copies=9, time_limit=60, user=pwd.getpwuid(os.geteuid()).pw_name),), (node("w1"),)
)
# A worker that is listed twice gives the plan a problem to show.
_CLOUD = CloudView((worker("w1"), worker("w2"), worker("w2")), FLAVORS)
# With this prefix, `doctor` reaches no Slurm that the machine may have.
_SETTINGS = {"scheduler": {"command_prefix": ["false"]}, "provider": {"kind": "none"}, "configurator": {"kind": "none"}}


@dataclass
class _Showing:
    view: object
    repeats_launches = False

    async def observe(self):
        return self.view

    async def history(self, since):
        return ()

    async def completed(self, jobs):
        return ()


def _publication():
    made, limited = state_1_0.publication(time.time()), _CLUSTER.jobs[0]._replace(id="limited")
    verdicts = (*made.plan.jobs, JobVerdict((limited.id,), JobReason.SPENDING_LIMIT, "waits.", 1))
    plan = replace(made.plan, jobs=verdicts, budgets=(Budget("day", 100, 60, made.at + 60),))
    return replace(made, plan=plan, snapshot=replace(made.snapshot, cluster=Reading(ClusterView((limited,)), made.at)))


def _lay_out(folder: Path) -> None:
    shutil.copytree(state_1_0.FOLDER, folder, dirs_exist_ok=True)
    FilePublisher(folder / "state").publish(_publication())
    (folder / "new").mkdir()
    SqliteJournal(folder / "new", Logged()).save(State())
    dq = {"kind": "dq", "folder": str(DqFolder(folder / "dq").path), "host_prefix": "deep", "hosts": "1"}
    small = {"name": "small", "cpus": 4, "mem_mib": 8000, "credits_per_hour": 10}
    files = {
        "fleetkeeper.yaml": _SETTINGS | {"state_dir": "state"},
        "new.yaml": _SETTINGS | {"state_dir": "new", "policy": {"mode": "speed"}},
        "limited.yaml": _SETTINGS | {"state_dir": "new", "policy": {"max_workers": 3, "budget_per_day": 100}},
        "dq.yaml": _SETTINGS | {"state_dir": "new", "scheduler": dq},
        "flavors.json": {"flavors": [small]},
        "spot.json": {"flavors": [small | {"spot_per_hour": 1}]},
        "pools.json": {"flavors": [small | {"pool": "own"}, small | {"pool": "overflow"}]},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "jobs.csv").write_text("id,submit_s,runtime_s,cpus,mem_mib\n1,0,60,4,1000\n2,0,60,999,1000\n")
    queue = "".join(f"{id},0,600,4,1000\n" for id in range(1, 6))
    (folder / "queue.csv").write_text(f"id,submit_s,runtime_s,cpus,mem_mib\n{queue}")
    times = "2026-01-31T08:29:00|2026-01-31T08:30:00|2026-01-31T08:31:00"
    (folder / "sacct.txt").write_text(f"JobID|Eligible|Start|End|NCPUS\n1|{times}|4\n2|{times}|many\n")


def keys_in(value: object, path: str) -> Iterator[str]:
    """As jq spells them."""
    if isinstance(value, dict) and path not in _KEYED_BY_DATA:
        for key, inner in value.items():
            yield (inner_path := f"{path.removesuffix('.')}.{key}")
            yield from keys_in(inner, inner_path)
    elif isinstance(value, list):
        for inner in value:
            yield from keys_in(inner, f"{path}[]")


def json_keys() -> list[str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("FLEETKEEPER_")}
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, variables, clear=True),
        patch.object(SlurmAdapter, "open", return_value=nullcontext(SchedulerPorts(_Showing(_CLUSTER)))),
        patch.object(SlurmAdapter, "read_usage", return_value=UsageRecords([run()], "")),
        patch.object(NoProviderAdapter, "open", return_value=nullcontext(ProviderPorts(_Showing(_CLOUD)))),
    ):
        _lay_out(Path(folder))
        keys = []
        for name, call in CALLS.items():
            outcome = fleetkeeper(*call.split(), "--json")
            assert outcome.out, f"`{call}` printed nothing: {outcome.err}"
            keys += keys_in(outcome.json, f"{name} .")
        return keys
