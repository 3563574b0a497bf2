"""A worker node with its tasks: who drained it, and which changes to it are safe.

Whenever an active node is updated, Swarm checks its tasks again and kills those that no longer fit. It leaves a paused
node alone. So every change takes two steps: pause the node; then, from a fresh list of tasks, make it active again only
if no task would be killed. Each `step_to_` method returns the next update, or None if there is none.
"""

from dataclasses import dataclass

from adapters.swarm.objects import PlacementSpec, Service, SwarmNode, SwarmNodeSpec, Task
from adapters.swarm.placement import allows
from adapters.swarm.settings import SwarmSettings
from controller.model.cluster import Drain

DRAIN_LABEL = "fleetkeeper.drained"
"""The label that marks our drain. It holds the availability that we set, so any other is an administrator's."""


@dataclass(frozen=True)
class WorkerNode:
    node: SwarmNode
    tasks: tuple[Task, ...]
    """All the tasks that Swarm lists on this node, including those that have ended."""
    services: dict[str, Service]
    settings: SwarmSettings

    @property
    def live_tasks(self) -> list[Task]:
        """The tasks that hold resources. On a down node, tasks still show `running` after Swarm has given them up."""
        return [task for task in self.tasks if task.holds_resources and (task.wanted or self.node.state != "down")]

    @property
    def daemons(self) -> list[Task]:
        return [task for task in self.live_tasks if self._is_daemon(task)]

    @property
    def jobs(self) -> list[Task]:
        return [task for task in self.live_tasks if not self._is_daemon(task)]

    @property
    def drain(self) -> Drain | None:
        spec = self.node.spec
        closed_by_label = self.settings.drain_by == "label" and self._ready not in (None, "true")
        just_joined = self._ready is None and spec.availability == self.settings.join_availability
        if spec.labels.get(DRAIN_LABEL) == spec.availability and (not self._active or self._ready == "false"):
            return Drain.OURS
        return None if just_joined or (self._active and not closed_by_label) else Drain.ADMIN

    @property
    def awaits_admission(self) -> bool:
        if self.drain or not self.can_reopen:
            return False
        return not {*self.settings.node_labels, self.settings.ready_label} <= self.node.spec.labels.keys()

    @property
    def in_service(self) -> SwarmNode:
        """The node as it would be once admitted or resumed."""
        labels = {**self.settings.node_labels, **self.node.spec.labels, self.settings.ready_label: "true"}
        labels.pop(DRAIN_LABEL, None)
        return self._with("active", labels)

    @property
    def can_reopen(self) -> bool:
        return not self._might_kill(self.jobs, self.in_service)

    def step_to_drain(self) -> SwarmNodeSpec | None:
        if self.drain is None:
            return self._drained_by_us("pause")
        if self.drain is Drain.ADMIN or self.settings.drain_by != "label" or self._active or self.jobs:
            return None
        labels = {**self.node.spec.labels, self.settings.ready_label: "false", DRAIN_LABEL: "active"}
        closed = self._with("active", labels)
        # The label keeps off only the services that ask for it. If there are others, the pause has to stay.
        still_allowed = any(each.is_replicated and allows(each.placement, closed) for each in self.services.values())
        return None if still_allowed or self._might_kill(self.daemons, closed) else closed.spec

    def step_to_resume(self) -> SwarmNodeSpec | None:
        if self.drain is not Drain.OURS or not self.can_reopen:
            return None
        return self._drained_by_us("pause") if self._active else self.in_service.spec

    def step_to_admit(self) -> SwarmNodeSpec | None:
        """Pauses a node that has just joined. `step_to_resume` then adds its labels and makes it active."""
        return self._drained_by_us("pause") if self.awaits_admission else None

    def step_to_evict(self) -> SwarmNodeSpec | None:
        if self.node.spec.availability == "drain":
            return None
        if self.drain is Drain.ADMIN:
            return self._with("drain", self.node.spec.labels).spec
        return self._drained_by_us("drain")

    @property
    def _active(self) -> bool:
        return self.node.spec.availability == "active"

    @property
    def _ready(self) -> str | None:
        value = self.node.spec.labels.get(self.settings.ready_label)
        return value and value.lower()

    def _is_daemon(self, task: Task) -> bool:
        return task.service_id in self.services and self.services[task.service_id].is_daemon

    def _might_kill(self, tasks: list[Task], updated: SwarmNode) -> bool:
        """Whether Swarm might kill one of the tasks if the node became `updated`. It ignores tasks told to stop.

        Besides enforcing constraints, some engines evict tasks that hold GPUs, and count the reservations of finished
        jobs.
        """
        counted = [task.reservations for task in self.tasks if task.wanted]
        cpus, memory = sum(each.nano_cpus for each in counted), sum(each.memory_bytes for each in counted)
        overbooked = cpus > updated.resources.nano_cpus or memory > updated.resources.memory_bytes
        return any(
            overbooked or task.reservations.kinds or not allows(self._enforced_placement(task), updated)
            for task in tasks
            if task.wanted
        )

    def _enforced_placement(self, task: Task) -> PlacementSpec:
        """Returns the constraints that Swarm holds an assigned task to: its service's, which may have been updated."""
        service = self.services.get(task.service_id)
        return service.placement if service else task.placement

    def _drained_by_us(self, availability: str) -> SwarmNodeSpec:
        return self._with(availability, {**self.node.spec.labels, DRAIN_LABEL: availability}).spec

    def _with(self, availability: str, labels: dict[str, str]) -> SwarmNode:
        spec = self.node.spec.model_copy(update={"availability": availability, "labels": labels})
        return self.node.model_copy(update={"spec": spec})
