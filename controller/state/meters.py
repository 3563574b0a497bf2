"""Starts, changes and stops each worker's meter by what a snapshot shows, and charges the time that has passed."""

from dataclasses import replace

from controller.model.cloud import Worker
from controller.model.phase import Phase
from controller.model.resources import NOTHING
from controller.model.snapshot import Snapshot
from controller.model.units import MINUTE
from controller.policy import Policy
from controller.state.charges import Charge, Rate
from controller.state.lifecycle import LEAVING
from controller.state.offerings import price_paid
from controller.state.rates import rate_while_unseen, rates_of
from controller.state.records import State
from controller.state.roster import listed_workers
from controller.state.spending_record import Gap, Meter, Spending
from controller.state.timers import Timestamp
from controller.state.unwatched import watched_until
from controller.state.worker_record import WorkerRecord

# A worker is charged from no earlier than this before the last listing that lacked it.
LONGEST_LISTING_LAG = 2 * MINUTE


def read_meters(before: State, state: State, snapshot: Snapshot, policy: Policy, now: float) -> Spending:
    """Returns the spending with new meters, rates, gaps and charges. `before` is the state as the pass found it."""
    return _Reader(before, state, snapshot, policy, Timestamp(now)).read()


class _Reader:
    def __init__(self, before: State, state: State, snapshot: Snapshot, policy: Policy, now: Timestamp) -> None:
        self.before, self.state, self.snapshot, self.policy, self.now = before, state, snapshot, policy, now
        spending = state.spending
        self.since = Timestamp(min(now, spending.charged_until or before.at or now))
        self.listed_at = spending.unlisted_since or self.since
        self.old = _meters_of_records(before, policy) if spending.charged_until is None else spending.meters
        self.gaps = list(spending.gaps)
        self.charges: list[Charge] = []

        fresh = {pool: cloud.view for pool, cloud in snapshot.clouds.items() if cloud.fresh}
        self.listings = {pool: listed_workers(view, policy.ignore_workers) for pool, view in fresh.items()}
        self.sizes = {node.name: node.size for node in snapshot.cluster.view.nodes}
        self.jobs_on = snapshot.cluster.view.jobs_on

    def read(self) -> Spending:
        self._charge_elapsed_time()
        records = self.state.workers
        meters = {name: meter for name, record in records.items() if (meter := self._meter(record))}
        for name, old in self.old.items():
            # After the loss of the journal, a worker has no record until its pool is listed.
            if name not in records and old.offering.pool in self.snapshot.clouds.keys() - self.listings.keys():
                meters[name] = old if old.stopped_at or old.unseen_since else replace(old, unseen_since=self.now)
            elif name not in meters:
                self._close_gap(name, old)
        known = {name: self._rates(name, meter) for name, meter in meters.items() if not meter.stopped_at}
        return replace(
            self.state.spending,
            charged_until=self.now,
            unlisted_since=None if len(self.listings) == len(self.snapshot.clouds) else self.listed_at,
            meters=meters,
            gaps=tuple(self.gaps),
            rates=[rate for _, rates in known.values() for rate in rates],
            known_rates=known,
            charges=self.charges,
        )

    def _charge_elapsed_time(self) -> None:
        """The last pass's rates hold for as long as the scheduler was watched. After a start, there are none."""
        rates = self.state.spending.rates
        seen = Timestamp(watched_until(self.snapshot.cluster, self.since, self.now) if rates else self.since)
        if self.since < seen:
            self.charges.append(Charge(self.since, seen, rates))
        if seen < self.now and (running := {name: old for name, old in self.old.items() if not old.stopped_at}):
            unseen = {name: replace(old, unseen_since=old.unseen_since or seen) for name, old in running.items()}
            self.old = {**self.old, **unseen}
            self.charges.append(Charge(seen, self.now, [rate_while_unseen(*each) for each in unseen.items()]))

    def _meter(self, record: WorkerRecord) -> Meter | None:
        name, old, listing = record.name, self.old.get(record.name), self.listings.get(record.pool)
        worker = listing.get(name) if listing else None
        was_running = old is not None and not old.stopped_at
        if worker:
            runs = worker.ended_at is None
        else:
            # A job on the worker outweighs a listing that omits it.
            runs = was_running and record.phase is not Phase.GONE and (listing is None or record.node in self.jobs_on)

        if old and not runs:
            return self._stopped(name, old, worker) if was_running else old
        # While its pool cannot be listed, the record does not learn of the node that has joined under its name.
        node = record.node or (name if name in self.sizes and not record.joining.inherited_node else "")
        price, size = price_paid(record, self.state, self.policy) or 0, self.sizes.get(node)
        facts = record.offering, price, node, size or (old.size if old else NOTHING), record.joined
        is_unchanged = old is not None and facts == (old.offering, old.per_hour, old.node, old.size, old.joined)
        # While its pool cannot be listed, nobody sees whether a worker that is being deleted has gone.
        is_seen = self.snapshot.cluster.fresh and not (listing is None and record.phase is Phase.DELETING)
        if old and was_running:
            if is_unchanged and is_seen == (old.unseen_since is None):
                return old
            self._close_gap(name, old)
        elif worker:
            self._charge_until_listed(record, worker, Meter(*facts), old)
        else:
            return None
        return Meter(*facts, None if is_seen else self.now) if runs else Meter(*facts, stopped_at=self.now)

    def _rates(self, name: str, meter: Meter) -> tuple[object, list[Rate]]:
        jobs, is_listed = self.jobs_on.get(meter.node, ()), name in self.listings.get(meter.offering.pool, ())
        basis, known = (meter, jobs, is_listed), self.state.spending.known_rates.get(name)
        if known and known[0] == basis:
            return known
        if meter.unseen_since:
            return basis, [rate_while_unseen(name, meter)]
        return basis, rates_of(name, meter, jobs, estimated=not is_listed)

    def _charge_until_listed(self, record: WorkerRecord, worker: Worker, meter: Meter, old: Meter | None) -> None:
        """Charges the time before the listing that shows a worker for the first time, or shows it again."""
        name, earliest = record.name, (old and old.stopped_at) or self.listed_at - LONGEST_LISTING_LAG
        if record.phase in LEAVING or (record.phase is Phase.BOOTING and record.since == self.now):
            # A worker that is new, or looks like a deleted one that is back, is not as old as the last of its name.
            earliest = max(earliest, self.listed_at - LONGEST_LISTING_LAG)
        # The cloud's clock may differ from ours, but no worker is older than its order.
        earliest = earliest if record.adopted else max(earliest, record.requested_at)
        end = Timestamp(min(self.now, worker.ended_at or self.now))
        start = Timestamp(min(end, max(earliest, worker.started_at or record.requested_at)))
        was_unlisted = self._was_unlisted(record.pool)
        if was_unlisted and record.adopted and not (worker.started_at or old) and self.listed_at < start:
            self.gaps.append(Gap(name, meter, self.listed_at, start, charged=False))
        if start < end and (was_unlisted or record.joined):
            self.gaps.append(Gap(name, replace(meter, joined=bool(old and old.joined)), start, end))
            self.charges.append(Charge(start, end, [rate_while_unseen(name, meter)]))
        elif start < end:
            self.charges.append(Charge(start, end, rates_of(name, meter, (), estimated=False)))

    def _stopped(self, name: str, meter: Meter, worker: Worker | None) -> Meter:
        """Stops the meter, and takes back what was charged for gaps that the worker did not live to see."""
        self._close_gap(name, meter)
        ended_at = Timestamp(worker.ended_at if worker and worker.ended_at else self._deleted_at(name))
        for gap in [gap for gap in self.gaps if gap.worker == name and gap.charged and ended_at < gap.end]:
            self.gaps.remove(gap)
            self.gaps += [replace(gap, end=ended_at)] if gap.start < ended_at else []
            overpaid = Charge(max(gap.start, ended_at), gap.end, [rate_while_unseen(name, gap.meter)])
            self.charges.append(overpaid.taken_back())
        return replace(meter, unseen_since=None, stopped_at=self.now)

    def _deleted_at(self, name: str) -> float:
        """A worker that went unseen is charged until now, which is safe for a budget, unless we had deleted it."""
        record = self.before.workers.get(name)
        if not (record and record.phase in LEAVING and self._was_unlisted(record.pool)):
            return self.now
        # `listed_at` is of all pools together. This one may have shown the worker since, while another is down.
        good_since = self.snapshot.clouds[record.pool].good_since or 0
        if good_since <= self.since and self.before.pools[record.pool].stale_since is None:
            return self.now
        return self.now if record.removal.delete_failures else max(record.since, self.listed_at)

    def _close_gap(self, name: str, meter: Meter) -> None:
        if meter.unseen_since and meter.unseen_since < self.now:
            self.gaps.append(Gap(name, replace(meter, unseen_since=None), meter.unseen_since, self.now))

    def _was_unlisted(self, pool: str) -> bool:
        return pool in self.listings and (self.snapshot.clouds[pool].good_since or 0) > self.listed_at


def _meters_of_records(state: State, policy: Policy) -> dict[str, Meter]:
    return {
        name: Meter(record.offering, price_paid(record, state, policy) or 0, record.node, joined=record.joined)
        for name, record in state.workers.items()
        if record.phase is not Phase.GONE
    }
