"""Learns how often the cloud takes back the spot workers of each flavor."""

import math
from collections import Counter
from dataclasses import replace

from controller.model.phase import Phase
from controller.model.units import DAY, HOUR
from controller.state.backoff import back_off_flavor, launch_key
from controller.state.records import PoolState, SpotHistory
from controller.state.timers import Timestamp
from controller.state.worker_record import WorkerRecord

# How long a spot worker is taken to live before any has been seen. The guess counts as much as one worker that did.
FIRST_LIFE_GUESS = 2 * DAY
# The pool's mean life counts as this many workers of each flavor, or one early interruption would halve its own.
OTHERS_COUNT_AS = 5
# Without forgetting, a market that was bad once would get no workers again, and so could never show that it is better.
FADES_IN = 7 * DAY


def learn_from_spot_worker(pool: PoolState, record: WorkerRecord, before: WorkerRecord, now: float) -> PoolState:
    """Adds the life of a spot worker in the pass that finds it taken back or gone."""
    if not _is_at_risk(before) or _is_at_risk(record):
        return pool
    known = _faded(pool.spot_history.get(record.flavor), now)
    hours, interruptions = known.hours + _hours(record, now), known.interruptions + record.reclaimed
    pool = replace(pool, spot_history={**pool.spot_history, record.flavor: SpotHistory(hours, interruptions, known.at)})
    if record.reclaimed and not record.joined:
        # The cloud took the order and had no capacity after all, so the next worker would fare no better.
        return back_off_flavor(pool, launch_key(record.flavor, spot=True), None, now)
    return pool


def interruption_rates(pool: PoolState, now: float) -> dict[str, float]:
    """Returns each flavor's interruptions a second. One of which little is known is taken to be like the others."""
    history = {flavor: _faded(known, now) for flavor, known in pool.spot_history.items()}
    seconds = Counter[str]()
    for flavor, known in history.items():
        seconds[flavor] += round(known.hours * HOUR)
    for record in filter(_is_at_risk, pool.workers.values()):
        seconds[record.flavor] += round(_hours(record, now) * HOUR)
    interruptions = {flavor: known.interruptions for flavor, known in history.items()}
    life = (FIRST_LIFE_GUESS + seconds.total()) / (1 + sum(interruptions.values()))
    prior = OTHERS_COUNT_AS * life
    return {name: (OTHERS_COUNT_AS + interruptions.get(name, 0)) / (prior + seconds[name]) for name in pool.flavors}


def _is_at_risk(record: WorkerRecord) -> bool:
    return record.spot and not record.reclaimed and record.phase is not Phase.GONE


def _hours(record: WorkerRecord, now: float) -> float:
    return max(0, now - record.requested_at) / HOUR


def _faded(known: SpotHistory | None, now: float) -> SpotHistory:
    if known is None:
        return SpotHistory(0, 0, Timestamp(now))
    kept = math.exp(min(0, known.at - now) / FADES_IN)
    return SpotHistory(known.hours * kept, known.interruptions * kept, Timestamp(now))
