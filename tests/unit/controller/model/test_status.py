import pytest

from controller.model.status import FleetFact, FleetState, FleetStatus, next_status, requested


@pytest.mark.parametrize("status", ["STOP_REQUESTED", "STOPPING", "STOPPED"])
def test_from_a_stop_only_a_start_or_a_stop_now_writes_a_request(status):
    state = FleetState(FleetStatus(status))

    assert requested(state, start=False) == state
    assert requested(state, start=False, immediate=True) == FleetState(FleetStatus.STOP_REQUESTED, immediate=True)
    assert requested(state, start=True) == FleetState(FleetStatus.START_REQUESTED)


@pytest.mark.parametrize("status", ["START_REQUESTED", "STARTING", "RUNNING"])
def test_from_a_start_only_a_stop_writes_a_request(status):
    state = FleetState(FleetStatus(status))

    assert requested(state, start=True) == state
    assert requested(state, start=False) == FleetState(FleetStatus.STOP_REQUESTED)


def test_a_plain_stop_does_not_soften_a_stop_now():
    assert requested(FleetState(FleetStatus.STOPPING, immediate=True), start=False).immediate


def test_only_running_leads_to_protected_and_nothing_but_a_request_leads_out():
    moves = {status: next_status(status, set(FleetFact)) for status in FleetStatus}

    assert [status for status, following in moves.items() if following is FleetStatus.PROTECTED] == ["RUNNING"]
    assert moves[FleetStatus.PROTECTED] is None
