"""Output of real Slurm 22.05, 24.11 and 26.05, set in the columns that the adapter asks for.

The queue was captured on a cluster with four placeholders and two small nodes, and the nodes on another one.
"""

import json
import re
from functools import cache
from pathlib import Path

from adapters.slurm.needs import JobDetails
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.view import parse
from controller.model.cluster import ClusterView, Job
from tests.support.slurm_output import config, job_row, node_row, outputs

VERSIONS = ("22.05", "24.11", "26.05")
FOLDER = Path(__file__).parents[1] / "unit" / "adapters" / "slurm" / "captures"
FIELD, ROW = "~Fq7x~", "~Rq7x~"


def captured(version: str, name: str) -> str:
    return (FOLDER / version / name).read_bytes().decode(errors="surrogateescape")


def job_cases() -> list[tuple[str, dict]]:
    """The submissions that sbatch accepted, each with its true needs."""
    listed = ((version, json.loads(captured(version, "cases.json"))["cases"]) for version in VERSIONS)
    return [(version, case) for version, cases in listed for case in cases if not case.get("rejected")]


def node_cases() -> list[tuple[str, str]]:
    return [(v, name) for v in VERSIONS for name in json.loads(captured(v, "node-cases.json"))["nodes"]]


def job_of(version: str, case: dict) -> Job | None:
    return next((job for job in queue_view(version).jobs if job.id == str(case["job_id"])), None)


@cache
def queue_view(version: str, name: str = "squeue-O.txt") -> ClusterView:
    """As the adapter gives it once scontrol has answered its questions."""
    records = {found[1]: found[0] for found in re.finditer(_RECORD, captured(version, "scontrol-show-job.txt"))}
    excluded = dict(line.split(" ") for line in captured(version, "squeue-exclude.txt").splitlines())
    rows = []
    for row in _rows(version, name, json.loads(captured(version, "commands.json"))):
        # The captures lack these columns.
        lacking = dict(re.findall(r" (Exclusive|Requeue|BatchFlag)=(\S+)", records.get(row["JobID"], "")))
        rows.append({**job_row(), **row, **lacking, "ExcNodes": excluded.get(row["JobID"], "")})
    printed = outputs(
        rows,
        [node_row("dummy1", StateComplete="down", Disk=1_000_000)],
        config=config(version),
        partitions=captured(version, "scontrol-show-partition.txt").encode(),
        exclusions=captured(version, "squeue-exclude.txt").encode(),
        # The cluster had one licence, which a running job held.
        licences=b"LicenseName=matlab Total=1 Used=1 Free=0 Reserved=0 Remote=no\n",
    )
    ambiguous_jobs = parse(printed, SlurmSettings(), {}).ambiguous_jobs
    details = {key: JobDetails.parse(records[key[0]].encode()) for key in ambiguous_jobs}
    return parse(printed, SlurmSettings(), details).view


@cache
def nodes_view(version: str) -> ClusterView:
    rows = _rows(version, "sinfo-O.txt", json.loads(captured(version, "node-cases.json"))["commands"])
    # The queue of this cluster was not captured, so one job stands for whatever keeps its nodes busy.
    in_use = sorted({row["NodeList"] for row in rows if not row["CPUsState"].startswith("0/")})
    printed = outputs([job_row(on=",".join(in_use))], rows, config=config(version))
    return parse(printed, SlurmSettings(), {}).view


_RECORD = re.compile(r"^JobId=(\d+) (?:ArrayJobId|HetJobId|JobName)=.*?(?= WorkDir=)", re.MULTILINE | re.DOTALL)


def _rows(version: str, name: str, commands: dict) -> list[dict[str, str]]:
    columns = re.findall(rf"([\w-]+):(?:{FIELD}|{ROW})", commands[name]["command"])
    *rows, _ = captured(version, name).split(f"{ROW}\n")
    return [dict(zip(columns, row.split(FIELD), strict=True)) for row in rows]
