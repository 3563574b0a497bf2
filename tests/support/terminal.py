"""The `fleetkeeper` command as a user runs it, within the test's process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from adapters.cli.main import main


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """Standard output, without its layout."""
        return " ".join(self.out.split())


class _Keyboard(io.TextIOWrapper):
    def isatty(self):
        return True


def fleetkeeper(*arguments, piped: bytes = b"", typed: str | None = None, program=main) -> Outcome:
    """With `typed`, standard input is a terminal."""
    stdin = io.TextIOWrapper(io.BytesIO(piped)) if typed is None else _Keyboard(io.BytesIO(typed.encode()))
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err, patch("sys.stdin", stdin):
        try:
            program(list(map(str, arguments)))
        except SystemExit as end:
            status = end.code
    return Outcome(status, out.getvalue(), err.getvalue())
