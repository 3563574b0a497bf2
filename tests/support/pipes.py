"""A pipe that nobody has read for a long time."""

import fcntl
import os
from contextlib import contextmanager


@contextmanager
def full_pipe():
    """Gives the end to read and the end to write. It is full of empty lines."""
    ends = os.pipe()
    with os.fdopen(ends[1], "w") as writer, os.fdopen(ends[0]) as reader:
        os.write(ends[1], b"\n" * fcntl.fcntl(ends[1], fcntl.F_GETPIPE_SZ))
        yield reader, writer
