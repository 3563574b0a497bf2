"""The columns that sacct has in Slurm 20.11 to 26.05, and what each can hold."""

import re
from typing import NamedTuple

from adapters.slurm.sacct_job import JOB_ID


class TypedColumn(NamedTuple):
    """A column that Slurm fills. Its value is one cell, without a line break."""

    shape: re.Pattern[str]
    has_commas: bool = False
    """Whether the value is a list, which `--delimiter=,` cuts into several cells."""
    usually_filled: bool = False
    """Whether the value is empty only for steps and for jobs that have not run."""


class TextColumn(NamedTuple):
    """A column of free text. sacct quotes nothing, so a value can hold the delimiter and line breaks."""

    usual_start: re.Pattern[str] = re.compile("")
    rank: int = 2
    """If a stray delimiter could belong to several text columns, the column of the lowest rank gets it."""


def _typed(shape: str, *, has_commas: bool = False, usually_filled: bool = False) -> TypedColumn:
    return TypedColumn(re.compile(f" *(?:{shape}) *", re.IGNORECASE), has_commas, usually_filled)


_TIME = r"[0-9]{9,10}|[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9:.+Z-]+"
_SPAN = r"(?:[0-9]+-)?[0-9]+:[0-9]{2}:[0-9]{2}"
_STATES = (
    "BOOT_FAIL CANCELLED COMPLETED COMPLETING CONFIGURING DEADLINE EXPEDITING FAILED NODE_FAIL OUT_OF_MEMORY PENDING "
    "PREEMPTED REQUEUED REQUEUE_FED REQUEUE_HOLD RESIZING RESV_DEL_HOLD REVOKED RUNNING SIGNALING SPECIAL_EXIT "
    "STAGE_OUT STOPPED SUSPENDED TIMEOUT"
)
_USAGE = " ".join(
    f"TRESUsage{way}{figure}"
    for way in ("In", "Out")
    for figure in ("Ave", "Max", "MaxNode", "MaxTask", "Min", "MinNode", "MinTask", "Tot")
)
_EXTREMES = ("MaxDiskRead", "MaxDiskWrite", "MaxPages", "MaxRSS", "MaxVMSize", "MinCPU")

RESOURCE = re.compile(r"(billing|cpu|energy|mem|node|pages|vmem|(?:bb|fs|gres|ic|license)/[^\s=,]+)=[\w.:-]+")
"""One item of a list such as AllocTRES."""

TYPED_VALUE = re.compile(rf"^ *(?:{_TIME}|{_SPAN}|(?:billing|cpu)=[0-9]+,\S+) *$", re.MULTILINE)
"""Matches a time, a duration or a TRES list. Every row has such cells, and free text hardly ever does."""

_KINDS: dict[str, TypedColumn | TextColumn] = {
    # An id has eight digits at most, except in a federation, so ten are taken for seconds since the epoch.
    "JobID JobIDRaw": _typed(rf"(?!1[5-9][0-9]{{8}}\b){JOB_ID.pattern}"),
    "Submit Eligible Start End": _typed(f"{_TIME}|Unknown|None"),
    "Elapsed": _typed(rf"{_SPAN}|[0-9]+:[0-9]{{2}}|INVALID"),
    "ElapsedRaw AllocCPUS NCPUS ReqCPUS NNodes": _typed(r"[0-9]{1,8}"),
    "AllocNodes ReqNodes": _typed(r"[0-9]{1,8}|[0-9]+(?:\.[0-9]{2})?K|0\.00[MGTP]"),
    "AllocTRES ReqTRES": _typed(rf"(?:{RESOURCE.pattern}(?:,\S+)?)?", usually_filled=True),
    "ReqMem": _typed(r"(?:(?:0|[0-9]+(?:\.[0-9]+)?[KMGTP?])[cn]?)?", usually_filled=True),
    "Timelimit TimelimitRaw": _typed(
        rf"[0-9]{{0,8}}|{_SPAN}|[0-9]+:[0-9]{{2}}|UNLIMITED|Partition_Limit|INVALID", usually_filled=True
    ),
    "State": _typed(rf"(?:{_STATES.replace(' ', '|')})(?: by [0-9]+)?"),
    "ExitCode DerivedExitCode": _typed(r"(?:[0-9]+:[0-9]+)?"),
    "AveCPU CPUTime MinCPU Planned PlannedCPU Reserved ResvCPU Suspended SystemCPU TotalCPU UserCPU": _typed(
        r"(?:[0-9-]+:[0-9:.]+|INVALID)?"
    ),
    "AssocID AveCPUFreq AveDiskRead AveDiskWrite AvePages AveRSS AveVMSize ConsumedEnergy ConsumedEnergyRaw CPUTimeRAW "
    "DBIndex GID MaxDiskRead MaxDiskWrite MaxPages MaxRSS MaxVMSize NTasks PlannedCPURAW Priority QOSRAW ReservationId "
    "Restarts ResvCPURAW SegmentSize UID WCKeyID " + " ".join(f"{name}Task" for name in _EXTREMES): _typed(
        r"(?:-?[0-9]+(?:\.[0-9]+)?[KMGTP?]?)?"
    ),
    "BlockID Cluster Exclusive FailedNode Layout OriginalSLUID OverSubscribe QOS ReqCPUFreq ReqCPUFreqGov "
    "ReqCPUFreqMax ReqCPUFreqMin SLUID " + " ".join(f"{name}Node" for name in _EXTREMES): _typed(r"[^\s/]*"),
    "User": _typed(r"[^\n/]*", usually_filled=True),
    "Group": _typed(r"[^\n/]*"),
    "NodeList": _typed(r"[\w.,\[\]-]*|None assigned", has_commas=True),
    "AllocGRES Flags Partition QOSREQ ReqGRES": _typed(r"[^\s=]*", has_commas=True),
    "Reason": _typed(r".*", has_commas=True),
    _USAGE: _typed(r"(?:\S+=\S*)?"),
    "JobName": TextColumn(re.compile(r"\s*\S"), rank=0),
    "Comment": TextColumn(rank=0),
    "Constraints": TextColumn(rank=1),
    "SubmitLine": TextColumn(re.compile(r"\s*(?:\S*(?:sbatch|srun|salloc)\b|$)"), rank=1),
    "WorkDir": TextColumn(re.compile(r"\s*(?:/|$)")),
    "Account AdminComment Container Extra Licenses McsLabel ReqReservation Reservation StdErr StdIn StdOut "
    "SystemComment WCKey": TextColumn(),
}
_KIND_OF = {name: kind for names, kind in _KINDS.items() for name in names.split()}

SPELLINGS = {name.lower(): name for name in _KIND_OF}
"""sacct's spelling of each column, by its name in lower case."""


def kind_of(column: str, delimiter: str) -> TypedColumn | TextColumn:
    """Returns what a column can hold. An unknown one counts as text; the unnamed last one of `sacct -p` is empty."""
    kind = _KIND_OF.get(column, TextColumn()) if column else _typed("")
    return TextColumn() if isinstance(kind, TypedColumn) and kind.has_commas and delimiter == "," else kind
