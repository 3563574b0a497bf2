"""The one planner. It never awaits or reads a clock, and the modes only set its policy."""

from collections.abc import Iterator, Mapping

from controller.model.actions import Action, Dispatch, Lane, Launch
from controller.model.plan import Plan
from controller.model.reasons import JobReason
from controller.model.requests import Answer
from controller.model.snapshot import Snapshot
from controller.planning import fleet_status, requests
from controller.planning.explain import nodes
from controller.planning.explain.problems import find_problems
from controller.planning.inputs import PlanInput
from controller.planning.playbook import playbook_run
from controller.planning.polling import is_steady
from controller.planning.scale_down.decisions import WorkerDecision, decide_workers
from controller.planning.scale_down.steps import worker_steps
from controller.planning.scale_up import limits
from controller.planning.scale_up.reserve import wanted_reserve
from controller.planning.scale_up.scaling import Scaling, scale
from controller.policy import Rules
from controller.state.lifecycle import ARRIVING, LEAVING
from controller.state.records import State
from controller.state.requests import named_workers
from controller.state.results import REPEAT_AFTER

# How often to look while `remember` waits for a doubt to be confirmed.
CONFIRM_EVERY = 10


def plan(snapshot: Snapshot, state: State, rules: Rules, now: float) -> Plan:
    inputs = PlanInput.of(snapshot, state, rules, now)
    headroom = limits.Headroom(inputs)
    reserve = wanted_reserve(inputs)

    requested = list(requests.launches_and_answers(inputs, headroom))
    scaling = scale(inputs, headroom, reserve)
    decisions = decide_workers(inputs, scaling, reserve)

    actions = [
        *(step for step in requested if isinstance(step, Launch)),
        *_actions(inputs, scaling, decisions),
        *fleet_status.pool_steps(inputs),
    ]
    unlisted = [room for room in scaling.rooms if not room.name]
    rows = [
        *nodes.present_rows(inputs, decisions, {room.name: use for room, use in scaling.uses.items()}),
        *nodes.future_rows(unlisted, scaling.planned, scaling.uses),
    ]
    prices = [row.price for row in rows if row.phase]
    cost_per_hour = None if None in prices else sum(filter(None, prices))
    _wake_for_timers(inputs)

    return Plan(
        snapshot.fleet.status,
        actions=tuple(action for action in actions if _is_due(action, inputs)),
        jobs=tuple(scaling.jobs),
        nodes=tuple(rows),
        unstarted=scaling.unstarted,
        problems=tuple(find_problems(inputs, actions, decisions, cost_per_hour)),
        answers=tuple(step for step in requested if isinstance(step, Answer)),
        cost_per_hour=cost_per_hour,
        budget_left=limits.budget_left(inputs),
        next_status=None if snapshot.on_request_only else fleet_status.following_status(inputs),
        next_deadline=inputs.next_deadline,
        steady=is_steady(inputs, actions, scaling, decisions, reserve),
    )


def _actions(inputs: PlanInput, scaling: Scaling, decisions: Mapping[str, WorkerDecision]) -> Iterator[Action]:
    snapshot = inputs.snapshot
    yield from fleet_status.queue_steps(inputs)
    yield from filter(None, [playbook_run(inputs)])
    if not inputs.may_act:
        return
    if snapshot.on_request_only:
        named = {record.name for request in snapshot.requests for record in named_workers(request, inputs.state)}
        named |= {name for name, record in inputs.state.workers.items() if record.request in inputs.state.requests}
        yield from worker_steps(inputs, {name: decisions[name] for name in named})
        return
    yield from _repeats(inputs, scaling)
    yield from scaling.launches(inputs.state.largest_launch)
    yield from worker_steps(inputs, decisions)
    if snapshot.abilities.dispatches and any(verdict.reason is JobReason.HAS_ROOM for verdict in scaling.jobs):
        yield Dispatch()


def _repeats(inputs: PlanInput, scaling: Scaling) -> Iterator[Launch]:
    """With its token, a launch of unknown outcome can simply be made again, as long as its workers are wanted."""
    if inputs.snapshot.abilities.repeats_launches and not (inputs.stopping or inputs.protected):
        for intent in inputs.state.intents:
            if intent.doubted_since is not None and (intent.request or scaling.needs_all_ordered(intent.flavor)):
                yield Launch(intent.flavor, intent.ordered, intent.token, intent.request)


def _is_due(action: Action, inputs: PlanInput) -> bool:
    if action.lane is Lane.PROVIDER and inputs.snapshot.cloud.overdue:
        # The quota or the fleet may have changed since the last read. Wanting to act brings on the next one.
        return False
    done_at = inputs.state.just_done.get(str(action))
    if done_at is not None and done_at <= inputs.now and not inputs.reached(done_at + REPEAT_AFTER):
        return False
    backoff = inputs.state.retries.get(type(action).__name__)
    return backoff is None or inputs.reached(backoff.until)


def _wake_for_timers(inputs: PlanInput) -> None:
    state = inputs.state
    for record in state.workers.values():
        if record.phase in ARRIVING:
            inputs.wake_at(record.boot_by)
    for intent in state.intents:
        inputs.wake_at(intent.boot_by if intent.accepted else inputs.now + CONFIRM_EVERY)
    watched = (m.record for m in inputs.roster.members if m.busy or m.record.phase not in LEAVING)
    if any(record.odd_since is not None and not record.dead for record in watched):
        inputs.wake_at(inputs.now + CONFIRM_EVERY)
