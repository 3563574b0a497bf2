"""The JSON form of a problem. It has a module of its own so that `health` need not import rich."""

from dataclasses import asdict

from controller.model.problems import Problem


def problem_json(problem: Problem) -> dict[str, object]:
    return asdict(problem) | {"pool": problem.pool or None, "needs_a_person": problem.needs_a_person}
