"""Where `status`, `why`, `jobs`, `flavors`, `estimate` and `cost` get their facts, for whoever has typed them.

An administrator reads them afresh. An ordinary user's command is passed to the controller, which runs it on the
`ControllerSource` of `answer.py`. If the controller does not answer, the user gets what the public files hold.
"""

import os
import pwd
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import anyio
import typer

from adapters._shared.errors import Failure
from adapters._shared.output import note
from adapters.cli.caller import Installation, find_installation
from adapters.cli.edited_settings import note_if_edited
from adapters.cli.read_status import StatusReading, latest_plan, read_status
from adapters.service.ledger import Books
from adapters.service.prices import offerings_of
from adapters.service.query_client import NoAnswer, relay
from adapters.settings.loading import load_settings, load_state_dir, load_timezone
from adapters.settings.model import Settings
from adapters.settings.source import open_settings
from adapters.storage.journal import ReadOnlyJournal
from adapters.storage.privacy import is_closed
from adapters.storage.published_status import PublishedStatus
from controller.model.cluster import Job
from controller.model.errors import PortError
from controller.model.plan import JobVerdict
from controller.model.units import format_duration
from controller.model.usage import UsageRecords
from controller.policy import HistoryRules
from controller.ports import Publication
from controller.state.offerings import Offering
from controller.state.records import State


class Catalogue(NamedTuple):
    offerings: Sequence[Offering]
    several_pools: bool
    unit: str
    unread: dict[str, str]
    """Why a pool's flavors are missing, by the pool's name."""


class PastUsage(NamedTuple):
    usage: UsageRecords | None
    scheduler: str
    rules: HistoryRules


class Source(ABC):
    is_for_administrator: bool

    @abstractmethod
    def caller(self) -> str:
        """The name under which the scheduler knows the caller."""

    @abstractmethod
    def zone(self) -> str: ...

    @abstractmethod
    def status(self) -> StatusReading: ...

    @abstractmethod
    def plan(self) -> tuple[PublishedStatus, Publication | None]:
        """The latest plan as the caller may see it, and the whole pass behind it, if that is at hand."""

    @abstractmethod
    def whole_pass(self) -> Publication:
        """A pass on a good read of the cluster. Show only the jobs that are `visible`."""

    @abstractmethod
    def queue(self) -> tuple[Sequence[Job], Sequence[JobVerdict]]: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def catalogue(self) -> Catalogue: ...

    @abstractmethod
    def books(self) -> Books: ...

    @abstractmethod
    def accounting(self, since: float, until: float) -> PastUsage: ...

    def visible(self, jobs: Sequence[Job]) -> Sequence[Job]:
        return jobs


class SettingsSource(Source):
    """Reads the state folder, the scheduler and the clouds, as an administrator can."""

    is_for_administrator = True

    def __init__(self, config: Path | None) -> None:
        self._config = config

    @cached_property
    def _settings(self) -> Settings:
        return load_settings(self._config)

    @cached_property
    def _folder(self) -> Path:
        folder = load_state_dir(self._config)
        if not os.path.lexists(folder):
            note(f"There is no state folder {folder}. If a controller has run here, name its settings with --config.")
        return folder

    def caller(self) -> str:
        with suppress(KeyError):
            return pwd.getpwuid(os.geteuid()).pw_name
        return str(os.geteuid())

    def zone(self) -> str:
        load_state_dir(self._config)
        return load_timezone(self._config)

    def status(self) -> StatusReading:
        return read_status(self._folder)

    def plan(self) -> tuple[PublishedStatus, Publication | None]:
        return latest_plan(self._config)

    def whole_pass(self) -> Publication:
        from adapters.service.runner import read_once

        note_if_edited(self._settings.state_dir)
        return anyio.run(read_once, self._settings, open_settings(self._config).differences)

    def queue(self) -> tuple[Sequence[Job], Sequence[JobVerdict]]:
        """The jobs need only the scheduler, so they are listed without their reasons if there is no plan."""
        from adapters.service.runner import read_once
        from adapters.service.wiring import read_cluster

        settings = self._settings
        verdicts: Sequence[JobVerdict] = ()
        with suppress(Failure, PortError):
            if (reading := read_status(settings.state_dir)).running:
                verdicts = reading.published.jobs
            elif self.is_for_administrator:
                seen = anyio.run(read_once, settings)
                return seen.snapshot.cluster.view.jobs, seen.plan.jobs
        return anyio.run(read_cluster, settings).jobs, verdicts

    def state(self) -> State:
        return ReadOnlyJournal(load_state_dir(self._config)).load()

    def catalogue(self) -> Catalogue:
        from adapters.service.wiring import read_clouds

        note_if_edited(self._settings.state_dir)
        clouds = anyio.run(read_clouds, self._settings)
        offerings = offerings_of(clouds.flavors, self._settings.policy, self.state())
        unread = {pool: str(error) for pool, error in clouds.errors.items()}
        return Catalogue(offerings, len(clouds.views) > 1, self._settings.currency, unread)

    def books(self) -> Books:
        return Books(self._folder, lambda: self._settings.currency, self.zone())

    def accounting(self, since: float, until: float) -> PastUsage:
        scheduler = self._settings.scheduler
        return PastUsage(anyio.run(scheduler.read_usage, since, until), scheduler.kind, self._settings.policy.history)


class PublicSource(SettingsSource):
    """What an ordinary user can read without the controller. `silence` says why that has not answered."""

    is_for_administrator = False

    def __init__(self, config: Path | None, found: Installation, silence: Failure) -> None:
        super().__init__(config)
        self._found, self._silence = found, silence

    @cached_property
    def _settings(self) -> Settings:
        if self._found.has_settings:
            with suppress(Failure):
                return load_settings(self._config)
        raise self._silence

    @cached_property
    def _folder(self) -> Path:
        folder = self._found.folder
        if is_closed(folder) or not os.access(folder, os.X_OK, effective_ids=True):
            raise self._silence
        return folder

    def zone(self) -> str:
        with suppress(Failure):
            return super().zone()
        return "UTC"

    def status(self) -> StatusReading:
        return super().status().for_ordinary_user()

    def plan(self) -> tuple[PublishedStatus, Publication | None]:
        if not (reading := self.status()).published.at:
            raise self._silence
        if not reading.running:
            age = format_duration(reading.now - reading.published.at)
            note(f"No controller is running, and this is from {age} ago.")
        return reading.published, None

    def whole_pass(self) -> Publication:
        raise self._silence

    def state(self) -> State:
        raise self._silence

    def catalogue(self) -> Catalogue:
        raise self._silence


def source_for(context: typer.Context | None, config: Path | None, *, prefers_controller: bool = False) -> Source:
    """Return the command's source, or end the command once the controller has answered in its place.

    With `prefers_controller`, an administrator asks the controller too, and so is told of the settings in force.
    """
    if context and isinstance(context.obj, Source):
        return context.obj
    found = find_installation(config)
    if found.is_administrator and found.has_settings and not prefers_controller:
        return SettingsSource(config)
    silence = Failure("Only the controller can tell that.", "Ask it with the command `fleetkeeper`.")
    if context:
        try:
            raise typer.Exit(relay(found.folder, list(_words(context))))
        except NoAnswer as error:
            silence = Failure(*str(error).splitlines())
    if found.is_administrator and (found.has_settings or os.path.lexists(found.folder)):
        return SettingsSource(config)
    if found.is_administrator:
        silence.remedy = "Name its settings with --config, or its state folder in FLEETKEEPER_STATE_DIR."
    return PublicSource(config, found, silence)


def _words(context: typer.Context) -> Iterator[str]:
    """Spell the command out again, without the settings file."""
    yield context.info_name or ""
    arguments = []
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.name == "config" or value is None or value is False:
            continue
        if parameter.param_type_name == "argument":
            arguments.append(value)
        else:
            yield parameter.opts[0] if value is True else f"{parameter.opts[0]}={value}"
    yield from ("--", *arguments) if arguments else ()
