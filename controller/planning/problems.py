"""What is wrong, for the log and for `status`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from controller.lifecycle import LEAVING
from controller.model.actions import Action, Lane
from controller.model.phase import Phase
from controller.model.problems import Problem, Trouble
from controller.model.reasons import NodeReason
from controller.model.status import FleetStatus
from controller.planning.limits import budget_left, lacks_prices
from controller.planning.removal import Fate
from controller.planning.situation import STUCK_AFTER, Situation
from controller.remembering.faults import many_look_broken
from controller.roster import Member
from controller.units import MINUTE, counted

_IDLE_AT_A_COST = (NodeReason.ADMIN_DRAIN, NodeReason.DRAINED, NodeReason.SUSPECT)


def find_problems(
    situation: Situation, wanted: Iterable[Action], fates: Mapping[str, Fate], cost_per_hour: float | None
) -> Iterator[Problem]:
    snapshot = situation.snapshot
    yield from snapshot.problems
    yield from filter(None, (snapshot.scheduler_problem, snapshot.cloud.problem, snapshot.cloud.view.inventory_problem))
    yield from _with_actions(situation, {type(action).__name__ for action in (*wanted, *snapshot.under_way)})
    yield from _with_launching(situation)
    yield from _with_workers(situation, fates)
    if snapshot.fleet.status is FleetStatus.STOPPING:
        yield from _with_stopping(situation, cost_per_hour)


def _with_actions(situation: Situation, wanted: Collection[str]) -> Iterator[Problem]:
    """A failure is over once its action is no longer wanted. Only the scheduler shows at once whether it is."""
    memory = situation.memory
    for kind, backoff in (*memory.retries.items(), *memory.resting.items()):
        if not (problem := backoff.problem) or (problem.subject == Lane.SCHEDULER and kind not in wanted):
            continue
        if not situation.reached(backoff.until + 5 * MINUTE):
            yield problem


def _with_launching(situation: Situation) -> Iterator[Problem]:
    if situation.protected:
        failures = situation.memory.boot_failures
        detail = (
            f"Nothing is launched after {counted(len(failures), 'boot failure')} in a row. {' '.join(failures[-3:])}"
        )
        yield Problem(Trouble.PROTECTED, "fleet", detail.strip(), "Mend the cause, then run `fleetkeeper start`.")
    if lacks_prices(situation):
        detail = "The policy limits cost, but the provider gives no prices, so nothing is launched."
        yield Problem(Trouble.MISCONFIGURED, "prices", detail, "Set them under `policy.flavors`, or remove the limit.")
    if (left := budget_left(situation)) is not None:
        situation.wake_at(situation.now + MINUTE)
        if left == 0:
            detail = "The budget is spent, so nothing is launched. Running jobs go on."
            yield Problem(Trouble.BUDGET_SPENT, "fleet", detail, "Raise it, or wait for the next day or month.")
    spare_flavor = situation.policy.spare_flavor
    if spare_flavor and situation.offers and spare_flavor not in situation.offers:
        detail = f"The provider does not list {spare_flavor!r}, which is `policy.spare_flavor`."
        yield Problem(Trouble.NO_CAPACITY, spare_flavor, detail, "Compare it with `fleetkeeper flavors`.")


def _with_workers(situation: Situation, fates: Mapping[str, Fate]) -> Iterator[Problem]:
    if many_look_broken(situation.roster.members):
        detail = "At least half of the workers look broken at once, so one is replaced a minute."
        yield Problem(Trouble.MANY_BROKEN, "fleet", detail, "Check the network, the scheduler and the cloud.")
    for name, times in Counter(worker.name for worker in situation.snapshot.cloud.view.workers).items():
        if times > 1:
            detail = f"The cloud lists {name} {times} times."
            yield Problem(Trouble.DUPLICATE_WORKER, name, detail, "Delete the spare machine by its id in the cloud.")
    for member in situation.roster.members:
        fate, offer = fates[member.name], situation.offers.get(member.record.flavor)
        if fate.reason in _IDLE_AT_A_COST and not member.busy and _is_settled(member, situation):
            cost = f" at {offer.price:g} an hour" if offer and offer.price else ""
            detail = f"{member.name} runs nothing{cost}. {fate.detail}"
            yield Problem(
                Trouble.IDLE_COST, member.name, detail, f"`fleetkeeper workers remove {member.name}` ends that."
            )
        elif member.record.phase is Phase.DELETING and not situation.stopping and _is_stuck(member, situation):
            detail = f"The cloud still has {member.name}, half an hour after the delete."
            yield Problem(Trouble.IDLE_COST, member.name, detail, "Delete it there by hand.")


def _is_settled(member: Member, situation: Situation) -> bool:
    """One that has only just begun to look broken will recover, or be replaced."""
    odd_since = member.record.odd_since
    return odd_since is None or situation.reached(odd_since + situation.policy.unresponsive_timeout)


def _is_stuck(member: Member, situation: Situation) -> bool:
    return situation.reached(member.record.since + STUCK_AFTER)


def _with_stopping(situation: Situation, cost_per_hour: float | None) -> Iterator[Problem]:
    members = situation.roster.members
    running = {job.id: job for member in members for job in member.jobs}
    if running:
        cost = "" if cost_per_hour is None else f", at {cost_per_hour:g} an hour"
        ids = ", ".join(list(running)[:20]) + (" and more" if len(running) > 20 else "")
        detail = f"The stop waits for {counted(len(running), 'job')} ({ids}){cost}."
        yield Problem(Trouble.STOP_WAITING, "fleet", detail, "`fleetkeeper stop --now` requeues or cancels them.")
        owners = {job.user for job in running.values()}
        if drivers := sorted({job.user for job in situation.cluster.jobs if not job.nodes} & owners - {""}):
            detail = f"Jobs of {', '.join(drivers)} both run and wait. A workflow's driver would wait for ever."
            yield Problem(
                Trouble.STOP_STUCK, "workflow", detail, "If there is one, cancel it, or run `fleetkeeper start`."
            )
    leaving = (m for m in members if m.record.phase in LEAVING and (m.node or m.record.phase is Phase.DELETING))
    if stuck := [member.name for member in leaving if _is_stuck(member, situation)]:
        detail = f"The cloud or the scheduler still has {', '.join(stuck)}, half an hour after the delete."
        yield Problem(Trouble.STOP_STUCK, "fleet", detail, "Remove them there by hand.")
