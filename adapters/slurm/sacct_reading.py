"""The job in the cells of a row, when text beside a column lets them be aligned in several ways."""

from collections.abc import Sequence
from typing import NamedTuple

from adapters.slurm.sacct_job import LIMITS, BadColumn, Row, finished_job, is_step
from adapters.slurm.sacct_layout import Layout
from controller.model.cluster import FinishedJob


class Reading(NamedTuple):
    row: Row
    job: FinishedJob | None
    quotes: bool
    """Whether a text column holds what looks like the cells of a row."""
    guesses: list[str]
    """Clauses on what the job may have wrong, which the user has to be told."""


def read_row(cells: Sequence[str], layout: Layout) -> Reading:
    """By the likeliest alignment. Raises `BadColumn` if that is of no use, or one as likely gives another job."""
    best = layout.align(cells)
    row = dict(zip(layout.header.columns, map(str.strip, best.values), strict=True))
    try:
        job = finished_job(row)
    except BadColumn as fault:
        raise best.misfit or fault from None
    if best.misfit and not job and not is_step(row):
        raise best.misfit
    guesses = [f"{best.misfit.column} is read though {best.misfit.cause}"] if best.misfit and job else []

    has_limit = True
    for column, values in best.rivals.items():
        others = {value for value in values if not _gives(row | {column: value}, job)}
        if not others or not (rival := layout.rival(cells, best, column, others)):
            continue
        either = " or ".join(sorted(value[:40] or "empty" for value in (row[column], rival.value)))
        if not rival.as_likely:
            guesses.append(f"{column} can be {either}, and is read as {row[column][:40] or 'empty'}")
        elif column in LIMITS:
            guesses.append(f"{column} can be {either}, so the job has no time limit")
            has_limit = False
        else:
            raise BadColumn(column, f"it can be {either}, since the text beside it looks like columns")
    return Reading(row, job if has_limit or not job else job._replace(time_limit=None), best.quotes, guesses)


def _gives(row: Row, job: FinishedJob | None) -> bool:
    try:
        return finished_job(row) == job
    except BadColumn:
        return False
