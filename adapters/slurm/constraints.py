"""Expands a job's `--constraint` into the alternative sets of features that satisfy it.

As in Slurm, `&` and `|` bind equally, from left to right. A count, as in `ssd*2`, is read as if every node needed the
feature, which is always enough.
"""

import re
from collections.abc import Iterator

from controller.model.resources import Features

MAX_ALTERNATIVES = 256
MAX_DEPTH = 16

_TOKEN = re.compile(r"[&,|()\[\]]|[^&,|()\[\]]+")
_COUNT = re.compile(r"\*[0-9]+")
_FEATURE = re.compile(r"(!?)([^&,|()\[\]!*]+)")
_CLOSING = {"(": ")", "[": "]"}


def alternatives(text: str) -> tuple[Features, ...]:
    if text in ("", "(null)"):
        return ()
    return tuple(_expression(iter(_TOKEN.findall(_COUNT.sub("", text))), end="", depth=0))


def _expression(tokens: Iterator[str], end: str, depth: int) -> list[Features]:
    ways = _operand(tokens, depth)
    while (operator := next(tokens, "")) != end:
        if operator not in ("&", ",", "|"):
            raise ValueError("its brackets do not match")
        others = _operand(tokens, depth)
        if (len(ways) + len(others) if operator == "|" else len(ways) * len(others)) > MAX_ALTERNATIVES:
            raise ValueError(f"it has more than {MAX_ALTERNATIVES} alternatives")
        if operator == "|":
            ways += others
        else:
            ways = [Features(a.all_of | b.all_of, a.none_of | b.none_of) for a in ways for b in others]
    return list(dict.fromkeys(ways))


def _operand(tokens: Iterator[str], depth: int) -> list[Features]:
    token = next(tokens, "")
    if token in _CLOSING:
        if depth == MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        return _expression(tokens, _CLOSING[token], depth + 1)
    if not (feature := _FEATURE.fullmatch(token)):
        raise ValueError("a feature's name is missing")
    name = frozenset({feature[2]})
    return [Features(none_of=name) if feature[1] else Features(all_of=name)]
