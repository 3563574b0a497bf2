"""The promises, with real daemons and real faults."""

import signal
import time
from contextlib import suppress

import pytest

from adapters.portal.password import read_password
from tests.support.fleet import COMMAND, fleet_on_rig
from tests.support.portal.server import DOWN, UP, answers, lost_reply, page_that_quotes_the_request, server_error


@pytest.fixture
def fleet():
    with fleet_on_rig() as fleet:
        yield fleet


def running_job(fleet):
    job = fleet.submit(held=True)
    fleet.start()
    fleet.wait_until_running(job)
    fleet.wait_until_seen_running(1)
    return job


def kill_and_restart(fleet):
    fleet.end(signal.SIGKILL)
    fleet.start()
    fleet.wait_for_polls(4)


def playbook_processes(fleet):
    """On the head node and on the workers."""
    return set(fleet.rig.attempt("pgrep", "-af", "ansible-playbook|^ssh[ :]|/hol[d];").stdout.splitlines())


def problems(fleet, subject, event="problem_found"):
    return [problem for problem in fleet.events(event) if problem["subject"] == subject]


def test_kill_9_after_a_launch_under_a_job_and_after_a_drain_loses_and_doubles_nothing(fleet):
    fleet.cloud.boot_seconds = None
    job = fleet.submit(held=True)
    fleet.start()
    fleet.wait_for(lambda: read_password(fleet.password_file) != fleet.portal.passwords[0], "the launch")
    kill_and_restart(fleet)

    fleet.cloud.finish_boots()
    fleet.wait_until_running(job)
    kill_and_restart(fleet)

    fleet.portal.fail(answers(429, {}), DOWN)
    fleet.release_jobs()
    fleet.wait_for(lambda: fleet.portal.calls_to(DOWN), "the drain")
    fleet.end(signal.SIGKILL)
    assert ["drain" in flags for flags in fleet.nodes().values()] == [True]
    fleet.portal.recover()
    fleet.start()

    fleet.wait_until_done(job)
    fleet.wait_until_empty()
    assert (fleet.starts(), fleet.flavors_launched()) == ([job], ["small"])


def test_kill_9_during_a_playbook_run_is_followed_by_one_run_at_a_time(fleet):
    with fleet.playbook_held() as wait_until_it_hangs:
        job = fleet.submit()
        fleet.start()
        wait_until_it_hangs()
        runs = (fleet.rig.folder / "playbook-runs").read_text()
        kill_and_restart(fleet)
        fleet.wait_for_polls(8)
        assert (fleet.rig.folder / "playbook-runs").read_text() == runs

    fleet.wait_until_done(job)
    fleet.wait_until_empty()
    assert fleet.flavors_launched() == ["small"]


def test_while_slurmctld_is_stopped_nothing_is_deleted(fleet):
    job = running_job(fleet)

    fleet.rig.stop_slurmctld()
    fleet.wait_for(lambda: problems(fleet, "scheduler"), "the outage to be noticed")
    fleet.wait_for_polls(6)
    assert len(fleet.cloud.workers) == 1
    fleet.rig.start_slurmctld()
    fleet.release_jobs()

    fleet.wait_until_done(job)
    fleet.wait_until_empty()
    assert (fleet.starts(), fleet.flavors_launched()) == ([job], ["small"])
    assert len(problems(fleet, "scheduler")) == len(problems(fleet, "scheduler", "problem_cleared")) == 1


def test_a_portal_that_answers_500_is_logged_once_and_outlasted(fleet):
    first = running_job(fleet)

    fleet.portal.fail(server_error)
    second = fleet.submit("--cpus-per-task=4", held=True)
    fleet.wait_for_polls(3)
    fleet.portal.recover()
    fleet.wait_until_running(second)
    fleet.release_jobs()

    fleet.wait_until_done(first, second)
    fleet.wait_until_empty()
    assert (fleet.starts(), fleet.flavors_launched()) == ([first, second], ["small"] * 2)
    assert len(problems(fleet, "provider")) == 1


def test_a_lost_reply_is_a_lock_out_that_the_password_command_ends_with_nothing_ordered_twice(fleet):
    fleet.portal.fail(lost_reply, UP, times=1)
    job = fleet.submit()
    fleet.start()
    (problem,) = fleet.wait_for(lambda: fleet.events("person_needed"), "the lock-out")
    assert (problem["trouble"], "fleetkeeper password" in problem["remedy"]) == ("locked_out", True)

    fleet.type_into(fleet.portal.new_password(), "password")

    fleet.wait_until_done(job)
    fleet.wait_until_empty()
    assert fleet.flavors_launched() == ["small"]


def test_a_job_whose_machine_is_killed_runs_again_on_a_new_one():
    """It takes minutes: the controller believes a death only when Slurm and the cloud have agreed on it for two."""
    with fleet_on_rig(conf=["SlurmdTimeout=30"]) as fleet:
        job = running_job(fleet)

        fleet.cloud.power_off(fleet.cloud.launched[0].name)

        fleet.wait_for(lambda: fleet.rig.jobs() == {job: "PENDING"}, "the job to be requeued")
        # Slurm would keep a requeued job back for two minutes.
        fleet.rig.run("scontrol", "update", f"JobId={job}", "StartTime=now")
        fleet.wait_for(lambda: fleet.starts() == [job, job], "the second start")
        fleet.release_jobs()
        fleet.wait_until_done(job)
        fleet.wait_until_empty()
        assert fleet.flavors_launched() == ["small"] * 2


def test_failing_boots_end_in_protected_which_a_start_clears(fleet):
    fleet.settings["fleet"]["protected_after"] = fleet.cloud.failing_boots = 3
    jobs = [fleet.submit("--cpus-per-task=4") for _ in range(3)]
    fleet.start()

    fleet.wait_for(lambda: fleet.status() == "PROTECTED" and not fleet.cloud.workers, "PROTECTED")
    launched = len(fleet.cloud.launched)
    fleet.wait_for_polls(6)
    assert len(fleet.cloud.launched) == launched == 3
    assert "protected" in {problem["trouble"] for problem in fleet.events("person_needed")}

    fleet.command("start", "--wait")
    fleet.wait_until_done(*jobs)
    fleet.wait_until_empty()
    assert fleet.status() == "RUNNING"


def test_a_playbook_that_hangs_is_ended_with_its_children_and_repeated_on_the_same_worker(fleet):
    # A sound run must fit into the timeout, however busy this machine is.
    began = time.monotonic()
    fleet.command("configure")
    fleet.settings["configurator"]["timeout"] = 5 + 2 * round(time.monotonic() - began)
    with fleet.playbook_held() as wait_until_it_hangs:
        job = fleet.submit()
        fleet.start()
        wait_until_it_hangs()
        runs, hanging = len(fleet.events("playbook_finished")), playbook_processes(fleet)
        (run,) = fleet.wait_for(lambda: fleet.events("playbook_finished")[runs:], "the deadline")
        left = playbook_processes(fleet)

    assert "did not finish within" in run["detail"]
    assert hanging and not hanging & left
    fleet.wait_until_done(job)
    assert fleet.flavors_launched() == ["small"]


def test_no_password_is_in_any_output_command_line_environment_or_file_but_its_own(fleet):
    with fleet.playbook_held() as wait_until_it_hangs:
        job = fleet.submit()
        fleet.start()
        wait_until_it_hangs()
        processes = fleet.rig.attempt("sh", "-c", "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ").stdout
        seen = [processes, *contents_beside_the_password(fleet)]
        fleet.portal.fail(page_that_quotes_the_request)
        fleet.wait_for(lambda: problems(fleet, "provider"), "the error page")
        for arguments in ["plan"], ["status"], ["flavors"], ["doctor"], ["health", "--strict"]:
            done = fleet.attempt(*arguments)
            seen += [done.stdout, done.stderr]
        fleet.portal.recover()
        fleet.portal.fail(page_that_quotes_the_request, DOWN, times=1)
    fleet.wait_until_done(job)
    fleet.wait_until_empty()
    fleet.end()

    assert str(COMMAND) in processes and "ansible-playbook" in processes
    assert fleet.portal.leaks_in(fleet.password_file.read_text()) == fleet.portal.passwords[2:]
    assert fleet.portal.leaks_in("\n".join([*seen, *contents_beside_the_password(fleet)])) == []


def contents_beside_the_password(fleet):
    files = [path for path in fleet.rig.folder.rglob("*") if path.is_file() and path != fleet.password_file]
    for path in files:
        with suppress(FileNotFoundError):
            yield path.read_text(errors="replace")
