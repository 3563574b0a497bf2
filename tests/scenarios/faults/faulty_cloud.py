"""The cloud of one of a storm's pools. It reports each call to the checker, and shields nothing from it."""

from dataclasses import replace
from itertools import count

from controller.model.cloud import CloudView, Inventory, Quota, Worker, WorkerState
from controller.model.errors import NoCapacity, OutcomeUnknown, Unavailable
from tests.scenarios.faults.outages import SLOW_READS, Outages
from tests.scenarios.faults.world import Defect, StormMachine

# A lagging replica repeats a listing that is at most this old.
REPLICA_LAG = 30
# The seconds from the notice of an interruption until the machine is gone.
NOTICES = (0, 120, 120, 300)


class FaultyCloud:
    def __init__(self, pool, world, weather, checker, clock):
        self.repeats_launches = pool.repeats_launches
        self._pool, self._world, self._weather, self._checker = pool, world, weather, checker
        self._outages = Outages(pool.own("provider"), world, weather, checker)
        self._reuses_names = weather.strikes("reused names", 0.4)
        flavors = [flavor.name for flavor in pool.flavors]
        self._hit_by_spells = [weather.choice(flavors)] if weather.strikes("spells hit one flavor", 0.4) else flavors
        self._clock, self._numbers = clock, count(1)
        self._listed_from = {}
        self._tokens = {}
        self._previous = None

    async def observe(self):
        await self._outages.read()
        world, weather, view = self._world, self._weather, self._flavors_and_quota()
        listing = {
            machine: self._as_listed(machine)
            for machine in world.machines_of(self._pool)
            if self._listed_from.get(machine, 0) <= world.now
        }
        if weather.strikes("incomplete listing", 0.005):
            share = weather.choice([0, 0.5])
            listing = {machine: worker for machine, worker in listing.items() if weather.random() < share}
        previous, self._previous = self._previous, (world.now, view, listing)
        await weather.latency(chance=SLOW_READS)
        if previous and previous[0] > world.now - REPLICA_LAG and weather.strikes("stale listing", 0.03):
            _, view, listing = previous
        self._checker.served.cloud_read(self._pool, listing)
        return replace(view, workers=tuple(listing.values()))

    def _lasts(self, fault):
        return self._weather.lasts(self._pool.own(fault))

    def _cpus_left(self):
        used = sum(machine.flavor.size.cpus for machine in self._world.ours if machine.home is self._pool)
        return None if self._pool.quota_cpus is None else self._pool.quota_cpus - used

    def _available(self, flavor):
        if self._lasts("sold out") and not self._pool.states_totals:
            return 0
        left = self._cpus_left()
        return None if left is None else int(left // flavor.size.cpus)

    def _flavors_and_quota(self):
        pool = self._pool
        flavors = tuple(replace(each, spot_price=pool.spot_prices.get(each.name)) for each in pool.flavors)
        if pool.states_totals:
            return CloudView(flavors=flavors, quota=Quota(cpus=self._cpus_left()))
        flavors = tuple(replace(flavor, available=self._available(flavor)) for flavor in flavors)
        return CloudView(flavors=flavors, quota=Quota.implied_by(flavors))

    def _as_listed(self, machine):
        worker = Worker(machine.name, machine.flavor.name, machine.state, machine.state, reclaimed=machine.reclaimed)
        if machine.spot:
            ended_at = None if machine.interrupted_at is None else self._on_the_clock(machine.interrupted_at)
            started_at = self._on_the_clock(machine.created_at)
            worker = replace(worker, spot=True, price=machine.price, started_at=started_at, ended_at=ended_at)
        if self._lasts("client offline") or (machine.defect is Defect.OFFLINE and machine.dead):
            return replace(worker, state=WorkerState.UNKNOWN, status="client_offline", reclaimed=False)
        is_refused = machine.refused and machine.state is WorkerState.FAILED
        return replace(worker, refusal="No valid host was found.") if is_refused else worker

    def _on_the_clock(self, second):
        """EC2 refuses the calls of a machine whose clock is wrong, so any times that it tells fit that clock."""
        return self._world.site.epoch + second + self._clock.error

    async def inventory(self, workers):
        world = self._world
        known = (*world.machines, *(node.machine for node in world.nodes.values()))
        own = {machine.name for machine in known if machine.home is self._pool}
        return Inventory({name: name for name in workers if name in own})

    async def launch_spot(self, flavor, count, token):
        return await self.launch(flavor, count, token, spot=True)

    async def launch(self, flavor, count, token, *, spot=False):
        flavor = self._pool.flavor_named(flavor)
        weather, is_repeat = self._weather, self.repeats_launches and token in self._tokens
        if not is_repeat:
            self._checker.launch_called(self._pool, flavor, count, token, spot=spot)
        await self._outages.call()
        if weather.strikes("lost request", 0.05):
            raise OutcomeUnknown("The call timed out.")
        if not is_repeat:
            ordered, count = count, weather.randint(1, count) if weather.strikes("partial launch", 0.1) else count
            if (available := self._available(flavor)) is not None and count > available:
                raise NoCapacity(f"The cloud has no room for {count} x {flavor.name}.")
            if spot and (self._lasts("spot is sold out") or weather.strikes("spot is refused", 0.05)):
                raise NoCapacity(f"The cloud has no {flavor.name} on spot.")
            for _ in range(count):
                self._create(flavor, spot)
            self._tokens[token] = count
            if count < ordered:
                self._checker.spot.launch_cut_short(token)
        await weather.latency()
        if weather.strikes("lost reply", 0.1):
            raise OutcomeUnknown("The call timed out.")
        self._checker.spot.launch_answered(token)
        return self._tokens[token]

    def _create(self, flavor, spot):
        world, weather = self._world, self._weather
        in_use = {machine.name for machine in world.machines}
        numbers = count(1) if self._reuses_names else self._numbers
        name = next(name for n in numbers if (name := f"{self._pool.prefix}{n}") not in in_use)
        refused = self._lasts("sold out")
        machine = StormMachine(name, flavor, world.now, spot=spot, home=self._pool, refused=refused)
        machine.defect = Defect.ERROR if refused else self._defect(flavor)
        world.machines.append(machine)
        world.created.append(machine)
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
        if spot and (self._lasts("spot is taken back at once") or weather.strikes("interrupted at boot", 0.05)):
            notice = weather.choice(NOTICES)
            world.at(world.now + weather.randint(5, 200), lambda: world.interrupt(machine, notice))

    def _defect(self, flavor):
        drawn = (defect for defect in (Defect.STUCK, Defect.ERROR) if self._weather.strikes(defect, 0.04))
        spells = filter(self._lasts, Defect) if flavor.name in self._hit_by_spells else iter(())
        return next(spells, None) or next(drawn, None)

    async def release(self, workers):
        world, weather = self._world, self._weather
        world.catch_up()
        machines = [machine for machine in world.machines_of(self._pool) if machine.name in workers]
        self._checker.release_called(self._pool, workers, machines)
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
