"""Times each problem, so that one which lasts comes to need a person."""

from controller.model.plan import Plan
from controller.state.changes import updated
from controller.state.records import State


def time_problems(state: State, last_plan: Plan | None, alert_after: float, now: float) -> State:
    """A problem's time runs up while it is there and down while it is not, so one that keeps returning lasts too."""
    if last_plan is None or state.at is None:
        return state
    elapsed, before = now - state.at, state.problem_seconds
    seconds = {key: so_far - elapsed for key, so_far in before.items() if so_far > elapsed}
    seconds |= {key: min(alert_after, before.get(key, 0) + elapsed) for key in sorted(last_plan.timed_problems)}
    # An alert leaves the journal only now that the last pass has logged its end, so that a crash loses no all-clear.
    return updated(state, problem_seconds=seconds, alerts=last_plan.alerts)
