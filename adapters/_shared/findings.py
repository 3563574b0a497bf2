"""The results of `doctor`'s checks."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Grade(StrEnum):
    OK = auto()
    WARNING = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Finding:
    check: str
    """The check's stable snake_case name, such as `slurm_rights`."""
    grade: Grade
    detail: str
    remedy: str = ""
