import io
from dataclasses import replace

import pytest
from rich.console import Console

from adapters._shared.findings import Finding, Grade
from adapters._shared.output import show
from adapters.cli.views.demand import COLUMNS, WorkerTable
from adapters.cli.views.findings import findings_view
from adapters.cli.views.plan import plan_json, plan_view
from adapters.cli.views.status import LiveView, StatusView
from adapters.storage.published_status import PublishedStatus
from controller.model.actions import Delete, DrainNodes, Launch, ResumeNodes
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict, Plan
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.resources import NOTHING, Resources
from controller.model.status import FleetStatus
from tests.support.publications import NOON, publication

LONG_NAME, LONG_FLAVOR = "bibigrid-worker-k3x9m2p7q4w8z5a", "de.NBI highmem xlarge + ephemeral"
UNRULY = "[bold]:smile:\x1b[2J\r\n\u202e"


def worker(name, flavor="small", **fields):
    size = Resources(28, 512 * 1024, 2)
    row = NodeVerdict(
        name, NodeReason.ON_ITS_WAY, "", Phase.CONFIGURING, name, flavor, 1.5, size, NOTHING, ("1", "2"), 12
    )
    return replace(row, **{"until": NOON + 1170} | fields)


def planned(**plan):
    return replace(publication(), plan=Plan(FleetStatus.RUNNING, **plan))


def crowd(jobs, workers):
    verdicts = tuple(JobVerdict((str(id),), JobReason.QUOTA, f"needs {id} MiB.", 1) for id in range(jobs))
    return planned(jobs=verdicts, nodes=tuple(worker(f"{LONG_NAME}-{n}", LONG_FLAVOR) for n in range(workers)))


def drawn(view, width=80, height=24):
    screen = Console(file=io.StringIO(), width=width, height=height)
    screen.print(view)
    return [" ".join(line.split()) for line in screen.file.getvalue().splitlines()]


def test_a_row_has_state_flavor_jobs_resources_time_left_and_reason():
    assert drawn(WorkerTable([worker("w1")], NOON), 160) == [
        "JOBS JOBS CPUS GIB GPUS TIME",
        "NAME STATE FLAVOR RUNNING PLANNED USED USED USED LEFT REASON",
        "w1 configuring small 2 12 28/28 512/512 2/2 19m30s on_its_way",
        "USED includes the planned jobs.",
    ]


def test_at_80_columns_the_longest_real_names_still_take_one_line_each():
    rows = [worker(f"{LONG_NAME}-{number}", LONG_FLAVOR) for number in (10, 9)]
    assert drawn(WorkerTable([*rows, worker("new-1")], NOON))[2:-1] == [
        f"{LONG_FLAVOR}:",
        "…-9 configuring 2 12 28/28 512/512 2/2 19m30s on_its_way",
        "…-10 configuring 2 12 28/28 512/512 2/2 19m30s on_its_way",
        "small:",
        "new-1 configuring 2 12 28/28 512/512 2/2 19m30s on_its_way",
        f"… stands for {LONG_NAME}",
    ]


def test_a_worker_on_spot_is_marked_beside_its_flavor():
    rows = [worker("w1"), worker("w2", spot=True)]
    assert drawn(WorkerTable(rows, NOON), 160)[3].startswith("w2 configuring small (spot) 2")
    assert drawn(WorkerTable(rows, NOON))[2:-1] == [
        "small:",
        "w1 configuring 2 12 28/28 512/512 2/2 19m30s on_its_way",
        "small (spot):",
        "w2 configuring 2 12 28/28 512/512 2/2 19m30s on_its_way",
    ]
    not_ours = NodeVerdict("head", NodeReason.NOT_OURS, "")
    nodes = plan_json(planned(nodes=(*rows, not_ours)))["nodes"]
    assert [node["market"] for node in nodes] == ["on_demand", "spot", None]


def test_a_wide_terminal_gets_the_whole_names():
    assert drawn(WorkerTable([worker(LONG_NAME, LONG_FLAVOR)], NOON), 160)[2].startswith(
        f"{LONG_NAME} configuring de.NBI"
    )


def test_ten_thousand_jobs_that_all_differ_fit_on_one_screen_and_json_has_them_all():
    many = crowd(jobs=10_000, workers=2)
    lines = drawn(plan_view(many))
    assert len(lines) < 24
    assert "10,000 quota Job 0 needs 0 MiB." in lines
    assert len(plan_json(many)["jobs"]) == 10_000


@pytest.mark.parametrize(
    ("price", "cost"),
    [(1.5, "2 credits per hour, 3.5 credits with the planned workers"), (None, "unknown, since a flavor has no price")],
)
def test_the_cost_counts_what_the_plan_would_launch(price, cost):
    new = worker("new-1", phase=None, reason=NodeReason.PLANNED, price=price)
    assert f"Cost {cost}" in drawn(plan_view(planned(nodes=(new,), cost_per_hour=2)))


def test_json_names_the_setting_that_holds_a_job_back():
    limited = JobVerdict(("1",), JobReason.LIMIT, "waits.", 1, setting="policy.max_workers")
    jobs = plan_json(planned(jobs=(limited, JobVerdict(("2",), JobReason.HELD, "is held.", 1))))["jobs"]
    assert [job["setting"] for job in jobs] == ["policy.max_workers", None]


def test_a_long_action_ends_after_a_whole_name():
    drain = DrainNodes(tuple(f"{LONG_NAME}-{number}" for number in range(60)))
    assert " ".join(drawn(plan_view(planned(actions=(drain,))))).endswith(f"{LONG_NAME}-4, and more")


def test_json_tells_the_actions_apart():
    actions = (
        Launch("large", 2, pool="default"),
        DrainNodes(("a", "b")),
        ResumeNodes(("c",)),
        Delete(("d",), pool="default"),
    )
    fields = plan_json(planned(actions=actions))
    assert [fields[key] for key in ("launch", "drain", "resume", "delete")] == [
        [{"pool": "default", "flavor": "large", "count": 2}],
        ["a", "b"],
        ["c"],
        ["d"],
    ]


@pytest.mark.parametrize("columns", [(), tuple(COLUMNS)])
def test_text_from_users_and_the_cloud_stays_text(columns):
    unruly = planned(
        nodes=(worker(UNRULY, UNRULY, detail=UNRULY, running=(UNRULY,)),),
        jobs=(JobVerdict((UNRULY,), JobReason.HELD, UNRULY, 1),),
        problems=(Problem(Trouble.UNAVAILABLE, UNRULY, UNRULY),),
        actions=(Launch(UNRULY, 1, pool="default"),),
    )
    for view in (
        plan_view(unruly, columns),
        LiveView(StatusView(PublishedStatus.of(unruly), "running"), NOON, [UNRULY]),
    ):
        lines = drawn(view, width=1000)
        assert all(line.isprintable() for line in lines)
        assert sum(r"[bold]:smile:\x1b[2J\r\n\u202e" in line for line in lines) == 4


@pytest.mark.parametrize("height", [16, 24, 50])
def test_the_live_view_fits_the_screen_and_keeps_some_of_every_part(height):
    view = LiveView(
        StatusView(PublishedStatus.of(crowd(jobs=100, workers=200)), "running"), NOON, [f"event {n}" for n in range(50)]
    )
    lines = drawn(view, height=height)
    assert len(lines) < height
    assert "Workers 200 configuring" in lines
    assert any(line.startswith("WAITING") for line in lines)
    assert lines[-1] == "event 49"


def test_lines_to_paste_from_a_remedy_are_not_wrapped(capsys):
    line = "NodeName=dummy " + "Feature=x " * 20 + "State=CLOUD"
    show(findings_view([Finding("slurm_placeholders", Grade.FAILED, "Too small.", f"Add to slurm.conf:\n{line}")]))
    assert line in capsys.readouterr().out.splitlines()
