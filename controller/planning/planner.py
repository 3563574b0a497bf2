"""Makes the plan, stage by stage. It never awaits or reads a clock, and the modes only set its policy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from controller.model.actions import Action, Dispatch, Lane, Launch
from controller.model.guard import UNGUARDED, Guard
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, Plan
from controller.model.reasons import JobReason
from controller.model.requests import Answer
from controller.model.snapshot import Snapshot
from controller.planning.explain.alerts import Concern, escalate
from controller.planning.explain.jobs import job_verdicts
from controller.planning.explain.nodes import node_verdicts
from controller.planning.explain.problems import find_concerns
from controller.planning.fleet_status import following_status, queue_steps, warm_pool_steps
from controller.planning.inputs import PlanInput
from controller.planning.job_comments import comment_steps
from controller.planning.job_holds import hold_steps
from controller.planning.node_weights import weight_steps
from controller.planning.playbook import playbook_runs
from controller.planning.polling import is_steady
from controller.planning.requests import launches_and_answers, only_requested
from controller.planning.scale_down.decisions import WorkerDecision, decide_workers
from controller.planning.scale_down.steps import worker_steps
from controller.planning.scale_up.limits import Headroom, budget_left, launches_left
from controller.planning.scale_up.reserve import wanted_reserve
from controller.planning.scale_up.scaling import Scaling, scale_up
from controller.policy import Rules
from controller.state.lifecycle import ARRIVING, LEAVING
from controller.state.listing import SECOND_LISTING_AFTER
from controller.state.records import State
from controller.state.retries import REPEAT_AFTER, due_part
from controller.state.worker_record import Condition

# How often to make a pass while a broken worker, or a launch of unknown outcome, is yet to be confirmed as lost.
CONFIRM_EVERY = 10


def plan(
    snapshot: Snapshot, state: State, rules: Rules, now: float, guard: Guard = UNGUARDED, *, requests_only: bool = False
) -> Plan:
    """With `requests_only`, the plan serves the operators' requests and leaves the rest of the fleet as it is."""
    inputs = PlanInput.of(snapshot, state, rules, now)
    headroom, reserve = Headroom(inputs), wanted_reserve(inputs)

    requested = guard.run("requests", lambda: list(launches_and_answers(inputs, headroom)), [])
    scaling = guard.run("scale-up", lambda: scale_up(inputs, headroom, reserve), Scaling((), crashed=True))
    decisions = guard.run("scale-down", lambda: decide_workers(inputs, scaling, reserve), {})
    jobs = guard.run("explaining jobs", lambda: job_verdicts(inputs, scaling), ())
    rows = guard.run("explaining nodes", lambda: node_verdicts(inputs, scaling, decisions), ())

    deadline_without_actions = inputs.deadlines.earliest
    actions: list[Action] = [step for step in requested if isinstance(step, Launch)]
    for stage, steps in _steps(inputs, scaling, decisions, jobs):
        actions += guard.run(stage, partial(list, steps), [])
    next_status = following_status(inputs)
    if requests_only:
        # What is filtered out needs no wake-up either.
        inputs.deadlines.earliest = deadline_without_actions
        actions, next_status = only_requested(inputs, actions, decisions), None

    prices = [row.price for row in rows if row.phase]
    cost_per_hour = None if None in prices or guard.crashes else sum(filter(None, prices))
    concerns = guard.run("problems", lambda: list(find_concerns(inputs, actions, jobs, decisions, cost_per_hour)), [])
    escalation = escalate([*concerns, *map(Concern, guard.problems)], inputs)
    _wake_for_timers(inputs)
    return Plan(
        snapshot.fleet.status,
        actions=tuple(filter(None, (_due_part(action, inputs) for action in actions))),
        jobs=jobs,
        nodes=rows,
        unstarted=scaling.unstarted,
        overlooked=scaling.overlooked,
        problems=escalation.problems,
        timed_problems=escalation.timed,
        # A command that serves its own request notifies nobody, so it neither opens nor ends an alert.
        alerts=state.alerts if requests_only else escalation.alerts,
        answers=tuple(step for step in requested if isinstance(step, Answer)),
        cost_per_hour=cost_per_hour,
        budget_left=budget_left(inputs),
        budgets=inputs.budgets,
        next_status=next_status,
        next_deadline=inputs.deadlines.earliest,
        steady=not (actions or guard.crashes) and is_steady(inputs, jobs, scaling, decisions, reserve),
    )


def _steps(
    inputs: PlanInput, scaling: Scaling, decisions: Mapping[str, WorkerDecision], jobs: Sequence[JobVerdict]
) -> Iterator[tuple[str, Iterable[Action]]]:
    """Yields each stage's name with its actions, which are worked out only when they are iterated over."""
    yield "queues", queue_steps(inputs)
    yield "playbook", playbook_runs(inputs)
    if inputs.may_act:
        yield "scale-up", chain(_repeated_launches(inputs, scaling), scaling.launches(inputs))
        # To admit or resume a node starts jobs, so its weight must be set by then.
        yield "weights", weight_steps(inputs)
        yield "scale-down", worker_steps(inputs, decisions)
        if inputs.snapshot.dispatches and _may_have_room(inputs, scaling, jobs):
            yield "dispatch", [Dispatch()]
    yield "holds", hold_steps(inputs, scaling.startable)
    yield "comments", comment_steps(inputs, jobs)
    yield "warm pool", warm_pool_steps(inputs)


def _may_have_room(inputs: PlanInput, scaling: Scaling, jobs: Sequence[JobVerdict]) -> bool:
    if scaling.crashed or not jobs:
        # Without the verdicts, only the dispatcher can tell.
        return not all(job.nodes or job.hold for job in inputs.cluster.jobs)
    return any(verdict.reason is JobReason.HAS_ROOM for verdict in jobs)


def _repeated_launches(inputs: PlanInput, scaling: Scaling) -> Iterator[Launch]:
    """Repeats each launch of unknown outcome with its token, where that is safe and its workers are still wanted."""
    for name, pool in inputs.pools.items():
        is_barred = inputs.stopping or pool.protected or scaling.crashed or inputs.spent_budget
        may_repeat = pool.spec.repeats_launches and pool.may_act and not is_barred
        for launch in pool.state.pending_launches if may_repeat else ():
            if launch.unknown_since is None or launch.ordered > launches_left(inputs, apart_from=[launch.token]):
                continue
            if launch.request in inputs.state.requests or scaling.needs_all_ordered(name, launch.flavor):
                yield Launch(launch.flavor, launch.ordered, launch.token, launch.request, spot=launch.spot, pool=name)


def _due_part(action: Action, inputs: PlanInput) -> Action | None:
    if action.lane is Lane.PROVIDER and inputs.pools[action.pool].cloud.overdue:
        # The quota or the fleet may have changed since the last read. A plan that is not steady brings on the next.
        return None
    if isinstance(action, Launch) and not inputs.pools[action.pool].may_act:
        return None
    part = due_part(action, inputs.state.retries, inputs.deadlines.passed_or_add)
    done_at = inputs.state.just_done.get(str(part))
    return part if done_at is None or inputs.deadlines.passed_or_add(done_at + REPEAT_AFTER) else None


def _wake_for_timers(inputs: PlanInput) -> None:
    """Asks for a pass whenever one of the timers that `update_state` acts on may run out."""
    inputs.deadlines.add(inputs.state.pause.until or 0)
    for launch in inputs.state.pending_launches:
        inputs.deadlines.add(launch.join_deadline if launch.accepted else inputs.now + CONFIRM_EVERY)
    for member in inputs.roster.members:
        record = member.record
        if record.phase in ARRIVING:
            inputs.deadlines.add(record.joining.deadline)
        if record.phase is Phase.GONE and not record.removal.surely_gone:
            # A listing that shows no change begins no pass.
            inputs.deadlines.add(inputs.now + SECOND_LISTING_AFTER + 1)
        inputs.deadlines.add(record.joining.probation_ends or 0)
        if max_age := inputs.policy.max_worker_age:
            inputs.deadlines.add(record.requested_at + max_age)
        checked = member.busy or record.phase not in LEAVING
        if checked and record.health.condition in (Condition.UNHEALTHY, Condition.LOST):
            inputs.deadlines.add(inputs.now + CONFIRM_EVERY)
