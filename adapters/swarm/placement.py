"""Swarm's placement rules. A node's features are spelled as the constraints that it meets: `node.labels.disk==ssd`."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from adapters.swarm.objects import PlacementSpec, Platform, ResourceSpec, Service, SwarmNode, Task
from adapters.swarm.settings import SwarmSettings
from controller.model.resources import Features, Needs, Resources

_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_KNOWN_KEY = re.compile(r"node\.(id|hostname|ip|role|platform\.(os|arch))|(node|engine)\.labels\..+")


class Constraint(NamedTuple):
    key: str
    equal: bool
    value: str

    @classmethod
    def parse(cls, text: str) -> "Constraint":
        """Parses `key==value` or `key!=value`. As in Swarm, only a label's name is case-sensitive."""
        key, operator, value = text.partition("==" if "==" in text else "!=")
        key = key.strip()
        label = re.fullmatch(r"((?:node|engine)\.labels\.)(.+)", key, re.IGNORECASE)
        return cls(label[1].lower() + label[2] if label else key.lower(), operator != "!=", value.strip().lower())

    @property
    def feature(self) -> str:
        return f"{self.key}=={self.value}"

    @property
    def is_about_identity(self) -> bool:
        return self.key in ("node.id", "node.hostname", "node.ip")

    @property
    def is_valid(self) -> bool:
        """Whether a node can match. With an unknown key or a malformed address none does, not even with `!=`."""
        if self.key == "node.ip":
            try:
                ip_network(self.value, strict=False)
            except ValueError:
                return False
        return bool(_KNOWN_KEY.fullmatch(self.key))

    def allows(self, node: SwarmNode) -> bool:
        return self.is_valid and self._describes(node) == self.equal

    def _describes(self, node: SwarmNode) -> bool:
        if self.key == "node.ip":
            with suppress(ValueError):
                return ip_address(node.address) in ip_network(self.value, strict=False)
            return False
        identity = {f"node.id=={node.id.lower()}", f"node.hostname=={node.hostname.lower()}"}
        return self.feature in identity | features_of(node)


def allows(placement: PlacementSpec, node: SwarmNode) -> bool:
    return all(Constraint.parse(text).allows(node) for text in placement.constraints)


def size_of(amounts: ResourceSpec, gpu_resource: str) -> Resources:
    """Converts Docker's units. CPUs are rounded down to 1/1024, so that sums are exact and ten tenths fit in one."""
    return Resources(amounts.nano_cpus * 1024 // 10**9 / 1024, amounts.memory_bytes >> 20, amounts.count(gpu_resource))


def features_of(node: SwarmNode) -> frozenset[str]:
    described = _features(node.spec.role, node.platform, node.spec.labels, node.engine_labels or {})
    return described | {f"resource=={kind}" for kind in node.resources.kinds}


def new_node_features(settings: SwarmSettings) -> frozenset[str]:
    os, architecture = settings.platform.split("/")
    platform = Platform.model_validate({"OS": os, "Architecture": architecture})
    return _features("worker", platform, {**settings.node_labels, settings.ready_label: "true"}, settings.engine_labels)


def needs_of(task: Task, service: Service | None, nodes: Collection[SwarmNode], gpu_resource: str) -> Needs:
    all_of = {f"resource=={kind}" for kind in task.reservations.kinds - {gpu_resource}}
    none_of: set[str] = set()
    named: set[str] = set()
    excluded: set[str] = set()
    for constraint in map(Constraint.parse, task.placement.constraints):
        if not (constraint.equal or constraint.is_valid):
            # No node has this feature, so no worker is bought for the task.
            all_of.add(f"{constraint.key}!={constraint.value}")
        elif not constraint.is_about_identity:
            (all_of if constraint.equal else none_of).add(constraint.feature)
        else:
            allowed = {node.name for node in nodes if constraint.allows(node)}
            # A new worker is taken to be in a subnet if some node is in it already.
            if constraint.equal and not (allowed and "/" in constraint.value):
                named |= allowed or {constraint.value}
            else:
                excluded |= {node.name for node in nodes} - allowed

    max_per_node = 1 if service and service.binds_host_port else task.placement.max_replicas or None
    if max_per_node:
        # The limit is per service, but the planner counts equal needs. A feature that no node has sets them apart.
        none_of.add(f"service=={task.service_id}")
    platforms = task.placement.platforms or [Platform()]
    ways = (Features(frozenset(all_of | _image_features(platform)), frozenset(none_of)) for platform in platforms)
    return Needs(
        size_of(task.reservations, gpu_resource),
        constraint=tuple(dict.fromkeys(ways)),
        named_nodes=frozenset(named),
        excluded_nodes=frozenset(excluded),
        max_per_node=max_per_node,
    )


def _features(
    role: str, platform: Platform, labels: Mapping[str, str], engine_labels: Mapping[str, str]
) -> frozenset[str]:
    values = {
        "node.role": role,
        "node.platform.arch": platform.architecture,
        **{f"node.labels.{name}": value for name, value in labels.items()},
        **{f"engine.labels.{name}": value for name, value in engine_labels.items()},
    }
    return frozenset(f"{key}=={value.lower()}" for key, value in values.items()) | _image_features(platform)


def _image_features(platform: Platform) -> set[str]:
    """Returns the features that images are matched by. There, unlike in constraints, `x86_64` equals `amd64`."""
    architecture = _GO_ARCHITECTURES.get(platform.architecture, platform.architecture)
    values = {"node.platform.os": platform.os, "image.arch": architecture}
    return {f"{key}=={value.lower()}" for key, value in values.items() if value}
