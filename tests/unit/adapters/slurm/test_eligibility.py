"""What is bought under a cluster's partitions, reservations and licences. The lines are as Slurm 22.05 prints them."""

import pytest

from controller.model.cluster import Hold
from controller.model.reasons import JobReason, NodeReason
from controller.state.stalls import kind_of
from tests.support.builders import LARGE, SMALL, launches, plain_plan, row_of, verdict_of, worker
from tests.support.slurm_output import NOW, config, job_row, node_record, node_row, view_of

MATLAB = b"LicenseName=matlab Total=9 Used=4 Free=5 Reserved=0 Remote=no\n"


def line(keys):
    return f"{' '.join(f'{key}={value}' for key, value in keys.items())}\n".encode()


def partition(name, **keys):
    limits = dict.fromkeys(("MaxNodes", "MaxTime", "MaxCPUsPerNode", "MaxMemPerNode"), "UNLIMITED")
    access = {"AllowAccounts": "ALL", "AllowQos": "ALL", "QoS": "N/A", "ReqResv": "NO", "OverSubscribe": "NO"}
    return line({"PartitionName": name, **access, "MinNodes": 0, "State": "UP", "TotalNodes": 4, **limits, **keys})


def reservation(starts_in, flags, nodes="dummy[1-4],w1", name="r", **keys):
    times = {"StartTime": NOW + starts_in, "EndTime": NOW + starts_in + 3600, "Duration": "01:00:00"}
    whose = {"Users": "ada", "Groups": "(null)", "Accounts": "(null)", "Licenses": "(null)"}
    shown = {"ReservationName": name, **times, "Nodes": nodes, "PartitionName": "(null)", "Flags": flags, **whose}
    return line(shown | keys)


def planned(rows, nodes=(), *, flavors=(SMALL,), **outputs):
    view = view_of(rows, nodes, now=NOW, **outputs)
    workers = [worker(node.name) for node in view.nodes]
    return plain_plan(cluster=view, workers=workers, flavors=flavors, now=NOW, keep_added=0, idle_timeout=0)


def in_two(reason, limit="1:30:00", **columns):
    return job_row(Partition="main,other", Reason=reason, TimeLimit=limit, Account="lab", QOS="normal", **columns)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"MaxTime": "00:30:00"}, "PartitionTimeLimit"),
        ({"MaxMemPerNode": 50}, "MaxMemPerLimit"),
        ({"AllowAccounts": "a,b"}, "Job's account not permitted to use this partition (other allows a,b not lab)"),
        ({"AllowQos": "high"}, "Job's QOS not permitted to use this partition (other allows high not normal)"),
        ({"MinNodes": 2}, "PartitionNodeLimit"),
        ({"ReqResv": "YES"}, "PartitionConfig"),
        ({"State": "DOWN"}, "PartitionDown"),
    ],
)
def test_a_job_in_several_partitions_counts_for_those_that_let_it_in(limit, reason):
    (one,) = view_of([in_two(reason)], partitions=partition("main") + partition("other", **limit)).jobs
    (none,) = view_of([in_two(reason)], partitions=partition("main", **limit) + partition("other", **limit)).jobs
    assert (one.hold, one.needs[0].queues, bool(none.hold)) == (None, {"main"}, True)


@pytest.mark.parametrize(
    ("limit", "columns"),
    [
        pytest.param({"MinNodes": 2}, {"MaxNodes": 2}, id="-c 1, with the estimate of 2 nodes"),
        pytest.param({"MinNodes": 2}, {"NumTasks": 4, "NTPerNode": 2}, id="stored with 1 node"),
        pytest.param({"MaxCPUsPerNode": 6}, {"cpus": 8}, id="-c 8"),
        pytest.param(
            {"MaxMemPerNode": 300},
            {"NumTasks": 8, "NTPerNode": 4, "tres-alloc": "cpu=8,mem=800M,node=1"},
            id="--mem-per-cpu for each task of a node",
        ),
    ],
)
def test_a_partition_is_left_out_for_the_job_whose_size_breaks_its_limit(limit, columns):
    fitting = in_two("None", job_id=2, MaxNodes=2, NumTasks=2, **{"tres-alloc": "cpu=2,mem=200M,node=2"})
    view = view_of([in_two("None", **columns), fitting], partitions=partition("main") + partition("other", **limit))
    jobs = {job.id: job for job in view.jobs}
    assert (jobs["1"].hold, jobs["1"].needs[0].queues, jobs["2"].needs[0].queues) == (None, {"main"}, {"main", "other"})


@pytest.mark.parametrize(("limited", "queues"), [((), None), (("other",), {"main"}), (("main", "other"), None)])
def test_a_limit_that_only_slurm_sees_broken_rules_out_the_partitions_that_have_one(limited, queues):
    """Slurm counts the memory of an exclusive job for all CPUs of the partition's first node."""
    shown = (partition(name, **{"MaxMemPerNode": 24576} if name in limited else {}) for name in ("main", "other"))
    (job,) = view_of([in_two("MaxMemPerLimit", OverSubscribe="NO")], partitions=b"".join(shown)).jobs
    assert (None if job.hold else job.needs[0].queues) == queues


def test_a_qos_that_is_not_allowed_buys_nothing_even_before_slurm_says_so():
    (job,) = view_of([in_two("Resources")], partitions=partition("main", AllowQos="high")).jobs
    assert job.hold is Hold.BLOCKED


@pytest.mark.parametrize(("version", "hold"), [("22.05", Hold.BLOCKED), ("24.11", None)])
def test_an_account_that_is_not_listed_may_be_below_one_that_is_where_slurm_allows_that(version, hold):
    view = view_of([in_two("Resources")], partitions=partition("main", AllowAccounts="science"), config=config(version))
    assert view.jobs[0].hold is hold


def test_a_job_that_slurm_finds_no_nodes_for_has_passed_its_partitions_limits():
    (job,) = view_of([in_two("Resources")], partitions=partition("main", MaxTime="00:30:00")).jobs
    assert job.hold is None


@pytest.mark.parametrize("reason", ["None", "PartitionTimeLimit"])
def test_a_job_that_may_be_shortened_is_judged_by_its_least_time(reason):
    (job,) = view_of([in_two(reason, MinTime="10:00")], partitions=partition("main", MaxTime="00:30:00")).jobs
    assert job.hold is None


def spread(tasks, most):
    totals = {"tres-alloc": f"cpu={tasks},mem=100M,node=1"}
    return job_row(NumTasks=tasks, MaxNodes=most, **totals)


def test_a_job_is_spread_over_no_more_nodes_than_its_partition_allows():
    limited = partition("main", MaxNodes=2)
    assert launches(planned([spread(8, 2)], partitions=limited)) == {"small": 2}
    assert "MaxNodes=2 of the partition main" in verdict_of(planned([spread(9, 2)], partitions=limited), "1").detail


def test_a_partition_of_whole_nodes_gives_each_job_a_worker():
    whole = partition("main", OverSubscribe="EXCLUSIVE")
    assert launches(planned([job_row("1_[1-3]")], partitions=whole)) == {"small": 3}


def test_a_job_is_not_exclusive_for_showing_so_in_one_of_its_partitions():
    both = partition("main") + partition("other", OverSubscribe="EXCLUSIVE")
    assert not view_of([in_two("Resources", OverSubscribe="NO")], partitions=both).jobs[0].needs[0].exclusive


def test_a_partition_without_a_placeholder_gets_one_worker_for_all_its_jobs():
    rows = [job_row(id, cpus=cpus, Partition="house") for id, cpus in ((9, 64), ("1_[1-9]", 4), (2, 4))]
    plan = planned(rows, partitions=partition("main") + partition("house"), node_records=node_record("dummy1"))
    assert (launches(plan), verdict_of(plan, "2").reason) == ({"small": 1}, JobReason.NO_FLAVOR)


@pytest.mark.parametrize(
    ("starts_in", "limit", "buys"),
    [
        (-60, "1:00", False),
        (3600, "UNLIMITED", False),
        (3600, "30:00", True),
        (1900, "30:00", False),
        (4 * 10**7, "UNLIMITED", True),
    ],
    ids=["under way", "no limit", "ends in time", "only without a boot", "over a year off"],
)
def test_maintenance_of_all_nodes_keeps_out_the_jobs_that_could_not_end_before_it(starts_in, limit, buys):
    plan = planned([job_row(TimeLimit=limit)], reservations=reservation(starts_in, "MAINT,SPEC_NODES,ALL_NODES"))
    assert verdict_of(plan, "1").reason is (JobReason.LAUNCHING if buys else JobReason.BLOCKED)
    assert buys or "could not end before" in verdict_of(plan, "1").detail


def test_a_reservation_of_a_partition_keeps_out_the_jobs_of_others_that_share_its_workers():
    reserved = reservation(-60, "SPEC_NODES,PART_NODES", PartitionName="other")
    plan = planned([job_row()], partitions=partition("main") + partition("other"), reservations=reserved)
    assert (launches(plan), verdict_of(plan, "1").reason) == ({}, JobReason.BLOCKED)


@pytest.mark.parametrize(
    ("starts_in", "flags", "buys"),
    [
        (-60, "SPEC_NODES", False),
        (-60, "SPEC_NODES,ALL_NODES", True),
        (600, "SPEC_NODES,ALL_NODES", False),
        (-60, "ANY_NODES", True),
        (600, "FLEX,SPEC_NODES", True),
    ],
)
def test_a_job_in_a_reservation_buys_only_if_it_could_start_on_a_new_node(starts_in, flags, buys):
    plan = planned([job_row(Reservation="r", Reason="Reservation")], reservations=reservation(starts_in, flags))
    assert bool(launches(plan)) == buys


@pytest.mark.parametrize(("users", "buys"), [("ada,bob", True), ("bob", False), ("-bob", True), ("-ada", False)])
def test_a_magnetic_reservation_lets_in_its_users_unasked(users, buys):
    plan = planned([job_row()], reservations=reservation(-60, "ALL_NODES,MAGNETIC", Users=users))
    assert bool(launches(plan)) == buys


@pytest.mark.parametrize(("limit", "bought"), [("5:00", {}), ("30:00", {"small": 1})])
def test_a_worker_stays_for_a_future_reservation_and_is_room_only_for_jobs_that_end_before_it(limit, bought):
    plan = planned([job_row(TimeLimit=limit)], [node_row()], reservations=reservation(600, "SPEC_NODES", "w1"))
    assert launches(plan) == bought
    assert row_of(plan, "w1").reason is (NodeReason.RESERVED if bought else NodeReason.NEEDED)


def test_a_reservation_of_all_nodes_does_not_reach_a_new_dynamic_node():
    rows = [job_row(1, Partition="other", Reservation="r"), job_row(2), job_row(3, Partition="other")]
    plan = planned(
        rows,
        partitions=partition("main") + partition("other"),
        reservations=reservation(-60, "SPEC_NODES,PART_NODES", PartitionName="other"),
        config=config(MaxNodeCount="250"),
    )
    assert [verdict_of(plan, id).reason for id in "123"] == ["blocked", "launching", "blocked"]


@pytest.mark.parametrize(("starts_in", "reason"), [(40, NodeReason.RESERVED), (7200, NodeReason.UNNEEDED)])
def test_a_dynamic_worker_stays_for_a_job_that_will_soon_start_in_a_reservation_of_all_nodes(starts_in, reason):
    reserved, dynamic = reservation(starts_in, "SPEC_NODES,ALL_NODES"), config(MaxNodeCount="250")
    plan = planned([job_row(Reservation="r")], [node_row()], reservations=reserved, config=dynamic)
    assert row_of(plan, "w1").reason is reason


def test_a_reserved_worker_is_room_for_the_jobs_in_its_reservation():
    rows = [job_row(1, Reservation="r"), job_row(2)]
    plan = planned(rows, [node_row(StateComplete="idle+reserved")], reservations=reservation(-60, "FLEX", "w1"))
    assert [verdict_of(plan, id).reason for id in "12"] == ["has_room", "launching"]


def test_a_worker_does_not_stay_for_a_reservation_of_all_nodes():
    idle = node_row(StateComplete="idle+maintenance+reserved")
    plan = planned([], [idle], reservations=reservation(-60, "MAINT,SPEC_NODES,ALL_NODES"))
    assert row_of(plan, "w1").reason is NodeReason.UNNEEDED


def test_a_comment_forges_no_key_of_a_reservation():
    forged = reservation(600, "SPEC_NODES", "w1", name="a b", Comment="x Flags=ALL_NODES\nmore")
    view = view_of([job_row()], [node_row()], now=NOW, reservations=forged)
    assert (view.jobs[0].hold, view.nodes[0].reservation) == (None, "a b")


def test_free_licences_go_to_the_jobs_by_priority_and_one_that_fits_no_flavor_takes_none():
    rows = [job_row(n, cpus=n, Licenses="matlab:2", PriorityLong=n) for n in (1, 2, 3)]
    rows += [job_row("4_[1-9]", cpus=999, Licenses="matlab", PriorityLong=9), job_row(5, Licenses="a|b")]
    plan = planned(rows, licences=MATLAB, flavors=[LARGE])
    reasons = [verdict_of(plan, id).reason for id in "12345"]
    assert reasons == ["blocked", "launching", "launching", "too_large", "launching"]


def test_jobs_that_differ_in_their_licences_or_their_reservation_are_paused_apart():
    rows = [job_row(1), job_row(2, Licenses="matlab"), job_row(3, Reservation="r"), job_row(4, on="w1", Name="other")]
    first, licensed, reserved, running = map(kind_of, view_of(rows, [node_row()]).jobs)
    assert len({first, licensed, reserved}) == 3
    assert running == first


def test_reserved_licences_are_only_for_the_jobs_in_the_reservation():
    rows = [job_row(1, Licenses="matlab:3"), job_row(2, Licenses="matlab:3", Reservation="r")]
    reserved = reservation(-60, "ANY_NODES", "(null)", Licenses="matlab:3")
    assert [job.hold for job in view_of(rows, now=NOW, licences=MATLAB, reservations=reserved).jobs] == [
        Hold.BLOCKED,
        None,
    ]
