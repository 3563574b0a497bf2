"""The back-off of actions that have failed. Each worker, node, job or queue has its own, so one holds up no other."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from controller.model.actions import Action, Batch, Lane, Result
from controller.model.pools import in_pool
from controller.model.problems import Problem
from controller.model.units import MINUTE
from controller.state.backoff import delay, retry_key
from controller.state.records import Backoff, State
from controller.state.timers import Timestamp

FIRST_WAIT, LONGEST_WAIT = 5, 5 * MINUTE
# The least time before the same scheduler action is made again, in case it changed nothing.
REPEAT_AFTER = 3
# The back-off of a subject is dropped when no retry has followed it for this long, since the subject may be gone.
FORGOTTEN_AFTER = 30 * MINUTE


def retry_keys(action: Action) -> list[str]:
    """The keys in `State.retries` of the action's kind, and then of each of its subjects."""
    kind = retry_key(action.kind, action.pool)
    return [kind, *(f"{kind}:{subject}" for subject in (action.subjects if isinstance(action, Batch) else ()))]


def update_retries(state: State, result: Result, problem: Problem | None, now: float) -> State:
    """Lengthens the action's back-offs if there is a `problem`, and ends them otherwise."""
    kind, *subjects = keys = retry_keys(result.action)
    ended = {
        key for key, old in state.retries.items() if key.startswith(f"{kind}:") and old.until < now - FORGOTTEN_AFTER
    }
    ended.update(keys)
    retries = {key: backoff for key, backoff in state.retries.items() if key not in ended}
    if problem is None:
        just_done = {action: at for action, at in state.just_done.items() if 0 <= now - at < REPEAT_AFTER}
        just_done |= {str(result.action): Timestamp(now)} if result.action.lane is Lane.SCHEDULER else {}
        return replace(state, retries=retries, just_done=just_done)

    def backoff(failures: int, problem: Problem | None) -> Backoff:
        wait = max(result.retry_after, delay(failures, FIRST_WAIT, LONGEST_WAIT) * result.jitter)
        return Backoff(failures, Timestamp(now + wait), problem)

    problem = in_pool(problem, result.action.pool)
    if subjects:
        # The other subjects wait only briefly, or as long as the other side asks.
        retries[kind] = backoff(1, None)
    retries |= {key: backoff(_failures(state.retries, key) + 1, problem) for key in subjects or [kind]}
    return replace(state, retries=retries)


def due_part(action: Action, retries: Mapping[str, Backoff], reached: Callable[[float], bool]) -> Action | None:
    """Returns as much of the action as may be tried now.

    Subjects that have never failed go together. Of those that have, half go at a time, until the bad one is alone.
    """
    kind, *keys = retry_keys(action)
    if kind in retries and not reached(retries[kind].until):
        return None
    if not isinstance(action, Batch) or retries.keys().isdisjoint(keys):
        return action
    waiting = {key for key in keys if key in retries and not reached(retries[key].until)}
    pairs = zip(action.subjects, keys, strict=True)
    failures = {subject: _failures(retries, key) for subject, key in pairs if key not in waiting}
    fewest = min(failures.values(), default=0)
    chosen = [subject for subject, count in failures.items() if count == fewest]
    return action.only(set(chosen[: math.ceil(len(chosen) / 2)] if fewest else chosen)) if chosen else None


def _failures(retries: Mapping[str, Backoff], key: str) -> int:
    return retries[key].failures if key in retries else 0
