"""Who asked for a stop or a pause, and why."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Note:
    by: str = ""
    """Empty if it is not known, as after an `echo` into the status file."""
    reason: str = ""

    def after(self, earlier: "Note") -> Self:
        """A request that gives no reason keeps that of the one which it changes."""
        return type(self)(self.by, self.reason or earlier.reason)

    def appended_to(self, words: str) -> str:
        remark = ": ".join(filter(None, [self.by and f"by {self.by}", self.reason]))
        return f"{words} ({remark})" if remark else words


NO_NOTE = Note()
