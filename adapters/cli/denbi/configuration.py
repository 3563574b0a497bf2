"""de.NBI's configuration, read as if it were a settings file of ours."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from adapters.cli.errors import Mistake
from adapters.cli.settings.document import Document, Key
from adapters.cli.settings.source import variable_of
from adapters.legacy.configuration import ROOT, WrongKey, translate, with_active_mode

_LINK = (ROOT, "portal_scaling_link")


@dataclass(frozen=True)
class Translated(Document):
    theirs: Document = field(kw_only=True)
    user: int = field(kw_only=True)

    def in_mode(self, mode: str) -> "Translated":
        return translated(replace(self.theirs, values=with_active_mode(self.theirs.values, mode)), user=self.user)


def translated(theirs: Document, *, user: int) -> Translated:
    with naming_the_line(theirs):
        translation = translate(theirs.values, as_root=user == 0)
        if "url" not in translation.settings["provider"] and not os.environ.get(variable_of("provider.url")):
            raise WrongKey(_LINK, "is missing", "Set it to the address of the portal's autoscaling API.")
    lines: dict[Key, int] = {("provider", "url"): theirs.lines[_LINK]} if _LINK in theirs.lines else {}
    return Translated(theirs.path, translation.settings, lines, translation.differences, theirs=theirs, user=user)


@contextmanager
def naming_the_line(theirs: Document) -> Iterator[None]:
    try:
        yield
    except WrongKey as wrong:
        line = f", line {theirs.lines[wrong.place]}" if wrong.place in theirs.lines else ""
        raise Mistake(f"{theirs.path}{line}: {wrong.detail}", wrong.remedy) from None
