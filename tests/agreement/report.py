"""Puts outcomes into words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent

from tests.agreement.case import Cluster
from tests.agreement.outcome import CaseOutcome, RoundOutcome, Verdict


def describe(outcome: CaseOutcome, *, whole: bool = False) -> str:
    """The cluster and the rounds that disagree. With `whole`, all rounds and all flavors."""
    state = "CRASHED" if outcome.crash else "agrees" if outcome.agrees else "DISAGREES"
    rounds = [
        line
        for number, each in enumerate(outcome.rounds, 1)
        if whole or not each.agrees
        for line in _round(number, each)
    ]
    cluster, text = outcome.case.cluster, "\n".join(rounds)
    machines = [each for each in cluster.machines if whole or each == cluster.first or f"({each.flavor})" in text]
    lines = [*_cluster(cluster), *map(str, machines), *rounds, outcome.crash]
    return f"Seed {outcome.case.seed} {state}\n" + indent("\n".join(filter(None, lines)), "  ") + "\n"


def share(outcomes: Sequence[CaseOutcome]) -> float:
    verdicts = _verdicts(outcomes)
    return sum(jobs for verdict, jobs in verdicts.items() if verdict.agrees) / max(1, verdicts.total())


def summary(outcomes: Sequence[CaseOutcome]) -> str:
    verdicts, requests = _verdicts(outcomes), [request for outcome in outcomes for request in outcome.requests]
    lines = [f"{verdicts[each]:6}  {'agree' if each.agrees else 'DISAGREE'}: {each}" for each in Verdict]
    rejections = Counter(request.rejection for request in requests if request.rejection)
    lines.append(f"sbatch rejected {rejections.total()} of {len(requests)} requests, which are no jobs.")
    lines += [f"{count:6}  {why}" for why, count in rejections.most_common()]
    if seeds := [outcome.case.seed for outcome in outcomes if not (outcome.agrees or outcome.crash)]:
        lines.append(f"Seeds that disagree: {','.join(map(str, seeds))}")
    if seeds := [outcome.case.seed for outcome in outcomes if outcome.crash]:
        lines.append(f"SEEDS THAT CRASHED, and whose jobs are not counted: {','.join(map(str, seeds))}")
    lines.append(f"{share(outcomes):.2%} of {verdicts.total()} jobs in {len(outcomes)} cases agree.")
    return "\n".join(lines)


def _verdicts(outcomes: Sequence[CaseOutcome]) -> Counter[Verdict]:
    return sum((outcome.verdicts for outcome in outcomes), Counter())


def _cluster(cluster: Cluster) -> Iterator[str]:
    yield from cluster.conf
    yield from (f"sacctmgr {command}" for command in cluster.accounting)
    yield from (f"scontrol update {update}" for update in cluster.partition_updates)
    yield from (f"scontrol create ReservationName={each.name} {each.keys}" for each in cluster.reservations)
    yield f"First, w1 ({cluster.first.flavor}) joins and {'stays' if cluster.first_stays else 'is removed'}."


def _round(number: int, outcome: RoundOutcome) -> Iterator[str]:
    yield f"Round {number}. Present: {', '.join(outcome.present) or 'no worker'}"
    spare = f"; without a job: {', '.join(outcome.spare)}" if outcome.spare else ""
    yield f"  Bought: {', '.join(outcome.bought) or 'nothing'}{spare}"
    for each in outcome.requests:
        yield f"  {each.request}"
        if each.rejection:
            yield f"    Rejected: {each.rejection}"
        yield from (f"    Plan: {words}" for words in each.plan_said)
        yield from (f"    Slurm, {words}" for words in each.slurm_said)
        for verdict, jobs in each.verdicts.items():
            yield f"    {'Agrees' if verdict.agrees else 'DISAGREES'}: {jobs} {verdict}"
