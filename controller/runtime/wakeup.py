"""A sleep that another task can cut short."""

import asyncio


class Wakeup:
    """One task waits, any may ring. A ring while nobody waits ends the next wait at once.

    It uses the loop's own timer, since a cancel scope for every poll would double the time of a simulation.
    """

    def __init__(self) -> None:
        self._awake = asyncio.Event()
        self._rung = False

    def ring(self) -> None:
        self._rung = True
        self._awake.set()

    async def wait(self, seconds: float) -> bool:
        """Whether it rang before the time was up."""
        timer = asyncio.get_running_loop().call_later(seconds, self._awake.set)
        try:
            await self._awake.wait()
        finally:
            timer.cancel()
        rung, self._rung = self._rung, False
        self._awake.clear()
        return rung
