"""The header of a saved sacct, which tells its delimiter and its columns."""

import re
from collections import Counter
from typing import NamedTuple

from adapters.slurm.sacct_columns import SPELLINGS
from adapters.slurm.sacct_job import IDS

_LONGEST = 10_000
_COMMAND = re.compile(r"\bsacct\s+-")
_COLUMN = re.compile(f"({'|'.join(sorted(SPELLINGS, key=len, reverse=True))})", re.IGNORECASE | re.ASCII)


class Header(NamedTuple):
    delimiter: str
    columns: tuple[str, ...]
    quoted: bool

    @property
    def has_id(self) -> bool:
        return any(column in self.columns for column in IDS)


def header_in(line: str) -> Header | None:
    """None unless the line names a job's id and another column, or else mostly columns of sacct."""
    if len(line) > _LONGEST or _COMMAND.search(line):
        return None
    # --delimiter takes any string, so the delimiter is what most often stands between two known columns.
    gaps = Counter(gap.strip(' "') for gap in _COLUMN.split(line)[2:-1:2])
    candidates = [gap for gap, _ in gaps.most_common(3) if gap] + list("|\t;,")
    headers = [Header(delimiter, _columns(line, delimiter), '"' in line) for delimiter in candidates]
    header = max(headers, key=_known)
    if len(header.columns) > 1 and (header.has_id or _known(header) > max(2, len(header.columns) / 2)):
        return header
    return None


def _columns(line: str, delimiter: str) -> tuple[str, ...]:
    names = (cell.strip().strip('"').strip() for cell in line.split(delimiter))
    return tuple(SPELLINGS.get(name.lower(), name) for name in names)


def _known(header: Header) -> int:
    return sum(column.lower() in SPELLINGS for column in header.columns)
