"""Nodes, services and tasks as the Engine API spells them."""

import itertools

from adapters.swarm.objects import Service, SwarmNode, Task
from adapters.swarm.settings import SwarmSettings
from adapters.swarm.view import SwarmSnapshot

READY = "fleetkeeper.ready"
TIME = "2026-01-01T10:00:00.123456789Z"
_numbers = itertools.count()


def amounts(cpus=0, mib=0, **generic):
    kinds = [{"DiscreteResourceSpec": {"Kind": kind, "Value": value}} for kind, value in generic.items()]
    return {"NanoCPUs": round(cpus * 10**9), "MemoryBytes": mib << 20, "GenericResources": kinds or None}


def node(name="w1", availability="active", labels=None, *, id=None, state="ready", size=None, address="192.0.2.2"):
    return {
        "ID": id or f"id{name}",
        "Version": {"Index": 1},
        "CreatedAt": TIME,
        "Spec": {
            "Role": "worker",
            "Availability": availability,
            "Labels": {READY: "true"} if labels is None else labels,
        },
        "Status": {"State": state, "Addr": address},
        "Description": {
            "Hostname": name,
            "Platform": {"OS": "linux", "Architecture": "x86_64"},
            "Resources": size or amounts(4, 8192),
            "Engine": {"Labels": {"zone": "A"}},
        },
    }


def service(id="app", mode="Replicated", constraints=(), **spec):
    template = {"Placement": {"Constraints": constraints}}
    return {"ID": id, "Spec": {"Name": id, "Mode": {mode: {}}, "TaskTemplate": template, **spec}}


def task(*constraints, of="app", on=None, state=None, desired="running", size=None, **placement):
    return {
        "ID": f"{next(_numbers):012}abc",
        "ServiceID": of,
        "NodeID": on and f"id{on}",
        "CreatedAt": TIME,
        "DesiredState": desired,
        "Status": {"State": state or ("running" if on else "pending"), "Timestamp": TIME},
        "Spec": {"Placement": {"Constraints": constraints, **placement}, "Resources": {"Reservations": size or {}}},
    }


def snapshot(nodes=(), tasks=(), services=(), **settings):
    return SwarmSnapshot(
        [SwarmNode.model_validate(each) for each in nodes],
        [Task.model_validate(each) for each in tasks],
        [Service.model_validate(each) for each in services],
        SwarmSettings(**settings),
    )
