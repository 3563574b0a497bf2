import pytest

from controller.model.cloud import CloudView, Quota
from controller.model.cluster import ClusterView, NodeState
from controller.model.phase import Phase
from controller.model.pools import PoolSpec
from controller.model.reasons import NodeReason
from controller.model.snapshot import Reading, Snapshot
from controller.planning.planner import plan
from controller.state.records import PendingLaunch, State
from controller.state.update import update_state
from tests.support.builders import GPU, NOW, SMALL, job, node, record, row_of, rules, snapshot, with_pool, worker

POOLS = dict.fromkeys(("spot", "on-demand"), PoolSpec(configures=False))


def seen_at(now, workers, of_node, *jobs):
    views = {pool: CloudView(tuple(workers.get(pool, ())), (SMALL,), quota=Quota(workers=0)) for pool in POOLS}
    clouds = {pool: Reading(view, now, NOW) for pool, view in views.items()}
    return Snapshot(Reading(ClusterView(jobs, (of_node,)), now, NOW), clouds, POOLS)


@pytest.mark.parametrize("pool", POOLS)
def test_a_new_worker_in_any_pool_takes_over_the_node_of_a_lost_one_whose_address_it_got(pool):
    running = job(on="ip-5")
    passes = [
        seen_at(NOW, {"spot": [worker("i-1", aliases=("ip-5",))]}, node("ip-5")),
        *(seen_at(NOW + t, {}, node("ip-5", state=NodeState.UNRESPONSIVE)) for t in (10, 190)),
        *(
            seen_at(NOW + t, {pool: [worker("i-2", aliases=("ip-5",))]}, node("ip-5", running=[running]), running)
            for t in (200, 300, 3000)
        ),
    ]

    state = State()
    for seen in passes:
        state = update_state(state, seen, None, (), rules(), seen.cluster.read_at)

    row = row_of(plan(passes[-1], state, rules(), NOW + 3000), "i-2")
    assert (row.node, row.reason, row.running) == ("ip-5", NodeReason.BUSY, (running.id,))


def test_an_ordered_worker_of_another_flavor_is_not_taken_for_the_unjoined_one_whose_name_it_got():
    ordered = PendingLaunch("token", GPU.name, 1, 1, NOW, NOW + 600, accepted=True)
    state = with_pool(workers={"w1": record("w1", SMALL.name, Phase.CONFIGURING)}, pending_launches=(ordered,))

    state = update_state(state, snapshot(workers=[worker("w1", GPU)]), None, (), rules(), NOW)

    assert (state.workers["w1"].flavor, state.pending_launches) == (GPU.name, [])
