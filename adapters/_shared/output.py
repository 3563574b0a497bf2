"""What commands print. Results go to standard output, and a `note` goes to standard error."""

import json
import sys
from typing import TYPE_CHECKING

from adapters._shared.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType


def say(line: str) -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def console() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def show(view: "RenderableType") -> None:
    screen = console()
    with screen.capture() as drawn:
        screen.print(view, crop=False)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()), flush=True)
