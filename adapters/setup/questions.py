"""The questions of `init`, in order: the state folder, then each section's kind with that adapter's own questions."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from adapters._shared.adapter import InitContext, Question
from adapters._shared.errors import UsageError
from adapters._shared.machine import LocalMachine
from adapters.denbi.settings import CONFIG_FILE, PASSWORD_FILE, USUAL_FOLDER
from adapters.registry import kinds_in_words
from adapters.settings.document import read_document
from adapters.settings.model import ADAPTERS
from adapters.settings.source import DEFAULT_STATE_DIR


def questions(machine: LocalMachine, file: Path, answers: Mapping[str, Any]) -> Iterator[Question]:
    """The caller must put each answer into `answers` before it takes the next question, which may depend on it."""
    context = InitContext(machine, answers, _denbi_config(machine), denbi_file(machine, PASSWORD_FILE))
    yield Question("state_dir", str(DEFAULT_STATE_DIR) if file.absolute().is_relative_to("/etc") else "state")
    for section, adapters in ADAPTERS.items():
        evidence = {kind: strength for kind, adapter in adapters.items() if (strength := adapter.detect(context))}
        detected = max(evidence, key=evidence.__getitem__, default=None)
        yield Question(f"{section}.kind", detected, f"{section.capitalize()} ({kinds_in_words(section)})")
        if chosen := adapters.get(answers.get(f"{section}.kind", "")):
            yield from chosen.questions(context)


def denbi_file(machine: LocalMachine, name: str = CONFIG_FILE) -> Path | None:
    """Return the file of that name in the usual folder of de.NBI's script, if it exists."""
    file = machine.home / USUAL_FOLDER.name / name
    return file if os.path.lexists(file) else None


def _denbi_config(machine: LocalMachine) -> Mapping[str, Any] | None:
    if not (file := denbi_file(machine)):
        return None
    with suppress(UsageError):
        if isinstance(section := read_document(file).values.get("scaling"), dict):
            return section
    return {}
