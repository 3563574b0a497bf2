"""What is left of an answer for an ordinary user: no remedy, and where jobs are private, none of the others' jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from adapters.storage.privacy import without_names
from adapters.storage.published_status import PublishedStatus
from controller.model.actions import Evict
from controller.model.cluster import Job
from controller.model.plan import JobVerdict
from controller.model.problems import Trouble
from controller.ports import Publication
from controller.runtime.event_log import describe
from controller.state.bill import Amount, Bill
from controller.state.charges import Item, Use
from controller.state.history import History
from controller.state.job_kinds import Kind

OTHERS = "(others)"


def without_remedies(published: PublishedStatus) -> PublishedStatus:
    """An edit of the settings changes nothing for users until it is in force."""
    problems = (problem for problem in published.problems if problem.trouble is not Trouble.SETTINGS_DIFFER)
    return replace(published, problems=tuple(replace(problem, remedy="") for problem in problems))


def jobs_of(user: str, jobs: Iterable[Job]) -> list[Job]:
    return [job for job in jobs if job.user == user]


def status_of(user: str, published: PublishedStatus, seen: Publication) -> PublishedStatus:
    """A node gets the general words for its reason, since its own may name the job that it stays or goes for."""
    own = {job.id: job for job in jobs_of(user, seen.snapshot.cluster.view.jobs)}
    nodes = (
        replace(row, detail=row.reason.meaning, running=tuple(filter(own.__contains__, row.running)))
        for row in published.nodes
    )
    under_way = (
        "end jobs" if isinstance(action, Evict) else describe(action, seen.snapshot)
        for action in seen.snapshot.under_way
    )
    return replace(
        published,
        jobs=tuple(_verdicts_on(own, published.jobs)),
        nodes=tuple(nodes),
        problems=tuple(dict.fromkeys(map(without_names, published.problems))),
        under_way=tuple(under_way),
        limited=tuple(each for each in published.limited if each.user == user),
    )


def _verdicts_on(own: Mapping[str, Job], verdicts: Iterable[JobVerdict]) -> Iterator[JobVerdict]:
    for verdict in verdicts:
        if jobs := tuple(filter(own.__contains__, verdict.jobs)):
            yield replace(verdict, jobs=jobs, tasks=sum(own[job].copies for job in jobs))


def history_of(user: str, history: History) -> History:
    """What was learnt for all users together is left out, since it has the names of their jobs."""
    by_kind, by_users_size = (
        {key: times for key, times in learnt.items() if Kind.from_key(key).user == user}
        for learnt in (history.by_kind, history.by_users_size)
    )
    return History(by_kind=by_kind, by_users_size=by_users_size)


def bill_of(user: str, bill: Bill) -> Bill:
    """The jobs of all other users become one, so that the bill still adds up."""
    lines = defaultdict[Item, Amount](Amount)
    for item, amount in bill.lines.items():
        is_hidden = item.use is Use.JOB and item.user != user
        shown = item._replace(user=OTHERS, account=OTHERS, job=OTHERS) if is_hidden else item
        lines[shown] = lines[shown].plus(amount)
    return Bill(dict(lines))
