"""When the playbook runs, and for whom. A run takes minutes and restarts the scheduler, so runs are few."""

from controller.lifecycle import LEAVING
from controller.model.actions import Configure
from controller.model.cloud import WorkerState
from controller.model.cluster import NodeState
from controller.model.phase import Phase
from controller.planning.situation import Situation
from controller.roster import Member
from controller.units import MINUTE

CLEAN_UP_AFTER = 30 * MINUTE


def playbook_run(situation: Situation) -> Configure | None:
    snapshot, playbook = situation.snapshot, situation.memory.playbook
    if not snapshot.abilities.configures or situation.memory.paused or not snapshot.cloud.fresh:
        return None
    if snapshot.playbook_runs:
        return None
    members, revision = situation.roster.members, snapshot.cloud.view.revision
    if not snapshot.cluster.fresh:
        # The unfinished run may be why the scheduler is down. Not knowing who is busy, we leave nobody out.
        present = (member for member in members if member.record.phase is not Phase.GONE)
        known = {member.name for member in present if member.record.joined or member.state is WorkerState.ACTIVE}
        known |= {worker.name for worker in situation.roster.ignored}
        return Configure(playbook.hosts | known, revision) if playbook.unfinished and snapshot.cluster.problem else None

    asked = any(progress.awaits_run for progress in situation.memory.requests.values())
    own_accord = not snapshot.on_request_only and (
        playbook.unfinished or revision != playbook.revision or _clean_up_is_due(situation)
    )
    if not (asked or own_accord or any(_awaits_run(member, situation) for member in members)):
        return None
    hosts = {member.name for member in members if _belongs(member, situation)}
    hosts |= {worker.name for worker in situation.roster.ignored} | set(situation.policy.ignore_workers)
    hosts |= {node.name for node in situation.roster.others if node.state is NodeState.UP or node.busy}
    return Configure(frozenset(hosts | _unplaced_names(situation)), revision)


def _belongs(member: Member, situation: Situation) -> bool:
    """Leaving a node out of a run removes it from the scheduler, jobs or not."""
    record, node = member.record, member.node
    if member.busy or (node is not None and not node.drain and (record.phase is not Phase.GONE or member.responds)):
        return True
    # It may be deleted in this very pass, and must not join while that is under way.
    if record.phase in LEAVING or record.fault or record.ordered_away:
        return False
    return record.joined or (member.state is WorkerState.ACTIVE and not situation.stopping)


def _unplaced_names(situation: Situation) -> set[str]:
    """Nodes that jobs run on, whether or not the scheduler shows them."""
    tied = {member.record.node for member in situation.roster.members}
    return situation.roster.jobs_on.keys() - tied


def _awaits_run(member: Member, situation: Situation) -> bool:
    record = member.record
    if situation.snapshot.on_request_only and record.request not in situation.memory.requests:
        return False
    booted = record.phase is Phase.CONFIGURING and member.state is WorkerState.ACTIVE
    return booted and not (record.configured or record.fault or record.ordered_away or situation.stopping)


def _clean_up_is_due(situation: Situation) -> bool:
    members = situation.roster.members
    if not any(
        member.record.phase is Phase.GONE and member.record.in_playbook and not _belongs(member, situation)
        for member in members
    ):
        return False
    if situation.stopping:
        return all(member.record.phase is Phase.GONE for member in members)
    empty_since = situation.memory.queue_empty_since
    return empty_since is not None and situation.reached(empty_since + CLEAN_UP_AFTER)
