"""How long a simulated worker takes to boot and a playbook to run: as typed, as learnt, or else by default."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from adapters._shared.errors import UsageError
from adapters._shared.output import note
from adapters.settings.document import Document
from adapters.settings.loading import given_values
from adapters.settings.source import state_dir_in
from adapters.simulation.workload import Site
from adapters.storage.journal import ReadOnlyJournal
from controller.model.errors import PortError
from controller.model.units import HOUR
from controller.state.records import State


class TimeSource(StrEnum):
    FLAG = auto()
    LEARNT = auto()
    DEFAULT = auto()


class StepTime(NamedTuple):
    flag: str
    seconds: int
    source: TimeSource
    pool: str | None = None
    """The pool in which the time was learnt."""


class StepTimes(NamedTuple):
    boot: StepTime
    playbook: StepTime | None
    """None if no pool has a playbook."""


def learnt_state(document: Document) -> State:
    """Return what the controller of these settings has learnt. Without settings, this machine plays no part."""
    try:
        return ReadOnlyJournal(state_dir_in(document)).load() if given_values(document) else State()
    except PortError as error:
        note(f"What the controller has learnt is not used. {error.detail}")
        return State()


def step_times(site: Site, state: State, *, boot: float | None, playbook: float | None) -> StepTimes:
    boots, runs = {}, {}
    for name, pool in site.all_pools.items():
        if (learnt := state.pools.get(name)) and learnt.boot_seconds is not None:
            # Without a playbook, a simulated worker joins as soon as it is up, so its boot must hold both times.
            boots[name] = learnt.boot_seconds + (0 if pool.spec.configures else learnt.join_seconds or 0)
        if learnt and learnt.join_seconds is not None and pool.spec.configures:
            runs[name] = learnt.join_seconds
    run = _step_time("--playbook-time", playbook, runs, site.playbook_s)
    return StepTimes(_step_time("--boot-time", boot, boots, site.boot_s), run if site.has_playbook else None)


def _step_time(flag: str, typed: float | None, learnt: Mapping[str, float], default: int) -> StepTime:
    """All simulated pools share one time. It is the slowest pool's, so that no wait comes out too short."""
    if typed is not None:
        if not 1 <= typed <= HOUR:
            raise UsageError(f"{flag} must be from 1s to 1h.")
        return StepTime(flag, round(typed), TimeSource.FLAG)
    if learnt:
        slowest = max(learnt, key=learnt.__getitem__)
        return StepTime(flag, max(1, round(learnt[slowest])), TimeSource.LEARNT, slowest)
    return StepTime(flag, default, TimeSource.DEFAULT)
