"""Writes the settings file for `init`, from `--set` and variables, what it detects, and the user's answers."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import typer
import yaml

from adapters._shared.adapter import InitContext, Question
from adapters._shared.errors import Failure, UsageError
from adapters._shared.machine import LocalMachine
from adapters._shared.output import note, say
from adapters._shared.variables import variable_of
from adapters.denbi.settings import CONFIG_FILE, PASSWORD_FILE, USUAL_FOLDER
from adapters.registry import kinds_in_words
from adapters.settings import source
from adapters.settings.document import Document, create_document, parse_value, read_document
from adapters.settings.errors import InvalidSetting
from adapters.settings.kinds import ADAPTERS
from adapters.settings.loading import check_settings, overlaid
from adapters.settings.model import Settings

_HEADER = "# Written by `fleetkeeper init`. `fleetkeeper doctor` checks it, and `fleetkeeper modes` lists the modes.\n"
_LIMITS = {"max_workers": 10, "max_cost_per_hour": 5, "budget_per_month": 1000}


def initialise(file: Path | None, pairs: Iterable[str]) -> None:
    """Write a first settings file, and say what to do next. Each of `pairs` is an answer, as `KEY=VALUE`."""
    machine, (here, system_wide) = LocalMachine.here(), source.USUAL_FILES
    file = file or (system_wide if machine.is_root else here)
    settings = _write_settings(file, machine, _given_answers(pairs))
    say(f"Wrote {file}.")
    if old_config := _denbi_file(machine):
        say(f"The mode and the limits in {old_config} were not taken over; `fleetkeeper migrate` does that.")
    steps = [*(step for provider in settings.providers for step in provider.next_commands()), "doctor", "run"]
    say(f"Next: {', '.join(f'`fleetkeeper {step}`' for step in steps)}.")


def _given_answers(pairs: Iterable[str]) -> dict[str, Any]:
    answers = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise UsageError(f"--set {key[:60]} lacks a key or a value.", "Write it as in --set policy.max_workers=10.")
        answers[key] = _value(key, value)
    return answers


def _write_settings(file: Path, machine: LocalMachine, answers: dict[str, Any]) -> Settings:
    """Ask until the settings are valid, then write them. Of invalid answers, only typed ones are asked again."""
    if os.path.lexists(file):
        raise Failure(f"{file} exists, and is left as it is.", "Edit it, or name another file with --config.")
    typed: set[str] = set()
    while True:
        typed |= _fill_in(answers, _questions(machine, file, answers))
        values = _nested(_first_policy(answers) | answers)
        try:
            settings = check_settings(Document(file, values))
        except InvalidSetting as invalid:
            error = UsageError(invalid.detail.removeprefix(f"{file}: "), invalid.remedy)
            if not (wrong := _keys_at_fault(typed, invalid.key)):
                raise error from None
            note(str(error))
            typed -= wrong
            answers = {key: value for key, value in answers.items() if key not in wrong}
        else:
            create_document(file, _render(values), option="--config")
            return settings


def _first_policy(answers: Mapping[str, Any]) -> dict[str, str]:
    """Return what a new cluster should have. These are no defaults, since existing settings keep their behaviour."""
    weights = {"policy.prefer_cheap_nodes": "true"} if answers.get("scheduler.kind") == "slurm" else {}
    return {"policy.mode": "balanced", "policy.budget_action": "drain", **weights}


def _fill_in(answers: dict[str, Any], questions: Iterable[Question]) -> set[str]:
    """Add to `answers` from the variables, from what was found, or by asking. Return the keys that the user typed."""
    typed, missing = set(), []
    for question in questions:
        key = question.key
        if variable := os.environ.get(variable_of(key)):
            answers[key] = _value(key, variable)
        elif key in answers:
            continue
        elif question.found:
            answers[key] = question.found
            say(f"{key}: {question.found}")
        elif question.prompt and sys.stdin.isatty():
            answers[key] = _ask(question)
            typed.add(key)
        elif question.prompt and not question.optional:
            missing.append(question)
    if missing:
        asked = " ".join(f"{question.key}: {question.prompt}." for question in missing)
        remedy = f"Give each as in --set {missing[0].key}=VALUE, or as {variable_of(missing[0].key)}."
        raise UsageError(f"There is no terminal to ask on for what could not be found. {asked}", remedy)
    return typed


def _keys_at_fault(keys: set[str], invalid: str) -> set[str]:
    """Return those of `keys` that hold the invalid setting, or else those within it if it is a section."""
    within = {key for key in keys if key.startswith(f"{invalid}.") and not key.endswith(".kind")}
    return {key for key in keys if invalid.startswith(key)} or within


def _questions(machine: LocalMachine, file: Path, answers: Mapping[str, Any]) -> Iterator[Question]:
    """Yield the questions in order: the state folder, then each section's kind with that adapter's own questions.

    The caller must put each answer into `answers` before it takes the next question, which may depend on it.
    """
    context = InitContext(machine, answers, _denbi_config(machine), _denbi_file(machine, PASSWORD_FILE))
    yield Question("state_dir", str(source.DEFAULT_STATE_DIR) if file.absolute().is_relative_to("/etc") else "state")
    for section, adapters in ADAPTERS.items():
        evidence = {kind: strength for kind, adapter in adapters.items() if (strength := adapter.detect(context))}
        detected = max(evidence, key=evidence.__getitem__, default=None)
        yield Question(f"{section}.kind", detected, f"{section.capitalize()} ({kinds_in_words(section)})")
        if chosen := adapters.get(answers.get(f"{section}.kind", "")):
            yield from chosen.questions(context)


def _denbi_file(machine: LocalMachine, name: str = CONFIG_FILE) -> Path | None:
    """Return the file of that name in the usual folder of de.NBI's script, if it exists."""
    file = machine.home / USUAL_FOLDER.name / name
    return file if os.path.lexists(file) else None


def _denbi_config(machine: LocalMachine) -> Mapping[str, Any] | None:
    if not (file := _denbi_file(machine)):
        return None
    with suppress(UsageError):
        if isinstance(section := read_document(file).values.get("scaling"), dict):
            return section
    return {}


def _ask(question: Question) -> Any:
    while True:
        typed = typer.prompt(question.prompt, default="" if question.optional else None, show_default=False).strip()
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
        if name == "policy" and _LIMITS.keys().isdisjoint(values[name]):
            section += "".join(f"  # {key}: {example}\n" for key, example in _LIMITS.items())
        parts.append(section)
    return "\n".join(parts)
