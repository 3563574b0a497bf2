"""What was true at the reads that the controller has been served, and so what it can be expected to know."""

from collections import deque
from typing import NamedTuple

from controller.model.cloud import WorkerState
from controller.model.status import START_STATUSES, STOP_STATUSES, FleetState
from tests.scenarios.faults.head_node import READ_ONLY


class TrueNode(NamedTuple):
    serves: bool
    busy: bool
    drained: bool


class ClusterRead(NamedTuple):
    nodes: dict
    """A `TrueNode` for each machine that had a node."""
    busy: set
    waiting: list
    """Without the jobs that their users hold."""
    jobs: dict
    """Those that ran, by machine."""
    held: set
    marked: set
    interrupted_twice: set
    is_whole: bool = True
    """Whether the answer had the jobs."""


class Served:
    def __init__(self, world, weather):
        self._world, self._weather = world, weather
        self.controller_runs = False
        self.ports = {"scheduler", *(pool.own("provider") for pool in world.pools)}
        self.unread = set(self.ports)
        """The ports whose last read failed, or that this life of the controller has yet to read."""
        # A read can end between a pass and the call that the pass begins, so the one before it counts as well.
        self.cluster_reads = deque([ClusterRead({}, set(), [], {}, set(), set(), set())], maxlen=2)
        self._listings = {pool: deque([{}, {}], maxlen=2) for pool in world.pools}
        self.listings = [{}, {}]
        """What each pool's last listing but one has shown, and its last."""
        self.ever_listed = set()
        self.listed_for_a_pass = set()
        """Those of `ever_listed` that a pass has seen. A crash loses the listings since the last pass."""
        self._listed_since_the_last_pass = set()
        self.noticed = set()
        """The machines that a listing has shown as taken back, or about to be."""
        self._listed_prices = {}
        self.fleet = FleetState()
        self.dropped_while_booting, self.dropped_twice = set(), set()
        self._read_failed_at = dict.fromkeys(self.ports, float("-inf"))
        self._readable_since = {}
        self.start_read_at = self.call_failed_at = float("-inf")

    def knows_of_a_failed_read(self, pool):
        """A read can fail between a pass and the call that the pass begins."""
        unread = self.unread & {"scheduler", pool.own("provider")}
        return bool(unread) and all(self._world.now > self._read_failed_at[port] for port in unread)

    def has_read_lately(self, pool):
        """Whether the pool was readable when the pass began that has led to the call under way."""
        port = pool.own("provider")
        return port not in self.unread and self._readable_since[port] < self._world.now - 1

    @property
    def sees_scheduler(self):
        return self.controller_runs and "scheduler" not in self.unread

    def prices_of(self, machine):
        """The least and the most that an hour of the machine can be taken to cost. It differs only on spot."""
        if not machine.spot:
            return machine.price, machine.price
        listed = self._listed_prices.get(machine)
        if listed is None:
            return 0, machine.flavor.price
        return min(listed, machine.price), max(listed, machine.price)

    def may_act_in(self, pool):
        sees = self.controller_runs and self.unread.isdisjoint({"scheduler", pool.own("provider")})
        return sees and not self._weather.lasts(READ_ONLY)

    @property
    def stopping(self):
        return self.fleet.status in STOP_STATUSES

    def controller_started(self):
        self.controller_runs, self.unread = True, set(self.ports)
        self._listed_since_the_last_pass.clear()

    def pass_made(self):
        self.listed_for_a_pass |= self._listed_since_the_last_pass
        self._listed_since_the_last_pass.clear()

    def forget_listings(self):
        self.ever_listed.clear()
        self.listed_for_a_pass.clear()

    def nodes_now(self):
        world = self._world
        nodes = world.nodes.values()
        return {n.machine: TrueNode(world.can_serve(n.machine), bool(n.jobs), bool(n.drain)) for n in nodes}

    def cluster_now(self, nodes):
        """The jobs are read a moment after the `nodes`."""
        world = self._world
        jobs = {node.machine: list(node.jobs) for node in world.nodes.values() if node.jobs}
        return ClusterRead(
            nodes,
            busy={*jobs, *(machine for machine, node in nodes.items() if node.busy)},
            waiting=[job for job in world.waiting if job not in world.held_by_users],
            jobs=jobs,
            held={job for job in world.waiting if job.held},
            marked={job for job in world.waiting if job.marked},
            interrupted_twice={job for job in (*world.waiting, *world.running.values()) if job.runs >= 2},
        )

    def cluster_read(self, read):
        self.cluster_reads.append(read)
        self.unread.discard("scheduler")

    def cloud_read(self, pool, workers):
        states = {machine: worker.state for machine, worker in workers.items()}
        self.noticed.update(machine for machine, worker in workers.items() if worker.reclaimed)
        self._listed_prices |= {machine: worker.price for machine, worker in workers.items()}
        self._listings[pool].append(states)
        self.listings = [{m: state for each in self._listings.values() for m, state in each[n].items()} for n in (0, 1)]
        booting = {machine for machine in self._world.machines if machine.state is WorkerState.BOOTING}
        self.dropped_while_booting |= booting.intersection(self._listings[pool][-2]) - states.keys()
        unlisted = set(self._world.machines_of(pool)).difference(*self._listings[pool])
        self.dropped_twice |= unlisted & self.ever_listed
        self.ever_listed |= states.keys()
        self._listed_since_the_last_pass |= states.keys()
        if (port := pool.own("provider")) in self.unread:
            self.unread.remove(port)
            self._readable_since[port] = self._world.now

    def read_failed(self, port):
        self.unread.add(port)
        self._read_failed_at[port] = self._world.now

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
