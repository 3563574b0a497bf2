"""Says why no allowed flavor can run a request: the first thing that it asks for and that they all lack."""

from collections.abc import Iterator, Sequence

from controller.model.cores import CoreNeeds
from controller.model.limits import JobLimit, Scope
from controller.model.reasons import JobReason, Why
from controller.model.resources import Needs, Resources, in_words
from controller.model.units import counted
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.fit import spread_to_fit, suits
from controller.state.node_specs import NodeSpec
from controller.state.offerings import denied_by


def no_flavor(needs: Needs, limits: Sequence[JobLimit], inputs: PlanInput) -> Why:
    for offering in inputs.offerings.values():
        if spread_to_fit(needs, [offering.spec]):
            if offering.held_for_price:
                return _unknown(f"fits {inputs.name_of(offering)}, which has no price")
            if setting := denied_by(offering.id, offering.flavor, inputs.policy):
                detail = f"fits {inputs.name_of(offering)}, which `{setting}` does not allow"
                return Why(JobReason.NO_FLAVOR, detail, setting)
            return _unknown(f"asks for {_queues(needs)}, which no flavor is known to join")
    allowed = [offering.spec for offering in inputs.offerings.values() if offering.allowed]
    if allowed and (lacking := _lacked_by_all(needs, allowed)):
        return lacking
    if not (specs := [spec for spec in allowed if suits(spec, needs)]):
        asks = [_queues(needs)] if needs.queues else []
        asks += [f"GPUs of type {needs.gpu_type}"] if needs.gpu_type else []
        asks += [f"the features {', '.join(sorted(way.all_of))}" for way in needs.constraint[:1] if way.all_of]
        if not (asks and inputs.offerings):
            return Why(
                JobReason.NO_FLAVOR, "has no room on the present nodes, and there is no flavor that could help it"
            )
        return _unknown(f"needs {' and '.join(asks)}, which no flavor offers")
    if needs.max_nodes and (spread := spread_to_fit(needs._replace(max_nodes=None), specs)):
        wanted = f"needs {spread.nodes} nodes of the largest flavor"
        for limit in limits:
            if (limit.resource, limit.scope, limit.left) == ("nodes", Scope.JOB, needs.max_nodes):
                return Why(JobReason.BLOCKED, f"{wanted}, which would exceed the scheduler's limit {limit.name}")
        return Why(JobReason.TOO_LARGE, f"{wanted}, and asks for at most {needs.max_nodes}")
    return _too_large(needs, specs)


def _unknown(detail: str) -> Why:
    """For something that a flavor may well have, if the settings said so."""
    return Why(JobReason.NO_FLAVOR, f"{detail} (`policy.flavors`)", "policy.flavors")


def _queues(needs: Needs) -> str:
    return f"the partition {' or '.join(sorted(needs.queues))}"


def _lacked_by_all(needs: Needs, specs: Sequence[NodeSpec]) -> Why | None:
    if needs.gpu_type and not any(suits(spec, Needs(needs.size, gpu_type=needs.gpu_type)) for spec in specs):
        article = "an" if needs.gpu_type[0].lower() in "aehl" else "a"
        known = f"no flavor is known to have {article} {needs.gpu_type}"
        return _unknown(f"needs GPUs of type {needs.gpu_type}, and {known}")
    offered = {name for spec in specs for name, _ in spec.size.generic}
    if name := next((name for name, _ in needs.size.generic if name not in offered), None):
        return _unknown(f"needs the generic resource {name}, which no flavor is known to have")
    unreserved = needs._replace(excluded_queues=frozenset())
    if needs.excluded_queues and spread_to_fit(unreserved, specs):
        reserved = " or ".join(sorted(needs.excluded_queues))
        return Why(
            JobReason.BLOCKED, f"could not end before a reservation of all nodes in {reserved}, as new workers are"
        )
    return None


def _too_large(needs: Needs, specs: Sequence[NodeSpec]) -> Why:
    which = f"flavor that is known to have the type {needs.gpu_type}" if needs.gpu_type else "flavor"
    most = Resources.largest(spec.size for spec in specs).amounts()
    for name, asked in needs.size.amounts().items():
        if asked > (largest := most.get(name, 0)):
            wanted, offered = in_words(name, asked), in_words(name, largest)
            if wanted == offered:
                wanted, offered = f"{asked} MiB", f"{largest} MiB"
            return Why(JobReason.TOO_LARGE, f"needs {wanted} on one node; the largest {which} offers {offered}")
    if needs.cores and spread_to_fit(needs._replace(cores=None), specs):
        arranged = " and ".join(_arrangement(needs.cores))
        return Why(JobReason.NO_FLAVOR, f"needs {needs.size} on one node with {arranged}, which no flavor offers")
    whole = ", and that memory again for all CPUs of the node" if needs.exclusive and needs.mem_scales else ""
    return Why(JobReason.TOO_LARGE, f"needs {needs.size} on one node{whole}; no flavor offers all of that")


def _arrangement(cores: CoreNeeds) -> Iterator[str]:
    asked = (
        (cores.sockets, "socket", "{}"),
        (cores.cores, "core", "{} in each socket"),
        (cores.threads, "thread", "{} of each core"),
        (cores.tasks_per_core, "task", "{} on each core"),
        (cores.tasks_per_socket, "task", "{} on each socket"),
        (cores.max_cpus, "CPU", "no more than its partition's {}"),
    )
    return (words.format(counted(number, noun)) for number, noun, words in asked if number)
