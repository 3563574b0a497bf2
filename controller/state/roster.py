"""Joins each worker's record with its entry in the cloud's listing, its node in the scheduler and its jobs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from controller.model.cloud import CloudView, Worker, WorkerState
from controller.model.cluster import Job, Node, NodeState
from controller.model.phase import Phase
from controller.model.snapshot import Snapshot
from controller.state.records import State
from controller.state.worker_record import JoinStage, WorkerRecord

_MOST_ALIVE_FIRST = (
    WorkerState.ACTIVE,
    WorkerState.BOOTING,
    WorkerState.UNKNOWN,
    WorkerState.LEAVING,
    WorkerState.OFF,
    WorkerState.FAILED,
)


@dataclass(slots=True)
class Member:
    """One of our workers, as the state, the cloud and the scheduler each know it."""

    record: WorkerRecord
    worker: Worker | None
    node: Node | None
    jobs: list[Job]

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def cloud_state(self) -> WorkerState | None:
        return self.worker.state if self.worker else None

    @property
    def refusal(self) -> str:
        return self.worker.refusal if self.worker else ""

    @property
    def busy(self) -> bool:
        """Whether the queue or the node shows a job. They are not read at one instant, so either one is enough."""
        return bool(self.jobs) or (self.node is not None and self.node.busy)

    @property
    def responds(self) -> bool:
        return self.node is not None and self.node.state is NodeState.UP

    @property
    def healthy(self) -> bool:
        return self.responds and self.cloud_state in (WorkerState.ACTIVE, WorkerState.BOOTING)

    @property
    def awaits_playbook(self) -> bool:
        booted = self.record.phase is Phase.CONFIGURING and self.cloud_state is WorkerState.ACTIVE
        return booted and self.record.joining.stage is JoinStage.WAITING


@dataclass
class Roster:
    members: list[Member]
    ignored: list[Worker]
    """The listed workers that are in `policy.ignore_workers`."""
    others: list[Node]
    """Nodes that belong to no worker of ours, and to no ignored one."""
    jobs_on: Mapping[str, list[Job]]

    @cached_property
    def records(self) -> dict[str, WorkerRecord]:
        return {member.name: member.record for member in self.members}

    def members_of(self, pool: str) -> list[Member]:
        return [member for member in self.members if member.record.pool == pool]


def listed_workers(cloud: CloudView, ignore: Collection[str]) -> dict[str, Worker]:
    """Returns the workers by name. Of two with one name the more alive counts, so it is not deleted for the other."""
    listed: dict[str, Worker] = {}
    for worker in cloud.workers:
        other = listed.get(worker.name)
        if other is None or _MOST_ALIVE_FIRST.index(worker.state) < _MOST_ALIVE_FIRST.index(other.state):
            listed[worker.name] = worker
    return {name: worker for name, worker in listed.items() if not _is_ignored(worker, ignore)}


def build_roster(snapshot: Snapshot, state: State, ignore: Collection[str]) -> Roster:
    listed = {pool: listed_workers(cloud.view, ignore) for pool, cloud in snapshot.clouds.items()}
    records = {name: record for name, record in state.workers.items() if record.pool in listed}
    ignored = [each for cloud in snapshot.clouds.values() for each in cloud.view.workers if _is_ignored(each, ignore)]
    jobs_on = snapshot.cluster.view.jobs_on

    hidden = {*ignore, *(name for worker in ignored for name in (worker.name, *worker.aliases))}
    unclaimed = {n.name: n for n in snapshot.cluster.view.nodes if n.name not in hidden and n.address not in hidden}
    # Known ties come first: an address or name that the cloud reuses must not hand a node to another worker.
    nodes = {name: unclaimed.pop(record.node or name, None) for name, record in records.items()}
    by_alias = _nodes_by_alias(unclaimed.values())
    members = []
    for name, record in records.items():
        worker = listed[record.pool].get(name)
        node = nodes[name] or (_claim_by_alias(worker, by_alias, unclaimed) if worker else None)
        members.append(Member(record, worker, node, jobs_on.get(node.name if node else record.node or name, [])))
    return Roster(members, ignored, list(unclaimed.values()), jobs_on)


def _is_ignored(worker: Worker, ignore: Collection[str]) -> bool:
    return bool(ignore) and (worker.name in ignore or any(alias in ignore for alias in worker.aliases))


def _nodes_by_alias(nodes: Iterable[Node]) -> dict[str, list[tuple[int, str]]]:
    """Returns the position and name of each node that a worker with a given alias may claim."""
    by_alias = defaultdict(list)
    for position, node in enumerate(nodes):
        by_alias[node.name].append((position, node.name))
        # A silent node at the worker's address is more likely the record of that address's last holder.
        if node.state is NodeState.UP:
            by_alias[node.address].append((position, node.name))
    return by_alias


def _claim_by_alias(
    worker: Worker, by_alias: Mapping[str, list[tuple[int, str]]], unclaimed: dict[str, Node]
) -> Node | None:
    """Takes the first of the worker's possible nodes out of `unclaimed`."""
    matches = sorted(match for alias in worker.aliases for match in by_alias.get(alias, ()))
    return next((unclaimed.pop(name) for _, name in matches if name in unclaimed), None)
