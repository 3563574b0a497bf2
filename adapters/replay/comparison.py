"""The whole result of `simulate`, from which both the table and the JSON are made."""

from collections.abc import Mapping
from dataclasses import dataclass

from adapters.replay.times import StepTimes
from adapters.simulation.replay import Outcome
from adapters.simulation.waits import WaitTimes
from adapters.simulation.workload import Workload


@dataclass(frozen=True)
class Comparison:
    workload: Workload
    unfit: Mapping[str, str]
    """Why each job was left out, by its id."""
    real_waits: WaitTimes | None
    """Of the jobs that were replayed."""
    times: StepTimes
    outcomes: Mapping[str, Outcome]
    """By mode."""
    unit: str
