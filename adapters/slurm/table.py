"""Output in columns. Users can put any bytes in names and comments, so the separators are new for every read."""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self


class Separators(NamedTuple):
    field: str
    part: str
    """Between the columns of a group, which is read as one field."""
    row: str

    @classmethod
    def random(cls) -> Self:
        # Only the first character is a tilde, so no text before a mark can complete one early.
        secret = secrets.token_urlsafe(5)
        return cls(f"~F{secret}", f"~P{secret}", f"~R{secret}")


FormatColumns = Sequence[str | tuple[str, ...]]


def format_option(columns: FormatColumns, separators: Separators) -> str:
    """For squeue and sinfo, which print the whole value and then the suffix if a column has no width."""
    fields = [column if isinstance(column, str) else f":{separators.part},".join(column) for column in columns]
    return "--Format=" + f":{separators.field},".join(fields) + f":{separators.row}"


def rows(output: bytes, width: int, separators: Separators) -> Iterator[list[str]]:
    end = f"{separators.row}\n".encode()
    start = 0
    while start < len(output):
        if (stop := output.find(end, start)) < 0:
            raise ValueError("the output is cut off")
        fields = output[start:stop].decode(errors="replace").split(separators.field)
        if len(fields) != width:
            raise ValueError(f"a row has {len(fields)} columns in place of {width}")
        yield fields
        start = stop + len(end)
