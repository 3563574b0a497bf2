"""The status file and the journal of a simulation, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from controller.model.requests import Answer, Request
from controller.model.status import FleetState
from controller.state.records import State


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
    state: State = field(default_factory=State)
    requests: list[Request] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)

    def load(self) -> State:
        return self.state

    def save(self, state: State) -> None:
        self.state = state

    def open_requests(self) -> Sequence[Request]:
        return self.requests

    def answer(self, answer: Answer) -> None:
        self.answers[answer.request] = answer
        self.requests = [request for request in self.requests if request.id != answer.request]
