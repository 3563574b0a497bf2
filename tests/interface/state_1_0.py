"""What release 1.0 stored in `state-1.0/`, as the values that the present code must read from it.

The module of this name at commit 90aa351 wrote the folder, which is never written again. The values here follow a
renamed or migrated field, but do not change. Each later release has a folder of its own.
"""

import math
from pathlib import Path

from adapters.dq.state import DispatchState, PendingStart
from adapters.ec2.launch_progress import LaunchProgress, LaunchTarget
from adapters.storage.heartbeat import StoredHeartbeat
from adapters.storage.published_status import PublishedStatus
from adapters.telemetry.timeline import Load, Mark, MarkKind, Sample, Usage
from controller.model.actions import Delete
from controller.model.cloud import CloudView, Flavor
from controller.model.cluster import ClusterView
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict, Plan
from controller.model.pools import OfferingId
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import Answer, Request, RequestKind
from controller.model.resources import Resources
from controller.model.snapshot import Reading
from controller.model.status import FleetState, FleetStatus
from controller.model.units import DAY
from controller.ports import Publication
from controller.state.history import History, RunTimes
from controller.state.records import (
    Backoff,
    NodeTemplate,
    PendingLaunch,
    PlaybookState,
    PoolState,
    RecentLaunch,
    RequestProgress,
    Spending,
    Stall,
    State,
)
from controller.state.worker_record import Condition, Health, Joining, JoinStage, Override, Removal, WorkerRecord
from tests.support.builders import snapshot_of

FOLDER = Path(__file__).with_name("state-1.0")

# No cluster is ever in this state. Each field differs from its default, or its loss would not show.
AT = 1_798_200_000.5
SIZE = Resources(cpus=15.5, mem_mib=61000, gpus=2, tmp_mib=50000)
PROBLEM = Problem(Trouble.NO_CAPACITY, "große", "The cloud has no room.", "Ask for more quota.")
FLEET = FleetState(FleetStatus.STOPPED, immediate=True)
PASSWORD = "made-up-for-this-test"

_WORKER = WorkerRecord(
    name="w1",
    offering=OfferingId("default", "große"),
    phase=Phase.DRAINING,
    requested_at=AT - 900,
    since=AT - 60,
    node="node1",
    adopted=True,
    request="answered",
    joining=Joining(
        deadline=AT + 300,
        stage=JoinStage.ADMITTED,
        inherited_node=True,
        in_playbook=True,
        playbook_failures=2,
        playbook_error="mount: no such device",
    ),
    health=Health(
        condition=Condition.DEAD,
        unhealthy_since=AT - 50,
        lost_since=AT - 50,
        lost_a_job=True,
        fault="It does not respond.",
        failed_at=AT - 40,
    ),
    removal=Removal(
        idle_since=AT - 120,
        override=Override.FORCE_REMOVE,
        keep_until=math.inf,
        delete_failures=3,
        delete_again_at=AT + 30,
        forgotten_at=AT - 10,
    ),
)
_SMALL = OfferingId("default", "small")
_OTHER_WORKERS = [
    WorkerRecord("w2", _SMALL, Phase.BOOTING, AT - 4, AT - 3, Joining(AT + 2)),
    WorkerRecord("w3", _SMALL, Phase.CONFIGURING, AT - 5, AT - 4, Joining(AT + 3)),
    WorkerRecord("w4", _SMALL, Phase.READY, AT - 6, AT - 5, Joining(AT + 4), removal=Removal(override=Override.DRAIN)),
    WorkerRecord("w5", _SMALL, Phase.DELETING, AT - 7, AT - 6, Joining(AT + 5), removal=Removal(None, Override.REMOVE)),
    WorkerRecord("w6", _SMALL, Phase.GONE, AT - 8, AT - 7, Joining(AT + 6)),
]
POOL = PoolState(
    watching=True,
    started_at=AT - 7200,
    workers={record.name: record for record in (_WORKER, *_OTHER_WORKERS)},
    pending_launches=(
        PendingLaunch("token", "große", 2, 3, AT - 20, AT + 1180, accepted=True, unknown_since=AT - 5, request="open"),
    ),
    boot_failures=("w0: it never joined",),
    largest_launch={"large": 2},
    flavor_backoff={"große": Backoff(2, AT + 240, PROBLEM)},
    playbook=PlaybookState(frozenset({"w1"}), "5e1f", unfinished=True),
    flavors={"große": Flavor("große", SIZE, 65536, price=4.5, available=7, high_memory=True, gpu_type="a100")},
    node_templates={
        "große": NodeTemplate(SIZE, frozenset({"main"}), frozenset({"avx2"}), "a100", AT - 700, frozenset({"gpu"}))
    },
    warm_pool_tended_at=AT - 45,
    warm_pool_emptied=True,
    boot_seconds=184.5,
    join_seconds=71.25,
)
STATE = State(
    at=AT,
    fleet=FLEET,
    stop_began=AT - 600,
    paused=True,
    pools={"default": POOL},
    closed_queues=frozenset({"main"}),
    admin_closed_queues=frozenset({"debug"}),
    recent_launches=(RecentLaunch(AT - 20, 3),),
    kept_names={"node0": AT + DAY},
    retries={"default/delete": Backoff(1, AT + 5)},
    just_done={"drain node1": AT - 1},
    stalls={"8": Stall(2, AT - 30, AT + 570)},
    has_room_since={"9": AT - 15},
    evicted={"6": AT - 800},
    queue_empty_since=AT - 3000,
    spending=Spending("2026-12-25", today=12.5, this_month=340.75, per_hour=4.5, warm_credit=0.25),
    requests={
        "open": RequestProgress(to_launch=1, awaited_runs=frozenset({"default"}), in_run=True, error="One was refused.")
    },
    history=History({"blast": RunTimes(3, 61.5, AT - 100)}, {"4 CPUs": RunTimes(9, 300, AT - 200)}, AT - 90),
)
OPEN_REQUEST = Request("open", RequestKind.ADD, ("w1",), flavor="große", count=3, force=True, duration=7200)
ANSWER = Answer("answered", True, "w1 takes jobs.")

PUBLISHED = PublishedStatus(
    at=AT,
    fleet_status=FleetStatus.STOPPED,
    paused=True,
    fresh=False,
    jobs=(JobVerdict(("8", "9"), JobReason.QUOTA, "waits for quota.", tasks=5),),
    nodes=(
        NodeVerdict(
            name="w1",
            reason=NodeReason.STOPPING,
            detail="It goes because the fleet stops.",
            phase=Phase.DRAINING,
            node="node1",
            flavor="große",
            price=4.5,
            size=SIZE,
            free=Resources(1, 2, 1, 4),
            running=("7",),
            planned_jobs=1,
            until=AT + 60,
        ),
    ),
    problems=(PROBLEM,),
    under_way=("delete w5",),
    cost_per_hour=4.5,
    budget_left=87.5,
    spent_today=12.5,
    spent_this_month=340.75,
)
HEARTBEAT = StoredHeartbeat(AT, cluster_read_at=AT - 2, cloud_read_at=AT - 3, problems=(PROBLEM,))

SAMPLE = Sample(
    start=AT - 3600,
    end=AT,
    load=Load(
        busy_workers=1.5,
        idle_workers=0.25,
        starting_workers=2,
        leaving_workers=0.75,
        cpus=32,
        cpus_used=24,
        mem_mib=122000,
        mem_mib_used=40000,
        gpus=4,
        gpus_used=3,
        running_jobs=6,
        waiting_jobs=5,
        held_jobs=7,
        cost_per_hour=20.25,
        flavors={"große": Usage(4.5, 20.25)},
        users={"ana": Usage(1.5, 6.75)},
    ),
    waits={0: 4, 210: 2},
    marks=(
        Mark(AT - 50, MarkKind.LAUNCHED, "große", 3),
        Mark(AT - 40, MarkKind.FAILED, "w1: It does not respond."),
        Mark(AT - 30, MarkKind.DELETED, "small"),
        Mark(AT - 20, MarkKind.PROBLEM, "The cloud has no room."),
        Mark(AT - 10, MarkKind.FLEET_STATUS, "STOPPED"),
    ),
)

EC2_ORDER = LaunchProgress(
    type="c6i.2xlarge",
    role="worker",
    wanted=3,
    targets=(LaunchTarget("subnet-0a1b2c3d", spot=True), LaunchTarget(None, spot=False)),
    warm=("i-0123456789abcdef0",),
    warm_done=True,
    accepted=1,
    saved_at=AT - 20,
)
DQ_STATE = DispatchState(
    drained={"deep3"},
    admitted={"deep25"},
    pending_starts={"12-ana": PendingStart(host="deep25", gpu=2, at=AT - 4)},
    closed=True,
    last_tried_at={"13-ana": AT - 9},
)


def publication(at: float) -> Publication:
    seen = snapshot_of(
        Reading(ClusterView(), at - 2), Reading(CloudView(), at - 3), under_way=(Delete(("w5",), pool="default"),)
    )
    plan = Plan(
        PUBLISHED.fleet_status,
        jobs=PUBLISHED.jobs,
        nodes=PUBLISHED.nodes,
        problems=PUBLISHED.problems,
        cost_per_hour=PUBLISHED.cost_per_hour,
        budget_left=PUBLISHED.budget_left,
    )
    return Publication(at, seen, STATE, plan)
