from dataclasses import replace

from controller.model.phase import Phase
from controller.state.worker_record import Joining, Override, Removal
from tests.support.builders import NOW, node, plan_for, record, snapshot, with_pool, worker


def test_the_node_of_an_earlier_worker_is_not_admitted_for_one_that_has_yet_to_join():
    drained = record("w1", "small", Phase.CONFIGURING, node="w1", removal=Removal(override=Override.DRAIN))
    state = with_pool(workers={"w1": replace(drained, joining=Joining(NOW + 600, inherited_node=True))})

    plan = plan_for(snapshot(nodes=[node("w1")], workers=[worker("w1")]), state=state)

    assert [str(action) for action in plan.actions] == ["run the playbook", "drain w1"]
