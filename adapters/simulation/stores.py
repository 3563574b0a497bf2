"""The status file and the journal of a simulation, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from controller.model.memory import Memory
from controller.model.requests import Answer, Request
from controller.model.status import FleetState


@dataclass
class SimStatus:
    state: FleetState | None = None

    def read(self) -> FleetState | None:
        return self.state

    def replace(self, expected: FleetState | None, new: FleetState) -> bool:
        unchanged = self.state == expected
        if unchanged:
            self.state = new
        return unchanged


@dataclass
class SimJournal:
    memory: Memory = field(default_factory=Memory)
    requests: list[Request] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)

    def load(self) -> Memory:
        return self.memory

    def save(self, memory: Memory) -> None:
        self.memory = memory

    def open_requests(self) -> Sequence[Request]:
        return self.requests

    def answer(self, answer: Answer) -> None:
        self.answers[answer.request] = answer
        self.requests = [request for request in self.requests if request.id != answer.request]
