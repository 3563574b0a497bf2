"""A sleep that another task can cut short."""

import asyncio
import math

from controller.ports import PollTimer


class Wakeup:
    """One task waits, and any other may wake it. A wake-up while nobody waits ends the next wait at once.

    It uses the loop's own timer, since a cancel scope for every poll would double the time of a simulation.
    """

    def __init__(self) -> None:
        self._awake = asyncio.Event()
        self._is_set = False

    def set(self) -> None:
        self._is_set = True
        self._awake.set()

    async def wait(self, seconds: float = math.inf, poll_timer: PollTimer | None = None) -> bool:
        """Returns whether the wait was cut short. A `poll_timer` may stretch it to a multiple of `seconds`."""
        timer: PollTimer | asyncio.TimerHandle | None = poll_timer
        if poll_timer:
            poll_timer.start(seconds, self._awake.set)
        elif seconds < math.inf:
            timer = asyncio.get_running_loop().call_later(seconds, self._awake.set)
        try:
            await self._awake.wait()
        finally:
            if timer:
                timer.cancel()
        was_set, self._is_set = self._is_set, False
        self._awake.clear()
        return was_set
