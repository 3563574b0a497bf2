"""The cloud of a storm. It reports each call to the checker, and shields nothing from it."""

from dataclasses import replace
from itertools import count

from adapters.simulation.cloud import SimCloud
from controller.model.cloud import WorkerState
from controller.model.errors import OutcomeUnknown, Unavailable
from tests.scenarios.faults.outages import SLOW_READS, Outages
from tests.scenarios.faults.world import Defect, StormMachine

# A lagging replica repeats a listing that is at most this old.
REPLICA_LAG = 30


class FaultyCloud(SimCloud):
    def __init__(self, world, weather, checker):
        super().__init__(world)
        self.repeats_launches = world.traits.repeats_launches
        self._weather, self._checker = weather, checker
        self._outages = Outages("provider", world, weather, checker.served)
        self._reuses_names = weather.strikes("reused names", 0.4)
        flavors = [flavor.name for flavor in world.site.flavors]
        self._hit_by_spells = [weather.choice(flavors)] if weather.strikes("spells hit one flavor", 0.4) else flavors
        self._sold_out = False
        self._listed_from = {}
        self._tokens = {}
        self._previous = None

    async def observe(self):
        await self._outages.read()
        if self._sold_out != self._weather.lasts("sold out"):
            self._sold_out, self._view = not self._sold_out, None
        world, weather, view = self._world, self._weather, await super().observe()
        listing = {
            machine: self._as_listed(machine, worker)
            for machine, worker in zip(world.machines, view.workers, strict=True)
            if machine.name != "static" and self._listed_from.get(machine, 0) <= world.now
        }
        if weather.strikes("incomplete listing", 0.005):
            share = weather.choice([0, 0.5])
            listing = {machine: worker for machine, worker in listing.items() if weather.random() < share}
        previous, self._previous = self._previous, (world.now, view, listing)
        await weather.latency(chance=SLOW_READS)
        if previous and previous[0] > world.now - REPLICA_LAG and weather.strikes("stale listing", 0.03):
            _, view, listing = previous
        self._checker.served.cloud_read({machine: worker.state for machine, worker in listing.items()})
        return replace(view, workers=tuple(listing.values()))

    def _available(self):
        available = super()._available()
        return dict.fromkeys(available, 0) if self._weather.lasts("sold out") else available

    def _as_listed(self, machine, worker):
        if self._weather.lasts("client offline") or (machine.defect is Defect.OFFLINE and machine.dead):
            return replace(worker, state=WorkerState.UNKNOWN, status="client_offline")
        return replace(worker, reclaimed=True) if machine.reclaimed else worker

    async def launch(self, flavor, count, token):
        weather, is_repeat = self._weather, self.repeats_launches and token in self._tokens
        if not is_repeat:
            self._checker.launch_called(flavor, count, token)
        await self._outages.call()
        if weather.strikes("lost request", 0.05):
            raise OutcomeUnknown("The call timed out.")
        if not is_repeat:
            count = weather.randint(1, count) if weather.strikes("partial launch", 0.1) else count
            self._tokens[token] = await super().launch(flavor, count, token)
        await weather.latency()
        if weather.strikes("lost reply", 0.1):
            raise OutcomeUnknown("The call timed out.")
        return self._tokens[token]

    def _create(self, flavor):
        world, weather = self._world, self._weather
        in_use = {machine.name for machine in world.machines}
        numbers = count(1) if self._reuses_names else self._numbers
        name = next(name for n in numbers if (name := f"w{n}") not in in_use)
        machine = StormMachine(name, flavor, world.now, defect=self._defect(flavor))
        world.machines.append(machine)
        world.record("worker_requested", worker=machine.name, flavor=flavor.name)
        if weather.strikes("late listing", 0.2):
            self._listed_from[machine] = world.now + weather.randint(1, 60)
        if weather.strikes("undeletable worker", 0.02):
            machine.undeletable_until = world.now + weather.choice([1800, 5400])
        if machine.defect in (Defect.STUCK, Defect.ERROR, Defect.OFFLINE):
            world.die(machine)
        if machine.defect is Defect.ERROR:
            world.at(world.now + 30, lambda: setattr(machine, "state", WorkerState.FAILED))
        world.at(world.now + weather.randint(70, 200), lambda: world.boot(machine))

    def _defect(self, flavor):
        drawn = (defect for defect in (Defect.STUCK, Defect.ERROR) if self._weather.strikes(defect, 0.04))
        spells = filter(self._weather.lasts, Defect) if flavor.name in self._hit_by_spells else iter(())
        return next(spells, None) or next(drawn, None)

    async def release(self, workers):
        world, weather = self._world, self._weather
        world.catch_up()
        machines = [machine for machine in world.machines if machine.name in workers]
        self._checker.release_called(machines)
        await self._outages.call()
        if weather.strikes("lost request", 0.05):
            raise OutcomeUnknown("The call timed out.")
        if any(world.now < machine.undeletable_until for machine in machines):
            raise Unavailable("A worker is locked.")
        for machine in machines if not weather.strikes("ignored delete", 0.02) else ():
            lingers = weather.randint(1, 200) if weather.strikes("lingering delete", 0.2) else 0
            machine.delete_accepted, machine.state = True, weather.choice([machine.state, WorkerState.LEAVING])
            world.at(world.now + lingers, lambda machine=machine: self._destroy(machine))
        await weather.latency()
        if weather.strikes("lost reply", 0.1):
            raise OutcomeUnknown("The call timed out.")

    def _destroy(self, machine):
        if machine in self._world.machines:
            self._checker.taken_away(machine, "deleted")
            machine.dead = True
            self._world.delete(machine)
