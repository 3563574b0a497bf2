"""Writing to standard error, and standing in for it, in ways that a full pipe cannot turn into a hang."""

import io
import os
import select
from collections.abc import Callable
from functools import partial
from typing import TextIO


def write_of(stream: TextIO, text: str) -> Callable[[], object]:
    """Return a function that writes the text, and goes on where it failed if it is called again.

    It bypasses the stream's buffer. A thread that hangs in there holds a lock that Python needs in order to exit.
    """
    try:
        descriptor = stream.fileno()
    except io.UnsupportedOperation:
        return partial(stream.write, text)
    return partial(_write_all, descriptor, bytearray(text.encode(stream.encoding, "backslashreplace")))


def _write_all(descriptor: int, rest: bytearray) -> None:
    while rest:
        try:
            del rest[: os.write(descriptor, rest)]
        except BlockingIOError:
            # Another program that shares the pipe or the terminal has made it non-blocking.
            select.select([], [descriptor], [])


class StrayText(io.TextIOBase):
    """Takes the place of `sys.stderr`, and passes on each line that Python or a library prints there."""

    def __init__(self, pass_on: Callable[[str], None]) -> None:
        self._pass_on = pass_on
        self._begun = ""

    def write(self, text: str) -> int:
        *lines, self._begun = (self._begun + text).split("\n")
        for line in filter(str.strip, lines):
            self._pass_on(line)
        return len(text)
