"""`cost`: what was spent, by whom and on what."""

import time
from typing import Annotated, Literal

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import note, show, show_json
from adapters.cli.options import Config, Json
from adapters.cli.period import Since, Until, parse_period

By = Annotated[Literal["user", "account", "job", "flavor", "pool"], typer.Option(help="What each row stands for.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Waste = Annotated[bool, typer.Option("--waste", help="Show what jobs asked for and did not use, and what to ask for.")]


def cost(
    context: typer.Context,
    since: Since = None,
    until: Until = None,
    by: By = "user",
    waste: Waste = False,
    as_json: Json = False,
    as_csv: Csv = False,
    config: Config = None,
) -> None:
    """Show what was spent: by default this month, by user."""
    from adapters.cli.commands.waste import show_waste
    from adapters.cli.sources import source_for
    from adapters.cli.views import cost as view
    from controller.model.schedule import local_time
    from controller.state.bill import Split
    from controller.state.totals import starts_of

    if as_json and as_csv:
        raise UsageError("Give --json or --csv, not both.")
    if waste and by != "user":
        raise UsageError("--waste goes by kind of job, and takes no --by.")
    source = source_for(context, config)
    books, now = source.books(), time.time()
    first, last = parse_period(since, until, books.zone)
    if first is None:
        last_day = local_time(now if last is None else max(0, last - 1), books.zone).date()
        _, first = starts_of(last_day.isoformat(), books.zone)
    if waste:
        show_waste(source, books, first, last, as_json=as_json, as_csv=as_csv)
        return
    statement = view.Statement(books.bill(first, last, by_job=by == "job"), Split(by), first, last, books)
    if as_json:
        show_json(statement.as_json())
    elif as_csv:
        print(statement.as_csv(), end="")
    else:
        show(statement.as_text())
    if warning := statement.warning(now):
        note(warning)
