"""Finds what is wrong with the fleet, for the log and for `status`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from controller.model.actions import Action, Lane
from controller.model.phase import Phase
from controller.model.pools import in_pool
from controller.model.problems import Problem, Trouble
from controller.model.reasons import NodeReason
from controller.model.status import FleetStatus
from controller.model.units import MINUTE, counted
from controller.planning.inputs import STUCK_AFTER, PlanInput
from controller.planning.scale_down.decisions import WorkerDecision
from controller.planning.scale_up.limits import budget_left, lacks_prices
from controller.state.health import many_look_broken
from controller.state.lifecycle import LEAVING
from controller.state.offerings import price_paid
from controller.state.roster import Member

_IDLE_AT_A_COST = (NodeReason.ADMIN_DRAIN, NodeReason.DRAINED, NodeReason.SUSPECT)


def find_problems(
    inputs: PlanInput, wanted: Iterable[Action], decisions: Mapping[str, WorkerDecision], cost_per_hour: float | None
) -> Iterator[Problem]:
    snapshot = inputs.snapshot
    yield from snapshot.problems
    yield from filter(None, [snapshot.scheduler_problem])
    for name, cloud in snapshot.clouds.items():
        yield from (in_pool(problem, name) for problem in (cloud.problem, cloud.view.inventory_problem) if problem)
    yield from _with_actions(inputs, {action.kind for action in (*wanted, *snapshot.under_way)})
    yield from _with_launching(inputs)
    yield from _with_workers(inputs, decisions)
    if snapshot.fleet.status is FleetStatus.STOPPING:
        yield from _with_stopping(inputs, cost_per_hour)


def _with_actions(inputs: PlanInput, wanted: Collection[str]) -> Iterator[Problem]:
    """Yields recent failures. That of a scheduler action is reported only while the plan still wants its kind."""
    flavor_backoffs = (each for pool in inputs.pools.values() for each in pool.state.flavor_backoff.items())
    for key, backoff in (*inputs.state.retries.items(), *flavor_backoffs):
        if not (problem := backoff.problem) or (problem.subject == Lane.SCHEDULER and key not in wanted):
            continue
        if not inputs.reached(backoff.until + 5 * MINUTE):
            yield problem


def _with_launching(inputs: PlanInput) -> Iterator[Problem]:
    for pool in (pool for pool in inputs.pools.values() if pool.protected):
        errors, remedy = pool.state.boot_failures, "Mend the cause, then run `fleetkeeper start`."
        detail = f"Nothing is launched after {counted(len(errors), 'boot failure')} in a row. {' '.join(errors[-3:])}"
        yield in_pool(Problem(Trouble.PROTECTED, "fleet", detail.strip(), remedy), pool.name)
    if lacks_prices(inputs):
        detail = "The policy limits cost, but the provider gives no prices, so nothing is launched."
        yield Problem(Trouble.MISCONFIGURED, "prices", detail, "Set them under `policy.flavors`, or remove the limit.")
    if (left := budget_left(inputs)) is not None:
        inputs.wake_at(inputs.now + MINUTE)
        if left == 0:
            detail = "The budget is spent, so nothing is launched. Running jobs go on."
            yield Problem(Trouble.BUDGET_SPENT, "fleet", detail, "Raise it, or wait for the next day or month.")
    spare_flavor = inputs.policy.spare_flavor
    if spare_flavor and inputs.offerings and not inputs.offerings_named(spare_flavor):
        detail = f"The provider does not list {spare_flavor!r}, which is `policy.spare_flavor`."
        yield Problem(Trouble.NO_CAPACITY, spare_flavor, detail, "Compare it with `fleetkeeper flavors`.")


def _with_workers(inputs: PlanInput, decisions: Mapping[str, WorkerDecision]) -> Iterator[Problem]:
    if any(many_look_broken(inputs.roster.members_of(pool)) for pool in inputs.pools):
        detail = "At least half of the workers look broken at once, so one is replaced a minute."
        yield Problem(Trouble.MANY_BROKEN, "fleet", detail, "Check the network, the scheduler and the cloud.")
    listed = Counter(worker.name for cloud in inputs.snapshot.clouds.values() for worker in cloud.view.workers)
    for name, times in listed.items():
        if times > 1:
            detail = f"The cloud lists {name} {times} times."
            yield Problem(Trouble.DUPLICATE_WORKER, name, detail, "Delete the spare machine by its id in the cloud.")
    for member in inputs.roster.members:
        decision = decisions[member.name]
        if decision.reason in _IDLE_AT_A_COST and not member.busy and _will_stay_so(member, inputs):
            price = price_paid(member.record, inputs.state, inputs.policy)
            detail = f"{member.name} runs nothing{f' at {price:g} an hour' if price else ''}. {decision.detail}"
            remedy = f"`fleetkeeper workers remove {member.name}` ends that."
            yield Problem(Trouble.IDLE_COST, member.name, detail, remedy)
        elif member.record.phase is Phase.DELETING and not inputs.stopping and _is_stuck(member, inputs):
            detail = f"The cloud still has {member.name}, half an hour after the delete."
            yield Problem(Trouble.IDLE_COST, member.name, detail, "Delete it there by hand.")


def _will_stay_so(member: Member, inputs: PlanInput) -> bool:
    """False for a worker that has only just begun to look broken, since it will soon recover or be replaced."""
    since = member.record.health.unhealthy_since
    return since is None or inputs.reached(since + inputs.policy.unresponsive_timeout)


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
            remedy = "If there is one, cancel it, or run `fleetkeeper start`."
            yield Problem(Trouble.STOP_STUCK, "workflow", detail, remedy)
    leaving = (m for m in members if m.record.phase in LEAVING and (m.node or m.record.phase is Phase.DELETING))
    if stuck := [member.name for member in leaving if _is_stuck(member, inputs)]:
        detail = f"The cloud or the scheduler still has {', '.join(stuck)}, half an hour after the delete."
        yield Problem(Trouble.STOP_STUCK, "fleet", detail, "Remove them there by hand.")
