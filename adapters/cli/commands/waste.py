"""`cost --waste`: what jobs asked for and did not use, in money."""

import math

from adapters._shared.errors import UsageError
from adapters._shared.output import note, show, show_json
from adapters.cli.sources import Source
from adapters.cli.views.waste import WasteReport
from adapters.service.ledger import Books
from controller.model.usage import UsageRecords
from controller.planning.waste import find_waste


def show_waste(source: Source, books: Books, since: float, until: float | None, *, as_json: bool, as_csv: bool) -> None:
    # The flavors come first, so that their failure does not throw away a long read of the accounting.
    catalogue = source.catalogue()
    usage, scheduler, rules = source.accounting(since, math.inf if until is None else until)
    if usage is None:
        raise UsageError(f"The scheduler {scheduler} keeps no record of what jobs used.", "Slurm does.")
    for pool, cause in catalogue.unread.items():
        note(f"The pool {pool} cannot be read, so its prices are missing. {cause}")
    found = find_waste(usage, catalogue.offerings, rules, _costs_by_job(usage, books))
    report = WasteReport(found, books.unit, usage.why_unmeasured, since, until, books.zone)
    if as_json:
        show_json(report.as_json())
    elif as_csv:
        print(report.as_csv(), end="")
    else:
        show(report.as_text())
    if (as_json or as_csv) and report.lacks_usage:
        note(f"The accounting has no usage for some kinds of job. {usage.why_unmeasured}")


def _costs_by_job(usage: UsageRecords, books: Books) -> dict[str, float]:
    """Takes each job's whole cost, also of its time before the period."""
    if not usage.runs:
        return {}
    bill = books.bill(min(run.job.started_at for run in usage.runs), None, by_job=True)
    return {job: amount.cost for job, amount in bill.by(lambda item: item.job).items()}
