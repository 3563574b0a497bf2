"""How a node's CPUs are arranged in sockets, cores and threads, and what a job asks of that arrangement."""

from typing import NamedTuple


class Topology(NamedTuple):
    """A node's CPUs. A CPU is a thread, but a job always gets whole cores."""

    sockets: int = 1
    cores: int = 1
    """The cores of each socket."""
    threads: int = 1
    """The CPUs of each core."""
    whole_sockets: bool = False
    """Whether a job gets whole sockets, too."""


class CoreNeeds(NamedTuple):
    """What a job asks of a node's topology. 0 asks nothing."""

    sockets: int = 0
    """The fewest sockets that the node must have."""
    cores: int = 0
    """The fewest cores that each socket must have."""
    threads: int = 0
    """The threads that each core must have, and the most that the job uses of it."""
    cpus_per_task: int = 1
    tasks_per_core: int = 0
    tasks_per_socket: int = 0
    max_cpus: int = 0
    """The most CPUs that the jobs of its partition may have on one node, all together."""
