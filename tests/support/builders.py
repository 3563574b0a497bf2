"""Builders for the controller's values, and a way to plan on them."""

from dataclasses import replace
from itertools import count

from controller.model.actions import Launch
from controller.model.cloud import CloudView, Flavor, Quota, Worker, WorkerState
from controller.model.cluster import ClusterView, Job, Node
from controller.model.pools import DEFAULT_POOL, OfferingId, PoolSpec
from controller.model.resources import Needs, Resources
from controller.model.snapshot import Reading, Snapshot
from controller.planning.planner import plan
from controller.policy import FleetRules, Rules, policy_in_mode
from controller.state.claims import claim
from controller.state.records import PoolState, State
from controller.state.update import update_state
from controller.state.worker_record import Joining, JoinStage, WorkerRecord

NOW = 1_800_000_000.0
_ids = count(1)


def flavor(name, cpus, gib, *, gpus=0, tmp_gib=0, **fields):
    """Priced by its size unless a price is given."""
    fields.setdefault("price", cpus + gib / 4 + 30 * gpus)
    return Flavor(name, Resources(cpus, int(gib * 1024), gpus, tmp_gib * 1024), int(gib * 1024), **fields)


SMALL = flavor("small", 4, 8)
LARGE = flavor("large", 16, 64, tmp_gib=100)
HIGHMEM = flavor("highmem", 16, 256, high_memory=True)
GPU = flavor("gpu", 8, 32, gpus=2)
FLAVORS = (SMALL, LARGE, HIGHMEM, GPU)
# No adapter gives a job without needs, so the planner is not written for one.
MALFORMED_JOB = Job("malformed", needs=())


def needs(cpus=1, gib=1, *, gpus=0, tmp_gib=0, **fields):
    return Needs(Resources(cpus, int(gib * 1024), gpus, tmp_gib * 1024), **fields)


def job(*parts, id=None, on=None, **fields):
    """Waiting, or running `on` a node."""
    fields.setdefault("submitted_at", NOW)
    if on:
        fields = {"nodes": (on,), "started_at": NOW, **fields}
    return Job(id or str(next(_ids)), parts or (needs(),), **fields)


def worker(name, of=SMALL, state=WorkerState.ACTIVE, **fields):
    return Worker(name, of.name, state, **fields)


def node(name, of=SMALL, *, running=(), **fields):
    used = Resources()
    for each in running:
        used = used.plus(each.needs[0].size)
    return Node(name, of.size, **{"used": used, "busy": bool(running), **fields})


def rules(mode="speed", *, fleet=None, **policy):
    return Rules(policy_in_mode({"mode": mode, **policy}), FleetRules(**fleet or {}))


def snapshot(jobs=(), *, nodes=(), workers=(), flavors=FLAVORS, cluster=None, now=NOW, **fields):
    cluster = cluster or ClusterView(tuple(jobs), tuple(nodes))
    cloud = CloudView(tuple(workers), tuple(flavors), quota=Quota.implied_by(flavors))
    return snapshot_of(Reading(cluster, now, 0), Reading(cloud, now, 0), **fields)


def snapshot_of(cluster, cloud, **fields):
    """With the one pool that settings give."""
    return Snapshot(cluster, {DEFAULT_POOL: cloud}, {DEFAULT_POOL: PoolSpec()}, **fields)


def record(name, flavor, phase, at=NOW, *, joined=False, **fields):
    """The record of a worker that was ordered, and entered its phase, `at`."""
    joining = Joining(at, JoinStage.JOINED if joined else JoinStage.WAITING)
    return WorkerRecord(name, OfferingId(DEFAULT_POOL, flavor), phase, at, at, joining, **fields)


def with_pool(state=None, **fields):
    """The state, or an empty one, with these fields of its default pool changed."""
    state = state or State()
    return state.with_pool(DEFAULT_POOL, replace(state.pools.get(DEFAULT_POOL, PoolState()), **fields))


def pool_of(state):
    return state.pools[DEFAULT_POOL]


def plan_for(seen, with_rules=None, *, state=None, now=NOW):
    """The first pass of a controller that sees this."""
    with_rules = with_rules or rules()
    return plan(seen, update_state(state or State(), seen, None, (), with_rules, now), with_rules, now)


def plan_and_claim(seen, with_rules, state=None):
    """A pass, and the state once all of its launches have begun."""
    state = update_state(state or State(), seen, None, (), with_rules, NOW)
    planned = plan(seen, state, with_rules, NOW)
    for launch in planned.actions_of(Launch):
        state = claim(state, replace(launch, token=str(next(_ids))), seen, with_rules.policy, NOW)
    return planned, state


def launches(of_plan):
    return {launch.flavor: launch.count for launch in of_plan.actions_of(Launch)}


def verdict_of(of_plan, job_id):
    (verdict,) = (verdict for verdict in of_plan.jobs if job_id in verdict.jobs)
    return verdict


def row_of(of_plan, name):
    (row,) = (row for row in of_plan.nodes if row.name == name)
    return row


def sold_out(of):
    return replace(of, available=0)


# What a test of something else needs to be independent of how the modes are tuned.
PLAIN = {
    "forecast": False,
    "idle_timeout": 60,
    "warm_share": 0,
    "drain_oversized": "never",
    "fewer_workers": 0,
    "launch_delay": 0,
    "launch_share": 1,
}


def plain_plan(
    jobs=(), *, nodes=(), workers=(), flavors=FLAVORS, cluster=None, state=None, now=NOW, policy=None, **keys
):
    """Other keywords are keys of the policy. Its key `flavors` has to go in `policy`."""
    seen = snapshot(jobs, nodes=nodes, workers=workers, flavors=flavors, cluster=cluster, now=now)
    return plan_for(seen, rules(**PLAIN | keys | (policy or {})), state=state, now=now)


def state_of(workers):
    """Of a controller that has seen them listed."""
    return update_state(State(), snapshot(workers=workers), None, (), rules(), NOW)
