"""Stands between the controller and its ports: records each call, and makes it fail or answer late."""

import inspect
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import anyio

from adapters.simulation.virtual_time import elapsed


class Call(NamedTuple):
    at: float
    args: tuple
    options: dict


@dataclass
class _Failure:
    error: Exception
    times: float
    takes_effect: bool


class Calls:
    """A call is named as in `provider.launch`. A failure may also name a whole port."""

    def __init__(self):
        self._made = defaultdict(list)
        self._failures = {}
        self._delays = {}
        self._preludes = {}

    def __getitem__(self, call):
        return self._made[call]

    def fail(self, call, error, *, times=math.inf, takes_effect=False):
        self._failures[call] = _Failure(error, times, takes_effect)

    def mend(self, call):
        del self._failures[call]

    def delay_replies(self, call, seconds):
        self._delays[call] = seconds

    def before_next(self, call, happen):
        self._preludes[call] = happen

    def through(self, name, port):
        return _Tap(self, name, port)

    def tapped(self, call, method):
        def plain(*args, **options):
            if failure := self._begin(call, args, options):
                raise failure.error.with_traceback(None)
            return method(*args, **options)

        async def awaited(*args, **options):
            failure = self._begin(call, args, options)
            reply = await method(*args, **options) if not failure or failure.takes_effect else None
            if seconds := self._delays.get(call):
                await anyio.sleep(seconds)
            if failure:
                raise failure.error.with_traceback(None)
            return reply

        return awaited if inspect.iscoroutinefunction(method) else plain

    def _begin(self, call, args, options):
        self._made[call].append(Call(elapsed(), args, options))
        if prelude := self._preludes.pop(call, None):
            prelude()
        failure = self._failures.get(call) or self._failures.get(call.partition(".")[0])
        if not (failure and failure.times):
            return None
        failure.times -= 1
        return failure


class _Tap:
    def __init__(self, calls, name, port):
        self._calls, self._name, self._port = calls, name, port

    def __getattr__(self, attribute):
        found = getattr(self._port, attribute)
        if callable(found):
            found = self._calls.tapped(f"{self._name}.{attribute}", found)
            setattr(self, attribute, found)
        return found
