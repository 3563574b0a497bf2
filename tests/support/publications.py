"""Builders of what a pass publishes, and of what those who watch it need."""

import resource
import socket
from contextlib import contextmanager
from dataclasses import dataclass, replace

from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView, Job, Node
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict, Plan
from controller.model.pools import DEFAULT_POOL
from controller.model.reasons import NodeReason
from controller.model.resources import Needs, Resources
from controller.model.snapshot import Reading
from controller.model.status import FleetStatus
from controller.ports import Publication
from controller.state.rates import rates_of
from controller.state.records import State
from controller.state.spending_record import Meter, Spending
from controller.state.worker_record import Health
from tests.support.builders import record, snapshot_of, with_pool

NOON = 1_798_200_000.0
"""2026-12-25, 12:00 UTC."""
SIZE = Resources(cpus=8, mem_mib=32768)


@dataclass(frozen=True)
class Machine:
    name: str
    phase: Phase = Phase.READY
    flavor: str = "large"
    price: float | None = 60
    fault: str = ""

    @property
    def is_paid_for(self):
        return self.phase not in (Phase.REQUESTED, Phase.GONE)

    @property
    def node(self):
        return self.name if self.phase in (Phase.READY, Phase.DRAINING) else ""


def job(id, *, on=None, cpus=2, mem_mib=1024, **fields):
    return Job(id, (Needs(Resources(cpus, mem_mib)),), nodes=(on,) if on else (), **fields)


def publication(at=NOON, *machines, jobs=(), verdicts=(), fleet_status=FleetStatus.RUNNING, **plan):
    def node(name):
        used = Resources()
        for each in jobs:
            used = used.plus(each.needs[0].size, each.nodes.count(name))
        return Node(name, SIZE, used, busy=any(used))

    cluster = ClusterView(tuple(jobs), tuple(node(each.node) for each in machines if each.node))
    rows = [
        NodeVerdict(m.name, NodeReason.BUSY, "", m.phase, m.node, m.flavor, m.price, SIZE, pool=DEFAULT_POOL)
        for m in machines
    ]
    records = {
        m.name: record(m.name, m.flavor, m.phase, at, node=m.node, health=Health(fault=m.fault)) for m in machines
    }
    meters = {m.name: Meter(records[m.name].offering, m.price or 0, m.node, SIZE) for m in machines if m.is_paid_for}
    rates = [r for n, m in meters.items() for r in rates_of(n, m, cluster.jobs_on.get(m.node, ()), estimated=False)]
    return Publication(
        at,
        snapshot_of(Reading(cluster, at, at), Reading(CloudView(), at, at)),
        with_pool(State(at, spending=Spending(rates=rates)), workers=records),
        Plan(fleet_status, jobs=tuple(verdicts), nodes=tuple(rows), **plan),
    )


def before_the_first_read(at):
    blind = snapshot_of(Reading(ClusterView()), Reading(CloudView()))
    return replace(publication(at), snapshot=blind)


class Logged(list):
    """A `Log` that keeps its events."""

    def __call__(self, event, /, **fields):
        self.append({"event": event, **fields})


@contextmanager
def disk_full_at(size):
    """The kernel lets no file of this process grow beyond this size, and cuts short the write that would."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"
