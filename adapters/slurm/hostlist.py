"""Expands Slurm's hostlist expressions, such as `gpu[01-03,7],big`."""

import re
from itertools import product
from math import prod

MAX_HOSTS = 100_000
MAX_NAME = 255

_ITEM = re.compile(r"((?:[^\s,\[\]]++|\[[^\[\]]*+\])++)(?:,(?!\Z)|\Z)")
_BRACKETS = re.compile(r"\[(.*?)\]", re.DOTALL)
_RANGE = re.compile(r"([0-9]{1,20})(?:-([0-9]{1,20}))?")


def expand(text: str) -> tuple[str, ...]:
    hosts: list[str] = []
    position = 0
    while position < len(text):
        if not (item := _ITEM.match(text, position)):
            raise ValueError(f"{text[:60]!r} is not a list of hosts")
        position = item.end()
        hosts += _names(item[1], room=MAX_HOSTS - len(hosts))
    return tuple(hosts)


def _names(item: str, room: int) -> list[str]:
    parts = _BRACKETS.split(item)
    brackets = [[_range(text) for text in part.split(",")] for part in parts[1::2]]
    longest = sum(map(len, parts[::2])) + sum(max(width for *_, width in ranges) for ranges in brackets)
    if longest > MAX_NAME:
        raise ValueError(f"a host's name is longer than {MAX_NAME} characters")
    if prod(sum(last - first + 1 for first, last, _ in ranges) for ranges in brackets) > room:
        raise ValueError(f"a list names more than {MAX_HOSTS:,} hosts")
    choices = [[part] for part in parts]
    choices[1::2] = [
        [str(n).zfill(width) for first, last, width in ranges for n in range(first, last + 1)] for ranges in brackets
    ]
    return ["".join(choice) for choice in product(*choices)]


def _range(text: str) -> tuple[int, int, int]:
    """Returns the first and last number of a range such as `01-03`, and the width to which they are padded."""
    if not (found := _RANGE.fullmatch(text)) or int(found[1]) > int(found[2] or found[1]):
        raise ValueError(f"{text[:60]!r} is not a range of numbers")
    return int(found[1]), int(found[2] or found[1]), len(found[1])
