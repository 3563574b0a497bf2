"""What `why` says of a job's place in the queue, and of its start."""

from adapters.cli.views.text import iso_time, local
from controller.model.units import MINUTE, format_duration
from controller.planning.estimate.start import Outlook


def outlook_json(first: Outlook | None, last: Outlook | None) -> dict[str, object]:
    """`last` is for the last task of an array, if more than one waits."""
    return {
        "jobs_ahead": first.ahead if first else None,
        "expected_start": iso_time(first.expected if first else None),
        "latest_start": iso_time(first.latest if first else None),
        "last_task_expected_start": iso_time(last.expected if last else None),
    }


def outlook_lines(first: Outlook | None, last: Outlook | None, now: float, zone: str) -> list[str]:
    if first is None:
        return []
    ahead = {0: "No waiting job is", 1: "1 waiting job is"}.get(first.ahead, f"{first.ahead:,} waiting jobs are")
    starts = [("Its next task", first), ("Its last task", last)] if last else [("It", first)]
    return [f"{ahead} ahead of it.", *(f"{what} {_start(outlook, now, zone)}." for what, outlook in starts)]


def _start(outlook: Outlook, now: float, zone: str) -> str:
    if outlook.latest is not None:
        return f"should start within {_wait(outlook.latest, now, zone)}, and maybe much sooner"
    if outlook.expected is None:
        return "has no expected start yet"
    is_due = outlook.expected <= now
    return "should start at any moment" if is_due else f"should start in about {_wait(outlook.expected, now, zone)}"


def _wait(until: float, now: float, zone: str) -> str:
    wait = max(1, round((until - now) / MINUTE)) * MINUTE
    return f"{format_duration(wait)} ({local(now + wait, zone)})"
