from controller.model.cluster import NodeState
from controller.state.roster import build_roster
from tests.support.builders import node, snapshot, state_of, worker


def nodes_of(workers, nodes):
    roster = build_roster(snapshot(workers=workers, nodes=nodes), state_of(workers), ())
    return [member.node and member.node.name for member in roster.members]


def test_workers_with_the_same_aliases_claim_each_node_once_in_the_order_of_the_scheduler():
    workers = [worker(name, aliases=("a", "192.0.2.5")) for name in ("i-1", "i-2", "i-3")]
    assert nodes_of(workers, [node("b", address="192.0.2.5"), node("a", address="192.0.2.5")]) == ["b", "a", None]


def test_a_silent_node_is_claimed_by_its_name_but_not_by_its_address():
    workers = [worker("i-1", aliases=("192.0.2.5",)), worker("i-2", aliases=("a",))]
    assert nodes_of(workers, [node("a", address="192.0.2.5", state=NodeState.UNRESPONSIVE)]) == [None, "a"]
