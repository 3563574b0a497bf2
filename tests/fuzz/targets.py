"""Each target takes any text. It must give a sound result, or refuse with the one error that its callers expect."""

import math
from contextlib import suppress
from dataclasses import replace

from adapters.slurm import accounting, assoc_mgr, constraints, holds, hostlist, values
from adapters.slurm.config import SlurmConfig
from adapters.slurm.needs import JobDetails
from adapters.slurm.node_records import read_node_records
from adapters.slurm.sacct_export import parse_sacct
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.view import parse
from controller.model.errors import Misconfigured, Unavailable
from controller.model.units import format_duration, parse_duration
from tests.support.slurm_output import SEPARATORS, config, job_row, node_row, outputs

SETTINGS = SlurmSettings()
# One byte each, so that a mutation can move a separator.
SHORT_SEPARATORS = {"\x01": SEPARATORS.field, "\x02": SEPARATORS.part, "\x03": SEPARATORS.row}
CLUSTER = outputs([job_row(1), job_row(2, on="w1")], [node_row("w1")])


def with_separators(text: str) -> bytes:
    return text.translate(str.maketrans(SHORT_SEPARATORS)).encode()


def as_seed(output: bytes) -> str:
    text = output.decode()
    for short, mark in SHORT_SEPARATORS.items():
        text = text.replace(mark, short)
    return text


def squeue(text: str) -> None:
    printed = replace(CLUSTER, jobs=with_separators(text), licences=b"LicenseName=matlab Total=3 Free=3\n")
    with suppress(Unavailable):
        first = parse(printed, SETTINGS, {})
        answered = parse(
            printed, SETTINGS, dict.fromkeys(first.ambiguous_jobs, JobDetails(max_nodes=7, memory_per_cpu=True))
        )
        for job in first.view.jobs + answered.view.jobs:
            assert job.copies >= 1 and job.needs and not (job.nodes and job.hold)
            for needs in job.needs:
                assert needs.nodes >= 1 and needs.tasks >= 1 and min(needs.size.amounts().values()) >= 0
                assert job.nodes or needs.size.cpus >= 1


def sinfo_and_scontrol(text: str) -> None:
    data = with_separators(text)
    for output in ("nodes", "partitions", "licences", "exclusions", "reservations"):
        with suppress(Unavailable):
            view = parse(replace(CLUSTER, **{output: data}), SETTINGS, {}).view
            assert all(node.name and (node.busy or not node.used.cpus) for node in view.nodes)
    for read in (
        JobDetails.parse,
        assoc_mgr.read_accounting,
        lambda d: values.generic(d.decode()),
        lambda d: SlurmConfig.parse(d, d).head_nodes,
        lambda d: read_node_records(d, config()),
    ):
        with suppress(ValueError):
            read(data)


def sacct(text: str) -> None:
    jobs = []
    with suppress(ValueError):
        jobs += accounting.read_history(with_separators(text), SEPARATORS)
    with suppress(Misconfigured):
        export = parse_sacct(text)
        jobs += export.jobs
        assert all(row.line > 1 and row.cause for row in export.bad_rows)
    assert all(job.submitted_at <= job.started_at <= job.ended_at and job.size.cpus >= 1 for job in jobs)


def host_lists(text: str) -> None:
    try:
        hosts = hostlist.expand(text)
    except ValueError:
        return
    assert len(hosts) <= hostlist.MAX_HOSTS and all(0 < len(host) <= hostlist.MAX_NAME for host in hosts)
    assert hostlist.expand(",".join(hosts[:50])) == hosts[:50]


def times_and_values(text: str) -> None:
    for read in (values.count, values.mib, values.span, values.time_limit):
        with suppress(ValueError):
            assert 0 <= (read(text) or 0) < math.inf
    for read in (values.gpus, values.totals):
        with suppress(ValueError):
            assert read(text)[0] >= 0
    with suppress(ValueError):
        assert all(indexes and indexes[0] >= 0 for indexes in holds.array_tasks(text)[0])
    with suppress(ValueError):
        assert len(constraints.alternatives(text)) <= constraints.MAX_ALTERNATIVES


def durations(text: str) -> None:
    try:
        seconds = parse_duration(text)
    except ValueError:
        return
    assert 0 <= seconds < math.inf
    if seconds < 3600:
        assert parse_duration(format_duration(seconds)) == round(seconds)


_JOBS = [
    [job_row("4_[1-9:2,20%3]", Licenses="matlab:2"), job_row("4_1", on="w[1-2]")],
    [job_row("5+0", Feature="(a|b)&!c"), job_row("5+1", NumTasks=8, MaxNodes=3, ReqNodes="w1")],
    [job_row(6, NumTasks=4, **{"tres-per-job": "gres/gpu:a100:4", "tres-alloc": "cpu=4,mem=1.50G,node=1"})],
]
_COLUMNS = "JobID|JobName|Submit|Start|End|Timelimit|AllocTRES|Comment\n"
_FINISHED = "7_1|a|2026-01-31T08:30:00|2026-01-31T08:31:00|2026-01-31T09:00:00|1-00:00:00|cpu=2,mem=4G,node=1|c\n"

TARGETS = {
    "squeue": (squeue, [as_seed(outputs(rows).jobs) for rows in _JOBS]),
    "sinfo_and_scontrol": (
        sinfo_and_scontrol,
        [
            as_seed(outputs([], [node_row(StateComplete="down+drain", Gres="gpu:t4:2(S:0)")]).nodes),
            CLUSTER.partitions.decode(),
            "NodeName=dummy1 CPUTot=4 RealMemory=9 Gres=gpu:2 State=DOWN Partitions=main NumNodes=1-1 NumCPUs=2\n",
            "PrivateData = jobs\nSelectType = x\nSlurmUser = a(1)\nSLURM_VERSION = 24.11.5\nSlurmctldHost[0] = h\n",
            "1 w[1-3]\n",
            "ReservationName=r StartTime=0 EndTime=9 Nodes=w[1-2] Flags=MAGNETIC Users=-a Licenses=matlab:2\n",
            "shard:a100:8(0/4),bw:no_consume:1G,gres/fpga:u250=1",
        ],
    ),
    "sacct": (
        sacct,
        [
            _COLUMNS + _FINISHED,
            (_COLUMNS + _FINISHED).replace("|", "\t"),
            (_COLUMNS + _FINISHED).replace("|", ","),
            _COLUMNS + _FINISHED.replace("|a|", f"|a|b\n{_FINISHED}c|") + "d|e\n8|cut",
            'JobName,JobID,End,ElapsedRaw,NodeList,NCPUS,\n"a,b",7,1769848200,5,"w[1,3]",2,\n',
            "JobIDRaw;Submit;Start;Elapsed;NCPUS;ReqMem\n7;5;9;00:10;2;4Gc\n",
            "7|1|1|2|3|60|cpu=1,mem=1M,node=1|ada|a|c|\n".replace("|", "\x01"),
        ],
    ),
    "host_lists": (host_lists, ["w[01-03,7],big", "r[1-2]n[8-10].x"]),
    "times_and_values": (
        times_and_values,
        ["12-01:30:00", "62.50G", "gres/gpu:a100=2,gpu:1K(IDX:0)", "cpu=1,gres/gpu:a=2", "1-9:2%3", "[a*2&(b|!c)]"],
    ),
    "durations": (durations, ["90", "1h30m", "1.5 d"]),
}
