"""A real Snakemake workflow, from no workers, in the default mode."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.fleet import fleet_on_rig
from tests.support.rig import CHECKOUT, wait_for

SNAKEMAKE = CHECKOUT / ".cache/snakemake/bin/snakemake"
PATIENCE = 400
STEPS = ["trim a", "trim b", "align a", "align b", "merge", "report"]
SNAKEFILE = """
def step(name):
    return f"echo {name} >> starts; while test -e 'hold {name}'; do sleep 0.2; done; echo {name} > {{output}}"

rule all:
    input: "report.txt"

rule trim:
    output: "{sample}.trimmed"
    shell: step("trim {wildcards.sample}")

rule align:
    input: "{sample}.trimmed"
    output: "{sample}.aligned"
    shell: step("align {wildcards.sample}")

rule merge:
    input: "a.aligned", "b.aligned"
    output: "merged.txt"
    shell: step("merge")

rule summarise:
    input: "merged.txt"
    output: "report.txt"
    shell: step("report")
"""
# Together they make the submission of `merge` fall into an outage that is longer than sbatch waits by default.
HELD_SBATCH = """
case "$*" in *rule_merge*) test -e {gate} || touch {gate}; until test -s {gate}; do sleep 0.2; done ;; esac
exec /usr/bin/sbatch "$@"
"""
SLOW_RESTART = """
- hosts: master
  gather_facts: false
  tasks:
    - ansible.builtin.shell: |
        test -e {gate} -a ! -s {gate} || exit 0
        {rig}/rig.sh _ctld {rig} stop
        echo open > {gate}
        sleep 15
        {rig}/rig.sh _ctld {rig} start
"""


class Workflow:
    def __init__(self, fleet):
        self.fleet, self.folder = fleet, fleet.rig.folder / "workflow"
        self.log = self.folder / "output"
        self.process = None
        (self.folder / "bin").mkdir(parents=True)
        (self.folder / "Snakefile").write_text(SNAKEFILE)
        (self.folder / "starts").touch()
        self.log.touch()
        # The plugin drops SLURM_CONF before it calls srun, and the rig's slurm.conf is not in the usual place.
        self.put_on_path("srun", f'SLURM_CONF={fleet.rig.folder}/etc/slurm.conf exec /usr/bin/srun "$@"')

    def put_on_path(self, name, script):
        program = self.folder / "bin" / name
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def start(self, *options):
        variables = f"PATH={self.folder}/bin:{os.environ['PATH']}", f"HOME={self.folder}"
        usual = "--executor", "slurm", "--jobs", 10, "--default-resources", "mem_mb=500"
        quick = "--slurm-init-seconds-before-status-checks", 2, "--seconds-between-status-checks", 2
        with self.log.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = "env", "-C", self.folder, *variables, SNAKEMAKE, *usual, *quick, *options
            self.process = self.fleet.rig.spawn(*command, **streams)

    def skip_to_merge(self):
        for sample in "ab":
            (self.folder / f"{sample}.aligned").touch()

    def starts(self):
        return (self.folder / "starts").read_text().splitlines()

    def wait_for(self, condition, what):
        def met():
            assert self.process.poll() is None, f"Snakemake ended before {what}"
            return condition()

        return wait_for(met, what, timeout=PATIENCE)

    @contextmanager
    def held_at(self, step):
        """Gives a function that waits until the step runs."""
        (self.folder / f"hold {step}").touch()
        yield lambda: self.wait_for(lambda: step in self.starts(), f"{step} to start")
        (self.folder / f"hold {step}").unlink()

    def finish(self):
        assert self.process.wait(PATIENCE) == 0
        assert (self.folder / "report.txt").read_text() == "report\n"


@contextmanager
def workflow_on_rig(*conf, dynamic=True):
    if not SNAKEMAKE.exists():
        pytest.skip("needs Snakemake; run tests/integration/slurm/prepare")
    with fleet_on_rig(accounting=True, conf=["AccountingStoreFlags=job_comment", *conf], dynamic=dynamic) as fleet:
        fleet.settings["policy"] = {}
        workflow = Workflow(fleet)
        fleet.start()
        try:
            yield fleet, workflow
        finally:
            # pytest shows it if the test fails.
            print(workflow.log.read_text())


def leaves_nothing_behind(fleet):
    wait_for(lambda: not fleet.cloud.workers, "the warm workers to go", timeout=15 * 60)
    fleet.wait_until_empty()
    assert fleet.rig.jobs() == {}


def test_one_worker_serves_every_step_and_each_rule_is_learnt():
    with workflow_on_rig() as (fleet, workflow):
        workflow.start()
        workflow.finish()
        leaves_nothing_behind(fleet)

        assert sorted(workflow.starts()) == sorted(STEPS)
        history = fleet.command("jobs", "--history")
        assert all(rule in history for rule in ("trim", "align", "merge", "summarise"))
        assert fleet.flavors_launched() == ["small"]


def test_a_workflow_waits_out_a_stop_and_goes_on_after_the_start():
    with workflow_on_rig() as (fleet, workflow):
        with workflow.held_at("merge") as wait_until_it_runs:
            workflow.start()
            wait_until_it_runs()
            fleet.command("stop")
            fleet.wait_for(lambda: fleet.events("worker_draining") and fleet.status() == "STOPPING", "the drain")
        workflow.wait_for(lambda: fleet.status() == "STOPPED", "the stop")
        workflow.wait_for(lambda: "PENDING" in fleet.rig.jobs().values(), "the next step to queue")
        fleet.wait_for_polls(4)
        assert (fleet.cloud.workers, "report" in workflow.starts()) == ({}, False)

        fleet.command("start", "--wait")
        workflow.finish()
        fleet.command("stop", "--wait")

        assert sorted(workflow.starts()) == sorted(STEPS)
        leaves_nothing_behind(fleet)


@pytest.mark.parametrize("options", [["--slurm-no-requeue"], []], ids=["submitted anew", "requeued"])
def test_a_step_whose_worker_dies_runs_again_on_a_new_one(options):
    # A health check shows Slurm at once that the node is silent, and so we act well before its own timeout.
    with workflow_on_rig("HealthCheckProgram=/bin/true", "HealthCheckInterval=5") as (fleet, workflow):
        with workflow.held_at("merge") as wait_until_it_runs:
            workflow.skip_to_merge()
            workflow.start("--retries", 2, *options)
            wait_until_it_runs()
            dead = fleet.rig.run("squeue", "--noheader", "--states=RUNNING", "--format=%N")
            fleet.cloud.power_off(dead)
        (evicted,) = workflow.wait_for(lambda: fleet.events("job_evicted"), "the eviction")
        if evicted["requeued"]:
            workflow.wait_for(lambda: fleet.rig.jobs() == {evicted["job"]: "PENDING"}, "the step to queue again")
            # Slurm would keep a requeued job back for two minutes.
            fleet.rig.run("scontrol", "update", f"JobId={evicted['job']}", "StartTime=now")
        workflow.finish()
        fleet.command("stop", "--wait")

        assert workflow.starts() == ["merge", "merge", "report"]
        assert (evicted["workers"], evicted["requeued"]) == ([dead], not options)
        leaves_nothing_behind(fleet)


@pytest.mark.parametrize(
    ("conf", "options", "refused"),
    [([], ["--retries", 3], True), (["MessageTimeout=60"], [], False)],
    ids=["retries", "a longer MessageTimeout"],
)
def test_a_submission_outlasts_a_playbook_that_restarts_slurmctld_slowly(conf, options, refused):
    with workflow_on_rig(*conf, dynamic=False) as (fleet, workflow):
        gate = workflow.folder / "gate"
        workflow.put_on_path("sbatch", HELD_SBATCH.format(gate=gate))
        playbook = fleet.playbook_dir / "site.yaml"
        playbook.write_text(SLOW_RESTART.format(gate=gate, rig=fleet.rig.folder) + playbook.read_text())

        workflow.skip_to_merge()
        workflow.start(*options)
        workflow.wait_for(gate.exists, "the submission")
        fleet.command("configure")
        workflow.finish()
        fleet.command("stop", "--wait")

        assert ("Unable to contact slurm controller" in workflow.log.read_text()) == refused
        assert workflow.starts() == ["merge", "report"]
        leaves_nothing_behind(fleet)
