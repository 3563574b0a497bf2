"""What `doctor` checks of a swarm. It only reads."""

from collections.abc import Iterable
from contextlib import aclosing

from adapters._shared.findings import Finding, Grade
from adapters.swarm.engine import Engine
from adapters.swarm.objects import Service
from adapters.swarm.placement import Constraint, new_node_features
from adapters.swarm.settings import SwarmSettings
from adapters.swarm.view import SwarmSnapshot
from controller.model.errors import PortError
from controller.model.units import counted


async def diagnose(settings: SwarmSettings) -> list[Finding]:
    try:
        async with aclosing(Engine(settings)) as engine:
            version = await engine.api_version()
            snapshot = await engine.snapshot()
    except PortError as error:
        return [Finding("swarm_manager", Grade.FAILED, error.detail, error.remedy or "Check the manager's log.")]

    replicated = [service for service in snapshot.services.values() if service.is_replicated]
    for_workers = [service for service in replicated if not _is_for_managers(service)]
    workers = counted(len(snapshot.workers_by_name), "worker")
    return [
        Finding("swarm_manager", Grade.OK, f"The manager speaks API {version}, and lists {workers}."),
        *([_ready_constraint(for_workers, settings)] if settings.drain_by == "label" else []),
        _reservations(for_workers),
        _labels(for_workers, settings),
        _gpu_resource(snapshot, settings),
    ]


def _ready_constraint(services: list[Service], settings: SwarmSettings) -> Finding:
    ready = f"node.labels.{settings.ready_label}"
    closing = {Constraint(ready, True, "true"), Constraint(ready, False, "false")}
    return _warn_if_any(
        "swarm_ready_constraint",
        (service.name for service in services if not closing & _constraints(service)),
        good="Every replicated service asks for the ready label.",
        bad="These services lack the ready constraint, so drained nodes have to stay paused",
        remedy=f"Run `docker service update --constraint-add {ready}==true` on each. "
        "It restarts only the tasks on nodes where that label is not true.",
    )


def _reservations(services: list[Service]) -> Finding:
    def is_unbounded(service: Service) -> bool:
        reserved = service.reservations
        return not (reserved.nano_cpus or reserved.memory_bytes or reserved.kinds or service.placement.max_replicas)

    return _warn_if_any(
        "swarm_reservations",
        (service.name for service in services if is_unbounded(service)),
        good="Every replicated service reserves what it needs.",
        bad="These services reserve nothing, so any number of their tasks fit one node",
        remedy="Give them --reserve-cpu and --reserve-memory. Limits play no part in placement.",
    )


def _labels(services: list[Service], settings: SwarmSettings) -> Finding:
    offered = new_node_features(settings)
    return _warn_if_any(
        "swarm_labels",
        (
            f"{service.name} ({each.feature})"
            for service in services
            for each in _constraints(service)
            if each.equal and not each.is_about_identity and each.feature not in offered
        ),
        good="A new worker meets every service's constraints.",
        bad="These services ask for what the scheduler's settings give no new worker",
        remedy="Add it to scheduler.node_labels or engine_labels, unless they are meant for other nodes.",
    )


def _gpu_resource(snapshot: SwarmSnapshot, settings: SwarmSettings) -> Finding:
    amounts = [node.resources for node in snapshot.nodes]
    amounts += [service.reservations for service in snapshot.services.values()]
    return _warn_if_any(
        "swarm_gpu_resource",
        {kind for each in amounts for kind in each.kinds if "gpu" in kind.lower() and kind != settings.gpu_resource},
        good=f"GPUs are counted as {settings.gpu_resource}.",
        bad=f"GPUs are counted as {settings.gpu_resource}, but the swarm has other names",
        remedy="Set scheduler.gpu_resource to the one that the workers advertise.",
    )


def _warn_if_any(check: str, offenders: Iterable[str], *, good: str, bad: str, remedy: str) -> Finding:
    if names := ", ".join(sorted(offenders)):
        return Finding(check, Grade.WARNING, f"{bad}: {names}.", remedy)
    return Finding(check, Grade.OK, good)


def _constraints(service: Service) -> set[Constraint]:
    return set(map(Constraint.parse, service.placement.constraints))


def _is_for_managers(service: Service) -> bool:
    roles = {Constraint("node.role", True, "manager"), Constraint("node.role", False, "worker")}
    return bool(roles & _constraints(service))
