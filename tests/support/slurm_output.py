"""What Slurm's programs would print, built from named columns.

outputs = synthetic(waiting=10_000)
view = adapters.slurm.view.parse(outputs, SlurmSettings(), {}).view
"""

import random
from collections.abc import Iterable, Mapping, Sequence

from adapters.slurm import jobs, nodes
from adapters.slurm.config import SlurmConfig
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import FormatColumns, Separators
from adapters.slurm.view import Outputs, parse
from controller.model.cluster import ClusterView

Row = Mapping[str, object]

SEPARATORS = Separators("~FZq81xKw", "~PZq81xKw", "~RZq81xKw")
NOW = 1_798_000_000

_JOB = {
    **dict.fromkeys(("mem-per-tres", "cpus-per-tres", "StartTime"), "N/A"),
    **dict.fromkeys(("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket"), "N/A"),
    **dict.fromkeys(("Reservation", "Licenses", "Comment", "Feature", "Dependency", "admin_comment"), "(null)"),
    **dict.fromkeys(("NodeList", "ReqNodes", "ExcNodes"), ""),
    **dict.fromkeys(("MaxNodes", "NumTasks", "Requeue", "BatchFlag", "PriorityLong"), 1),
    **dict.fromkeys(("SubmitTime", "EligibleTime"), NOW),
    "State": "PENDING",
    "Reason": "Priority",
    "Partition": "main",
    "TimeLimit": "UNLIMITED",
    "UserName": "ada",
    "Name": "job",
    "NTPerNode": 0,
    "RestartCnt": 0,
    "MinTmpDisk": 0,
    **dict.fromkeys(("Sockets", "Cores", "Threads"), "*"),
    **dict.fromkeys(("NTPerCore", "NTPerSocket"), "N/A"),
    **dict.fromkeys(("Account", "QOS"), "(null)"),
    "MinTime": "0:00",
    "OverSubscribe": "OK",
    "Exclusive": "NO",
}
_NODE = {
    **dict.fromkeys(("Gres", "GresUsed", "Features"), "(null)"),
    "Partition": "main*",
    "StateComplete": "idle",
    "CPUsState": "0/28/0/28",
    "Memory": 64000,
    "AllocMem": 0,
    "Disk": 0,
    "NodeAddr": "192.0.2.2",
    "Reason": "none",
}
_CONFIG = {
    "PrivateData": "none",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CORE_MEMORY",
    "SlurmUser": "slurm(64030)",
    "SlurmctldHost[0]": "head(192.0.2.1)",
}


def job_row(job_id: object = 1, *, cpus: int = 1, mem: int = 100, on: str = "", **columns: object) -> Row:
    size = {"MinCpus": cpus, "cpus-per-task": cpus, "MinMemory": f"{mem}M"}
    totals = {"tres-alloc": f"cpu={cpus},mem={mem}M,node=1,billing={cpus}"}
    running = {"State": "RUNNING", "Reason": "None", "NodeList": on, "StartTime": NOW} if on else {}
    return {**_JOB, "JobArrayID": job_id, **size, **totals, **running, **columns}


def node_row(name: str = "w1", **columns: object) -> Row:
    return {**_NODE, "NodeList": name, **columns}


def node_record(name: str = "w1", **keys: object) -> bytes:
    """A line of `scontrol -o show node`, with the keys that we read."""
    shown = {"NodeName": name, "CPUEfctv": 28, "CPUTot": 28, "RealMemory": 64000, "State": "IDLE", "Partitions": "main"}
    return " ".join([*(f"{key}={value}" for key, value in (shown | keys).items()), "CfgTRES=cpu=28\n"]).encode()


def config(version: str = "24.11", **settings: str) -> SlurmConfig:
    shown = "".join(f"{key:23} = {value}\n" for key, value in {**_CONFIG, "SLURM_VERSION": version, **settings}.items())
    return SlurmConfig.parse(f"slurm-wlm {version}.5\n".encode(), shown.encode())


def printed(columns: FormatColumns, rows: Iterable[Row]) -> bytes:
    def line(row: Row) -> bytes:
        groups = ((column,) if isinstance(column, str) else column for column in columns)
        text = SEPARATORS.field.join(SEPARATORS.part.join(str(row[column]) for column in group) for group in groups)
        return f"{text}{SEPARATORS.row}\n".encode(errors="surrogateescape")

    return b"".join(map(line, rows))


def outputs(job_rows: Iterable[Row] = (), node_rows: Iterable[Row] = (), **others) -> Outputs:
    cluster = others.setdefault("config", config())
    others.setdefault("partitions", b"PartitionName=main Default=YES State=UP TotalCPUs=512\n")
    queue = printed(jobs.columns(cluster.client), job_rows)
    return Outputs(separators=SEPARATORS, jobs=queue, nodes=printed(nodes.COLUMNS, node_rows), **others)


def view_of(job_rows: Iterable[Row] = (), node_rows: Iterable[Row] = (), **others) -> ClusterView:
    return parse(outputs(job_rows, node_rows, **others), SlurmSettings(), {}).view


def synthetic(
    waiting: int, *, workers: int = 200, names: int = 250, seed: int = 0, memories: Sequence[int] = ()
) -> Outputs:
    """A long queue behind the full workers `w0`, `w1` and so on, of 28 CPUs each.

    Jobs of one name have one size, unless `memories` gives each waiting job its own MiB.
    """
    draw = random.Random(seed)
    kinds = [
        {
            "Name": "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=10)),
            "cpus": draw.choice((1, 1, 2, 4, 8, 14, 28)),
            "mem": draw.randrange(500, 48_000, 500),
            "TimeLimit": draw.choice(("UNLIMITED", "30:00", "4:00:00", "2-00:00:00")),
            "UserName": f"user{draw.randrange(12)}",
        }
        for _ in range(names)
    ]

    def job(number: int, **columns: object) -> Row:
        kind = draw.choice(kinds)
        own = {"Name": f"{kind['Name']}_{number}", "PriorityLong": 4_294_901_759 - number}
        times = dict.fromkeys(("SubmitTime", "EligibleTime"), NOW - draw.randrange(600))
        return job_row(number, **{**kind, **own, **times, **columns})

    def queue() -> Iterable[Row]:
        yield from (job(n + 1, cpus=7, mem=16000, on=f"w{n // 4}") for n in range(4 * workers))
        reason = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"
        for n in range(waiting):
            yield job(4 * workers + n + 1, Reason=reason, **({"mem": memories[n]} if memories else {}))

    full = {"StateComplete": "allocated", "CPUsState": "28/0/0/28", "AllocMem": 64000}
    return outputs(queue(), [node_row(f"w{n}", **full) for n in range(workers)])
