"""What `why` answers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from adapters._shared.errors import Failure
from adapters.cli.views.budgets import resumption
from adapters.cli.views.demand import flavor_of, job_json, node_json, state_of
from adapters.cli.views.text import priced
from adapters.storage.published_status import PublishedStatus
from controller.model.plan import NodeVerdict
from controller.model.problems import Problem
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import format_duration, some_of

_FLEET_WIDE = {JobReason.NO_VIEW, JobReason.PROTECTED, JobReason.BUDGET, JobReason.FLAVOR_RESTING}
_FOR_WANT_OF_A_FLAVOR = {
    JobReason.NODES_BUSY,
    JobReason.TOO_LARGE,
    JobReason.NO_FLAVOR,
    JobReason.QUOTA,
    JobReason.LIMIT,
}
_AT_A_LIMIT = "It goes on by itself once the limit allows. An operator sets that in policy.users or policy.accounts."


@dataclass(frozen=True)
class Explanation:
    fields: dict[str, object]
    lines: list[str]


def explain(published: PublishedStatus, typed: str, now: float, zone: str) -> list[Explanation]:
    """Explain a job or node. An array has several explanations if its tasks are in different states."""
    name = typed.strip()
    found = [_of_node(published, row, now, zone) for row in published.nodes if name and name in (row.name, row.node)]
    found = found or list(_of_jobs(published, {name}, zone))
    found = found or list(_of_jobs(published, _related_jobs(published, name), zone))
    found = found or [_of_node(published, row, now, zone) for row in _with_ending(published, name)]
    if found:
        return found
    near = get_close_matches(name[:200], [row.name for row in published.nodes], n=1)
    raise Failure(
        f"There is no waiting or running job, and no node, called {name}.",
        f"Did you mean {near[0]}?" if near else "A job shows some seconds after it is submitted, and until it ends.",
    )


def _related_jobs(published: PublishedStatus, name: str) -> set[str]:
    """Map a job such as `7` to its tasks and components, and a waiting task such as `7_3` to its waiting array."""
    waiting = [job for verdict in published.jobs for job in verdict.jobs]
    if part := re.fullmatch(r"([0-9]+)[_+]([0-9]+|\[.*\])", name):
        return {part[1]}.intersection(waiting)
    running = [job for row in published.nodes for job in row.running]
    return {job for job in waiting + running if job.startswith((f"{name}_", f"{name}+", f"{name}-"))}


def _with_ending(published: PublishedStatus, name: str) -> list[NodeVerdict]:
    """Find the one node whose name ends in `name`, as a narrow table shows it. A bare number means a job."""
    ending = name.removeprefix("…")
    rows = [row for row in published.nodes if row.name.endswith(ending)]
    return rows if len(rows) == 1 and ending and not name.isdigit() else []


def _of_jobs(published: PublishedStatus, jobs: set[str], zone: str) -> Iterator[Explanation]:
    for verdict in published.jobs:
        for job in filter(jobs.__contains__, verdict.jobs):
            problems = _causes(published, verdict.reason)
            lines = [verdict.sentence(job), *map(str, problems), *_outlook(published, verdict.reason, zone)]
            yield Explanation(job_json(job, verdict), lines)
    nodes_of: dict[str, list[str]] = {}
    for row in published.nodes:
        for job in filter(jobs.__contains__, row.running):
            nodes_of.setdefault(job, []).append(row.node or row.name)
    for job, nodes in nodes_of.items():
        detail = f"Job {job} runs on {some_of(nodes)}."
        yield Explanation({"id": job, "reason": "running", "detail": detail, "nodes": nodes}, [detail])


def _causes(published: PublishedStatus, reason: JobReason) -> list[Problem]:
    """The problems that may be behind a job's reason. A pool in trouble may have just the flavor that it lacks."""
    if published.several_pools and reason in _FOR_WANT_OF_A_FLAVOR:
        return [problem for problem in published.problems if problem.pool]
    return list(published.problems) if reason in _FLEET_WIDE else []


def _outlook(published: PublishedStatus, reason: JobReason | NodeReason, zone: str) -> list[str]:
    """What will end a wait or a drain that is for money."""
    if reason in (JobReason.BUDGET, NodeReason.BUDGET):
        return resumption(published.budgets, zone)
    return [_AT_A_LIMIT] if reason is JobReason.SPENDING_LIMIT else []


def _of_node(published: PublishedStatus, row: NodeVerdict, now: float, zone: str) -> Explanation:
    price = "" if row.price is None else f"{priced(row.price, published.unit)} per hour"
    flavor = flavor_of(row, pools=published.several_pools)
    facts = filter(None, [state_of(row).strip("-"), flavor, "spot" * row.spot, price])
    lines = [f"{row.name} ({row.reason}): {row.detail}", ", ".join(facts)]
    if row.running:
        lines.append(f"Jobs: {some_of(row.running, 10)}")
    if row.until is not None:
        lines.append(f"Time left: {format_duration(row.until - now)}")
    if published.several_pools and row.reason is NodeReason.NO_VIEW:
        lines += [str(problem) for problem in published.problems if problem.pool == row.pool]
    lines += _outlook(published, row.reason, zone)
    return Explanation(node_json(row, published.unit), list(filter(None, lines)))
