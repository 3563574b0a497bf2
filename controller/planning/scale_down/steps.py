"""The next safe step toward each worker's fate. Removal is: drain, read again, delete only if empty."""

from collections.abc import Iterator, Mapping

from controller.model.actions import (
    Action,
    AdmitNodes,
    Configure,
    Delete,
    DrainNodes,
    Evict,
    ForgetNodes,
    ResumeNodes,
)
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput
from controller.planning.scale_down.decisions import Disposition, WorkerDecision
from controller.state.lifecycle import ARRIVING
from controller.state.records import Override
from controller.state.roster import Member

FORGET_AGAIN_AFTER = 5 * MINUTE
_GOING = (Disposition.REMOVE, Disposition.EVICT)


def worker_steps(inputs: PlanInput, decisions: Mapping[str, WorkerDecision]) -> Iterator[Action]:
    members = [
        (member, decisions[member.name].disposition) for member in inputs.roster.members if member.name in decisions
    ]
    on_nodes = [(member, member.node, disposition) for member, disposition in members if member.node]

    serving = (node for _, node, disposition in on_nodes if disposition is Disposition.SERVE)
    if nodes := tuple(node.name for node in serving if node.drain is Drain.OURS and not node.reserved):
        yield ResumeNodes(nodes)
    if nodes := tuple(n.name for m, n, disposition in on_nodes if _awaits_admission(m, disposition)):
        yield AdmitNodes(nodes)
    if nodes := tuple(
        n.name for _, n, disposition in on_nodes if disposition in (Disposition.CLOSE, *_GOING) and not n.drain
    ):
        yield DrainNodes(nodes)
    yield from _evictions([member for member, disposition in members if disposition is Disposition.EVICT], inputs)
    yield from _clean_ups([member for member, _ in members], inputs)
    going = [
        m for m, disposition in members if disposition in _GOING and not _may_join_and_get_a_job(m, disposition, inputs)
    ]
    yield from _deletes(going, inputs)


def _awaits_admission(member: Member, disposition: Disposition) -> bool:
    node = member.node
    admitted = member.record.admitted and node is not None and node.admitted
    return (
        disposition in (Disposition.SERVE, Disposition.CLOSE)
        and member.healthy
        and not admitted
        and not member.record.fault
    )


def _evictions(members: list[Member], inputs: PlanInput) -> Iterator[Evict]:
    """Only from drained nodes, or a requeued job could start there again."""
    evicted = inputs.state.evicted
    drained = [member for member in members if member.node is None or member.node.drain]
    jobs = {job.id: job for member in drained for job in member.jobs if evicted.get(job.id) != job.started_at}
    if jobs:
        yield Evict(tuple(jobs.values()))


def _clean_ups(members: list[Member], inputs: PlanInput) -> Iterator[ForgetNodes]:
    """Only once the machine is gone: a scheduler's restart can bring a forgotten node back, and undrained."""
    names: dict[bool, list[str]] = {True: [], False: []}
    for member in members:
        record = member.record
        if member.busy or not (record.phase is Phase.GONE or _would_inherit_a_drain(member, inputs)):
            continue
        if member.node is None:
            names[True] += [record.node] if record.lost_a_job and record.forgotten_at is None else []
        elif (member.node.removable or member.node.drain not in (None, Drain.OURS)) and (
            record.forgotten_at is None or inputs.reached(record.forgotten_at + FORGET_AGAIN_AFTER)
        ):
            names[record.lost_a_job].append(member.node.name)

    names[False] += _names_to_free(inputs)
    for keep_names, nodes in names.items():
        if nodes:
            yield ForgetNodes(tuple(nodes), keep_names)


def _would_inherit_a_drain(member: Member, inputs: PlanInput) -> bool:
    # The listing can lag, so where workers join by themselves, a node that responds may be the new one's already.
    may_have_joined = member.responds and not inputs.snapshot.abilities.configures
    inherits_drain = member.record.inherited_node and member.node is not None and member.node.drain is not None
    return inherits_drain and member.state is WorkerState.BOOTING and not may_have_joined


def _names_to_free(inputs: PlanInput) -> Iterator[str]:
    """A kept name goes after its day, or before a new worker registers under it and inherits its size."""
    for name, until in inputs.state.kept_names.items():
        shown = any(node.name == name for node in inputs.cluster.nodes)
        heirs = (m for m in inputs.roster.members if m.record.phase in ARRIVING and m.worker)
        if not shown and (any(name in (m.name, m.record.node) for m in heirs) or inputs.reached(until)):
            yield name


def _may_join_and_get_a_job(member: Member, disposition: Disposition, inputs: PlanInput) -> bool:
    """A worker without a node cannot be drained, so we wait until it has one, or its time is up."""
    record, queues = member.record, inputs.cluster.queues
    if record.phase not in ARRIVING or record.fault or record.order is Override.FORCE_REMOVE:
        return False
    # A restart of the scheduler reopens its queues, so only a stop that ends jobs anyway relies on them.
    if disposition is Disposition.EVICT and queues and not any(queue.open for queue in queues):
        return False
    return (record.configured or not inputs.snapshot.abilities.configures) and not inputs.reached(record.boot_by)


def _deletes(members: list[Member], inputs: PlanInput) -> Iterator[Delete]:
    due = [
        member.record
        for member in members
        if member.record.phase is not Phase.GONE
        and _is_safe_to_delete(member, inputs)
        and inputs.reached(member.record.delete_again_at)
    ]
    if untried := tuple(record.name for record in due if not record.delete_failures):
        yield Delete(untried)
    elif due:
        # One worker that cannot be deleted must not keep the others.
        yield Delete((min(due, key=lambda record: record.delete_failures).name,))


def _is_safe_to_delete(member: Member, inputs: PlanInput) -> bool:
    record, node = member.record, member.node
    # A job that we ended stays on a dead node, as being cleaned up, for as long as the node is silent.
    evicted = inputs.state.evicted
    only_remains = record.dead and all(evicted.get(job.id) == job.started_at for job in member.jobs)
    if member.busy and not only_remains:
        return False
    if node is not None and not node.drain:
        return False
    for action in inputs.snapshot.under_way:
        if isinstance(action, ResumeNodes | AdmitNodes) and record.node in action.nodes:
            return False
        may_join = node is None or record.phase in ARRIVING
        if isinstance(action, Configure) and record.name in action.hosts and may_join:
            return False
    return True
