"""When the playbook runs, and for whom. A run takes minutes and restarts the scheduler, so runs are few."""

from controller.model.actions import Configure
from controller.model.cloud import WorkerState
from controller.model.cluster import NodeState
from controller.model.phase import Phase
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput
from controller.state.lifecycle import LEAVING
from controller.state.roster import Member

CLEAN_UP_AFTER = 30 * MINUTE


def playbook_run(inputs: PlanInput) -> Configure | None:
    snapshot, playbook = inputs.snapshot, inputs.state.playbook
    if not snapshot.abilities.configures or inputs.state.paused or not snapshot.cloud.fresh:
        return None
    if snapshot.playbook_runs:
        return None
    members, revision = inputs.roster.members, snapshot.cloud.view.revision
    if not snapshot.cluster.fresh:
        # The unfinished run may be why the scheduler is down. Not knowing who is busy, we leave nobody out.
        present = (member for member in members if member.record.phase is not Phase.GONE)
        known = {member.name for member in present if member.record.joined or member.state is WorkerState.ACTIVE}
        known |= {worker.name for worker in inputs.roster.ignored}
        return Configure(playbook.hosts | known, revision) if playbook.unfinished and snapshot.cluster.problem else None

    asked = any(progress.awaits_run for progress in inputs.state.requests.values())
    own_accord = not snapshot.on_request_only and (
        playbook.unfinished or revision != playbook.revision or _clean_up_is_due(inputs)
    )
    if not (asked or own_accord or any(_awaits_run(member, inputs) for member in members)):
        return None
    hosts = {member.name for member in members if _belongs(member, inputs)}
    hosts |= {worker.name for worker in inputs.roster.ignored} | set(inputs.policy.ignore_workers)
    hosts |= {node.name for node in inputs.roster.others if node.state is NodeState.UP or node.busy}
    return Configure(frozenset(hosts | _unplaced_names(inputs)), revision)


def _belongs(member: Member, inputs: PlanInput) -> bool:
    """Leaving a node out of a run removes it from the scheduler, jobs or not."""
    record, node = member.record, member.node
    if member.busy or (node is not None and not node.drain and (record.phase is not Phase.GONE or member.responds)):
        return True
    # It may be deleted in this very pass, and must not join while that is under way.
    if record.phase in LEAVING or record.fault or record.ordered_away:
        return False
    return record.joined or (member.state is WorkerState.ACTIVE and not inputs.stopping)


def _unplaced_names(inputs: PlanInput) -> set[str]:
    """Nodes that jobs run on, whether or not the scheduler shows them."""
    tied = {member.record.node for member in inputs.roster.members}
    return inputs.roster.jobs_on.keys() - tied


def _awaits_run(member: Member, inputs: PlanInput) -> bool:
    record = member.record
    if inputs.snapshot.on_request_only and record.request not in inputs.state.requests:
        return False
    booted = record.phase is Phase.CONFIGURING and member.state is WorkerState.ACTIVE
    return booted and not (record.configured or record.fault or record.ordered_away or inputs.stopping)


def _clean_up_is_due(inputs: PlanInput) -> bool:
    members = inputs.roster.members
    if not any(
        member.record.phase is Phase.GONE and member.record.in_playbook and not _belongs(member, inputs)
        for member in members
    ):
        return False
    if inputs.stopping:
        return all(member.record.phase is Phase.GONE for member in members)
    empty_since = inputs.state.queue_empty_since
    return empty_since is not None and inputs.reached(empty_since + CLEAN_UP_AFTER)
