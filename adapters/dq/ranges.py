"""Host numbers as dq spells them: `7,1-4,24-20`."""

import re

_PART = re.compile(r"([0-9]{1,4})(?:\s*-\s*([0-9]{1,4}))?")
_MAX_PARTS = 256


def parse_range(text: str) -> tuple[int, ...]:
    """In the order given, each number once."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if len(parts) > _MAX_PARTS:
        raise ValueError(f"it has more than {_MAX_PARTS} parts")
    numbers: dict[int, None] = {}
    for part in parts:
        if not (match := _PART.fullmatch(part)):
            raise ValueError(f"{part[:40]!r} is not a host number up to 9999, or a range such as 1-4")
        first, last = int(match[1]), int(match[2] or match[1])
        step = 1 if first <= last else -1
        numbers |= dict.fromkeys(range(first, last + step, step))
    return tuple(numbers)
