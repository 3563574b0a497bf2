"""What `plan` prints."""

from collections.abc import Sequence
from textwrap import shorten

from rich.console import Group

from adapters._shared.text import printable
from adapters.cli.views.demand import WorkerTable, job_json, node_json, waiting_jobs
from adapters.cli.views.pools import pool_rows, pools_json
from adapters.cli.views.problems import problem_json
from adapters.cli.views.status import fleet_status_text, problem_rows
from adapters.cli.views.text import Cell, labelled, priced, text
from adapters.storage.published_status import PublishedStatus
from controller.model.actions import Delete, DrainNodes, Launch, ResumeNodes
from controller.model.plan import Plan
from controller.model.reasons import NodeReason
from controller.ports import Publication
from controller.runtime.event_log import describe

_MAX_ACTION_WIDTH = 200


def plan_view(publication: Publication, columns: Sequence[str] = ()) -> Group:
    plan, published = publication.plan, PublishedStatus.of(publication)
    actions = [
        shorten(printable(action), _MAX_ACTION_WIDTH, placeholder=" and more", break_on_hyphens=False)
        for action in _actions(publication) or ["nothing"]
    ]
    summary: list[tuple[Cell, Cell]] = [
        (text("Fleet", "bold"), fleet_status_text(published)),
        (text("Cost", "bold"), _cost(plan, publication.currency)),
        *((text("" if index else "Would do", "bold"), action) for index, action in enumerate(actions)),
        *pool_rows(published),
        *problem_rows(published.problems),
    ]
    workers = WorkerTable(plan.nodes, publication.at, columns, pools=published.several_pools, unit=published.unit)
    return Group(workers, "", waiting_jobs(plan.jobs), "", labelled(summary))


def _actions(publication: Publication) -> list[str]:
    return [describe(action, publication.snapshot) for action in publication.plan.actions]


def _cost(plan: Plan, unit: str) -> str:
    planned = [row.price for row in plan.nodes if row.reason is NodeReason.PLANNED]
    if plan.cost_per_hour is None or None in planned:
        return "unknown, since a flavor has no price"
    now, then = priced(plan.cost_per_hour, unit), priced(plan.cost_per_hour + sum(filter(None, planned)), unit)
    return f"{now} per hour" + (f", {then} with the planned workers" if planned else "")


def plan_json(publication: Publication) -> dict[str, object]:
    plan, published = publication.plan, PublishedStatus.of(publication)
    return {
        "fleet_status": plan.fleet_status,
        "launch": [{"pool": each.pool, "flavor": each.flavor, "count": each.count} for each in plan.actions_of(Launch)],
        "drain": [node for action in plan.actions_of(DrainNodes) for node in action.nodes],
        "resume": [node for action in plan.actions_of(ResumeNodes) for node in action.nodes],
        "delete": [worker for action in plan.actions_of(Delete) for worker in action.workers],
        "actions": _actions(publication),
        "cost_per_hour": plan.cost_per_hour,
        "budget_left": plan.budget_left,
        "unit": published.unit,
        "pools": pools_json(published),
        "problems": list(map(problem_json, published.problems)),
        "jobs": [job_json(job, verdict) for verdict in plan.jobs for job in verdict.jobs],
        "nodes": [node_json(row, published.unit) for row in plan.nodes],
    }
