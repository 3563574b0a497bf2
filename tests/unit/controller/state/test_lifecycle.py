from hypothesis import given
from hypothesis import strategies as st

from controller.model.phase import Phase
from controller.state.lifecycle import LEAVING, Trigger, advance
from controller.state.worker_record import Condition, JoinStage
from tests.support.builders import record


def life(triggers):
    """The worker after each trigger. The nth happens at second n."""
    worker = record("w1", "small", Phase.BOOTING, 0)
    for second, trigger in enumerate(triggers, 1):
        worker = advance(worker, trigger, second)
        yield worker


def test_an_ordinary_worker_passes_through_every_phase_and_join_stage():
    triggers = "BOOTED PLAYBOOK_SUCCEEDED NODE_SERVING NODE_ADMITTED NODE_DRAINED DELETE_CLAIMED VANISHED"

    assert [(each.phase, each.joining.stage) for each in life(Trigger[name] for name in triggers.split())] == [
        (Phase.CONFIGURING, JoinStage.WAITING),
        (Phase.CONFIGURING, JoinStage.CONFIGURED),
        (Phase.READY, JoinStage.JOINED),
        (Phase.READY, JoinStage.ADMITTED),
        (Phase.DRAINING, JoinStage.ADMITTED),
        (Phase.DELETING, JoinStage.ADMITTED),
        (Phase.GONE, JoinStage.ADMITTED),
    ]


def test_a_worker_that_gets_worse_keeps_the_time_since_when_it_has_been_unhealthy():
    *_, dead = life([Trigger.LOOKS_UNHEALTHY, Trigger.LOOKS_LOST, Trigger.LOOKS_LOST, Trigger.LOSS_CONFIRMED])

    assert (dead.health.condition, dead.health.unhealthy_since, dead.health.lost_since) == (Condition.DEAD, 1, 2)


@given(st.lists(st.sampled_from(Trigger), max_size=30))
def test_whatever_happens_nothing_leads_back_to_work_and_the_timers_agree_with_the_condition(triggers):
    left = False
    for worker in life(triggers):
        health = worker.health
        assert worker.phase in LEAVING or not left
        assert worker.joined or worker.phase not in (Phase.READY, Phase.DRAINING)
        assert (health.unhealthy_since is None) == (health.condition is Condition.HEALTHY)
        assert (health.lost_since is not None) == (health.condition in (Condition.LOST, Condition.DEAD))
        left = worker.phase in LEAVING
