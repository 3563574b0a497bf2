from controller.model.cluster import ClusterView
from controller.state.offerings import list_offerings
from controller.state.records import NodeTemplate
from tests.support.builders import LARGE, SMALL, rules, sold_out, with_pool

STATE, CLUSTER, POLICY = with_pool(flavors={"small": SMALL}), ClusterView(), rules().policy


def after_an_earlier_pass(state=STATE, cluster=CLUSTER, policy=POLICY):
    list_offerings(STATE, STATE.pools, CLUSTER, POLICY).clear()
    (offering,) = list_offerings(state, state.pools, cluster, policy).values()
    return offering


def test_a_caller_cannot_change_the_offerings_of_the_next_pass():
    assert after_an_earlier_pass().flavor == SMALL


def test_the_offerings_follow_a_change_in_any_of_their_sources():
    assert after_an_earlier_pass(with_pool(flavors={"small": sold_out(SMALL)})).flavor.available == 0
    shown = with_pool(STATE, node_templates={"small": NodeTemplate(LARGE.size)})
    assert after_an_earlier_pass(shown).spec.size == LARGE.size
    assert after_an_earlier_pass(cluster=ClusterView(new_node_features=frozenset({"a"}))).spec.features == {"a"}
    assert after_an_earlier_pass(policy=rules(flavors={"small": {"price": 99}}).policy).price == 99
