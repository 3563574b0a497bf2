"""The ways to run the controller: as the service, as a dry run, for one request, and for one plan."""

import atexit
import gc
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import replace

import anyio

from adapters._shared.errors import Failure
from adapters.denbi.files.takeover import take_over
from adapters.service.doubts import DoubtLog
from adapters.service.ledger import open_ledger
from adapters.service.prices import cost_limits
from adapters.service.queries import serve_queries
from adapters.service.reloading import open_settings_file, require_stated_prices
from adapters.service.wiring import open_ports
from adapters.settings.document import Differences
from adapters.settings.in_force import InForce
from adapters.settings.model import Settings
from adapters.storage.journal import ReadOnlyJournal, RequestStore, SqliteJournal
from adapters.storage.ledger import ReadOnlyLedger
from adapters.storage.lock import CONFIRM_SECONDS, FolderLock, hold_folder
from adapters.storage.privacy import was_public
from adapters.storage.publisher import FilePublisher
from adapters.storage.status_file import StatusFile
from adapters.telemetry.logs import open_log
from adapters.telemetry.settings import LogSettings
from adapters.telemetry.sinks import Sinks, open_sinks
from controller.model.errors import CannotWrite, PortError
from controller.model.events import Event
from controller.model.requests import Request
from controller.ports import Journal, Log, Ports, Publication
from controller.runtime.controller import Controller, plan_once

_PRICE_CHECK_SECONDS = 15


async def run_service(in_force: InForce) -> None:
    settings = in_force.settings
    folder = settings.state_dir
    async with AsyncExitStack() as stack:
        lock = stack.enter_context(hold_folder(folder, "fleetkeeper run"))
        log = stack.enter_context(open_log(settings.logs, state_dir=folder, unit=settings.currency))
        _log_differences(in_force.document.differences, log)
        own = open_sinks(
            log,
            metrics=settings.metrics,
            notifications=settings.notifications,
            state_dir=folder,
            was_public=was_public(folder),
        )
        sinks = await stack.enter_async_context(take_over(settings.denbi_folder, await stack.enter_async_context(own)))
        journal = stack.enter_context(_journal(settings, sinks.log, lock))
        source = stack.enter_context(open_settings_file(in_force, sinks.log, lock))
        sinks.publishers.insert(0, stack.enter_context(closing(FilePublisher(folder, lock))))
        sinks.publishers.append(DoubtLog(settings, sinks.log))
        await stack.enter_async_context(serve_queries(settings, sinks, lock))
        ports = await stack.enter_async_context(_open_as_holder(settings, journal, sinks, lock))
        await _run(settings, replace(ports, settings=source), lock)


async def run_dry(in_force: InForce) -> None:
    settings = in_force.settings
    with open_log(settings.logs, unit=settings.currency) as log:
        _log_differences(in_force.document.differences, log)
        async with _open_read_only(settings, log) as ports:
            await _run(settings, replace(ports, publishers=[DoubtLog(settings, log)]), lock=None)


async def serve(settings: Settings, lock: FolderLock, request: Request, seconds: float | None) -> None:
    """Run the controller until `request` is answered, a signal comes or `seconds` pass."""
    folder = settings.state_dir
    with (
        open_log(_quiet(settings), state_dir=folder, unit=settings.currency) as log,
        _journal(settings, log, lock) as journal,
    ):
        async with (
            take_over(settings.denbi_folder, Sinks([log], [FilePublisher(folder, lock, beats=False)])) as sinks,
            _open_as_holder(settings, journal, sinks, lock) as ports,
        ):
            controller = Controller(ports, settings.rules, only_request=request.id)
            async with _until_told_to_end(controller.shut_down, lock, seconds):
                RequestStore(folder).submit(request)
                await controller.run()


async def read_once(settings: Settings, differences: Differences = ()) -> Publication:
    with open_log(_quiet(settings)) as log:
        _log_differences(differences, log)
        async with _open_read_only(settings, log) as ports:
            publication = await plan_once(ports, settings.rules)
    snapshot = publication.snapshot
    require_stated_prices(settings, {pool: cloud.view for pool, cloud in snapshot.clouds.items()})
    # While some pool can be read there is a plan, and the others' outages are among its problems.
    if not snapshot.fresh and (problem := snapshot.read_problem):
        raise Failure(problem.detail, problem.remedy)
    return publication


async def _run(settings: Settings, ports: Ports, lock: FolderLock | None) -> None:
    """Without the lock, it is a dry run."""
    controller = Controller(ports, settings.rules, dry_run=lock is None)
    # On its way out, Python searches for garbage several times. With a large queue, that takes seconds.
    atexit.register(gc.freeze)
    async with _until_told_to_end(controller.shut_down, lock):
        # Of several pools, a flavor without a price is not bought, so that a limit on cost holds anyway.
        if len(ports.pools) == 1 and cost_limits(settings.policy):
            (pool,) = ports.pools
            # The controller must start even while the cloud is down.
            with suppress(PortError), anyio.move_on_after(_PRICE_CHECK_SECONDS):
                require_stated_prices(settings, {pool.name: await pool.provider.observe()})
        await controller.run()


@asynccontextmanager
async def _open_as_holder(settings: Settings, journal: Journal, sinks: Sinks, lock: FolderLock) -> AsyncIterator[Ports]:
    async with open_ports(settings, journal, sinks) as ports:
        with open_ledger(settings, sinks, lock) as ledger:
            yield replace(ports, status=StatusFile(settings.state_dir, lock), ledger=ledger)


@asynccontextmanager
async def _open_read_only(settings: Settings, log: Log) -> AsyncIterator[Ports]:
    async with open_ports(settings, ReadOnlyJournal(settings.state_dir), Sinks([log])) as ports:
        yield replace(ports, ledger=ReadOnlyLedger(settings.state_dir))


@contextmanager
def _journal(settings: Settings, log: Log, lock: FolderLock) -> Iterator[SqliteJournal]:
    journal = SqliteJournal(settings.state_dir, log, lock)
    # Loading refuses a journal from a newer release, before anything acts.
    journal.load()
    yield journal
    with suppress(CannotWrite):
        journal.flush()
    if lock.lost:
        raise lock.lost


def _log_differences(differences: Differences, log: Log) -> None:
    for key, detail in differences:
        log(Event.SETTING_DIFFERS, key=key, detail=detail)


def _quiet(settings: Settings) -> LogSettings:
    return settings.logs.model_copy(update={"level": "warning"})


@asynccontextmanager
async def _until_told_to_end(
    shut_down: Callable[[], None], lock: FolderLock | None, seconds: float | None = None
) -> AsyncIterator[None]:
    """Call `shut_down` on a signal, on the loss of the lock or after `seconds`.

    Never cancel: an aborted scaling call can lose the password.
    """

    async def keep(lock: FolderLock) -> None:
        while not lock.lost:
            await anyio.sleep(CONFIRM_SECONDS)
            # The journal reports a lock that cannot be taken again.
            with suppress(CannotWrite):
                lock.confirm()
        shut_down()

    async def listen(signals: AsyncIterator[signal.Signals]) -> None:
        with anyio.move_on_after(seconds):
            await anext(signals)
        shut_down()

    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, *hang_up) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen, signals)
            if lock:
                tasks.start_soon(keep, lock)
            yield
            tasks.cancel_scope.cancel()
