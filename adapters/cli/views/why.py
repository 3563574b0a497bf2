"""What `why` answers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from adapters._shared.errors import Failure
from adapters.cli.job_names import Part, with_its_parts
from adapters.cli.views.budgets import resumption
from adapters.cli.views.demand import flavor_of, job_json, node_json, state_of
from adapters.cli.views.outlook import outlook_json, outlook_lines
from adapters.cli.views.text import priced
from adapters.storage.published_status import PublishedStatus
from controller.model.cluster import Job
from controller.model.plan import JobVerdict, NodeVerdict
from controller.model.problems import Problem
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import format_duration, some_of
from controller.planning.estimate.start import Outlook, Outlooks
from controller.planning.inputs import PlanInput
from controller.ports import Publication

_FLEET_WIDE = {JobReason.NO_VIEW, JobReason.PROTECTED, JobReason.BUDGET, JobReason.FLAVOR_RESTING}
_FOR_WANT_OF_A_FLAVOR = {
    JobReason.NODES_BUSY,
    JobReason.TOO_LARGE,
    JobReason.NO_FLAVOR,
    JobReason.QUOTA,
    JobReason.LIMIT,
}
# A job and a node can have the same reason, and then have the same remedy.
_REMEDIES: dict[str, str] = {
    JobReason.FLEET_STOPPED: "`fleetkeeper start` starts the fleet.",
    JobReason.PAUSED: "`fleetkeeper unpause` ends the pause.",
    NodeReason.DRAINED: "`fleetkeeper workers resume` lets it take jobs again.",
    NodeReason.ADMIN_DRAIN: "`fleetkeeper workers remove` removes it.",
    NodeReason.KEPT: "`fleetkeeper workers resume` ends that.",
}
# Each outlook takes a walk through the whole queue.
_MAX_OUTLOOKS = 20


@dataclass(frozen=True)
class Explanation:
    fields: dict[str, object]
    lines: list[str]
    remarks: Sequence[str] = ()
    """What may hold for other jobs too, and is said once."""
    remedy: str = ""
    """For operators only."""


def explain(
    published: PublishedStatus, typed: str, now: float, zone: str, seen: Publication | None = None
) -> list[Explanation]:
    """Explain a job or node. An array has several explanations if its tasks are in different states.

    Only the jobs in `published` are named. `seen` is the pass behind it, and gives no more than counts and times.
    """
    name, jobs = typed.strip(), _Jobs(published, now, zone, seen)
    found = [_of_node(published, row, now, zone) for row in published.nodes if name and name in (row.name, row.node)]
    found = found or jobs.explain(with_its_parts(name, jobs.ids)) or jobs.explain_part(name)
    found = found or [_of_node(published, row, now, zone) for row in _with_ending(published, name)]
    if found:
        return found
    near = get_close_matches(name[:200], [row.name for row in published.nodes], n=1)
    raise Failure(
        f"There is no waiting or running job, and no node, called {name}.",
        f"Did you mean {near[0]}?" if near else "It has ended, was never submitted, or is only some seconds old.",
    )


def explain_jobs(
    published: PublishedStatus, jobs: Collection[str], now: float, zone: str, seen: Publication | None = None
) -> list[Explanation]:
    return _Jobs(published, now, zone, seen).explain(jobs)


class _Jobs:
    def __init__(self, published: PublishedStatus, now: float, zone: str, seen: Publication | None) -> None:
        self._published, self._now, self._zone, self._seen = published, now, zone, seen
        self._verdicts = {job: verdict for verdict in published.jobs for job in verdict.jobs}
        self._nodes: dict[str, list[str]] = {}
        for row in published.nodes:
            for job in row.running:
                self._nodes.setdefault(job, []).append(row.node or row.name)
        self._waiting = {job.id: job for job in seen.snapshot.cluster.view.jobs if not job.nodes} if seen else {}

    @property
    def ids(self) -> list[str]:
        return [*self._verdicts, *self._nodes]

    def explain(self, ids: Collection[str]) -> list[Explanation]:
        """The waiting jobs come first, in the order in which they have their turn."""
        waiting = sorted((id for id in ids if id in self._verdicts), key=self._turn)
        explained = (self._of_waiting(id, foretell=number < _MAX_OUTLOOKS) for number, id in enumerate(waiting))
        return [*explained, *(self._of_running(id) for id in dict.fromkeys(ids) if id in self._nodes)]

    def explain_part(self, name: str) -> list[Explanation]:
        """Explain a task or component that the queue lists only as part of its waiting job."""
        if not (part := Part.called(name)) or part.job not in self._verdicts:
            return []
        if not (job := self._waiting.get(part.job)):
            whole = self._of_waiting(part.job, foretell=False)
            doubt = f"Whether {name} still waits is not known here. This is for all that waits of job {part.job}."
            return [replace(whole, lines=[doubt, *whole.lines])]
        if not part.waits_in(job):
            return []
        if (position := part.position_in(job)) is None:
            return [self._of_waiting(job.id, foretell=True)]
        verdict = self._verdicts[job.id]
        if (outlook := self._outlook(job, verdict, position)) and (place := outlook.place):
            verdict = replace(verdict, reason=place.reason, detail=f"{place.detail}.", setting=place.setting)
        return [self._explanation(name, verdict, outlook, None)]

    def _turn(self, id: str) -> tuple[bool, int]:
        job = self._waiting.get(id)
        return (job.hold is not None, -job.priority) if job else (False, 0)

    def _of_waiting(self, id: str, *, foretell: bool) -> Explanation:
        verdict, job = self._verdicts[id], self._waiting.get(id)
        first = self._outlook(job, verdict, 0) if job and foretell else None
        last = self._outlook(job, verdict, job.waiting_tasks - 1) if job and first and job.waiting_tasks > 1 else None
        return self._explanation(id, verdict, first, last)

    def _explanation(self, id: str, verdict: JobVerdict, first: Outlook | None, last: Outlook | None) -> Explanation:
        published = self._published
        lines = [verdict.sentence(id), *(f"  {line}" for line in outlook_lines(first, last, self._now, self._zone))]
        remarks = [*map(str, _causes(published, verdict.reason)), *_resumption(published, verdict.reason, self._zone)]
        change = f"To change that, edit `{verdict.setting}` and run `fleetkeeper reload`."
        remedy = change if verdict.setting else _REMEDIES.get(verdict.reason, "")
        return Explanation(job_json(id, verdict) | outlook_json(first, last), lines, remarks, remedy)

    def _of_running(self, id: str) -> Explanation:
        detail = f"Job {id} runs on {some_of(self._nodes[id])}."
        return Explanation({"id": id, "reason": "running", "detail": detail, "nodes": self._nodes[id]}, [detail])

    def _outlook(self, job: Job, verdict: JobVerdict, position: int) -> Outlook | None:
        return self._outlooks.of(job, verdict.reason, position) if self._outlooks else None

    @cached_property
    def _outlooks(self) -> Outlooks | None:
        if not (seen := self._seen):
            return None
        return Outlooks(PlanInput.of(seen.snapshot, seen.state, seen.rules, seen.at), seen.plan.jobs)


def _with_ending(published: PublishedStatus, name: str) -> list[NodeVerdict]:
    """Find the one node whose name ends in `name`, as a narrow table shows it. A bare number means a job."""
    ending = name.removeprefix("…")
    rows = [row for row in published.nodes if row.name.endswith(ending)]
    return rows if len(rows) == 1 and ending and not name.isdigit() else []


def _causes(published: PublishedStatus, reason: JobReason) -> list[Problem]:
    """The problems that may be behind a job's reason. A pool in trouble may have just the flavor that it lacks."""
    if published.several_pools and reason in _FOR_WANT_OF_A_FLAVOR:
        return [problem for problem in published.problems if problem.pool]
    return list(published.problems) if reason in _FLEET_WIDE else []


def _resumption(published: PublishedStatus, reason: JobReason | NodeReason, zone: str) -> list[str]:
    """What will end a wait or a drain that is for money."""
    if reason in (JobReason.BUDGET, NodeReason.BUDGET):
        return resumption(published.budgets, zone)
    return (
        ["A job that waits for a limit goes on by itself once that allows."]
        if reason is JobReason.SPENDING_LIMIT
        else []
    )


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
    lines += _resumption(published, row.reason, zone)
    return Explanation(node_json(row, published.unit), list(filter(None, lines)), remedy=_REMEDIES.get(row.reason, ""))
