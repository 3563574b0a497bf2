"""One read of a swarm's nodes, tasks and services, and the `ClusterView` built from it."""

from collections import defaultdict
from functools import reduce

from adapters.swarm.objects import Service, SwarmNode, Task
from adapters.swarm.placement import features_of, needs_of, new_node_features, size_of
from adapters.swarm.settings import SwarmSettings
from adapters.swarm.worker_node import WorkerNode
from controller.model.cluster import ClusterView, Drain, Hold, Job, Node, NodeState
from controller.model.resources import Needs, Resources


class SwarmSnapshot:
    def __init__(
        self, nodes: list[SwarmNode], tasks: list[Task], services: list[Service], settings: SwarmSettings
    ) -> None:
        self._settings = settings
        self._needs: dict[object, Needs] = {}
        self.nodes = sorted(nodes, key=lambda node: (node.name, node.state == "ready", node.created_at))
        self.tasks = sorted(tasks, key=lambda task: (task.created_at, task.id))
        self.services = {service.id: service for service in services}

        tasks_on = defaultdict(list)
        for task in self.tasks:
            tasks_on[task.node_id].append(task)
        self.workers_by_name: dict[str, list[WorkerNode]] = defaultdict(list)
        """Each host name's nodes, the current one last. A machine that rejoins leaves its old node listed."""
        for node in self.nodes:
            if not node.is_manager:
                worker = WorkerNode(node, tuple(tasks_on[node.id]), self.services, settings)
                self.workers_by_name[node.name].append(worker)

    def view(self) -> ClusterView:
        waiting = [self._job(task) for task in self.tasks if task.is_pending]
        running = [
            self._job(task)._replace(nodes=(name,), started_at=task.state_since.timestamp())
            for name, workers in self.workers_by_name.items()
            for worker in workers
            for task in worker.jobs
        ]
        nodes, features = tuple(map(self._node, self.workers_by_name.values())), new_node_features(self._settings)
        return ClusterView((*waiting, *running), nodes, counts_scratch=False, new_node_features=features)

    def _job(self, task: Task) -> Job:
        service = self.services.get(task.service_id)
        shape = (task.service_id, task.placement, task.reservations)
        if shape not in self._needs:
            self._needs[shape] = needs_of(task, service, self.nodes, self._settings.gpu_resource)
        return Job(
            task.short_id,
            (self._needs[shape],),
            name=service.name if service else "",
            submitted_at=task.created_at.timestamp(),
            # A task stays `new` until it has its network addresses, and no node can help with that.
            hold=Hold.BLOCKED if task.state == "new" else None,
            note=task.error,
            requeueable=task.restart != "none",
            other_needs=service.name if service else "",
        )

    def _node(self, same_name: list[WorkerNode]) -> Node:
        *others, worker = same_name
        node = worker.node
        reservation = ""
        if any(other.node.state == "ready" for other in others):
            reservation = "Several nodes have this host name."
        elif worker.drain is Drain.OURS and not worker.can_reopen:
            reservation = "It stays closed for now, because Docker might kill a task on reopening it."
        return Node(
            node.name,
            size=size_of(node.resources, self._settings.gpu_resource).minus(self._reserved_by(worker.daemons)),
            used=self._reserved_by(worker.jobs),
            busy=any(each.jobs for each in same_name),
            state=NodeState.UP if node.state == "ready" else NodeState.UNRESPONSIVE,
            drain=worker.drain,
            note=reservation or self._note(worker),
            reserved=bool(reservation),
            admitted=not worker.awaits_admission,
            features=features_of(worker.in_service if worker.drain is Drain.OURS else node),
            address=node.address,
        )

    def _note(self, worker: WorkerNode) -> str:
        node = worker.node
        if node.state != "ready":
            return node.message
        if not worker.drain:
            return ""
        by_label = node.spec.availability == "active"
        return f"{self._settings.ready_label} is not true" if by_label else f"availability {node.spec.availability}"

    def _reserved_by(self, tasks: list[Task]) -> Resources:
        sizes = (size_of(task.reservations, self._settings.gpu_resource) for task in tasks)
        return reduce(Resources.plus, sizes, Resources())
