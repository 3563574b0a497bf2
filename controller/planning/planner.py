"""The one planner. It never awaits or reads a clock, and the modes only set its policy."""

from collections.abc import Iterator, Mapping

from controller.lifecycle import ARRIVING, LEAVING
from controller.model.actions import Action, Dispatch, Lane, Launch
from controller.model.memory import Memory
from controller.model.plan import Plan
from controller.model.reasons import JobReason
from controller.model.requests import Answer
from controller.model.snapshot import Snapshot
from controller.planning import by_hand, limits, table, upkeep
from controller.planning.playbook import playbook_run
from controller.planning.polling import is_steady
from controller.planning.problems import find_problems
from controller.planning.removal import Fate, decide_fates
from controller.planning.reserve import wanted_reserve
from controller.planning.scaling import Scaling, scale
from controller.planning.situation import Situation
from controller.planning.steps import worker_steps
from controller.policy import Rules
from controller.remembering.outcomes import REPEAT_AFTER
from controller.remembering.requests import named_workers

# How often to look while `remember` waits for a doubt to be confirmed.
CONFIRM_EVERY = 10


def plan(snapshot: Snapshot, memory: Memory, rules: Rules, now: float) -> Plan:
    situation = Situation.of(snapshot, memory, rules, now)
    allowance = limits.Allowance(situation)
    reserve = wanted_reserve(situation)

    requested = list(by_hand.launches_and_answers(situation, allowance))
    scaling = scale(situation, allowance, reserve)
    fates = decide_fates(situation, scaling, reserve)

    actions = [
        *(step for step in requested if isinstance(step, Launch)),
        *_actions(situation, scaling, fates),
        *upkeep.pool_steps(situation),
    ]
    unlisted = [room for room in scaling.rooms if not room.name]
    rows = [
        *table.present_rows(situation, fates, {room.name: use for room, use in scaling.uses.items()}),
        *table.future_rows(unlisted, scaling.planned, scaling.uses),
    ]
    prices = [row.price for row in rows if row.phase]
    cost_per_hour = None if None in prices else sum(filter(None, prices))
    _wake_for_timers(situation)

    return Plan(
        snapshot.fleet.status,
        actions=tuple(action for action in actions if _is_due(action, situation)),
        jobs=tuple(scaling.jobs),
        nodes=tuple(rows),
        unstarted=scaling.unstarted,
        problems=tuple(find_problems(situation, actions, fates, cost_per_hour)),
        answers=tuple(step for step in requested if isinstance(step, Answer)),
        cost_per_hour=cost_per_hour,
        budget_left=limits.budget_left(situation),
        next_status=None if snapshot.on_request_only else upkeep.following_status(situation),
        next_deadline=situation.next_deadline,
        steady=is_steady(situation, actions, scaling, fates, reserve),
    )


def _actions(situation: Situation, scaling: Scaling, fates: Mapping[str, Fate]) -> Iterator[Action]:
    snapshot = situation.snapshot
    yield from upkeep.queue_steps(situation)
    yield from filter(None, [playbook_run(situation)])
    if not situation.may_act:
        return
    if snapshot.on_request_only:
        named = {record.name for request in snapshot.requests for record in named_workers(request, situation.memory)}
        named |= {
            name for name, record in situation.memory.workers.items() if record.request in situation.memory.requests
        }
        yield from worker_steps(situation, {name: fates[name] for name in named})
        return
    yield from _repeats(situation, scaling)
    yield from scaling.launches(situation.memory.largest_launch)
    yield from worker_steps(situation, fates)
    if snapshot.abilities.dispatches and any(verdict.reason is JobReason.HAS_ROOM for verdict in scaling.jobs):
        yield Dispatch()


def _repeats(situation: Situation, scaling: Scaling) -> Iterator[Launch]:
    """With its token, a launch of unknown outcome can simply be made again, as long as its workers are wanted."""
    if situation.snapshot.abilities.repeats_launches and not (situation.stopping or situation.protected):
        for intent in situation.memory.intents:
            if intent.doubted_since is not None and (intent.request or scaling.needs_all_ordered(intent.flavor)):
                yield Launch(intent.flavor, intent.ordered, intent.token, intent.request)


def _is_due(action: Action, situation: Situation) -> bool:
    if action.lane is Lane.PROVIDER and situation.snapshot.cloud.overdue:
        # The quota or the fleet may have changed since the last read. Wanting to act brings on the next one.
        return False
    done_at = situation.memory.just_done.get(str(action))
    if done_at is not None and done_at <= situation.now and not situation.reached(done_at + REPEAT_AFTER):
        return False
    backoff = situation.memory.retries.get(type(action).__name__)
    return backoff is None or situation.reached(backoff.until)


def _wake_for_timers(situation: Situation) -> None:
    memory = situation.memory
    for record in memory.workers.values():
        if record.phase in ARRIVING:
            situation.wake_at(record.boot_by)
    for intent in memory.intents:
        situation.wake_at(intent.boot_by if intent.accepted else situation.now + CONFIRM_EVERY)
    watched = (m.record for m in situation.roster.members if m.busy or m.record.phase not in LEAVING)
    if any(record.odd_since is not None and not record.dead for record in watched):
        situation.wake_at(situation.now + CONFIRM_EVERY)
