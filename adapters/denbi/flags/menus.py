"""Numbered lists to choose from."""

from collections.abc import Mapping

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import say


def choose(question: str, choices: Mapping[str, str]) -> list[str]:
    """Ask for any number of names, typed by number or name with commas between. `choices` maps names to details."""
    names = list(choices)
    width = max(map(len, names), default=0)
    for number, name in enumerate(names):
        say(f"{number:>3}  {name:<{width}}  {choices[name]}".rstrip())
    by_word = {str(number): name for number, name in enumerate(names)} | {name.lower(): name for name in names}
    typed = typer.prompt(question, default="", show_default=False)
    words = [word.strip() for word in typed.split(",") if word.strip()]
    for word in words:
        if word.lower() not in by_word:
            remedy = "Give its number or its name."
            raise UsageError(f"{word[:60]!r} is not in the list, so nothing was changed.", remedy)
    return list(dict.fromkeys(word if word in choices else by_word[word.lower()] for word in words))


def choose_some(question: str, choices: Mapping[str, str]) -> list[str]:
    if chosen := choose(question, choices):
        return chosen
    raise typer.Abort


def choose_one(question: str, choices: Mapping[str, str]) -> str:
    first, *others = choose_some(question, choices)
    if others:
        raise UsageError("Only one can be chosen, so nothing was changed.")
    return first
