"""What a worker was bought for. A later pass can put the same jobs on it, and so does not buy for them again."""

from typing import NamedTuple


class Tasks(NamedTuple):
    """Some tasks of a group of like jobs."""

    job: str
    """The last job of the group, which is the last to start. Once it has gone, the room is free for any job."""
    part: int
    """Which part of a heterogeneous job they are. Of a job whose tasks may be split in any way, how many a node has."""
    number: int


class Purpose(NamedTuple):
    packing: int = 0
    """Workers that were packed together share this number: the rank of the first. 0 if the worker was not packed."""
    rank: int = 0
    """The workers on their way were packed in the order of their ranks."""
    tasks: tuple[Tasks, ...] = ()


NO_PURPOSE = Purpose()
