"""`workers` and `configure`: operators' requests, which the controller carries out with its usual safety checks."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from adapters._shared.errors import Failure
from adapters._shared.output import note, show, show_json
from adapters.cli.options import Columns, Config, Json, Timeout, duration_option
from controller.model.reasons import NodeReason
from controller.model.requests import RequestKind

Names = Annotated[list[str], typer.Argument(metavar="WORKER...", help="As `workers list` names them.")]
Waits = Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until a running controller has done it.")]

_LIST_COLUMNS = ("name", "state", "pool", "flavor", "jobs", "price", "reason")
_FLAVOR_HELP = "As `flavors` names it, or POOL/FLAVOR for that of one pool. Without it: the spare flavor."


def list_workers(columns: Columns = None, as_json: Json = False, config: Config = None) -> None:
    """List the workers, and why each stays or goes."""
    from adapters.cli.read_status import current_status
    from adapters.cli.views.demand import WorkerTable, chosen_columns, node_json

    chosen = chosen_columns(columns)
    published = current_status(config)
    workers = [*published.workers, *(row for row in published.nodes if row.reason is NodeReason.IGNORED)]
    for pool in published.pools if published.any_fresh else ():
        if not pool.fresh:
            note(f"The pool {pool.name} cannot be read, so its workers are shown as they were last seen.")
    if as_json:
        show_json([node_json(row, published.unit) for row in workers])
    else:
        show(WorkerTable(workers, time.time(), chosen, _LIST_COLUMNS, published.several_pools, published.unit))


def add(
    flavor: Annotated[str, typer.Argument(help=_FLAVOR_HELP)] = "",
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", min=1, max=10_000, help="How many.")] = 1,
    wait: Waits = True,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Launch workers. They stay for the grace period, even if idle."""
    _submit(config, RequestKind.ADD, wait=wait, timeout=timeout, flavor=flavor.strip(), count=count)


def remove(
    names: Names,
    force: Annotated[bool, typer.Option("--force", help="End their jobs instead of waiting for them.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --force, do not ask first.")] = False,
    wait: Waits = True,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Drain workers, wait for their jobs, and delete them."""
    workers = _distinct(names)
    if force:
        _list_affected_jobs(config, workers)
        if not yes:
            typer.confirm("Go on?", abort=True, err=True)
    _submit(config, RequestKind.REMOVE, wait=wait, timeout=timeout, workers=workers, force=force)


def drain(names: Names, timeout: Timeout = None, config: Config = None) -> None:
    """Keep new jobs off workers. They stay until resumed or removed."""
    _submit(config, RequestKind.DRAIN, timeout=timeout, workers=_distinct(names))


def resume(names: Names, timeout: Timeout = None, config: Config = None) -> None:
    """Undo a drain, a keep, or a removal that still waits for jobs."""
    _submit(config, RequestKind.RESUME, timeout=timeout, workers=_distinct(names))


def keep(
    names: Names,
    duration: Annotated[float | None, duration_option("--for", "Such as 2h. Without it: until resumed.")] = None,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Keep workers even while they are idle."""
    _submit(config, RequestKind.KEEP, timeout=timeout, workers=_distinct(names), duration=duration)


def configure(wait: Waits = True, timeout: Timeout = None, config: Config = None) -> None:
    """Run the playbook now."""
    _submit(config, RequestKind.CONFIGURE, wait=wait, timeout=timeout)


def _submit(config: Path | None, kind: RequestKind, **options: Any) -> None:
    from adapters.cli.requests import submit

    submit(config, kind, **options)


def _distinct(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in names))


def _list_affected_jobs(config: Path | None, workers: tuple[str, ...]) -> None:
    from adapters.cli.read_status import current_status

    published = current_status(config)
    rows = {name: row for row in published.workers for name in (row.node, row.name) if name}
    if not all(published.is_fresh(rows[name].pool) if name in rows else published.fresh for name in workers):
        note("The scheduler or the cloud cannot be read, so there may be more jobs than these.")
    for name in workers:
        if name not in rows:
            raise Failure(f"There is no worker called {name}.", "See `fleetkeeper workers list`.")
        note(f"This would end on {name}: {', '.join(rows[name].running) or 'no job so far'}.")
    note("A job is requeued if it can be, and cancelled if not.")
