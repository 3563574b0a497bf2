"""A fleet that stands still between a test's lines, and moves only in `wait` and `until`."""

import asyncio
import json
import math
import random
from itertools import count

from adapters.simulation.stores import SimJournal, SimStatus
from adapters.simulation.virtual_time import VirtualLoop
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.events import Event
from controller.model.note import NO_NOTE
from controller.model.requests import Request, RequestKind
from controller.model.status import requested
from controller.model.units import HOUR, MINUTE
from controller.ports import Pool, Ports, Reloaded
from controller.runtime.controller import Controller
from tests.support.builders import PLAIN, SMALL, needs, row_of, rules, verdict_of
from tests.support.embedded.calls import Calls
from tests.support.embedded.ledger import MemoryLedger
from tests.support.embedded.world import Cloud, FaultyWorld, Playbook, Scheduler

BOOT, PLAYBOOK = 30, 20


class _Loop(VirtualLoop):
    skipped = 0

    def time(self):
        return super().time() + self.skipped


class Fleet:
    """Every test also checks that no job is lost, no task crashes, and each event has its declared fields."""

    def __init__(
        self, offered=(SMALL,), /, *, quota_cpus=None, spot_life=math.inf, running=True, dispatches=False, **settings
    ):
        """A flavor with a `spot_price` is sold on spot too. Without `spot_life`, only a test interrupts a worker."""
        self.rules = rules(**PLAIN | settings)
        self.world = FaultyWorld(Site(offered, quota_cpus, BOOT, PLAYBOOK, spot_life=spot_life))
        self.world.awaits_dispatch = dispatches
        self.scheduler, self.cloud, self.playbook = Scheduler(self.world), Cloud(self.world), Playbook(self.world)
        self.status_file, self.journal, self.calls = SimStatus(), SimJournal(), Calls()
        self.warm_pool = self.ledger = None
        self.steady_poll_interval = 0
        self.in_thread = None
        self.clock_error = self.reboots = 0
        self.expects_crashes = False
        self.log, self.statuses = [], []
        self.plan = self.seen = self.heartbeat = None
        self.comments_on_jobs = False
        self.edited = self.rules
        """What the settings file says: rules, or the error that reading it raises."""
        self._ids = count(1)
        self._runner = asyncio.Runner(loop_factory=_Loop)
        self._loop = self._runner.get_loop()
        self._controller = self._task = None
        if running:
            self.run_controller()

    def close(self):
        if self.controller_runs:
            self._task.cancel()
            self._loop.run_until_complete(self._pass_time(0))
        self._runner.close()

    # The controller's process

    def run_controller(self, *, dry_run=False, only_for=None):
        async def main():
            self._controller = Controller(self._ports(), self.rules, dry_run=dry_run, only_request=only_for)
            await self._controller.run()

        self._task = self._loop.create_task(main())

    @property
    def controller_runs(self):
        return self._task is not None and not self._task.done()

    def kill_controller(self):
        """No further pass is made, so the journal stays as it is. A call that the cloud has received goes on."""
        self._task.cancel()
        self.wait(0)

    def restart_controller(self):
        self.kill_controller()
        self.run_controller()

    def send_sigterm(self):
        async def handle():
            self._controller.shut_down()

        self._loop.run_until_complete(handle())

    def suspend_controller(self, seconds):
        self._loop.skipped += seconds

    def keep_books(self):
        """Gives the next controller a ledger, and the scheduler an accounting."""
        self.ledger, self.scheduler.accounting = MemoryLedger(), self.world.ended_runs

    # Time

    @property
    def now(self):
        return self._loop.time()

    def clock(self):
        return self.world.site.epoch + self.now + self.clock_error

    def wait(self, seconds):
        self._loop.run_until_complete(self._pass_time(seconds))
        self._check()

    def until(self, condition, within=10 * MINUTE):
        async def watch():
            deadline = self.now + within
            while not condition() and self.now < deadline:
                await self._pass_time(1)

        self._loop.run_until_complete(watch())
        self._check()
        assert condition(), f"Not within {within} s. The last plan: {self.plan}"

    async def _pass_time(self, seconds):
        await asyncio.sleep(seconds)
        self.world.catch_up()

    def _check(self):
        if self._task and self._task.done() and not self._task.cancelled():
            self._task.result()
        assert not self.world.lost_jobs
        for event, fields in self.log:
            assert set(fields) == set(event.fields), event
            if event is Event.TASK_CRASHED and not self.expects_crashes:
                raise fields["exception"]

    # Users and operators

    def submit(self, runtime=HOUR, *, cpus=SMALL.size.cpus, gib=1, gpus=0, name="job", **fields):
        """By default it fills a small worker."""
        size = needs(cpus, gib, gpus=gpus).size
        spec = WorkloadJob(str(next(self._ids)), name, self.world.now, runtime, size, **fields)
        self.world.submit([spec])
        return self.world.jobs[spec.id]

    def run_jobs(self, number, runtime=HOUR, **fields):
        """Returns once they run, and the controller has seen that."""
        jobs = [self.submit(runtime, **fields) for _ in range(number)]
        self.until(lambda: all(job.runs for job in jobs))
        self.wait(6)
        return jobs

    def run_job(self, runtime=HOUR, **fields):
        return self.run_jobs(1, runtime, **fields)[0]

    def leave_idle(self, workers):
        self.run_jobs(workers, runtime=1)

    def stop(self, *, now=False, note=NO_NOTE):
        self.status_file.state = requested(self.status_file.state, start=False, immediate=now, note=note)

    def edit_and_reload(self, **settings):
        self.edited = rules(**PLAIN | settings)
        return self.have(RequestKind.RELOAD)

    def start(self):
        self.status_file.state = requested(self.status_file.state, start=True)

    def ask(self, ask, *workers, **fields):
        """As a command does: with no controller running, it runs one for this request."""
        request = Request(f"r{next(self._ids)}", ask, workers, **fields)
        self.journal.requests = [*self.journal.requests, request]
        if not self.controller_runs:
            self.run_controller(only_for=request.id)
        return request

    def answer_to(self, request, within=10 * MINUTE):
        self.until(lambda: request.id in self.journal.answers, within)
        self.wait(1)
        return self.journal.answers[request.id]

    def have(self, ask, *workers, **fields):
        answer = self.answer_to(self.ask(ask, *workers, **fields))
        assert answer.ok, answer.message
        return answer

    # What can be seen

    @property
    def status(self):
        return self.status_file.state and self.status_file.state.status

    @property
    def workers(self):
        return [machine.name for machine in self.world.machines]

    @property
    def bought(self):
        """The flavor of every machine that there has been."""
        machines = sorted((*self.world.deleted, *self.world.machines), key=lambda machine: machine.created_at)
        return [machine.flavor.name for machine in machines]

    @property
    def is_empty(self):
        return not (self.world.machines or self.world.nodes)

    def why(self, job):
        return verdict_of(self.plan, job.spec.id)

    def row(self, worker):
        return row_of(self.plan, worker)

    def problem(self, trouble):
        return next((problem for problem in self.plan.problems if problem.trouble is trouble), None)

    def logged(self, event, **having):
        return [fields for logged, fields in self.log if logged is event and having.items() <= fields.items()]

    # The ports

    def _pools(self):
        cloud = self.calls.through("provider", self.cloud)
        pool = Pool(
            provider=cloud,
            inventory=cloud,
            spot_market=cloud,
            configurator=self.playbook and self.calls.through("playbook", self.playbook),
            warm_pool=self.warm_pool,
            steady_poll_interval=self.steady_poll_interval,
        )
        return [pool]

    def _ports(self):
        scheduler = self.calls.through("scheduler", self.scheduler)
        return Ports(
            scheduler=scheduler,
            job_holds=scheduler,
            job_comments=scheduler if self.comments_on_jobs else None,
            settings=self,
            node_weights=scheduler,
            pools=self._pools(),
            dispatcher=scheduler if self.world.awaits_dispatch else None,
            status=self.calls.through("status", self.status_file),
            journal=self.calls.through("journal", self.journal),
            ledger=self.ledger,
            publishers=[self.calls.through("publisher", self)],
            log=self._note,
            clock=self.clock,
            uptime=lambda: (f"boot {self.reboots}", self.now),
            random=random.Random(0).random,
            in_thread=self.in_thread,
        )

    def _note(self, event, /, exc_info=None, **fields):
        self.log.append((event, json.loads(json.dumps(fields)) | ({"exception": exc_info} if exc_info else {})))

    def reload(self, clouds):
        if isinstance(self.edited, Exception):
            raise self.edited
        self.rules = self.edited
        return Reloaded(
            self.rules, {pool.name: (pool.max_workers, pool.max_cost_per_hour) for pool in self._pools()}, ""
        )

    def publish(self, publication):
        self.plan, self.seen = publication.plan, publication
        if self.statuses[-1:] != [self.plan.fleet_status]:
            self.statuses.append(self.plan.fleet_status)

    def beat(self, heartbeat):
        self.heartbeat = heartbeat
