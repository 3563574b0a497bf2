"""The flags that add and remove workers. They submit the same requests as `fleetkeeper workers`."""

import re
import time
from collections.abc import Sequence

import anyio
import typer

from adapters._shared.errors import Failure, UsageError
from adapters._shared.output import say
from adapters.cli.commands import workers
from adapters.cli.read_status import current_status
from adapters.cli.views.demand import flavor_of
from adapters.denbi.flags.menus import choose_one, choose_some
from adapters.denbi.settings import find_settings
from adapters.portal.settings import PortalSettings
from adapters.service.prices import allowed_offerings
from adapters.service.wiring import read_clouds
from adapters.settings.loading import load_settings
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.reasons import NodeReason
from controller.model.units import counted
from controller.state.offerings import Offering

MAX_AT_ONCE = 10_000
POLL_SECONDS = 5

_BROKEN = {NodeReason.FAILED, NodeReason.DEBUGGING}
_UNWANTED = {NodeReason.IDLE, NodeReason.UNNEEDED, NodeReason.DRAINED}
_IN_RESERVE = {NodeReason.WARM, NodeReason.KEPT, NodeReason.MINIMUM, NodeReason.SPARE}
_BATCH = re.compile(r"bibigrid-worker-([0-9]+)-[0-9]+-[0-9a-z]+")


def add_default(count: str = "1") -> None:
    add("", count)


def add(flavor: str, count: str) -> None:
    workers.add(flavor, _number(count), config=find_settings())


def add_chosen() -> None:
    flavor = choose_one("Flavor", {name: str(offering.spec.size) for name, offering in _available_offerings().items()})
    add(flavor, typer.prompt("How many", default="1"))


def self_test() -> None:
    add(next(iter(_available_offerings())), "1")
    remove_idle()
    say("The test passed.")


def drain_chosen() -> None:
    workers.drain(choose_some("Workers to drain, with commas between", _menu()), config=find_settings())


def remove_named(names: str) -> None:
    if not (named := re.findall(r"[^\s,'\"\[\]]+", names)):
        raise UsageError("No worker is named.", "Write their names with commas between.")
    _remove(named)


def remove_chosen() -> None:
    _remove(choose_some("Workers to remove, with commas between", _menu()))


def remove_batch(batch: str = "") -> None:
    batches: dict[int, list[str]] = {}
    for worker in _workers():
        if match := _BATCH.fullmatch(worker.name):
            batches.setdefault(int(match[1]), []).append(worker.name)
    if not batches:
        raise Failure("No worker has a batch number in its name.", "Choose workers with `autoscaling -sdc`.")
    if not batch:
        for number, names in sorted(batches.items()):
            say(f"Batch {number}: {', '.join(names)}")
    number = _number(batch or typer.prompt("Batch to remove"), least=0)
    if number not in batches:
        raise UsageError(f"There is no batch {number}.", f"Choose from {', '.join(map(str, sorted(batches)))}.")
    _remove(batches[number])


def remove_all() -> None:
    _remove([worker.name for worker in _workers()])


def remove_idle() -> None:
    reasons = _UNWANTED | _IN_RESERVE | _BROKEN
    _remove([worker.name for worker in _workers() if worker.reason in reasons and not worker.running])


def remove_broken() -> None:
    present = _workers()
    for worker in present:
        if worker.reason is NodeReason.SUSPECT:
            say(f"{worker.name} stays until the service has confirmed a fault, or -sds names it. {worker.detail}")
    _remove([worker.name for worker in present if worker.reason in _BROKEN])


def check_workers() -> None:
    """Wait for the booting workers, then remove those that have not booted and those that are broken."""
    deadline = time.monotonic() + load_settings(find_settings()).policy.boot_timeout
    if awaited := _booting():
        say(f"Waiting for {', '.join(sorted(awaited))} to boot.")
    while awaited and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        awaited &= _booting()
    if awaited:
        _remove(sorted(awaited))
    remove_broken()


def synchronise() -> None:
    provider = load_settings(find_settings()).provider
    if isinstance(provider, PortalSettings) and provider.generation == 2:
        check_workers()
    workers.configure(config=find_settings())


def _booting() -> set[str]:
    return {row.name for row in _workers() if row.phase is Phase.BOOTING and row.reason is NodeReason.ON_ITS_WAY}


def _remove(names: Sequence[str]) -> None:
    if not names:
        say("There is no worker to remove.")
        return
    busy = [worker for worker in _workers() if worker.running and {worker.name, worker.node} & set(names)]
    for worker in busy:
        say(f"{worker.name} runs {counted(len(worker.running), 'job')}, so it is drained, and deleted once empty.")
    if busy:
        say("`fleetkeeper workers remove --force` ends jobs, as the old script did.")
    workers.remove(list(names), wait=not busy, config=find_settings())


def _workers() -> list[NodeVerdict]:
    published = current_status(find_settings())
    if not published.fresh:
        raise Failure("The scheduler or the cloud cannot be read.", "See `fleetkeeper status`.")
    return [worker for worker in published.workers if worker.phase not in (Phase.REQUESTED, Phase.DELETING)]


def _menu() -> dict[str, str]:
    if not (present := _workers()):
        raise Failure("There are no workers.")
    pools = len({worker.pool for worker in present}) > 1
    return {each.name: f"{flavor_of(each, pools=pools)}, {counted(len(each.running), 'job')}" for each in present}


def _available_offerings() -> dict[str, Offering]:
    """Return the offerings that are allowed and not sold out, cheapest first, by the names that `add` takes."""
    settings = load_settings(find_settings())
    offerings = allowed_offerings(anyio.run(read_clouds, settings).flavors, settings.policy)
    if usable := [offering for offering in offerings if offering.flavor.available != 0]:
        return {str(each.id) if len(settings.all_pools) > 1 else each.name: each for each in usable}
    raise Failure("No flavor is both allowed and available.", "See `autoscaling -fv`.")


def _number(typed: str, *, least: int = 1) -> int:
    text = typed.strip()
    if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= MAX_AT_ONCE):
        raise UsageError(f"{text[:40]!r} is not a whole number from {least} to {MAX_AT_ONCE}.")
    return int(text)
