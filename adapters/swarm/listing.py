"""One read of a swarm, and what the controller sees of it."""

from collections import defaultdict
from functools import reduce

from adapters.swarm.members import Member
from adapters.swarm.objects import Service, SwarmNode, Task
from adapters.swarm.placement import features_of, needs_of, new_node_features, size_of
from adapters.swarm.settings import SwarmSettings
from controller.model.cluster import ClusterView, Drain, Hold, Job, Node, NodeState
from controller.model.resources import Needs, Resources


class Listing:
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
        self.namesakes: dict[str, list[Member]] = defaultdict(list)
        """The workers by host name, the current one last. A machine that joins again leaves its old node listed."""
        for node in self.nodes:
            if not node.is_manager:
                self.namesakes[node.name].append(Member(node, tuple(tasks_on[node.id]), self.services, settings))

    def view(self) -> ClusterView:
        waiting = [self._job(task) for task in self.tasks if task.waits]
        running = [
            self._job(task)._replace(nodes=(name,), started_at=task.state_since.timestamp())
            for name, members in self.namesakes.items()
            for member in members
            for task in member.jobs
        ]
        return ClusterView(
            jobs=(*waiting, *running),
            nodes=tuple(map(self._node, self.namesakes.values())),
            counts_scratch=False,
            new_node_features=new_node_features(self._settings),
        )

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
        )

    def _node(self, namesakes: list[Member]) -> Node:
        *others, member = namesakes
        node = member.node
        reservation = ""
        if any(other.node.state == "ready" for other in others):
            reservation = "Several nodes have this host name."
        elif member.drain is Drain.OURS and not member.can_reopen:
            reservation = "It stays closed for now, because Docker might kill a task on reopening it."
        return Node(
            node.name,
            size=size_of(node.resources, self._settings.gpu_resource).minus(self._reserved_by(member.daemons)),
            used=self._reserved_by(member.jobs),
            busy=any(each.jobs for each in namesakes),
            state=NodeState.UP if node.state == "ready" else NodeState.UNRESPONSIVE,
            drain=member.drain,
            note=reservation or (node.message if node.state != "ready" else self._closed_by(member)),
            reserved=bool(reservation),
            admitted=not member.awaits_admission,
            features=features_of(member.in_service if member.drain is Drain.OURS else node),
            address=node.address,
        )

    def _closed_by(self, member: Member) -> str:
        if not member.drain:
            return ""
        availability = member.node.spec.availability
        return (
            f"{self._settings.ready_label} is not true" if availability == "active" else f"availability {availability}"
        )

    def _reserved_by(self, tasks: list[Task]) -> Resources:
        sizes = (size_of(task.reservations, self._settings.gpu_resource) for task in tasks)
        return reduce(Resources.plus, sizes, Resources())
