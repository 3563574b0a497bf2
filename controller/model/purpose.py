"""What a worker was bought for. Later passes plan the same jobs on it, and so do not buy for them again."""

from typing import NamedTuple


class Tasks(NamedTuple):
    """Some tasks of a group of like jobs."""

    job: str
    """The last job of the group, which is the last to start. Once it has gone, the room is free for any job."""
    part: int
    """Which part of a heterogeneous job they are."""
    number: int


class Purpose(NamedTuple):
    rank: int = 0
    """The workers on their way were packed in the order of their ranks."""
    tasks: tuple[Tasks, ...] = ()


NO_PURPOSE = Purpose()
