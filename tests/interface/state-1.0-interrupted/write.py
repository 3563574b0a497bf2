"""Writes the folders beside it, by killing release 1.0's controller in the middle of its work.

It imports the modules of release 1.0, so it runs only from the root of a checkout of commit 90aa351:

    git worktree add ../release-1.0 90aa351
    cd ../release-1.0
    PYTHONPATH=. python ../fleetkeeper/tests/interface/state-1.0-interrupted/write.py [CASE ...]

Here `../fleetkeeper` is the present checkout, and `python` has its dependencies. Each case is a folder that holds:

    state/          the state folder as the controller left it, without the lock file
    world.json      the settings, what the scheduler and the cloud showed at the kill, and a clock a little later
    expected.json   the plan that release 1.0 makes of these two, and the requests that it finds open
"""

import inspect
import json
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from adapters.simulation.virtual_time import EPOCH
from adapters.storage.journal import ReadOnlyJournal, Requests, SqliteJournal
from adapters.storage.publisher import FilePublisher
from adapters.storage.status_file import StatusFile
from controller.errors import OutcomeUnknown, Unavailable
from controller.fleet import requested
from controller.model.actions import Configure, Launch
from controller.model.requests import Ask, Request
from controller.runtime import Controller, plan_once
from controller.units import HOUR, MINUTE
from tests.support.builders import LARGE, PLAIN, SMALL
from tests.support.embedded.fleet import Fleet

HERE = Path(__file__).parent
POLICY = PLAIN | {"mode": "balanced", "forecast": True, "patience": 2 * MINUTE, "idle_timeout": 10 * MINUTE}
DOWN_FOR = 20


class StoredFleet(Fleet):
    """The embedded fleet, with the real journal, status file and published files in `folder`."""

    def __init__(self, folder, fleet=None, **policy):
        self.settings = {"policy": POLICY | policy, "fleet": fleet or {}}
        super().__init__((SMALL, LARGE), quota_cpus=64, running=False, fleet=fleet, **POLICY | policy)
        # Midnight passes during the earlier work, so the day's spending is not the month's.
        self.world.site = replace(self.world.site, epoch=EPOCH + 23.5 * HOUR)
        self.cloud.revision = "first"
        self.folder, self.killed_at = folder, None
        self.status_file, self.journal = StatusFile(folder), SqliteJournal(folder, self._note)
        self.run_controller()

    def _ports(self):
        return replace(super()._ports(), publishers=[FilePublisher(self.folder), self])

    def kill_controller(self):
        super().kill_controller()
        self.killed_at = round(self.clock(), 3)

    def ask(self, ask, *workers, **fields):
        request = Request(f"r{next(self._ids)}", ask, workers, **fields)
        Requests(self.folder).submit(request)
        return request

    def have(self, ask, *workers, **fields):
        request = self.ask(ask, *workers, **fields)
        self.until(lambda: Requests(self.folder).answer_to(request.id))
        assert Requests(self.folder).answer_to(request.id).ok

    def align(self):
        """A job that fills a small worker."""
        return self.submit(10 * MINUTE, name="align")

    def assemble(self):
        """A job that fills a large worker."""
        return self.submit(25 * MINUTE, name="assemble", cpus=16, gib=48)

    def start_job(self, job):
        """Gives its worker."""
        self.until(lambda: job.runs, within=20 * MINUTE)
        self.wait(10)
        return job.nodes[0].machine.name

    def until_next(self, call):
        made = len(self.calls[call])
        self.until(lambda: len(self.calls[call]) > made, within=20 * MINUTE)

    def finish(self, coroutine):
        """Gives what the coroutine returns."""
        return self._loop.run_until_complete(coroutine)

    def ports_on(self, folder, journal):
        """For a later process, whose clock stands still."""
        stores = {"status": StatusFile(folder), "journal": journal, "publishers": ()}
        return replace(self._ports(), **stores, clock=lambda: self.killed_at + DOWN_FOR)


def work_for_a_while(fleet):
    """Leaves run times, boot times, node sizes and spending in the journal, and no worker."""
    jobs = [fleet.align(), fleet.align(), fleet.align(), fleet.assemble()]
    fleet.until(lambda: all(job.ended_at for job in jobs) and fleet.is_empty, within=2 * HOUR)
    fleet.wait(35 * MINUTE)


# The cases


def launch(fleet):
    """The launch call has not answered, and may be repeated with its token. One worker is busy, and one boots."""
    fleet.cloud.repeats_launches = True
    fleet.start_job(fleet.align())
    fleet.wait(7 * MINUTE)
    fleet.assemble()
    fleet.until_next("provider.launch")
    fleet.wait(12)
    fleet.cloud.listing_lag = 10
    fleet.calls.delay_replies("provider.launch", MINUTE)
    for _ in range(3):
        fleet.align()
    fleet.until_next("provider.launch")
    fleet.wait(2)


def launch_unknown(fleet):
    """A launch timed out, and its workers are not listed yet. The next launch waits for the back-off."""
    fleet.start_job(fleet.align())
    # The job ends too late to be waited for, but only by the boot and playbook times that were measured.
    fleet.wait(5.5 * MINUTE)
    fleet.cloud.listing_lag = 100
    fleet.calls.fail("provider.launch", OutcomeUnknown("The cloud timed out.", retry_after=90), takes_effect=True)
    fleet.align()
    fleet.align()
    fleet.until_next("provider.launch")
    fleet.wait(10)
    fleet.assemble()
    fleet.align()
    fleet.wait(15)


def _two_idle_workers(fleet):
    """Gives the one that fell idle first, four minutes before the other."""
    first, second = fleet.align(), fleet.submit(14 * MINUTE, name="align")
    worker = fleet.start_job(first)
    fleet.until(lambda: second.ended_at, within=30 * MINUTE)
    return worker


def delete_claimed(fleet):
    """The delete call has not answered, and its worker is still listed. Another worker is idle."""
    fleet.cloud.undeletable.add(_two_idle_workers(fleet))
    fleet.calls.delay_replies("provider.release", MINUTE)
    fleet.until_next("provider.release")
    fleet.wait(5)


def delete_failed(fleet):
    """A delete has failed four times, and waits for its back-off. Another worker is idle."""
    _two_idle_workers(fleet)
    fleet.calls.fail("provider.release", Unavailable("The cloud answered 503."))
    for _ in range(4):
        fleet.until_next("provider.release")
    fleet.wait(3)


def stop(fleet):
    """The stop has closed the queue. One worker is busy and drained, and the cloud is slow to delete another."""
    fleet.start_job(fleet.assemble())
    short = fleet.align()
    fleet.cloud.undeletable.add(fleet.start_job(short))
    fleet.until(lambda: short.ended_at, within=20 * MINUTE)
    fleet.status_file.request(lambda current: requested(current, start=False))
    fleet.until_next("provider.release")
    fleet.wait(MINUTE)
    fleet.align()
    fleet.wait(30)


def stop_then_start(fleet):
    """The same, and an operator asks for a start while no controller runs. Only the journal tells whose queue it is."""
    stop(fleet)
    fleet.kill_controller()
    fleet.status_file.request(lambda current: requested(current, start=True))


def pause(fleet):
    """The pause began while a removal waited for a job. One idle worker is kept warm, and one is kept by hand."""
    busy = fleet.start_job(fleet.assemble())
    short = [fleet.align(), fleet.align()]
    fleet.have(Ask.KEEP, fleet.start_job(short[0]), duration=HOUR)
    fleet.until(lambda: all(job.ended_at for job in short), within=20 * MINUTE)
    fleet.ask(Ask.REMOVE, busy)
    fleet.wait(3 * MINUTE)
    fleet.have(Ask.PAUSE)
    fleet.assemble()
    fleet.wait(8 * MINUTE)


def playbook(fleet):
    """A run has joined its new worker and goes on. The cloud refuses a flavor, and a silent worker's time is near."""
    first = fleet.align()
    silent = fleet.start_job(first)
    fleet.until(lambda: first.ended_at, within=20 * MINUTE)
    fleet.cloud.refused.add(LARGE.name)
    fleet.assemble()
    fleet.wait(10)
    fleet.world.set_node(silent, responds=False)
    silent_since = fleet.now
    fleet.wait(3 * MINUTE)
    fleet.playbook.seconds = 5 * MINUTE
    fleet.align()
    fleet.until_next("playbook.run")
    # So little of the unresponsive timeout is left that its end is the plan's next deadline.
    fleet.wait(silent_since + 5 * MINUTE - 3 - fleet.now)
    fleet.world.join(fleet.world.machines[-1])
    fleet.world.changed()
    fleet.wait(6)
    assert fleet.playbook.running


STOP_GRACE = {"fleet": {"stop_grace": 4 * MINUTE}}
CASES = {
    "launch": (launch, {"budget_per_day": 500}),
    "launch-unknown": (launch_unknown, {"budget_per_month": 5000}),
    "delete-claimed": (delete_claimed, {}),
    "delete-failed": (delete_failed, {"budget_per_month": 5000}),
    "stop": (stop, STOP_GRACE),
    "stop-then-start": (stop_then_start, STOP_GRACE),
    "pause": (pause, {"idle_timeout": MINUTE, "warm_share": 0.1, "warm_timeout": HOUR}),
    "playbook": (playbook, {"budget_per_day": 500}),
}


# The files


def world_of(fleet):
    cluster, cloud = fleet.finish(fleet.scheduler.observe()), fleet.finish(fleet.cloud.observe())
    return {
        "killed_at": fleet.killed_at,
        "clock": fleet.killed_at + DOWN_FOR,
        **fleet.settings,
        "jobs": [
            {
                "id": job.id,
                "name": job.name,
                "size": job.needs[0].size,
                "submitted_at": job.submitted_at,
                "started_at": job.started_at,
                "hold": job.hold,
                "nodes": job.nodes,
            }
            for job in cluster.jobs
        ],
        "nodes": [fields(node, "name", "size", "used", "busy", "state", "drain") for node in cluster.nodes],
        "queues": [fields(queue, "name", "open") for queue in cluster.queues],
        "workers": [fields(worker, "name", "flavor", "state", "status") for worker in cloud.workers],
        "flavors": [fields(flavor, "name", "size", "ram_mib", "price", "available") for flavor in cloud.flavors],
        "revision": cloud.revision,
        "repeats_launches": fleet.cloud.repeats_launches,
    }


def plan_on(folder, fleet):
    plan = fleet.finish(plan_once(fleet.ports_on(folder, ReadOnlyJournal(folder)), fleet.rules)).plan
    return {
        "actions": [str(action) for action in plan.actions],
        "repeated_tokens": [launch.token for launch in plan.actions_of(Launch) if launch.token],
        "playbook_hosts": [host for run in plan.actions_of(Configure) for host in sorted(run.hosts)],
        "jobs": {job: fields(verdict, "reason", "detail") for verdict in plan.jobs for job in verdict.jobs},
        "nodes": [fields(row, "name", "reason", "detail", "phase", "until") for row in plan.nodes],
        "problems": [fields(problem, "trouble", "subject", "detail") for problem in plan.problems],
        **fields(plan, "fleet_status", "next_status", "next_deadline", "cost_per_hour", "budget_left"),
    }


def open_requests_in(folder):
    return [fields(request, "id", "ask", "workers") for request in ReadOnlyJournal(folder).open_requests()]


def unpause(folder, fleet):
    """A controller runs for a moment, and then `fleetkeeper unpause` does."""

    async def carry_on():
        ports = fleet.ports_on(folder, SqliteJournal(folder, print))
        with anyio.move_on_after(5):
            await Controller(ports, fleet.rules).run()
        Requests(folder).submit(Request("unpause", Ask.UNPAUSE))
        await Controller(ports, fleet.rules).serve("unpause")

    fleet.finish(carry_on())


def fields(value, *names):
    found = {name: getattr(value, name) for name in names}
    return {name: round(field, 3) if isinstance(field, float) else field for name, field in found.items()}


def as_text(value, indent=""):
    """JSON with a line for each job, node or other row."""
    if isinstance(value, dict):
        parts, ends = [(f"{json.dumps(key)}: ", part) for key, part in value.items()], "{}"
    else:
        parts, ends = [("", part) for part in value] if isinstance(value, list) else [], "[]"
    if not any(isinstance(part, dict) for _, part in parts):
        return json.dumps(value)
    lines = ",\n".join(f"{indent}  {key}{as_text(part, indent + '  ')}" for key, part in parts)
    return f"{ends[0]}\n{lines}\n{indent}{ends[1]}"


def write(case):
    interrupt, settings = CASES[case]
    target = HERE / case
    with TemporaryDirectory() as folder, closing(StoredFleet(Path(folder), **settings)) as fleet:
        work_for_a_while(fleet)
        interrupt(fleet)
        fleet.kill_controller()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder, target / "state", ignore=shutil.ignore_patterns("*.lock"))

        (target / "world.json").write_text(as_text(world_of(fleet)) + "\n")
        copy = shutil.copytree(target / "state", Path(folder) / "copy")
        expected = {"plan": plan_on(copy, fleet), "open_requests": open_requests_in(copy)}
        if interrupt is pause:
            unpause(copy, fleet)
            assert open_requests_in(copy) == expected["open_requests"]
            expected["plan_after_unpause"] = plan_on(copy, fleet)
        (target / "expected.json").write_text(as_text(expected) + "\n")


if __name__ == "__main__":
    imported_from = Path(inspect.getfile(Controller)).parent
    if not subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=imported_from, text=True).startswith("90aa351"):
        sys.exit(f"{imported_from} is not in a checkout of release 1.0, commit 90aa351.")
    for name in sys.argv[1:] or CASES:
        write(name)
