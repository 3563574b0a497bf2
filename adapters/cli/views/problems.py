"""A problem, as every command's JSON has it."""

from dataclasses import asdict

from controller.model.problems import Problem


def problem_json(problem: Problem) -> dict[str, object]:
    return asdict(problem) | {"needs_a_person": problem.needs_a_person}
