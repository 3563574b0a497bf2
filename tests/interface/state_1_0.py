"""What release 1.0 stored in `state-1.0/`, and the script that wrote it.

Once released, the folder is never written again. The values here follow a renamed class or field, but do not change.
A later release that stores something new gets a module and a folder of its own.

python -m tests.interface.state_1_0
"""

import math
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path

from adapters.dq.state import DispatchState, PendingStart
from adapters.ec2.launch_progress import LaunchProgress, LaunchStore, LaunchTarget
from adapters.portal.password import save_password
from adapters.storage.heartbeat import StoredHeartbeat
from adapters.storage.journal import Requests, SqliteJournal
from adapters.storage.published_status import PublishedStatus
from adapters.storage.publisher import FilePublisher
from adapters.storage.status_file import StatusFile
from adapters.telemetry.samples import SampleFiles
from adapters.telemetry.timeline import Load, Mark, MarkKind, Sample, Usage
from controller.model.actions import Delete
from controller.model.cloud import CloudView, Flavor
from controller.model.cluster import ClusterView
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict, Plan
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import Answer, Request, RequestKind
from controller.model.resources import Resources
from controller.model.snapshot import Reading, Snapshot
from controller.model.status import FleetState, FleetStatus
from controller.model.units import DAY
from controller.ports import Publication
from controller.state.history import History, RunTimes
from controller.state.records import (
    Backoff,
    NodeShape,
    Override,
    PendingLaunch,
    PlaybookState,
    RequestProgress,
    Spending,
    Stall,
    State,
    WorkerRecord,
)
from tests.support.publications import Logged

FOLDER = Path(__file__).with_name("state-1.0")

# No cluster is ever in this state. Each field differs from its default, or its loss would not show.
AT = 1_798_200_000.5
SIZE = Resources(cpus=15.5, mem_mib=61000, gpus=2, tmp_mib=50000)
PROBLEM = Problem(Trouble.NO_CAPACITY, "große", "The cloud has no room.", "Ask for more quota.")
FLEET = FleetState(FleetStatus.STOPPED, immediate=True)
PASSWORD = "made-up-for-this-test"
SETTINGS = """\
state_dir: state
provider:
  url: https://portal.example.org/api/autoscaling
  cluster_id: k3x9m2p7q4w8z5a
policy:
  mode: economy
  idle_timeout: 1h30m
"""

_WORKER = WorkerRecord(
    name="w1",
    flavor="große",
    phase=Phase.DRAINING,
    requested_at=AT - 900,
    since=AT - 60,
    boot_by=AT + 300,
    node="node1",
    joined=True,
    admitted=True,
    idle_since=AT - 120,
    odd_since=AT - 50,
    lost_since=AT - 50,
    fault="It does not respond.",
    failed_at=AT - 40,
    dead=True,
    lost_a_job=True,
    inherited_node=True,
    playbook_failures=2,
    playbook_error="mount: no such device",
    configured=True,
    in_playbook=True,
    adopted=True,
    request="answered",
    order=Override.FORCE_REMOVE,
    keep_until=math.inf,
    delete_accepted=True,
    delete_failures=3,
    delete_again_at=AT + 30,
    forgotten_at=AT - 10,
)
_OTHER_WORKERS = [
    WorkerRecord("w2", "small", Phase.BOOTING, AT - 4, AT - 3, AT + 2),
    WorkerRecord("w3", "small", Phase.CONFIGURING, AT - 5, AT - 4, AT + 3),
    WorkerRecord("w4", "small", Phase.READY, AT - 6, AT - 5, AT + 4, order=Override.DRAIN),
    WorkerRecord("w5", "small", Phase.DELETING, AT - 7, AT - 6, AT + 5, order=Override.REMOVE),
    WorkerRecord("w6", "small", Phase.GONE, AT - 8, AT - 7, AT + 6),
]
STATE = State(
    at=AT,
    watching=True,
    fleet=FLEET,
    started_at=AT - 7200,
    stop_began=AT - 600,
    paused=True,
    closed_queues=frozenset({"main"}),
    admin_closed_queues=frozenset({"debug"}),
    workers={record.name: record for record in (_WORKER, *_OTHER_WORKERS)},
    intents=(
        PendingLaunch("token", "große", 2, 3, AT - 20, AT + 1180, accepted=True, doubted_since=AT - 5, request="open"),
    ),
    launches=((AT - 20, 3),),
    kept_names={"node0": AT + DAY},
    boot_failures=("w0: it never joined",),
    largest_launch={"large": 2},
    resting={"große": Backoff(2, AT + 240, PROBLEM)},
    retries={"Delete": Backoff(1, AT + 5)},
    just_done={"drain node1": AT - 1},
    playbook=PlaybookState(frozenset({"w1"}), "5e1f", unfinished=True),
    flavors={"große": Flavor("große", SIZE, 65536, price=4.5, available=7, high_memory=True, gpu_type="a100")},
    shapes={"große": NodeShape(SIZE, frozenset({"main"}), frozenset({"avx2"}), "a100", AT - 700, frozenset({"gpu"}))},
    stalls={"8": Stall(2, AT - 30, AT + 570)},
    has_room_since={"9": AT - 15},
    evicted={"6": AT - 800},
    pool_tended_at=AT - 45,
    pool_emptied=True,
    queue_empty_since=AT - 3000,
    boot_seconds=184.5,
    join_seconds=71.25,
    spending=Spending("2026-12-25", today=12.5, this_month=340.75, per_hour=4.5, warm_credit=0.25),
    requests={"open": RequestProgress(to_launch=1, awaits_run=True, in_run=True, error="One was refused.")},
    history=History({"blast": RunTimes(3, 61.5, AT - 100)}, {"4 CPUs": RunTimes(9, 300, AT - 200)}, AT - 90),
)
OPEN_REQUEST = Request("open", RequestKind.ADD, ("w1",), flavor="große", count=3, force=True, duration=7200)
ANSWER = Answer("answered", True, "w1 takes jobs.")

PUBLISHED = PublishedStatus(
    at=AT,
    fleet_status=FleetStatus.STOPPED,
    paused=True,
    sighted=False,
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


def write(folder: Path) -> None:
    """Through the code that writes each file in service."""
    state, dq_queue = folder / "state", folder / "dq-queue"
    state.mkdir(parents=True)
    dq_queue.mkdir()
    (folder / "fleetkeeper.yaml").write_text(SETTINGS)
    save_password(folder / "cluster_pw.json", PASSWORD)

    journal = SqliteJournal(state, Logged())
    journal.save(STATE)
    Requests(state).submit(Request(ANSWER.request, RequestKind.ADD, count=1))
    journal.answer(ANSWER)
    Requests(state).submit(OPEN_REQUEST)
    StatusFile(state).replace(None, FLEET)
    FilePublisher(state).publish(publication(AT))
    SampleFiles(state, keep=DAY, log=Logged()).add(SAMPLE)
    LaunchStore(state).save("token", EC2_ORDER)
    DQ_STATE.save(dq_queue)


def publication(at: float) -> Publication:
    seen = Snapshot(Reading(ClusterView(), at - 2), Reading(CloudView(), at - 3), under_way=(Delete(("w5",)),))
    plan = Plan(
        PUBLISHED.fleet_status,
        jobs=PUBLISHED.jobs,
        nodes=PUBLISHED.nodes,
        problems=PUBLISHED.problems,
        cost_per_hour=PUBLISHED.cost_per_hour,
        budget_left=PUBLISHED.budget_left,
    )
    return Publication(at, seen, STATE, plan)


def _fields_in(value: object) -> Iterator[tuple[str, bool]]:
    """Each field at any depth, and whether it differs from its default."""
    if is_dataclass(value):
        for field in fields(value):
            inner = getattr(value, field.name)
            default = field.default if field.default_factory is MISSING else field.default_factory()
            yield f"{type(value).__name__}.{field.name}", inner != default
            yield from _fields_in(inner)
    elif isinstance(value, tuple | Mapping):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _fields_in(inner)


if __name__ == "__main__":
    found = set(_fields_in((STATE, OPEN_REQUEST, ANSWER, PUBLISHED, HEARTBEAT, SAMPLE, EC2_ORDER)))
    if unfilled := sorted({name for name, _ in found if (name, True) not in found}):
        sys.exit(f"First give these a value other than their default, in {__file__}: {', '.join(unfilled)}.")
    shutil.rmtree(FOLDER, ignore_errors=True)
    write(FOLDER)
    print(f"Wrote {FOLDER}.")
