"""Time that we did not watch does not count against a worker or a job.

That one rule covers outages, pauses, our own downtime and a suspended machine.
"""

from dataclasses import replace
from typing import Any

from controller.model.snapshot import Reading, Snapshot
from controller.state.records import State
from controller.state.timers import Timer, shifted


def discount_unwatched_time(state: State, snapshot: Snapshot, now: float) -> State:
    """Moves each pool's timers on by the time in which that pool was not watched, and the fleet's if none was."""
    if state.at is None:
        return state
    unwatched = dict.fromkeys(state.pools, now - state.at)
    for name, cloud in snapshot.clouds.items():
        if state.pools[name].watching:
            unwatched[name] = now - min(watched_until(each, state.at, now) for each in (snapshot.cluster, cloud))
    if not any(unwatched.values()):
        return state
    pools = {name: shifted(pool, Timer, unwatched[name]) for name, pool in state.pools.items()}
    return replace(shifted(replace(state, pools={}), Timer, min(unwatched.values())), pools=pools)


def watched_until(reading: Reading[Any], last_pass: float, now: float) -> float:
    if reading.good_since is not None:
        return now if reading.good_since <= last_pass else last_pass
    return min(max(reading.read_at or last_pass, last_pass), now)
