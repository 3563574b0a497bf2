"""The demo in sentences: what the controller logs, and what it all came to."""

from collections.abc import Mapping
from typing import Any

from rich.table import Table
from rich.text import Text

from adapters.cli.views.text import labelled, money, text
from adapters.simulation.replay import Outcome
from adapters.simulation.world import World
from controller.model.events import Event
from controller.model.reasons import JobReason
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE, format_duration

_SHOWN_REASONS = (JobReason.LAUNCHING, JobReason.RESUMING, JobReason.FORECAST, JobReason.FLEET_STOPPED)
_SHOWN_STATUSES = (FleetStatus.STOPPING, FleetStatus.STOPPED, FleetStatus.RUNNING)


def sentence_of(event: Event, fields: Mapping[str, Any]) -> Text | None:
    """None for what a newcomer can do without."""
    worker = f"{fields.get('worker')} ({fields.get('flavor')})"
    match event:
        case Event.JOBS_WAITING if fields["reason"] in _SHOWN_REASONS:
            first, others = f"Job {fields['jobs'][0]}", fields["count"] - 1
            return text(fields["detail"].replace(first, f"{first} (like {others} more)" if others else first, 1))
        case Event.WORKER_READY:
            return text(f"{worker} takes jobs, {format_duration(fields['seconds'])} after it was ordered.", "green")
        case Event.WORKER_DRAINING if fields["jobs"]:
            return text(f"{worker} drains. {fields['detail']}", "magenta")
        case Event.WORKER_RESUMED:
            return text(f"{worker} takes jobs again.", "green")
        case Event.WORKER_DELETING:
            return text(f"{worker} is deleted. {fields['detail']}", "magenta")
        case Event.FLEET_STATUS_CHANGED if fields["status"] in _SHOWN_STATUSES:
            return text(f"The fleet is {fields['status']}.", "yellow")
    return None


def clock_time(seconds: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(seconds // MINUTE), 60))


def summary_view(world: World, outcome: Outcome) -> Table:
    finished = len(world.jobs) - world.unfinished
    interrupted = sum(job.runs > 1 for job in world.jobs.values())
    always_on = _peak_cost_per_hour(world) * outcome.seconds / HOUR
    rows = {
        "Jobs": f"{finished} finished, {interrupted} interrupted, mean wait {format_duration(outcome.mean_wait_s)}",
        "Workers": f"{outcome.workers_started} started, {len(world.machines)} left",
        "Cost": f"{money(outcome.credits)} credits; the fleet at its peak, left on, would cost {money(always_on)}",
        "Next": "`fleetkeeper simulate` replays your own jobs; `init` sets it up.",
    }
    return labelled((text(label, "bold"), value) for label, value in rows.items())


def _peak_cost_per_hour(world: World) -> float:
    return max(
        sum(other.flavor.price or 0 for other in world.deleted if other.created_at <= at < (other.deleted_at or 0))
        for at in (machine.created_at for machine in world.deleted)
    )
