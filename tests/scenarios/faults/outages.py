"""The delays and the outages of one port."""

from controller.model.errors import Unavailable

SLOW_READS = 0.15


class Outages:
    def __init__(self, port, world, weather, checker):
        self._port, self._world, self._weather, self._checker = port, world, weather, checker

    async def call(self, *, chance=1):
        weather, fault = self._weather, f"{self._port} outage"
        await weather.latency(chance=chance)
        self._world.catch_up()
        weather.may_begin(fault, 0.0015, 1, 1, 30, 30, 200, 200, 900, 1500)
        if weather.lasts(fault):
            self._checker.served.call_failed()
            raise Unavailable(f"The {self._port} is down.")

    async def read(self):
        try:
            await self.call(chance=SLOW_READS)
        except Unavailable:
            self._checker.read_failed(self._port)
            raise
