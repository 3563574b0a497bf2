"""The next safe step toward each worker's disposition. Removal is: drain, read again, and delete only if empty."""

from collections.abc import Iterator, Mapping

from controller.model.actions import Action, AdmitNodes, Configure, Delete, DrainNodes, Evict, ForgetNodes, ResumeNodes
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput
from controller.planning.scale_down.decisions import Disposition, WorkerDecision
from controller.state.lifecycle import ARRIVING
from controller.state.roster import Member
from controller.state.worker_record import Condition, JoinStage, Override

FORGET_AGAIN_AFTER = 5 * MINUTE
# How long even an immediate stop waits for a booted worker to join, so that its node can be drained first.
JOINS_WITHIN = 30


def worker_steps(inputs: PlanInput, decisions: Mapping[str, WorkerDecision]) -> Iterator[Action]:
    """Yields the steps for the workers in `decisions`, apart from those of a pool that may not act."""
    members = [m for m in inputs.roster.members if m.name in decisions and inputs.pool_of(m).may_act]

    def those_to(*dispositions: Disposition) -> list[Member]:
        return [member for member in members if decisions[member.name].disposition in dispositions]

    serving = (member.node for member in those_to(Disposition.SERVE) if member.node)
    to_resume = tuple(node.name for node in serving if node.drain is Drain.OURS and not node.takes_no_job)
    closing = those_to(Disposition.CLOSE, Disposition.REMOVE, Disposition.EVICT)
    to_drain = tuple(member.node.name for member in closing if member.node and not member.node.drain)
    # With one pool's nodes still open, the scheduler could start a job across pools on those that are resumed.
    drains_first = len(inputs.pools) > 1
    if to_drain and drains_first:
        yield DrainNodes(to_drain)
    if to_resume:
        yield ResumeNodes(to_resume)
    staying = those_to(Disposition.SERVE, Disposition.CLOSE)
    if nodes := tuple(member.node.name for member in staying if member.node and _awaits_admission(member)):
        yield AdmitNodes(nodes)
    if to_drain and not drains_first:
        yield DrainNodes(to_drain)
    yield from _evictions(those_to(Disposition.EVICT), inputs)
    yield from _clean_ups(members, inputs)
    going = those_to(Disposition.REMOVE, Disposition.EVICT)
    going = [member for member in going if not _may_join_and_get_a_job(member, decisions[member.name], inputs)]
    for pool in inputs.pools:
        yield from _deletes([member for member in going if member.record.pool == pool], pool, inputs)


def _awaits_admission(member: Member) -> bool:
    record, node = member.record, member.node
    admitted = record.joining.stage is JoinStage.ADMITTED and node is not None and node.admitted
    return record.joined and member.healthy and not admitted and not record.health.fault


def _evictions(members: list[Member], inputs: PlanInput) -> Iterator[Evict]:
    """Ends the members' jobs, but only on drained nodes, or a requeued job could start there again."""
    evicted = inputs.state.evicted
    drained = [member for member in members if member.node is None or member.node.drain]
    jobs = {job.id: job for member in drained for job in member.jobs if evicted.get(job.id) != job.started_at}
    if jobs:
        yield Evict(tuple(jobs.values()))


def _clean_ups(members: list[Member], inputs: PlanInput) -> Iterator[ForgetNodes]:
    """Removes nodes, but only once the machine is gone: a restart can bring a forgotten node back, and undrained."""
    # A node that failed under a job keeps its name valid, because that job may still mention it.
    names: dict[bool, list[str]] = {True: [], False: []}
    for member in members:
        record, node, forgotten_at = member.record, member.node, member.record.removal.forgotten_at
        is_gone = record.removal.surely_gone or (record.phase is Phase.GONE and not member.responds)
        # If the machine lingers after all, a run that names it would give it a new node, without our drain.
        is_gone = is_gone and not (member.responds and _is_in_a_run(member, inputs))
        if member.busy or not (is_gone or _would_pass_on_a_drain(member, inputs)):
            continue
        if node is None:
            names[True] += [record.node] if record.health.lost_a_job and forgotten_at is None else []
        elif (node.removable or node.drain not in (None, Drain.OURS)) and (
            forgotten_at is None or inputs.deadlines.passed_or_add(forgotten_at + FORGET_AGAIN_AFTER)
        ):
            names[record.health.lost_a_job].append(node.name)

    names[False] += _names_to_free(inputs)
    for keep_names, nodes in names.items():
        if nodes:
            yield ForgetNodes(tuple(nodes), keep_names)


def _is_in_a_run(member: Member, inputs: PlanInput) -> bool:
    return any(isinstance(action, Configure) and member.name in action.hosts for action in inputs.snapshot.under_way)


def _would_pass_on_a_drain(member: Member, inputs: PlanInput) -> bool:
    """Whether the node's drain is that of a deleted worker, and would keep a new one of its name from serving."""
    record, node = member.record, member.node
    if node is None or node.drain is None:
        return False
    if record.phase is Phase.DELETING:
        # The name may be reused before any listing shows it as free. Such a node stays, and its drain becomes ours.
        return not node.removable and node.drain is not Drain.OURS
    # The listing can lag, so a node that responds may be the new worker's already.
    pool = inputs.pool_of(member)
    # A run that was interrupted may have got as far as one that is under way.
    in_a_run = pool.state.playbook.unfinished and member.name in pool.state.playbook.hosts
    may_have_joined = member.responds and (in_a_run or not pool.spec.configures)
    is_alive = member.cloud_state in (WorkerState.BOOTING, WorkerState.ACTIVE)
    return record.joining.inherited_node and is_alive and not may_have_joined


def _names_to_free(inputs: PlanInput) -> Iterator[str]:
    """Yields each kept name whose day is up, or under which a new worker would register and inherit its size."""
    if not inputs.state.kept_names:
        return
    shown = {node.name for node in inputs.cluster.nodes}
    heirs = (m for m in inputs.roster.members if m.record.phase in ARRIVING and m.worker)
    inherited = {name for member in heirs for name in (member.name, member.record.node)}
    for name, until in inputs.state.kept_names.items():
        if name not in shown and (name in inherited or inputs.deadlines.passed_or_add(until)):
            yield name


def _may_join_and_get_a_job(member: Member, decision: WorkerDecision, inputs: PlanInput) -> bool:
    """Whether a delete must wait: a worker that is about to join has no node to drain yet, and could get a job."""
    record, queues = member.record, inputs.cluster.queues
    if record.phase not in ARRIVING or record.health.fault or record.removal.override is Override.FORCE_REMOVE:
        return False
    # A restart of the scheduler reopens its queues, so only a stop that ends jobs anyway relies on them.
    deadline: float = record.joining.deadline
    if decision.disposition is Disposition.EVICT and queues and not any(queue.open for queue in queues):
        deadline = min(deadline, record.since + JOINS_WITHIN) if record.phase is Phase.CONFIGURING else 0
    can_join = record.joining.stage is JoinStage.CONFIGURED or not inputs.pool_of(member).spec.configures
    return can_join and not inputs.deadlines.passed_or_add(deadline)


def _deletes(members: list[Member], pool: str, inputs: PlanInput) -> Iterator[Delete]:
    under_way = inputs.snapshot.under_way
    opening = {node for action in under_way if isinstance(action, ResumeNodes | AdmitNodes) for node in action.nodes}
    safe = (m.record for m in members if m.record.phase is not Phase.GONE and _is_safe_to_delete(m, opening, inputs))
    if due := tuple(
        record.name for record in safe if inputs.deadlines.passed_or_add(record.removal.delete_again_at or 0)
    ):
        yield Delete(due, pool=pool)


def _is_safe_to_delete(member: Member, opening: set[str], inputs: PlanInput) -> bool:
    """`opening` holds the nodes that an action under way is about to open to jobs."""
    record, node = member.record, member.node
    # A job that we ended stays on a dead node, as being cleaned up, for as long as the node is silent.
    evicted = inputs.state.evicted
    all_ended = all(evicted.get(job.id) == job.started_at for job in member.jobs)
    if member.busy and not (all_ended and record.health.condition is Condition.DEAD):
        return False
    if node is not None and not node.drain:
        return False
    if record.node in opening:
        return False
    may_join = node is None or record.phase in ARRIVING
    return not (may_join and _is_in_a_run(member, inputs))
