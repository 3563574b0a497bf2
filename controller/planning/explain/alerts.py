"""Decides which problems have lasted long enough to need a person, and when the all-clear may be given."""

from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from controller.model.problems import Problem, Trouble
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput


class Severity(Enum):
    NOTE = auto()
    """The problem is shown, but does no harm by lasting."""
    PROBLEM = auto()
    SUSPICION = auto()
    """The state is normal for a while, and is shown only once it has lasted."""


class Concern(NamedTuple):
    problem: Problem
    severity: Severity = Severity.PROBLEM


class Escalation(NamedTuple):
    problems: tuple[Problem, ...]
    timed: frozenset[str]
    alerts: frozenset[str]


def escalate(concerns: Iterable[Concern], inputs: PlanInput) -> Escalation:
    state, shown, timed = inputs.state, [], set()
    for problem, severity in concerns:
        if not problem.needs_a_person:
            left = inputs.fleet_rules.alert_after - state.problem_seconds.get(problem.key, 0)
            if severity is not Severity.NOTE:
                timed.add(problem.key)
                # The journal learns how long the problem has lasted only in a pass, and a crash must lose little of it.
                inputs.deadlines.add(inputs.now + MINUTE)
            if problem.key in state.alerts or (
                severity is not Severity.NOTE and inputs.deadlines.passed_or_add(inputs.now + left)
            ):
                problem = replace(problem, lasting=True)
        if severity is not Severity.SUSPICION or problem.lasting:
            shown.append(inputs.snapshot.as_shown(problem))
    alerts = {problem.key for problem in shown if problem.needs_a_person}
    alerts |= {key for key in state.alerts if _may_only_be_hidden(key, inputs)}
    return Escalation(tuple(dict.fromkeys(shown)), frozenset(timed), frozenset(alerts))


def _may_only_be_hidden(key: str, inputs: PlanInput) -> bool:
    """Whether a problem that the plan no longer shows may still be there.

    A pause, or an outage of their own pool, hides what is wrong with workers.
    """
    trouble, _, subject = key.partition("/")
    if trouble == Trouble.IDLE_COST and (record := inputs.roster.records.get(subject)):
        return not inputs.pools[record.pool].may_act
    return not inputs.snapshot.fresh or (inputs.state.paused and trouble == Trouble.IDLE_COST)
