"""Recognises the header line of a sacct export, which tells its delimiter and its columns."""

import re
from collections import Counter
from typing import NamedTuple

from adapters.slurm.sacct_columns import SPELLINGS
from adapters.slurm.sacct_job import ARRIVALS, CPUS, ELAPSED, IDS, NODES, TRES, WAITS

_LONGEST = 10_000
_COMMAND = re.compile(r"\bsacct\s+-")
_COLUMN = re.compile(f"({'|'.join(sorted(SPELLINGS, key=len, reverse=True))})", re.IGNORECASE | re.ASCII)
_ASSUMPTIONS = {
    (*ARRIVALS, *WAITS): "There is no Submit or Eligible column, so each job is submitted when it really started.",
    (*TRES, "ReqMem"): "There is no AllocTRES, ReqTRES or ReqMem column, so no job needs memory.",
    TRES: "There is no AllocTRES or ReqTRES column, so no job needs a GPU.",
    (*TRES, *NODES): "There is no AllocTRES, NNodes or NodeList column, so each job runs on one node.",
    ("End", "State"): "There is no End or State column, so jobs that were still running count as ended.",
}


class Header(NamedTuple):
    delimiter: str
    columns: tuple[str, ...]
    quoted: bool

    def has(self, *any_of: str) -> bool:
        return any(column in self.columns for column in any_of)

    def missing_columns(self) -> list[str]:
        """Returns a phrase for each kind of column that the header lacks and that no job can be read without."""
        has_run_time = self.has(*ELAPSED) or (self.has("Start") and self.has("End"))
        needs = {
            "the column JobID, which tells jobs from their steps": self.has(*IDS),
            "a column for when jobs came (Submit, Eligible or Start)": self.has(*ARRIVALS, "Start", "End"),
            "columns for how long jobs ran (Elapsed, or Start and End)": has_run_time,
            "a column for the jobs' CPUs (AllocTRES, ReqTRES or NCPUS)": self.has(*TRES, *CPUS),
        }
        return [what for what, present in needs.items() if not present]

    @property
    def tells_waits(self) -> bool:
        return self.has(*ARRIVALS, *WAITS) and self.has("Start", "End")

    @property
    def waits_include_holds(self) -> bool:
        return self.has("Submit") and not self.has("Eligible")

    def assumptions(self) -> list[str]:
        return [sentence for columns, sentence in _ASSUMPTIONS.items() if not self.has(*columns)]


def header_in(line: str) -> Header | None:
    """Returns the line as a header, or None unless it names a job id and another column, or mostly known columns."""
    if len(line) > _LONGEST or _COMMAND.search(line):
        return None
    # --delimiter takes any string, so the delimiter is what most often stands between two known columns.
    gaps = Counter(gap.strip(' "') for gap in _COLUMN.split(line)[2:-1:2])
    candidates = [gap for gap, _ in gaps.most_common(3) if gap] + list("|\t;,")
    headers = [Header(delimiter, _columns(line, delimiter), '"' in line) for delimiter in candidates]
    header = max(headers, key=_known)
    if len(header.columns) > 1 and (header.has(*IDS) or _known(header) > max(2, len(header.columns) / 2)):
        return header
    return None


def _columns(line: str, delimiter: str) -> tuple[str, ...]:
    names = (cell.strip().strip('"').strip() for cell in line.split(delimiter))
    return tuple(SPELLINGS.get(name.lower(), name) for name in names)


def _known(header: Header) -> int:
    return sum(column.lower() in SPELLINGS for column in header.columns)
