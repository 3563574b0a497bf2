"""Presents de.NBI's configuration as a settings document, with errors that name the original's lines."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from adapters._shared.errors import UsageError
from adapters._shared.variables import variable_of
from adapters.denbi.config.translation import ROOT, InvalidKey, translate
from adapters.settings.document import Document, Key

_LINK = (ROOT, "portal_scaling_link")


def translated(original: Document, *, as_root: bool) -> Document:
    with with_line_numbers(original):
        config = translate(original.values, as_root=as_root)
        if "url" not in config.settings["provider"] and not os.environ.get(variable_of("provider.url")):
            raise InvalidKey(_LINK, "is missing", "Set it to the address of the portal's autoscaling API.")
    lines: dict[Key, int] = {("provider", "url"): original.lines[_LINK]} if _LINK in original.lines else {}
    return Document(original.path, config.settings, lines, original, config.differences)


@contextmanager
def with_line_numbers(original: Document) -> Iterator[None]:
    try:
        yield
    except InvalidKey as invalid:
        line = f", line {original.lines[invalid.place]}" if invalid.place in original.lines else ""
        raise UsageError(f"{original.path}{line}: {invalid.detail}", invalid.remedy) from None
