"""Parses Slurm's numbers, sizes, times and resources. Text that is not understood raises `ValueError`."""

import re
from collections import Counter
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from controller.model.resources import GPU_PARTS, Resources
from controller.model.units import DAY, HOUR, MINUTE

NOTHING = frozenset({"", "(null)", "N/A", "None", "NONE", "Unknown"})

_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?)([KMGTP]?)")
_MIB = {"K": 1 / 1024, "": 1, "M": 1, "G": 1 << 10, "T": 1 << 20, "P": 1 << 30}
_SPAN = re.compile(r"(?:(?:([0-9]{1,9})-)?([0-9]{1,9}):)?([0-9]{1,9}):([0-9]{2})")
_NO_LIMIT = NOTHING | {"UNLIMITED", "NOT_SET", "INVALID", "Partition_Limit"}
_GPU = re.compile(r"(?:gres[:/])?gpu(?::(?![0-9]+[KMG]?$)([^:=]*))?(?::no_consume)?(?:[:=]([0-9]{1,12})([KMG]?))?")
_GENERIC = re.compile(
    r"(gres[:/])?([^:=/]+)(?::(?![0-9]+[KMGTP]?$|no_consume)([^:=]*))?(:no_consume)?(?:[:=]([0-9]{1,20})([KMGTP]?))?"
)
# A resource that jobs do not use up is planned as one that no number of them could.
_PLENTY = 1 << 50
_LICENCE = re.compile(r"([^:*|]+)(?:[:*]([1-9][0-9]{0,9}))?")
_KEY = re.compile(r"(?:^| )(\w+)=(\S*)")
_REMARK = re.compile(r"\([^()]*\)")


def require_match(pattern: re.Pattern[str], text: str, what: str) -> re.Match[str]:
    """Matches the whole text, or raises a `ValueError` that says `what` it should have been."""
    if not (found := pattern.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not {what}")
    return found


def count(text: str) -> int:
    if text.isdecimal() and len(text) <= 20:
        return int(text)
    if text in NOTHING or text == "*":
        return 0
    raise ValueError(f"{text[:40]!r} is not a number")


def mib(text: str) -> int:
    if text in NOTHING:
        return 0
    number, unit = require_match(_SIZE, text, "a size").groups()
    return ceil(float(number) * _MIB[unit])


def span(text: str) -> int:
    """Returns the seconds in a duration such as `5:00`, `1:30:00` or `12-01:30:00`."""
    days, hours, minutes, seconds = map(int, require_match(_SPAN, text, "a length of time").groups("0"))
    return days * DAY + hours * HOUR + minutes * MINUTE + seconds


@lru_cache(maxsize=1024)
def time_limit(text: str) -> float | None:
    """Returns the seconds in a duration, or in bare minutes as in `TimelimitRaw`. None means no limit."""
    if text in _NO_LIMIT:
        return None
    seconds = count(text) * MINUTE if text.isdecimal() else span(text)
    # Slurm gives a year to a job without a limit when it starts.
    return None if seconds in (0, 365 * DAY) else seconds


def names(text: str) -> frozenset[str]:
    return frozenset() if text in NOTHING else frozenset(text.split(","))


def keys_of(line: str) -> dict[str, str]:
    """Returns the keys that are set in a line of scontrol. Of each the first counts: free text may repeat it."""
    first = dict(reversed(_KEY.findall(line)))
    return {key: value for key, value in first.items() if value not in NOTHING and value != "UNLIMITED"}


class Gpus(NamedTuple):
    amount: int = 0
    type: str = ""
    """The GPU type, or empty if any type will do or several are listed."""


@lru_cache(maxsize=1024)
def gpus(text: str) -> Gpus:
    """Returns the GPUs in a list such as `cpu=4,gres/gpu:a100=2` or `gpu:a100:2(S:0-1),shard:8`."""
    items = [found for item in _REMARK.sub("", text).split(",") if (found := _GPU.fullmatch(item))]
    types = {found[1] for found in items if found[1] and found[2] != "0"}
    return Gpus(sum(_scaled(found[2], found[3]) for found in items), types.pop() if len(types) == 1 else "")


class Generic(NamedTuple):
    amounts: tuple[tuple[str, float], ...] = ()
    """As in `Resources.generic`."""
    gpu_type: str = ""
    """The type of the GPU of which shards are asked for."""


@lru_cache(maxsize=1024)
def generic(text: str, *, of_job: bool = False) -> Generic:
    """Returns the generic resources but GPUs in a node's `shard:8,fpga:u250:1` or a job's `gres/fpga:u250=1`.

    One that has a type counts both under its name and as `name:type`, since a job may ask for either.
    """
    amounts, gpu_type = Counter[str](), ""
    for item in _REMARK.sub("", "" if text in NOTHING else text).split(","):
        if not (found := _GENERIC.fullmatch(item)) or found[2] == "gpu" or (of_job and not found[1]):
            continue
        _, name, kind, not_consumed, number, unit = found.groups("")
        amount = _PLENTY if not_consumed and number != "0" else _scaled(number, unit)
        amounts[name] += amount
        if name in GPU_PARTS:
            gpu_type = kind or gpu_type
        elif kind:
            amounts[f"{name}:{kind}"] += amount
    return Generic(Resources.of(amounts).generic, gpu_type)


def _scaled(number: str | None, unit: str | None) -> int:
    return int(number or 1) << 10 * " KMGTP".index(unit or " ")


def licences(text: str) -> dict[str, int]:
    """Returns the counts in a list such as `matlab:2,ansys`, without a choice among licences such as `a|b`."""
    items = re.split("[,;]", "" if text in NOTHING else text)
    return {found[1]: int(found[2] or 1) for item in items if (found := _LICENCE.fullmatch(item))}


class Tres(NamedTuple):
    """A job's trackable resources, over all its nodes."""

    cpus: int = 0
    mem_mib: int = 0
    nodes: int = 0
    gpus: int = 0


def totals(text: str) -> Tres:
    if text in NOTHING:
        return Tres()
    if "=" not in text:
        raise ValueError(f"{text[:40]!r} is not a list of resources")
    given = dict(item.partition("=")[::2] for item in text.split(","))
    # Typed GPUs are listed once by type, and once more under the plain name if that is tracked too.
    typed = sum(count(amount) for name, amount in given.items() if name.startswith("gres/gpu:"))
    gpus = count(given.get("gres/gpu", "")) or typed
    return Tres(count(given.get("cpu", "")), mib(given.get("mem", "")), count(given.get("node", "")), gpus)


def ceil_div(total: int, among: int) -> int:
    return -(-total // among)
