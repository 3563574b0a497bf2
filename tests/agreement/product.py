"""Asks the real Slurm adapter, state and planner what to buy. Only the cloud's listing is made up."""

import time
from collections.abc import Collection, Iterator, Mapping

import anyio

from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from controller.model.actions import Launch
from controller.model.cloud import CloudView, Flavor, Worker, WorkerState
from controller.model.plan import JobVerdict
from controller.model.pools import DEFAULT_POOL, PoolSpec
from controller.model.reasons import JobReason
from controller.model.resources import Resources
from controller.model.snapshot import Reading, Snapshot
from controller.planning.planner import plan
from controller.policy import Rules, policy_in_mode
from controller.state.records import State
from controller.state.update import update_state
from tests.agreement.advice import Advice, Statement
from tests.agreement.case import Cluster, Machine

_WITH_ROOM = (JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING, JobReason.LAUNCHING)


class ProductPlanner:
    def __init__(self, cluster: Cluster) -> None:
        types = {machine.flavor: {"gpu_type": machine.gpu_type} for machine in cluster.machines if machine.gpus}
        self._rules = Rules(policy_in_mode({"mode": "speed", "flavors": types}))
        self._flavors = tuple(map(_as_listed, cluster.machines))
        # A busy machine must not cut short the adapter's reads of single jobs, which get a tenth of this time.
        self._slurm = Slurm(SlurmSettings(request_timeout=300))
        self._state = State()
        self._began = time.time()

    def watch(self, workers: Mapping[str, Machine]) -> None:
        self._update(workers)

    def advise(self, workers: Mapping[str, Machine], waiting: Collection[str]) -> Advice:
        snapshot, now = self._update(workers)
        planned = plan(snapshot, self._state, self._rules, now)
        launches = tuple(launch.flavor for launch in planned.actions_of(Launch) for _ in range(launch.count))
        return Advice(launches, tuple(each for verdict in planned.jobs for each in _statements(verdict, waiting)))

    def _update(self, workers: Mapping[str, Machine]) -> tuple[Snapshot, float]:
        """The state never gets the last plan, so that a plan cannot lean on the failure of an earlier one."""
        view, now = anyio.run(self._slurm.observe), time.time()
        listed = tuple(Worker(name, machine.flavor, WorkerState.ACTIVE) for name, machine in workers.items())
        cloud = Reading(CloudView(listed, self._flavors), now, self._began)
        snapshot = Snapshot(Reading(view, now, self._began), {DEFAULT_POOL: cloud}, {DEFAULT_POOL: PoolSpec()})
        self._state = update_state(self._state, snapshot, None, (), self._rules, now)
        return snapshot, now


def _as_listed(machine: Machine) -> Flavor:
    size = Resources(machine.cpus, machine.estimated_memory, machine.gpus)
    price = machine.cpus + machine.gib / 4 + 30 * machine.gpus
    return Flavor(machine.flavor, size, machine.gib * 1024, price=price, high_memory=machine.gib > 8 * machine.cpus)


def _statements(verdict: JobVerdict, waiting: Collection[str]) -> Iterator[Statement]:
    for job in verdict.jobs:
        # A round has one array at most, so all tasks beyond one for each other job are that array's.
        tasks = 1 if job in waiting else verdict.tasks - len(verdict.jobs) + 1
        yield Statement(job, tasks if verdict.reason in _WITH_ROOM else 0, f"{verdict.reason}: {verdict.detail}")
