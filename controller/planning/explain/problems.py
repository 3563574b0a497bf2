"""What is wrong, for the log and for `status`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from controller.model.actions import Action, Lane
from controller.model.phase import Phase
from controller.model.problems import Problem, Trouble
from controller.model.reasons import NodeReason
from controller.model.status import FleetStatus
from controller.model.units import MINUTE, counted
from controller.planning.inputs import STUCK_AFTER, PlanInput
from controller.planning.scale_down.decisions import WorkerDecision
from controller.planning.scale_up.limits import budget_left, lacks_prices
from controller.state.health import many_look_broken
from controller.state.lifecycle import LEAVING
from controller.state.roster import Member

_IDLE_AT_A_COST = (NodeReason.ADMIN_DRAIN, NodeReason.DRAINED, NodeReason.SUSPECT)


def find_problems(
    inputs: PlanInput, wanted: Iterable[Action], decisions: Mapping[str, WorkerDecision], cost_per_hour: float | None
) -> Iterator[Problem]:
    snapshot = inputs.snapshot
    yield from snapshot.problems
    yield from filter(None, (snapshot.scheduler_problem, snapshot.cloud.problem, snapshot.cloud.view.inventory_problem))
    yield from _with_actions(inputs, {type(action).__name__ for action in (*wanted, *snapshot.under_way)})
    yield from _with_launching(inputs)
    yield from _with_workers(inputs, decisions)
    if snapshot.fleet.status is FleetStatus.STOPPING:
        yield from _with_stopping(inputs, cost_per_hour)


def _with_actions(inputs: PlanInput, wanted: Collection[str]) -> Iterator[Problem]:
    """A failure is over once its action is no longer wanted. Only the scheduler shows at once whether it is."""
    state = inputs.state
    for kind, backoff in (*state.retries.items(), *state.resting.items()):
        if not (problem := backoff.problem) or (problem.subject == Lane.SCHEDULER and kind not in wanted):
            continue
        if not inputs.reached(backoff.until + 5 * MINUTE):
            yield problem


def _with_launching(inputs: PlanInput) -> Iterator[Problem]:
    if inputs.protected:
        failures = inputs.state.boot_failures
        detail = (
            f"Nothing is launched after {counted(len(failures), 'boot failure')} in a row. {' '.join(failures[-3:])}"
        )
        yield Problem(Trouble.PROTECTED, "fleet", detail.strip(), "Mend the cause, then run `fleetkeeper start`.")
    if lacks_prices(inputs):
        detail = "The policy limits cost, but the provider gives no prices, so nothing is launched."
        yield Problem(Trouble.MISCONFIGURED, "prices", detail, "Set them under `policy.flavors`, or remove the limit.")
    if (left := budget_left(inputs)) is not None:
        inputs.wake_at(inputs.now + MINUTE)
        if left == 0:
            detail = "The budget is spent, so nothing is launched. Running jobs go on."
            yield Problem(Trouble.BUDGET_SPENT, "fleet", detail, "Raise it, or wait for the next day or month.")
    spare_flavor = inputs.policy.spare_flavor
    if spare_flavor and inputs.offerings and spare_flavor not in inputs.offerings:
        detail = f"The provider does not list {spare_flavor!r}, which is `policy.spare_flavor`."
        yield Problem(Trouble.NO_CAPACITY, spare_flavor, detail, "Compare it with `fleetkeeper flavors`.")


def _with_workers(inputs: PlanInput, decisions: Mapping[str, WorkerDecision]) -> Iterator[Problem]:
    if many_look_broken(inputs.roster.members):
        detail = "At least half of the workers look broken at once, so one is replaced a minute."
        yield Problem(Trouble.MANY_BROKEN, "fleet", detail, "Check the network, the scheduler and the cloud.")
    for name, times in Counter(worker.name for worker in inputs.snapshot.cloud.view.workers).items():
        if times > 1:
            detail = f"The cloud lists {name} {times} times."
            yield Problem(Trouble.DUPLICATE_WORKER, name, detail, "Delete the spare machine by its id in the cloud.")
    for member in inputs.roster.members:
        decision, offering = decisions[member.name], inputs.offerings.get(member.record.flavor)
        if decision.reason in _IDLE_AT_A_COST and not member.busy and _is_settled(member, inputs):
            cost = f" at {offering.price:g} an hour" if offering and offering.price else ""
            detail = f"{member.name} runs nothing{cost}. {decision.detail}"
            yield Problem(
                Trouble.IDLE_COST, member.name, detail, f"`fleetkeeper workers remove {member.name}` ends that."
            )
        elif member.record.phase is Phase.DELETING and not inputs.stopping and _is_stuck(member, inputs):
            detail = f"The cloud still has {member.name}, half an hour after the delete."
            yield Problem(Trouble.IDLE_COST, member.name, detail, "Delete it there by hand.")


def _is_settled(member: Member, inputs: PlanInput) -> bool:
    """One that has only just begun to look broken will recover, or be replaced."""
    odd_since = member.record.odd_since
    return odd_since is None or inputs.reached(odd_since + inputs.policy.unresponsive_timeout)


def _is_stuck(member: Member, inputs: PlanInput) -> bool:
    return inputs.reached(member.record.since + STUCK_AFTER)


def _with_stopping(inputs: PlanInput, cost_per_hour: float | None) -> Iterator[Problem]:
    members = inputs.roster.members
    running = {job.id: job for member in members for job in member.jobs}
    if running:
        cost = "" if cost_per_hour is None else f", at {cost_per_hour:g} an hour"
        ids = ", ".join(list(running)[:20]) + (" and more" if len(running) > 20 else "")
        detail = f"The stop waits for {counted(len(running), 'job')} ({ids}){cost}."
        yield Problem(Trouble.STOP_WAITING, "fleet", detail, "`fleetkeeper stop --now` requeues or cancels them.")
        owners = {job.user for job in running.values()}
        if drivers := sorted({job.user for job in inputs.cluster.jobs if not job.nodes} & owners - {""}):
            detail = f"Jobs of {', '.join(drivers)} both run and wait. A workflow's driver would wait for ever."
            yield Problem(
                Trouble.STOP_STUCK, "workflow", detail, "If there is one, cancel it, or run `fleetkeeper start`."
            )
    leaving = (m for m in members if m.record.phase in LEAVING and (m.node or m.record.phase is Phase.DELETING))
    if stuck := [member.name for member in leaving if _is_stuck(member, inputs)]:
        detail = f"The cloud or the scheduler still has {', '.join(stuck)}, half an hour after the delete."
        yield Problem(Trouble.STOP_STUCK, "fleet", detail, "Remove them there by hand.")
