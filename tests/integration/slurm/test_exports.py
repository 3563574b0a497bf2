"""What the real sacct prints of awkward jobs is read as the same jobs, whatever the columns and options."""

import json

import pytest

from adapters.slurm.sacct_export import parse_sacct
from controller.model.resources import Resources
from tests.support.rig import running, wait_for
from tests.support.terminal import fleetkeeper

USUAL = "JobID,Submit,Eligible,Start,End,TimelimitRaw,AllocTRES,User,JobName,Comment"
QUOTED_ROW = "99|1769848200|1769848200|1769848200|1769848300|UNLIMITED|cpu=64,mem=1G,node=1|eve|forged|"


@pytest.fixture(scope="module")
def cluster():
    """The rig, and the name, size and nodes of each job that has run. One more job waits, and one never ran."""
    with running(accounting=True, conf=["AccountingStoreFlags=job_comment"]) as rig:
        rig.add_node("w1", cpus=16, features=["a", "b"])
        rig.add_node("w2")
        (folder := rig.folder / "in|out\nnew").mkdir()
        submitted = {}

        def submit(name, cpus, *options, nodes=1, script="true"):
            job = rig.submit("-J", name, "-c", cpus, "-N", nodes, "--mem=1G", "-t", 5, *options, script=script)
            submitted[job] = (name, Resources(cpus, 1024), nodes)
            return job

        noted = submit("plain", 1)
        submit("piped", 2, script="echo a | cat || true")
        submit("map|sort", 3, "--wckey=k|l", "-C", "a|b")
        submit("two\nlines", 4, "--comment=x|y\n\nz", "-D", folder, script="srun -J 's|t' sh -c 'echo|cat\n'\ntrue|cat")
        submit("wide;a,b", 2, nodes=2)
        submit(f"quote\n{QUOTED_ROW}\nend", 5)
        wait_for(lambda: rig.accounted("State").count(["COMPLETED"]) == len(submitted), "the jobs to be accounted")
        # Only the placeholder is large enough for these.
        rig.run("scancel", rig.submit("-c", 17, "--mem=1G"))
        rig.submit("-c", 17, "--mem=1G", "--array=1,3,5")
        waiting = [["CANCELLED by 0"], ["PENDING"]]
        wait_for(lambda: all(state in rig.accounted("State") for state in waiting), "the other jobs to be accounted")
        rig.run("sacctmgr", "-i", "modify", "job", f"jobid={noted}", "set", "AdminComment=p|q\nr", "SystemComment=s|t")
        yield rig, submitted


def sacct(rig, options, **env):
    return rig.run("sacct", "-a", "-S", "now-1hour", *options.split(), env={"TZ": "UTC", **env}) + "\n"


@pytest.mark.parametrize("time_format", ["standard", "%s"])
@pytest.mark.parametrize(
    "options",
    [
        f"-X -P -o {USUAL}",
        "-P -o ALL",
        "-X -p -o ALL --noconvert",
        "-P -o ALL --units=G --delimiter=,",
        "-p -o ALL --units=K --delimiter=;",
        "-P -o JobName,JobIDRaw,Eligible,Start,ElapsedRaw,Timelimit,ReqTRES,State,SubmitLine --delimiter=;|;",
        "-P -o WorkDir,NCPUS,SubmitLine,ReqMem,NodeList,Start,End,Submit,JobName,JobID,Constraints",
        "-X -p -o Comment,JobID,JobName,Submit,End,Elapsed,TimelimitRaw,ReqCPUS,NNodes,ReqMem,State,WorkDir",
    ],
)
def test_an_export_gives_the_jobs_that_were_submitted(cluster, options, time_format):
    rig, submitted = cluster
    times = sacct(rig, "-X -n -P -o JobID,Submit,ElapsedRaw", SLURM_TIME_FORMAT="%s")
    accounted = {job: (int(at), int(seconds)) for job, at, seconds in (row.split("|") for row in times.split())}

    export = parse_sacct(sacct(rig, options, SLURM_TIME_FORMAT=time_format))

    assert (export.bad_rows, export.unfinished) == ([], 2)
    assert [(job.id, job.size, job.nodes) for job in export.jobs] == [
        (job, *rest) for job, (_, *rest) in submitted.items()
    ]
    assert all((job.submitted_at, job.ended_at - job.started_at) == accounted[job.id] for job in export.jobs)


@pytest.mark.parametrize("options", ["-P -o ALL", "-p -o ALL --delimiter=;", "-P -o ALL --delimiter=,"])
def test_names_and_users_come_out_whole_from_an_export_of_all_columns(cluster, options):
    rig, submitted = cluster
    jobs = parse_sacct(sacct(rig, options)).jobs
    assert [(job.name, job.user) for job in jobs] == [(name, "root") for name, *_ in submitted.values()]


def test_simulate_replays_an_export_of_all_columns_as_one_of_the_usual_ones(cluster, tmp_path):
    rig, submitted = cluster
    flavors = tmp_path / "flavors.json"
    flavors.write_text(json.dumps({"flavors": [{"name": "small", "cpus": 8, "mem_mib": 8000, "credits_per_hour": 9}]}))

    def replayed(options):
        (saved := tmp_path / "sacct.txt").write_text(sacct(rig, options))
        return fleetkeeper("simulate", str(saved), "--flavors", str(flavors), "--config", "/dev/null", "--json").json

    everything = replayed("-P -o ALL")

    assert (everything["jobs"], everything["skipped"], everything["unfit"]) == (len(submitted), [], [])
    assert everything["modes"] == replayed(f"-X -P -o {USUAL}")["modes"]
