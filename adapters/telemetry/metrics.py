"""The Prometheus metrics. Their reference page is generated from the `Metric` table."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Self

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from adapters._shared.text import printable
from adapters.telemetry.cost_counters import MOST_NAMES, OTHERS, CostCounters
from adapters.telemetry.load import load_in
from adapters.telemetry.outlet import Outlet
from adapters.telemetry.settings import host_and_port
from controller.model.errors import Misconfigured
from controller.model.events import Event
from controller.model.phase import Phase
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.status import FleetStatus
from controller.ports import Heartbeat, Publication


class Metric(StrEnum):
    kind: str
    labels: tuple[str, ...]
    meaning: str

    def __new__(cls, name: str, kind: str = "", labels: str = "", meaning: str = "") -> Self:
        metric = str.__new__(cls, f"fleetkeeper_{name}")
        metric._value_ = f"fleetkeeper_{name}"
        metric.kind, metric.labels, metric.meaning = kind, tuple(labels.split()), meaning
        return metric

    # fmt: off
    FLEET_STATUS = ("fleet_status", "gauge", "status", "1 for the fleet's status, and 0 for the others.")
    PAUSED = ("paused", "gauge", "", "1 while the controller is paused.")
    WORKERS = ("workers", "gauge", "state flavor",
               "Workers, from their request until they are gone. Flavors of one name count together, in any pool.")
    CPUS = ("cpus", "gauge", "use", "The CPUs of the workers that have joined, `allocated` or `free`.")
    MEMORY = ("memory_bytes", "gauge", "use", "The memory of the workers that have joined, `allocated` or `free`.")
    RUNNING_JOBS = ("running_jobs", "gauge", "", "Jobs that run.")
    WAITING_JOBS = ("waiting_jobs", "gauge", "reason", "Jobs that wait. An array counts by the tasks that may start.")
    COST_RATE = ("cost_per_hour", "gauge", "",
                 "What the workers, present or ordered, cost in an hour. Absent if a price is unknown.")
    SPENT = ("spent", "gauge", "period", "What has been spent in this calendar `day` and `month`.")
    CURRENCY = ("currency", "gauge", "unit", "1, with the unit of every amount of money.")
    COST = ("cost_total", "counter", "", "What the workers have cost since the controller began, as in the ledger.")
    POOL_COST = ("pool_cost_total", "counter", "pool", "What a pool's workers have cost.")
    USER_COST = ("user_cost_total", "counter", "user",
                 f"What a user's jobs have cost. After the first {MOST_NAMES} users, the rest are `{OTHERS}`.")
    ACCOUNT_COST = ("account_cost_total", "counter", "account", "What an account's jobs have cost, likewise.")
    BUDGET_LEFT = ("budget_left", "gauge", "", "What is left of the tighter budget. Absent without a budget.")
    PROBLEMS = ("problems", "gauge", "trouble needs_a_person", "What is wrong now, as `status` lists it.")
    HEARTBEAT_AGE = ("heartbeat_age_seconds", "gauge", "", "The time since the controller last showed that it works.")
    VIEW_AGE = ("view_age_seconds", "gauge", "view",
                "The time since the last good read of the `scheduler` and of any `provider`, or else since the start.")
    PASS_TIME = ("pass_seconds", "histogram", "", "How long it took to make a plan.")
    BOOT_TIME = ("boot_seconds", "histogram", "flavor", "From the request for a worker until it took jobs.")
    POOL_WORKERS = ("pool_workers", "gauge", "pool state flavor", "A pool's workers, until they are gone.")
    POOL_COST_RATE = ("pool_cost_per_hour", "gauge", "pool",
                      "What a pool's workers, present or ordered, cost in an hour. Absent if a price is unknown.")
    POOL_VIEW_AGE = ("pool_view_age_seconds", "gauge", "pool",
                     "The time since the last good read of a pool's provider, or else since the start.")
    POOL_PROTECTED = ("pool_protected", "gauge", "pool", "1 while boot failures have stopped all launches in a pool.")
    POOL_BOOT_TIME = ("pool_boot_seconds", "histogram", "pool flavor",
                      "From the request for a pool's worker until it took jobs.")
    EVENTS = ("events_total", "counter", "event level", "Logged events. Errors have the level `warning` or `error`.")
    DROPPED = ("dropped_total", "counter", "output",
               "Events, samples, rows and notifications that were dropped because their `output` did not take them.")
    # fmt: on


_Series = Mapping[tuple[str, ...], float | None]
_BOOT_BUCKETS = 30, 60, 120, 180, 300, 450, 600, 900, 1200, 1800


class Metrics(Collector):
    """A `Publisher` and `Log` that collects metrics. Gauges are computed at each scrape, on the server's thread."""

    def __init__(
        self, clock: Callable[[], float] = time.time, outlets: Sequence[Outlet] = (), *, was_public: bool = False
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._clock = clock
        self._outlets = outlets
        self._is_public = was_public
        """Whether series may name users and accounts. Every user of the head node can reach the address."""
        self._started = clock()
        self._publication: Publication | None = None
        self._heartbeat = Heartbeat(self._started, None, None)
        self._costs = CostCounters()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._pass_time = self._histogram(Metric.PASS_TIME, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 5)
        self._boot_time = self._histogram(Metric.BOOT_TIME, *_BOOT_BUCKETS)
        self._pool_boot_time = self._histogram(Metric.POOL_BOOT_TIME, *_BOOT_BUCKETS)
        self._events = Counter(Metric.EVENTS, Metric.EVENTS.meaning, Metric.EVENTS.labels, registry=self.registry)
        # Create every series at 0, because Prometheus sees no increase in a series that begins at 1.
        for event in Event:
            self._events.labels(event, event.level)

    def publish(self, publication: Publication) -> None:
        self._publication = publication
        if (cluster := publication.snapshot.cluster).read_at is not None:
            self._is_public = not cluster.view.is_private
        self._costs.add(publication.state.spending, publication.snapshot.pools)
        self._pass_time.observe(publication.pass_seconds)
        self.beat(publication.heartbeat)

    def beat(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat

    def __call__(self, event: Event, /, **fields: object) -> None:
        self._events.labels(event, event.level).inc()
        if event is Event.WORKER_READY and isinstance(seconds := fields["seconds"], int | float):
            flavor = printable(str(fields["flavor"]))
            self._boot_time.labels(flavor).observe(seconds)
            self._pool_boot_time.labels(fields["pool"], flavor).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily | CounterMetricFamily]:
        publication, own = self._publication, self._heartbeat.problems
        gauges = self._ages() | (_gauges(publication) | _pool_gauges(publication) if publication else {})
        if publication or own:
            problems = (*own, *(publication.plan.problems if publication else ()))
            gauges[Metric.PROBLEMS] = Tally((each.trouble, str(each.needs_a_person).lower()) for each in problems)
        for metric, series in gauges.items():
            family = GaugeMetricFamily(metric, metric.meaning, labels=metric.labels)
            for labels, value in series.items():
                if value is not None:
                    family.add_metric([printable(label) for label in labels], value)
            yield family
        dropped = CounterMetricFamily(Metric.DROPPED, Metric.DROPPED.meaning, labels=Metric.DROPPED.labels)
        for outlet in self._outlets:
            dropped.add_metric([outlet.destination.subject], outlet.dropped)
        yield dropped
        yield from self._cost_counters()

    def _cost_counters(self) -> Iterator[CounterMetricFamily]:
        costs = self._costs
        yield CounterMetricFamily(Metric.COST, Metric.COST.meaning, costs.total.shown.get("", 0))
        by_name = {Metric.POOL_COST: costs.pools, Metric.USER_COST: costs.users, Metric.ACCOUNT_COST: costs.accounts}
        for metric, counters in by_name.items():
            family = CounterMetricFamily(metric, metric.meaning, labels=metric.labels)
            for name, value in counters.shown.items() if self._is_public or metric is Metric.POOL_COST else ():
                family.add_metric([printable(name)], value)
            yield family

    def _ages(self) -> dict[Metric, _Series]:
        now, beat = self._clock(), self._heartbeat

        def ages(reads: Mapping[str, float | None]) -> _Series:
            return {(name,): now - (self._started if at is None else at) for name, at in reads.items()}

        return {
            Metric.HEARTBEAT_AGE: {(): now - beat.at},
            Metric.VIEW_AGE: ages({"scheduler": beat.cluster_read_at, "provider": beat.cloud_read_at}),
            Metric.POOL_VIEW_AGE: ages(beat.pools_read_at),
        }

    def _histogram(self, metric: Metric, *buckets: float) -> Histogram:
        return Histogram(metric, metric.meaning, metric.labels, buckets=buckets, registry=self.registry)


def _gauges(publication: Publication) -> dict[Metric, _Series]:
    plan, state, load = publication.plan, publication.state, load_in(publication)
    waiting = dict.fromkeys(JobReason, 0)
    for verdict in plan.jobs:
        waiting[verdict.reason] += verdict.tasks
    return {
        Metric.FLEET_STATUS: {(status,): status is plan.fleet_status for status in FleetStatus},
        Metric.PAUSED: {(): state.paused},
        Metric.WORKERS: Tally((row.phase, row.flavor) for row in plan.nodes if row.phase and row.phase != Phase.GONE),
        Metric.CPUS: _by_use(load.cpus, load.cpus_used),
        Metric.MEMORY: _by_use(load.mem_mib * 2**20, load.mem_mib_used * 2**20),
        Metric.RUNNING_JOBS: {(): load.running_jobs},
        Metric.WAITING_JOBS: {(reason,): tasks for reason, tasks in waiting.items()},
        Metric.COST_RATE: {(): plan.cost_per_hour},
        Metric.SPENT: {("day",): state.spending.today, ("month",): state.spending.this_month},
        Metric.CURRENCY: {(publication.currency,): 1},
        Metric.BUDGET_LEFT: {(): plan.budget_left},
    }


def _pool_gauges(publication: Publication) -> dict[Metric, _Series]:
    plan, pools = publication.plan, publication.snapshot.pools
    workers = [row for row in plan.nodes if row.phase and row.phase != Phase.GONE]
    prices: dict[str, list[float | None]] = {pool: [] for pool in pools}
    for row in workers:
        prices.setdefault(row.pool, []).append(row.price)
    # One protected flavor blocks no jobs, and leaves the pool open.
    protected = {each.pool for each in plan.problems if each.trouble is Trouble.PROTECTED and each.blocks_jobs}
    return {
        Metric.POOL_WORKERS: Tally((row.pool, str(row.phase), row.flavor) for row in workers),
        Metric.POOL_COST_RATE: {(pool,): sum(filter(None, paid)) for pool, paid in prices.items() if None not in paid},
        Metric.POOL_PROTECTED: {(pool,): pool in protected for pool in pools},
    }


def _by_use(capacity: float, used: float) -> _Series:
    return {("allocated",): used, ("free",): capacity - used}


@contextmanager
def serve_metrics(address: str, outlets: Sequence[Outlet], *, was_public: bool) -> Iterator[Metrics]:
    metrics = Metrics(outlets=outlets, was_public=was_public)
    host, port = host_and_port(address)
    try:
        server, _ = start_http_server(port, host, metrics.registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "the host's name is not valid"
        raise Misconfigured(f"Cannot serve metrics on {address}: {cause}.", "Change `metrics.address`.") from None
    with server:
        try:
            yield metrics
        finally:
            server.shutdown()
