"""What the judge finds in a case."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from tests.agreement.case import Case, Request


class Verdict(StrEnum):
    BOUGHT = "started on bought workers"
    PRESENT = "started on present nodes"
    REFUSED = "rightly refused"
    NOT_STARTED = "did not start where the plan had room"
    SPARE_WORKER = "started, but with a worker to spare"
    RUNNABLE = "got nothing, though Slurm starts it"

    @property
    def agrees(self) -> bool:
        return self in (Verdict.BOUGHT, Verdict.PRESENT, Verdict.REFUSED)


@dataclass
class RequestOutcome:
    request: Request
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    """How many of its jobs got each verdict."""
    rejection: str = ""
    """Why sbatch refused it. Then it has no jobs."""
    plan_said: list[str] = field(default_factory=list)
    slurm_said: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return all(verdict.agrees for verdict in self.verdicts)


@dataclass
class RoundOutcome:
    requests: list[RequestOutcome]
    present: list[str]
    """The nodes at the start of the round, in words."""
    bought: list[str] = field(default_factory=list)
    spare: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return all(request.agrees for request in self.requests)


@dataclass
class CaseOutcome:
    case: Case
    rounds: list[RoundOutcome] = field(default_factory=list)
    crash: str = ""
    """What ended the case early. Then none of its jobs is judged."""

    @property
    def requests(self) -> list[RequestOutcome]:
        return [request for each in self.rounds for request in each.requests]

    @property
    def verdicts(self) -> Counter[Verdict]:
        return sum((request.verdicts for request in self.requests), Counter())

    @property
    def agrees(self) -> bool:
        return not self.crash and all(each.agrees for each in self.rounds)
