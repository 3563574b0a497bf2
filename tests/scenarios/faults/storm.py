"""One seeded run: a workload under faults, crashes and meddling, then calm until all is done, and then a stop."""

import math
from dataclasses import dataclass, field, replace

import anyio

from adapters.simulation.virtual_time import elapsed, run_in_virtual_time
from adapters.simulation.workload import Site, WorkloadJob
from adapters.storage.published_status import PublishedStatus
from controller.model.cloud import WorkerState
from controller.model.problems import Trouble
from controller.model.resources import Resources
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from controller.ports import Pool, Ports
from controller.runtime.controller import Controller
from tests.scenarios.faults.checker.accounts import payers_of
from tests.scenarios.faults.checker.checker import Checker
from tests.scenarios.faults.faulty_cloud import NOTICES, FaultyCloud
from tests.scenarios.faults.faulty_scheduler import FaultyPlaybook, FaultyScheduler
from tests.scenarios.faults.head_node import (
    READ_ONLY,
    Clock,
    Connection,
    FaultyJournal,
    FaultyLedger,
    FaultyStatus,
    Life,
)
from tests.scenarios.faults.money import BUDGETS, OWNERS, Calendar, draw_settings, raised, with_limits
from tests.scenarios.faults.people import People
from tests.scenarios.faults.pools import SPOT_SHARES, draw_pools
from tests.scenarios.faults.weather import TRAITS, Weather
from tests.scenarios.faults.world import NOT_OURS, Defect, StormMachine, StormWorld
from tests.support.builders import flavor, rules

SIZES = (Resources(4, 1024), Resources(4, 1024), Resources(2, 1024), Resources(1, 1024), Resources(4, 1024, 1))
# With the names from which they are forecast.
RUN_TIMES = {5: "check", 60: "trim", 300: "sort", 1500: "align"}
# Each seed draws one entry from each of these.
SETTINGS = (
    [{"mode": "speed"}, {"mode": "speed", "idle_timeout": MINUTE}, {"mode": "balanced"}, {"mode": "economy"}],
    [{}, {}, {"min_workers": 2}, {"spare_workers": 1}, {"min_workers": 1, "spare_workers": 1, "drain_spares": True}],
    [{}, {}, {"max_workers": 6}, {"max_cost_per_hour": 100}, {"max_launches_per_minute": 2}],
    [{}, {}, {"budget_per_day": 40}],
    [{"fleet": {"protected_after": 3}}, {"fleet": {}}, {"fleet": {"protected_after": 5, "alert_after": 5 * MINUTE}}],
)
NO_BUDGETS = dict.fromkeys(BUDGETS)
SETTLES_WITHIN = 5 * HOUR
TICK = 10


@dataclass
class Report:
    broken_promises: list
    faults: set
    events: list
    log: list = field(repr=False)


def storm(seed, seconds, **options):
    async def run():
        return await Storm(seed, seconds, **options).run()

    return run_in_virtual_time(run())


class Storm:
    def __init__(self, seed, seconds, *, keeps_log=True, ends_at=None):
        """`ends_at` is a promise whose breach ends the run, since broken code may order machines without end."""
        self._ends_at = ends_at
        self.weather = weather = Weather(seed, seconds)
        traits = list(TRAITS.values())[seed % len(TRAITS)]
        settings = {key: value for choices in SETTINGS for key, value in weather.choice(choices).items()}
        self._steady_poll_interval = MINUTE * (seed // len(TRAITS) % 2)
        pools = draw_pools(1 + seed % 2, traits, weather)
        if any(pool.spot_prices for pool in pools) and weather.random() < 0.7:
            # The reserve is bought on demand, and would leave little work for spot.
            settings |= {"min_workers": 0, "spare_workers": 0}
        calendar = Calendar.draw(weather, seconds)
        settings |= draw_settings(weather, seconds) | {"timezone": calendar.timezone}
        settings |= {"max_worker_age": HOUR} if seed % 7 == 3 else {}
        site = Site(pools[0].flavors, epoch=calendar.epoch)
        self.world = world = StormWorld(site, self._workload(seconds), traits, pools, calendar)
        self.checker = checker = Checker(world, weather, rules(ignore_workers=["ignored"], **settings))
        self.scheduler = FaultyScheduler(world, weather, checker, crash=lambda: self._life.end())
        self.playbooks = {pool: FaultyPlaybook(pool, world, weather, checker) for pool in pools}
        self.clock = Clock(calendar, weather)
        self.clouds = {pool: FaultyCloud(pool, world, weather, checker, self.clock) for pool in pools}
        self.ledger = FaultyLedger(weather)
        self.status, self.journal = FaultyStatus(weather, checker), FaultyJournal(weather, checker, self.clock)
        self.people = People(world, weather, checker, self.status, self.journal)
        for job in world.jobs.values():
            # Spot soon seems too dear where it is often taken back, so few jobs would get to their third run on it.
            job.runs = 2 * (job.spec.name == "trim" and job.spec.requeueable)
        self.log, self.keeps_log, self._life = [], keeps_log, None
        for name, home in (("ignored", pools[0]), ("static", None)):
            world.machines.append(StormMachine(name, flavor("too small", 0.5, 1), 0, WorkerState.ACTIVE, home=home))
            world.join(world.machines[-1])

    def _workload(self, seconds):
        weather, jobs = self.weather, []
        for _ in range(max(2, seconds // (20 * MINUTE))):
            at, size, nodes = weather.randrange(seconds), weather.choice(SIZES), weather.choice([1, 1, 1, 2])
            (user, account), requeueable = weather.choice(OWNERS), not weather.strikes("no requeueing", 0.15)
            for _ in range(weather.randint(1, 5)):
                runtime = weather.choice(list(RUN_TIMES))
                at += weather.choice([0, 0, 40, 260])
                owner = {"user": user, "account": account, "nodes": nodes, "requeueable": requeueable}
                jobs.append(WorkloadJob(str(len(jobs) + 1), RUN_TIMES[runtime], at, runtime, size, **owner))
        return jobs

    async def run(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_controller_running, tasks)
            tasks.start_soon(self._keep_checking, tasks)
            while not self.weather.calm:
                await anyio.sleep(self.weather.uniform(1, MINUTE))
                self.world.catch_up()
                self._meddle()
            await self._settle(self._unfinished, self._put_right)
            self.people.set_status(start=False)
            await self._settle(self._left_after_a_stop, self.people.remove_nodes_of_unknown_machines)
            self.checker.check_ledger(self.ledger.bill())
            tasks.cancel_scope.cancel()
        return Report(list(self.checker.broken_promises.values()), self.weather.struck, self.world.events, self.log)

    async def _keep_checking(self, tasks):
        while self._ends_at not in self.checker.broken_promises:
            await anyio.sleep(TICK)
            self.world.catch_up()
            self.checker.tick(TICK, self.clock.error)
        tasks.cancel_scope.cancel()

    async def _settle(self, left_over, help_along):
        give_up = self.world.now + SETTLES_WITHIN
        while (left := left_over()) and self.world.now < give_up:
            help_along()
            await anyio.sleep(MINUTE)
            self.world.catch_up()
        if left:
            self.checker.object("the fleet does not settle", left)

    def _put_right(self):
        self.people.put_right()
        checker, policy = self.checker, self.checker.rules.policy
        if (Trouble.BUDGET_SPENT, "fleet") in checker.alerts:
            policy = policy.model_copy(update=NO_BUDGETS)
        # No alert tells of these. Users complain, and only a limit under which their job would never start is lifted.
        for job in self.world.waiting:
            for payer in payers_of(job):
                name, limits = checker.limits.entry_of(payer)
                if checker.limits.may_have_spent(payer):
                    policy = with_limits(policy, payer[0], name, NO_BUDGETS)
                if (limits.max_cost_per_hour or math.inf) < min(checker.limits.prices_for(job)):
                    policy = with_limits(policy, payer[0], name, {"max_cost_per_hour": None})
        self._restart_with(policy)

    def _restart_with(self, policy):
        if policy != self.checker.rules.policy:
            self.checker.rules = replace(self.checker.rules, policy=policy)
            self._life.end()

    def _unfinished(self):
        """What is left before the fleet is down to its reserve, with every request answered and every alert ended."""
        world, policy = self.world, self.checker.rules.policy
        left = [job.spec.id for job in world.jobs.values() if job.ended_at is None]
        left += [*self.checker.asked.open.values(), *self.checker.alerts, *["a pause"] * self.people.have_paused]
        reserve = max(policy.min_workers, policy.spare_workers)
        if len(world.ours) != reserve or not all(map(world.can_serve, world.ours)):
            left.append(f"the workers {[machine.name for machine in world.ours]}, for a reserve of {reserve}")
        return left + list(
            filter(self.weather.lasts, [READ_ONLY, *(pool.own("broken playbook") for pool in world.pools)])
        )

    def _left_after_a_stop(self):
        left = sorted(({machine.name for machine in self.world.machines} | self.world.nodes.keys()) - NOT_OURS)
        return left if self.status.state.status is FleetStatus.STOPPED else [*left, self.status.state]

    # The controller

    async def _keep_controller_running(self, tasks):
        weather = self.weather
        while True:
            self._life = life = Life(weather, self.checker.controller_ended)
            tasks.start_soon(self._live, life)
            await life.ended.wait()
            await anyio.sleep(weather.choice([1, 10, 600]))
            self.world.catch_up()
            self.clock.boots += weather.strikes("reboot", 0.1)
            if weather.strikes("lost journal", 0.5 if self.checker.served.stopping else 0.03):
                self.journal.lose()

    def _ports_of(self, pool, life):
        cloud = Connection(self.clouds[pool], life)
        return Pool(
            name=pool.name,
            provider=cloud,
            inventory=cloud,
            configurator=Connection(self.playbooks[pool], life) if pool.configures else None,
            spot_market=cloud if pool.spot_prices else None,
            steady_poll_interval=self._steady_poll_interval,
            max_workers=pool.max_workers,
        )

    async def _live(self, life):
        outputs, self.ledger.life = Outputs(self, life), life
        slurm = Connection(self.scheduler, life) if self.world.traits.is_slurm else None
        ports = Ports(
            scheduler=Connection(self.scheduler, life),
            pools=[self._ports_of(pool, life) for pool in self.world.pools],
            dispatcher=Connection(self.scheduler, life) if self.world.traits.dispatches else None,
            status=Connection(self.status, life),
            journal=Connection(self.journal, life),
            job_holds=slurm,
            node_weights=slurm,
            ledger=self.ledger,
            log=outputs.log,
            publishers=[outputs],
            clock=self.clock,
            uptime=lambda: (f"boot {self.clock.boots}", elapsed()),
            random=self.weather.random,
        )
        self.checker.served.controller_started()
        with life.scope:
            await Controller(ports, self.checker.rules).run()

    # The faults that no call sets off

    def _meddle(self):
        world, weather = self.world, self.weather
        self.people.meddle()
        self.clock.meddle()
        weather.may_begin(READ_ONLY, 0.002, 60, 1500)
        weather.may_begin("planning crashes", 0.001, 60, 1500)
        for pool in world.pools:
            weather.may_begin(pool.own("client offline"), 0.004, 60, 1500)
            weather.may_begin(pool.own("sold out"), 0.001 * (1 + pool.states_totals), 300, 3600)
            weather.may_begin(pool.own("broken playbook"), 0.001 * pool.configures, 300, 3600)
            weather.may_begin(pool.own(weather.choice(list(Defect))), 0.002, 1200, 7200)
            if pool.spot_prices:
                self._meddle_with_spot(pool)
        if weather.strikes("scheduler restart", 0.01):
            world.restart_scheduler()
        if weather.strikes("a limit is raised or removed", 0.004):
            self._restart_with(raised(self.checker.rules.policy, weather))
        if alive := [machine for machine in world.ours if not (machine.dead or machine.delete_accepted)]:
            self._meddle_with(weather.choice(alive))

    def _meddle_with_spot(self, pool):
        world, weather = self.world, self.weather
        weather.may_begin(pool.own("spot is sold out"), 0.002, 300, 3600)
        weather.may_begin(pool.own("spot is taken back at once"), 0.003, 1200, 3600)
        if weather.strikes("the spot price changes", 0.02):
            name = weather.choice(list(pool.spot_prices))
            pool.spot_prices[name] = pool.flavor_named(name).price * weather.choice(SPOT_SHARES)
        at_risk = [machine for machine in world.machines_of(pool) if machine.spot and not machine.reclaimed]
        if at_risk and weather.strikes("interruption", 0.15 if any(map(world.is_busy, at_risk)) else 0.03):
            all_at_once, notice = weather.strikes("all of spot is interrupted", 0.3), weather.choice(NOTICES)
            for machine in at_risk if all_at_once else [weather.choice(at_risk)]:
                world.interrupt(machine, notice)

    def _meddle_with(self, machine):
        world, weather = self.world, self.weather
        if weather.strikes("machine off", 0.01):
            world.die(machine, WorkerState.OFF)
        elif weather.strikes("spot worker taken back", 0.02 * (machine.home.spot and not machine.home.spot_prices)):
            machine.reclaimed = True
            world.die(machine, WorkerState.OFF)
        elif weather.strikes("deleted by someone else", 0.01):
            world.vanish(machine)
        elif world.node_of(machine) and weather.strikes("machine hangs", 0.01):
            world.hang(machine)
        machine.harmed |= machine.dead


class Outputs:
    """The log and the publisher of one life of the controller."""

    def __init__(self, storm, life):
        self._storm, self._life = storm, life

    def log(self, event, /, **fields):
        storm = self._storm
        if self._life.ended.is_set():
            return
        if "exc_info" in fields and not ("planning crashes" in storm.weather.struck and _is_for_malformed_job(fields)):
            storm.checker.object("a task crashes", repr(fields["exc_info"]))
        storm.checker.logged(event, fields)
        if storm.keeps_log:
            storm.log.append((round(elapsed()), str(event), {**fields, "exc_info": repr(fields.get("exc_info"))}))

    def publish(self, publication):
        if not self._life.ended.is_set():
            self._storm.checker.published(PublishedStatus.of(publication), self._storm.clock.error)

    def beat(self, heartbeat):
        pass


def _is_for_malformed_job(fields):
    return isinstance(fields["exc_info"], IndexError | ValueError)
