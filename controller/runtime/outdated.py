"""Holds back the deletes and evictions of a plan whose reasons have changed while it was being made."""

from collections.abc import Collection, Iterator, Sequence

from controller.model.actions import Action, Delete, Evict
from controller.model.snapshot import Snapshot
from controller.state.records import State
from controller.state.roster import Member, build_roster


def still_safe(
    actions: Sequence[Action], planned_on: Snapshot, latest: Snapshot, state: State, ignore: Collection[str]
) -> Iterator[Action]:
    """Yields the actions, without the workers and jobs of which the latest views no longer show the same.

    Only the workers concerned are compared. On a busy cluster, a slow pass would otherwise never delete any.
    """
    changed: list[Member] = []
    if any(isinstance(action, Delete | Evict) for action in actions):
        before, after = (build_roster(snapshot, state, ignore).members for snapshot in (planned_on, latest))
        now = {member.name: _facts(member) for member in after if latest.is_fresh(member.record.pool)}
        changed = [member for member in before if now.get(member.name) != _facts(member)]
    workers, jobs = {member.name for member in changed}, {job.id for member in changed for job in member.jobs}
    for action in actions:
        if not isinstance(action, Delete | Evict):
            yield action
        elif unchanged := set(action.subjects) - (workers if isinstance(action, Delete) else jobs):
            yield action.only(unchanged)


def _facts(member: Member) -> object:
    node, runs = member.node, {(job.id, job.started_at) for job in member.jobs}
    return member.worker, runs, node and (node.name, node.state, node.drain, node.busy, node.reserved, node.reservation)
