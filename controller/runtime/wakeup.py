"""A sleep that another task can cut short."""

import asyncio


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

    async def wait(self, seconds: float) -> bool:
        """Returns whether the wait was cut short."""
        timer = asyncio.get_running_loop().call_later(seconds, self._awake.set)
        try:
            await self._awake.wait()
        finally:
            timer.cancel()
        was_set, self._is_set = self._is_set, False
        self._awake.clear()
        return was_set
