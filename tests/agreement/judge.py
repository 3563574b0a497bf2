"""Plays a case round by round, and takes each job's verdict from what Slurm does with the plan's purchase."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from tests.agreement.advice import Advice, Planner
from tests.agreement.case import Case, Cluster, Machine, Request, Round
from tests.agreement.outcome import RequestOutcome, RoundOutcome, Verdict
from tests.agreement.slurm import LiveCluster, QueueRow, Rejected

# With these reasons a job waits for the other jobs to end wherever they run, so their placement is no excuse.
_LIMITED = re.compile(r"Assoc|QOS|Max|Licenses")


@dataclass
class _Submission:
    """One request's jobs. They are alike, so it counts how many of them start, and not which."""

    outcome: RequestOutcome
    jobs: list[str]
    early: int = 0
    """How many started before the plan was made."""
    with_room: int = 0
    """How many more the plan has bought or counted room for."""
    started: list[QueueRow] = field(default_factory=list)
    """Those that started once the purchase had joined."""
    limited: bool = False
    runnable: int = 0
    """How many more started once the largest flavors had joined too."""

    @property
    def missing(self) -> int:
        return max(0, self.with_room - len(self.started))

    @property
    def refused(self) -> int:
        return len(self.jobs) - self.early - len(self.started) - self.missing


def play(case: Case, slurm: LiveCluster, planner: Planner) -> list[RoundOutcome]:
    slurm.set_up()
    planner.watch(slurm.workers)
    if not case.cluster.first_stays:
        slurm.remove(list(slurm.workers))
        planner.watch(slurm.workers)
    permanent, outcomes = set(slurm.workers), []
    for each in case.rounds:
        trial = _Trial(each, case.cluster, slurm, planner)
        outcomes.append(trial.judge())
        if len(outcomes) < len(case.rounds):
            trial.clear_up(permanent)
    return outcomes


class _Trial:
    """One round on the rig."""

    def __init__(self, round: Round, cluster: Cluster, slurm: LiveCluster, planner: Planner) -> None:
        self._round, self._cluster, self._slurm, self._planner = round, cluster, slurm, planner
        self._submissions: list[_Submission] = []
        self._jobs: list[str] = []
        """The round's jobs that are in the queue."""
        self._bought: list[str] = []
        self._largest: list[str] = []
        self._displaced = 0
        """How many nodes Slurm gave to one request where another needed them. As many others may then stay idle."""

    def judge(self) -> RoundOutcome:
        outcome = RoundOutcome([RequestOutcome(request) for request in self._round.requests], self._present())
        for each in outcome.requests:
            self._submit(each)
        before = self._slurm.schedule(self._jobs)
        advice = self._planner.advise(self._slurm.workers, [job for job in before if not before[job].nodes])
        self._bought = self._slurm.boot([self._cluster.machine(flavor) for flavor in advice.launches])
        outcome.bought = [self._named(name) for name in self._bought]
        after = self._slurm.schedule(self._jobs) if self._bought else before
        for each in self._submissions:
            self._note(each, advice, before, after)
        if self._bought:
            self._planner.watch(self._slurm.workers)

        slurm_had_a_choice = len(self._submissions) > 1 and len(self._slurm.workers) > 1
        self._try_largest_flavors(after)
        if slurm_had_a_choice:
            for each in self._submissions:
                if each.missing and not each.limited:
                    self._try_alone(each)
        idle = [name for name in self._bought if name not in self._used()]
        outcome.spare = idle if len(idle) > self._displaced else []
        for each in self._submissions:
            each.outcome.verdicts = self._verdicts(each, has_spare=bool(outcome.spare))
        return outcome

    def clear_up(self, permanent: set[str]) -> None:
        """Leaves no job waiting, and of the workers only those that are busy or meant to stay."""
        slurm = self._slurm
        self._end_jobs(all_of_them=not self._round.jobs_stay)
        busy = {node for row in slurm.queue().values() for node in row.nodes}
        idle = [] if self._round.workers_stay else slurm.workers.keys() - busy - permanent - slurm.reserved()
        slurm.remove(sorted({*idle, *self._largest}))
        self._planner.watch(slurm.workers)

    def _submit(self, outcome: RequestOutcome) -> None:
        try:
            jobs = self._slurm.submit(outcome.request)
        except Rejected as error:
            outcome.rejection = str(error)
        else:
            self._submissions.append(_Submission(outcome, jobs))
            self._jobs += jobs

    def _note(
        self, each: _Submission, advice: Advice, before: Mapping[str, QueueRow], after: Mapping[str, QueueRow]
    ) -> None:
        waiting = [job for job in each.jobs if not before[job].nodes]
        ids = {*waiting, *(job.partition("_")[0] for job in waiting)}
        statements = [statement for statement in advice.statements if statement.job in ids]
        each.early = len(each.jobs) - len(waiting)
        each.with_room = min(len(waiting), sum(statement.with_room for statement in statements))
        each.started = [after[job] for job in waiting if after[job].nodes]
        each.limited = any(_LIMITED.match(after[job].reason) for job in waiting if not after[job].nodes)
        each.outcome.plan_said = list(dict.fromkeys(statement.words for statement in statements))
        if waiting:
            each.outcome.plan_said.append(f"room for {each.with_room} of {len(waiting)} waiting")
        self._quote(each, "before the plan", before)
        if self._bought:
            self._quote(each, "with the purchase", after)

    def _try_largest_flavors(self, rows: Mapping[str, QueueRow]) -> None:
        """Joins the largest flavors for the jobs that got nothing, and more of them as long as that starts a job."""
        running = sum(bool(row.nodes) for row in rows.values())
        while open_cases := [each for each in self._submissions if each.refused > each.runnable]:
            # The jobs that the plan has failed may take some of these workers.
            takers = [each for each in self._submissions if each in open_cases or each.missing]
            self._largest += self._slurm.boot(_largest(self._cluster, [each.outcome.request for each in takers]))
            rows, before = self._slurm.schedule(self._jobs), running
            running = sum(bool(row.nodes) for row in rows.values())
            for each in self._submissions:
                started = sum(bool(rows[job].nodes) for job in each.jobs)
                each.runnable = max(0, started - (len(each.jobs) - each.refused))
            if running == before:
                break
        for each in self._submissions:
            if each.refused:
                self._quote(each, "with the largest flavors", rows)

    def _try_alone(self, each: _Submission) -> None:
        """Submits a request anew without the others, which Slurm may have placed otherwise than the plan."""
        self._end_jobs(all_of_them=True)
        self._slurm.remove(self._largest)
        self._largest = []
        each.jobs = self._slurm.submit(each.outcome.request)
        self._jobs = list(each.jobs)
        rows = self._slurm.schedule(each.jobs)
        self._quote(each, "without the other requests", rows)
        running = [row for row in rows.values() if row.nodes]
        gained = min(each.missing, len(running) - each.early - len(each.started))
        # Of like jobs, those on workers that had none yet are the ones that have gained.
        used = self._used()
        running.sort(key=lambda row: -len(row.nodes.intersection(self._bought) - used))
        running = running[: max(0, gained)]
        self._displaced += len(used & {node for row in running for node in row.nodes})
        each.started += running

    def _used(self) -> set[str]:
        return {node for each in self._submissions for row in each.started for node in row.nodes}

    def _verdicts(self, each: _Submission, *, has_spare: bool) -> Counter[Verdict]:
        verdicts = Counter({Verdict.PRESENT: each.early, Verdict.NOT_STARTED: each.missing})
        verdicts.update({Verdict.RUNNABLE: each.runnable, Verdict.REFUSED: each.refused - each.runnable})
        # A plan tells only of an array's last task, so it may have bought for earlier ones without saying so.
        is_array = each.outcome.request.tasks > 1
        for index, row in enumerate(each.started):
            if index >= each.with_room and not is_array:
                verdicts[Verdict.RUNNABLE] += 1
            elif has_spare:
                verdicts[Verdict.SPARE_WORKER] += 1
            else:
                verdicts[Verdict.BOUGHT if row.nodes.intersection(self._bought) else Verdict.PRESENT] += 1
        if has_spare and not any(other.started or other.missing for other in self._submissions):
            # The plan has bought for no job that it names, so all of them take the blame.
            return Counter({Verdict.SPARE_WORKER: len(each.jobs)})
        return +verdicts

    def _end_jobs(self, *, all_of_them: bool) -> None:
        queue = self._slurm.queue()
        stay = [job for job in self._jobs if queue[job].nodes and queue[job].nodes.isdisjoint(self._largest)]
        stay = [] if all_of_them else stay
        self._slurm.end([job for job in self._jobs if job not in stay])
        self._jobs = stay

    def _present(self) -> list[str]:
        jobs = Counter(node for row in self._slurm.queue().values() for node in row.nodes)
        return [f"{self._named(name)} with {jobs[name]} running" for name in self._slurm.workers]

    def _named(self, worker: str) -> str:
        return f"{worker} ({self._slurm.workers[worker].flavor})" if worker in self._slurm.workers else worker

    def _quote(self, each: _Submission, moment: str, rows: Mapping[str, QueueRow]) -> None:
        states = Counter(
            f"on {' + '.join(map(self._named, sorted(row.nodes)))}" if row.nodes else f"waiting ({row.reason})"
            for row in map(rows.get, each.jobs)
        )
        each.outcome.slurm_said.append(f"{moment}: {', '.join(f'{n} {state}' for state, n in states.items())}")


def _largest(cluster: Cluster, requests: list[Request]) -> list[Machine]:
    """Enough for one job of any of the requests: the most CPUs, the most memory, and the most GPUs of each type."""
    machines, wanted = cluster.machines, Counter[Machine]()
    for request in requests:
        if request.wants_gpus:
            types = sorted({machine.gpu_type for machine in machines if machine.gpus})
            kinds = [max((m for m in machines if m.gpu_type == kind), key=lambda m: m.gpus) for kind in types]
        else:
            kinds = [max(machines, key=lambda m: (m.cpus, m.gib)), max(machines, key=lambda m: (m.gib, m.cpus))]
        wanted |= Counter(dict.fromkeys(kinds, request.width))
    return list(wanted.elements())
