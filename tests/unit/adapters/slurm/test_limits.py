"""The limits of associations and QOS, against what real Slurm started.

`limits-setup.txt` made the limits. Two workers had room for all jobs, so only a limit kept a job waiting.
In `limits-squeue.txt` the jobs are in the order of submission, and each is named after its case.
"""

from typing import NamedTuple

import pytest

from adapters.slurm import values
from adapters.slurm.assoc_mgr import Accounting, read_accounting
from adapters.slurm.limits import Limits, Owner, Run
from controller.model.limits import JobLimit, Scope
from tests.support.slurm_captures import captured

VERSIONS = ("22.05", "24.11")
SMALL = "cpu=1,mem=100M,node=1,billing=1"
# The limit that keeps each waiting job of a case from starting.
OBSTACLES = {
    "per-user": ["MaxJobsPerUser=2 of the QOS peruser for daemon"],
    "per-account": ["MaxJobsPerAccount=3 of the QOS peraccount for the account free"],
    "qos-group": ["GrpJobs=2 of the QOS group"],
    "cpus": ["MaxTRESPerUser=cpu=5 of the QOS cpus for daemon"],
    "memory": ["MaxTRESPerAccount=mem=3000M of the QOS memory for the account free"],
    "gpus": ["GrpTRES=gres/gpu=3 of the QOS gpus"],
    "typed-gpus": ["MaxTRESPerUser=gres/gpu:a100=1 of the QOS typed for daemon"],
    "licences": ["MaxTRESPerUser=license/ansys=3 of the QOS typed for games"],
    "size": [
        "MaxTRESPerJob=cpu=4 of the QOS size",
        "MaxTRESPerNode=mem=1000M of the QOS size",
        "MaxWall=60 minutes of the QOS size",
        "MaxTRESMinsPerJob=cpu=150 of the QOS size",
    ],
    "partition-qos-first": ["MaxJobsPerUser=1 of the QOS part for daemon"],
    "over-partition-qos": ["MaxJobsPerUser=3 of the QOS over for games", "MaxJobsPerUser=1 of the QOS part for games"],
    "account-tree": ["GrpJobs=3 of the account dept"],
    "inherited": [
        "MaxJobs=1 of daemon in the account heirs",
        "MaxWall=30 minutes of games in the account heirs",
        "MaxJobs=2 of games in the account heirs",
    ],
    "qos-over-max-jobs": ["MaxJobsPerUser=3 of the QOS loose for games"],
    "qos-over-one-tres": ["GrpTRES=mem=250M of the account small"],
    "limit-factor": ["GrpTRES=cpu=4 of the account scaled"],
    "usage-factor": ["MaxWall=60 minutes of the QOS half"],
    "partition-association": ["MaxJobs=1 of daemon in the account split in the partition side"],
    "minutes-used-up": ["GrpTRESMins=cpu=0 of the QOS spent", "GrpWall=0 minutes of the account late"],
}


class Submitted(NamedTuple):
    case: str
    started: bool
    run: Run
    time_limit: float | None


def owner(user="daemon", account="free", qos="normal", partition="main") -> Owner:
    return Owner(user, account, qos, partition, "part" if partition == "capped" else "")


def queue(version: str) -> list[Submitted]:
    jobs = []
    for row in captured(version, "limits-squeue.txt").splitlines():
        case, state, _, *names, tres, limit, nodes = row.split("|")
        run = Run(owner(*names), tres, ("w1", "w2") if nodes == "w[1-2]" else (nodes,))
        jobs.append(Submitted(case, state == "RUNNING", run, values.time_limit(limit)))
    return jobs


def shown(version: str = "22.05", name: str = "limits-assoc-mgr.txt") -> bytes:
    return captured(version, name).encode()


def accounting(version: str = "22.05") -> Accounting:
    return read_accounting(shown(version), shown(version, "limits-qos.txt"))


def exceeded(known: Accounting, jobs: list[Submitted], index: int) -> list[str]:
    """The limits that a job would exceed, next to the earlier jobs that started."""
    job, limits = jobs[index], Limits(known, [earlier.run for earlier in jobs[:index] if earlier.started])
    takes = values.totals(job.run.tres)._asdict() | {"jobs": 1}
    return [
        limit.name
        for limit in limits.of(job.run.owner, job.run.tres, job.time_limit)
        if takes[limit.resource] * limit.factor / (takes["nodes"] if limit.scope is Scope.NODE else 1) > limit.left
    ]


@pytest.mark.parametrize("case", OBSTACLES)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_job_exceeds_a_limit_exactly_if_slurm_kept_it_waiting(version, case):
    known, jobs = accounting(version), queue(version)
    found = [(job.started, exceeded(known, jobs, index)) for index, job in enumerate(jobs) if job.case == case]
    assert [names for started, names in found if started and names] == []
    assert [names for started, names in found if not started] == [[name] for name in OBSTACLES[case]]


@pytest.mark.parametrize("version", VERSIONS)
def test_without_the_options_of_qos_no_job_that_started_exceeds_a_limit(version):
    known, jobs = read_accounting(shown(version)), queue(version)
    stopped = [job for index, job in enumerate(jobs) if job.case != "nodes" and exceeded(known, jobs, index)]
    assert not any(job.started for job in stopped)
    assert {job.case for job in stopped} >= {"per-user", "cpus", "account-tree", "qos-over-max-jobs"}


def test_jobs_on_one_node_count_it_once():
    mine = owner(qos="nodes")
    limits = Limits(accounting(), [Run(mine, SMALL, ("w1",))] * 2)
    assert limits.of(mine, SMALL, None) == (JobLimit("MaxTRESPerUser=node=1 of the QOS nodes for daemon", 0, "nodes"),)
    roomy = read_accounting(shown().replace(b"node=1(1)", b"node=5(1)"))
    runs = [Run(mine, SMALL, ("w1",)), Run(mine, "cpu=2,node=2", ("w1", "w2"))]
    assert [limit.left for limit in Limits(roomy, runs).of(mine, SMALL, None)] == [3]


def test_limits_on_one_job_have_their_scope_and_ignore_running_jobs():
    mine = owner(qos="size")
    assert set(Limits(accounting(), [Run(mine, SMALL, ("w1",))]).of(mine, SMALL, 600)) == {
        JobLimit("MaxWall=60 minutes of the QOS size", 60, "jobs", 10, Scope.JOB),
        JobLimit("MaxTRESPerJob=cpu=4 of the QOS size", 4, "cpus", 1, Scope.JOB),
        JobLimit("MaxTRESPerNode=mem=1000M of the QOS size", 1000, "mem_mib", 1, Scope.NODE),
        JobLimit("MaxTRESMinsPerJob=cpu=150 of the QOS size", 150, "cpus", 10, Scope.JOB),
    }


def test_a_job_that_may_be_shortened_must_be_within_max_wall_at_its_full_length():
    limits = Limits(accounting(), []).of(owner(qos="size"), SMALL, 4 * 3600, 1200)
    minutes = {limit.name.partition("=")[0]: limit.factor for limit in limits}
    assert (minutes["MaxWall"], minutes["MaxTRESMinsPerJob"]) == (240, 20)


def test_a_limit_per_node_on_another_tres_counts_the_share_of_one_node():
    known = read_accounting(shown().replace(b"MaxTRESPN=mem=1000", b"MaxTRESPN=gres/gpu:a100=2"))
    limit = JobLimit("MaxTRESPerNode=gres/gpu:a100=2 of the QOS size", 2, "jobs", 3, Scope.JOB)
    assert limit in Limits(known, []).of(owner(qos="size"), "cpu=2,node=2,gres/gpu:a100=6", None)


@pytest.mark.parametrize("qos", ["gpus", "typed"])
def test_a_limit_that_the_job_does_not_touch_is_left_out(qos):
    assert Limits(accounting(), []).of(owner(qos=qos), SMALL, None) == ()


def test_minutes_limit_nothing_until_they_are_used_up():
    known = read_accounting(shown().replace(b"GrpWall=0(0.00)", b"GrpWall=10(9.50)"))
    assert Limits(known, []).of(owner(account="late"), SMALL, 3600) == ()


@pytest.mark.parametrize(("qos", "options"), [("cpus", b"cpus|Relative||1.000000\n"), ("spent", b"spent|||0.000000\n")])
def test_a_relative_qos_and_one_whose_usage_is_free_lose_these_limits(qos, options):
    assert Limits(accounting(), []).of(owner(qos=qos), SMALL, None)
    assert Limits(read_accounting(shown(), options), []).of(owner(qos=qos), SMALL, None) == ()


def test_the_case_of_names_is_ignored():
    mine = owner("Daemon", "Heirs")
    assert accounting().knows("Daemon", "Heirs", "Normal")
    assert [limit.left for limit in Limits(accounting(), [Run(mine, SMALL, ("w1",))]).of(mine, SMALL, None)] == [0]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_qos_is_unknown_until_it_has_had_a_job(version):
    known = accounting(version)
    assert known.knows("daemon", "one", "loose", "")
    assert not known.knows("daemon", "one", "loose", "unused")
    assert not known.knows("bin", "one", "loose")
    # Its MaxJobsPerUser, which scontrol does not show yet, overrides the association's MaxJobs.
    assert Limits(known, []).of(owner(account="one", qos="unused"), SMALL, None) == ()


def test_private_usage_leaves_the_limits_of_qos_and_of_the_readers_own_associations():
    known = read_accounting(shown(name="limits-assoc-mgr.private.txt"), shown(name="limits-qos.txt"))
    limits = Limits(known, [])
    assert not known.knows("daemon", "free", "peruser")
    assert [limit.left for limit in limits.of(owner(qos="peruser"), SMALL, None)] == [2]
    assert [limit.left for limit in limits.of(owner("games", "heirs"), SMALL, None)] == [2]
    assert limits.of(owner("games", "lab2"), SMALL, None) == ()


def test_an_empty_cache_has_no_limits():
    text = b"Current Association Manager state\nNo associations currently cached in Slurm.\n"
    assert read_accounting(text + b"No QOS currently cached in Slurm.\n") == Accounting()
    assert Limits(Accounting(), [Run(owner(), SMALL, ("w1",))]).of(owner(), SMALL, 60) == ()


@pytest.mark.parametrize("version", VERSIONS)
def test_output_that_is_cut_off_is_refused(version):
    text = shown(version)
    for end in (0, 20, text.index(b"QOS Records"), text.index(b"QOS=normal"), len(text) - 40, len(text) - 1):
        with pytest.raises(ValueError, match="is not"):
            read_accounting(text[:end])


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"GrpJobs=3(", b"GrpJobs=x("), (b" MaxTRESPU=", b" "), (b" UserName=", b" "), (b"QOS=size(", b"size(")],
)
def test_garbled_output_is_refused(old, new):
    with pytest.raises(ValueError, match=r"is not|lacks"):
        read_accounting(shown().replace(old, new))


def test_garbled_options_are_refused():
    with pytest.raises(ValueError, match="the options of a QOS"):
        read_accounting(shown(), b"normal||\n")
