"""What was true at the reads that the controller has been served, and so what it can be expected to know."""

from collections import deque
from typing import NamedTuple

from controller.model.cloud import WorkerState
from controller.model.status import START_STATUSES, STOP_STATUSES, FleetState
from tests.scenarios.faults.head_node import READ_ONLY

PORTS = ("scheduler", "provider")


class TrueNode(NamedTuple):
    serves: bool
    busy: bool


class ClusterRead(NamedTuple):
    nodes: dict
    """A `TrueNode` for each machine that had a node."""
    busy: set
    waiting: list


class Served:
    def __init__(self, world, weather):
        self._world, self._weather = world, weather
        self.controller_runs = False
        self.unread = set(PORTS)
        """The ports whose last read failed, or that this life of the controller has yet to read."""
        # A read can end between a pass and the call that the pass begins, so the one before it counts as well.
        self.cluster_reads = deque([ClusterRead({}, set(), [])], maxlen=2)
        self.listings = deque([{}, {}], maxlen=2)
        self.ever_listed = set()
        self.fleet = FleetState()
        self.dropped_while_booting = set()
        self.start_read_at = self._read_failed_at = self.call_failed_at = float("-inf")

    @property
    def sees(self):
        return self.controller_runs and not self.unread

    @property
    def knows_of_a_failed_read(self):
        """A read can fail between a pass and the call that the pass begins."""
        return bool(self.unread) and self._world.now > self._read_failed_at

    @property
    def may_act(self):
        return self.sees and not self._weather.lasts(READ_ONLY)

    @property
    def stopping(self):
        return self.fleet.status in STOP_STATUSES

    def controller_started(self):
        self.controller_runs, self.unread = True, set(PORTS)

    def nodes_now(self):
        world = self._world
        return {node.machine: TrueNode(world.can_serve(node.machine), bool(node.jobs)) for node in world.nodes.values()}

    def cluster_read(self, nodes, busy, waiting):
        """The jobs are read a moment after the nodes, and `busy` are the machines that had one then."""
        busy |= {machine for machine, node in nodes.items() if node.busy}
        self.cluster_reads.append(ClusterRead(nodes, busy, waiting))
        self.unread.discard("scheduler")

    def cloud_read(self, states):
        self.listings.append(states)
        booting = {machine for machine in self._world.machines if machine.state is WorkerState.BOOTING}
        self.dropped_while_booting |= booting.intersection(self.listings[-2]) - states.keys()
        self.ever_listed |= states.keys()
        self.unread.discard("provider")

    def read_failed(self, port):
        self.unread.add(port)
        self._read_failed_at = self._world.now

    def call_failed(self):
        self.call_failed_at = self._world.now

    def status_read(self, state):
        self.fleet = state or self.fleet
        if self.fleet.status in START_STATUSES:
            self.start_read_at = self._world.now

    def is_shown_active(self, machine):
        return all(listing.get(machine) is WorkerState.ACTIVE for listing in self.listings)

    def is_omitted_twice(self, machine):
        return not any(machine in listing for listing in self.listings)
