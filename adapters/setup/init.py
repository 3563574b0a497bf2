"""Writes the settings file for `init`, from `--set` and variables, what it detects, and the user's answers."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import yaml

from adapters._shared.adapter import Question
from adapters._shared.errors import Failure, UsageError
from adapters._shared.machine import LocalMachine
from adapters._shared.output import note, say
from adapters._shared.variables import variable_of
from adapters.settings.document import Document, create_document, parse_value
from adapters.settings.errors import InvalidSetting
from adapters.settings.loading import check_settings, overlaid
from adapters.settings.model import Settings
from adapters.setup.questions import questions

Prompter = Callable[[Question], str]

_HEADER = "# Written by `fleetkeeper init`. `fleetkeeper doctor` checks it, and `fleetkeeper modes` lists the modes.\n"
_LIMITS = "  # max_workers: 10\n  # max_cost_per_hour: 5\n"


def given_answers(pairs: Iterable[str]) -> dict[str, Any]:
    answers = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise UsageError(f"--set {key[:60]} lacks a key or a value.", "Write it as in --set policy.max_workers=10.")
        answers[key] = _value(key, value)
    return answers


def write_settings(file: Path, machine: LocalMachine, given: Mapping[str, Any], ask: Prompter | None) -> Settings:
    """Ask until the settings are valid, then write them. `ask` is None if there is no terminal."""
    if os.path.lexists(file):
        raise Failure(f"{file} exists, and is left as it is.", "Edit it, or name another file with --config.")
    questionnaire = _Questionnaire(file, machine, ask, dict(given))
    while True:
        questionnaire.fill_in()
        values = _nested({"policy.mode": "balanced"} | questionnaire.answers)
        try:
            settings = check_settings(Document(file, values))
        except InvalidSetting as invalid:
            error = UsageError(invalid.detail.removeprefix(f"{file}: "), invalid.remedy)
            if not questionnaire.forget_answers(invalid.key):
                raise error from None
            note(str(error))
        else:
            create_document(file, _render(values), option="--config")
            return settings


@dataclass
class _Questionnaire:
    file: Path
    machine: LocalMachine
    ask: Prompter | None
    answers: dict[str, Any]
    typed: set[str] = field(default_factory=set)

    def fill_in(self) -> None:
        missing = []
        for question in questions(self.machine, self.file, self.answers):
            key = question.key
            if variable := os.environ.get(variable_of(key)):
                self.answers[key] = _value(key, variable)
            elif key in self.answers:
                continue
            elif question.found:
                self.answers[key] = question.found
                say(f"{key}: {question.found}")
            elif question.prompt and self.ask:
                self.answers[key] = _answer(question, self.ask)
                self.typed.add(key)
            elif question.prompt and not question.optional:
                missing.append(question)
        if missing:
            asked = " ".join(f"{question.key}: {question.prompt}." for question in missing)
            raise UsageError(
                f"There is no terminal to ask on for what could not be found. {asked}",
                f"Give each as in --set {missing[0].key}=VALUE, or as {variable_of(missing[0].key)}.",
            )

    def forget_answers(self, invalid: str) -> bool:
        """Drop the typed answers for an invalid key or section, so they are asked again. Return whether any were."""
        keys = {key for key in self.typed if invalid.startswith(key)} or {
            key for key in self.typed if key.startswith(f"{invalid}.") and not key.endswith(".kind")
        }
        self.typed -= keys
        for key in keys:
            del self.answers[key]
        return bool(keys)


def _answer(question: Question, ask: Prompter) -> Any:
    while True:
        typed = ask(question).strip()
        if typed and question.brackets and not typed.startswith(question.brackets[0]):
            typed = typed.join(question.brackets)
        try:
            return _value(question.key, typed)
        except UsageError as error:
            note(str(error))


def _value(key: str, typed: str) -> Any:
    if key.endswith(".kind"):
        return typed.lower()
    return parse_value(typed, key) if typed.startswith(("[", "{")) else typed or None


def _nested(answers: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    # `kind` reads best at the top of its section.
    for key, value in sorted(answers.items(), key=lambda answer: not answer[0].endswith(".kind")):
        if value is not None:
            for name in reversed(key.split(".")):
                value = {name: value}
            values = overlaid(values, value)
    return values


class _PlainDumper(yaml.SafeDumper):
    """Writes numbers and booleans without quotes, which is safe since the settings reader takes all scalars as text."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0].endswith(":null")]
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }


def _render(values: Mapping[str, Any]) -> str:
    parts = [_HEADER]
    for name in filter(values.__contains__, Settings.model_fields):
        section = yaml.dump({name: values[name]}, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True)
        parts.append(section + (_LIMITS if name == "policy" and len(values[name]) == 1 else ""))
    return "\n".join(parts)
