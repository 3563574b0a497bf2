"""Asks squeue and sinfo for columns, and splits their output.

Users can put any bytes in job names and comments, so the separators are random, and new for every read.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self


class Separators(NamedTuple):
    field: str
    part: str
    """Separates the columns within a group, which `rows` returns as one field."""
    row: str

    @classmethod
    def random(cls) -> Self:
        # Only the first character is a tilde, so no text before a separator can complete one early.
        secret = secrets.token_urlsafe(5)
        return cls(f"~F{secret}", f"~P{secret}", f"~R{secret}")


FormatColumns = Sequence[str | tuple[str, ...]]


def format_option(columns: FormatColumns, separators: Separators) -> str:
    """Returns the --Format option. For a column without a width, Slurm prints the whole value and then the suffix."""
    fields = [column if isinstance(column, str) else f":{separators.part},".join(column) for column in columns]
    return "--Format=" + f":{separators.field},".join(fields) + f":{separators.row}"


def rows(output: bytes, width: int, separators: Separators, *, errors: str = "replace") -> Iterator[list[str]]:
    end = f"{separators.row}\n".encode()
    start = 0
    while start < len(output):
        if (stop := output.find(end, start)) < 0:
            raise ValueError("the output is cut off")
        fields = output[start:stop].decode(errors=errors).split(separators.field)
        if len(fields) != width:
            raise ValueError(f"a row has {len(fields)} columns in place of {width}")
        yield fields
        start = stop + len(end)
