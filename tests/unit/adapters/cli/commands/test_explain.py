import time

import pytest

from adapters.storage.publisher import FilePublisher
from controller.model.cluster import Hold
from controller.model.plan import JobVerdict
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason
from controller.model.status import FleetStatus
from tests.support.portal.server import server_error
from tests.support.publications import Machine, publication
from tests.support.terminal import fleetkeeper

PROTECTED = Problem(Trouble.PROTECTED, "fleet", "Ten boots failed.", "Run `fleetkeeper start`.")


def publish(state, *machines, ago=0, **plan):
    FilePublisher(state).publish(publication(time.time() - ago, *machines, **plan))


def test_plan_gives_the_promised_keys_and_changes_nothing(site):
    busy = site.worker(running="1")
    site.submit("7", cpus=16)
    site.submit("8", hold=Hold.HELD)
    plan = fleetkeeper("plan", "--json").json
    assert plan["fleet_status"] == "RUNNING"
    assert (plan["launch"], plan["drain"], plan["resume"], plan["delete"]) == (
        [{"pool": "default", "flavor": "large", "count": 1}],
        [],
        [],
        [],
    )
    assert {job["id"]: job["reason"] for job in plan["jobs"]} == {"7": "launching", "8": "held"}
    assert all(job["detail"].startswith(f"Job {job['id']} ") for job in plan["jobs"])
    assert {node["name"]: node["reason"] for node in plan["nodes"]} == {busy: "busy", "new-1": "planned"}
    assert len(site.cloud.launched) == 1
    assert not site.state.exists()


def test_plan_shows_the_chosen_columns(site):
    name = site.worker(running="41")
    assert fleetkeeper("plan", "--columns", "Name, job_ids").words.startswith(f"NAME JOB_IDS {name} 41 No jobs")


def test_a_column_that_does_not_exist_is_refused_before_anything_is_read(site):
    outcome = fleetkeeper("plan", "--columns", "name,colour")
    assert (outcome.status, site.portal.calls) == (2, [])
    assert "no column 'colour'" in outcome.err


def test_plan_does_not_pass_off_a_cloud_that_is_down_as_an_empty_one(site):
    site.portal.fail(server_error)
    outcome = fleetkeeper("plan")
    assert (outcome.status, outcome.out) == (1, "")
    assert "500" in outcome.err
    assert len(outcome.err.splitlines()) <= 2


@pytest.mark.parametrize("command", ["plan", "run"])
def test_a_limit_on_cost_without_prices_is_an_error(site, command):
    site.cloud.flavors = [flavor._replace(price=None) for flavor in site.cloud.flavors]
    site.set_policy(budget_per_day=10)
    outcome = fleetkeeper(command)
    assert outcome.status == 2
    assert "policy.budget_per_day limits the cost, but there are no prices" in outcome.err


def test_prices_from_the_policy_satisfy_a_limit_on_cost(site):
    site.cloud.flavors = [flavor._replace(price=None) for flavor in site.cloud.flavors]
    site.set_policy(budget_per_day=10, flavors={"*": {"price": 1}})
    assert fleetkeeper("plan").status == 0


def test_beside_a_controller_plan_works_and_the_others_need_no_password(site):
    name = site.worker(running="1")
    site.submit("7", mem_mib=600 * 1024)
    with site.controller():
        assert fleetkeeper("plan", "--json").json["jobs"][0]["reason"] == "too_large"
        mine = site.state.parent / "mine.yaml"
        mine.write_text("state_dir: state")
        assert fleetkeeper("why", "7", "--config", mine).out.startswith("Job 7 needs 600 GiB")
        assert fleetkeeper("why", "1", "--config", mine).out == f"Job 1 runs on {name}.\n"
        assert fleetkeeper("why", name, "--json", "--config", mine).json["reason"] == "busy"
        assert [row["name"] for row in fleetkeeper("-c", mine, "workers", "list", "--json").json] == [name]
        status = fleetkeeper("status", "--json", "--config", mine).json
    assert (status["controller_running"], status["workers"], status["cost_per_hour"]) == (True, {"ready": 1}, 1)
    assert (status["running_jobs"], status["waiting_jobs"], status["waiting_by_reason"]) == (1, 1, {"too_large": 1})


def test_without_a_controller_why_reads_afresh(site):
    site.submit("7", hold=Hold.DEPENDENCY)
    assert fleetkeeper("why", "7", "--json").json["reason"] == "dependency"


def test_a_user_who_cannot_read_afresh_gets_the_last_plan_with_its_age(site):
    site.state.mkdir()
    publish(site.state, Machine("w1"), ago=3600)
    site.password_file.unlink()
    outcome = fleetkeeper("workers", "list")
    assert "large: w1 ready" in outcome.words
    assert "No controller is running, and this is from 1h ago." in outcome.err


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("12_5", "Whether 12_5 still waits is not known here. This is for all that waits of job 12.\nJob 12 waits."),
        ("14", "Job 14-ana waits."),
        ("13+1", "Whether 13+1 still waits is not known here. This is for all that waits of job 13.\nJob 13 waits."),
        ("…-7", "worker-k3x9-7 (busy)"),
    ],
)
def test_why_understands_tasks_parts_and_shortened_names(state, typed, answer):
    publish(
        state,
        Machine("worker-k3x9-7"),
        verdicts=[JobVerdict(("12", "13", "14-ana", "120"), JobReason.QUOTA, "waits.", 9)],
    )
    out = fleetkeeper("why", typed).out
    assert out.startswith(answer)
    assert "120" not in out


@pytest.mark.parametrize(
    ("typed", "hint"), [("7", "It has ended"), ("", "It has ended"), ("wroker-7", "Did you mean worker-7?")]
)
def test_why_fails_on_what_it_does_not_know(state, typed, hint):
    publish(state, Machine("worker-7"))
    outcome = fleetkeeper("why", typed)
    assert (outcome.status, outcome.out) == (1, "")
    assert hint in outcome.err


def test_status_before_any_run_says_how_to_begin(state):
    fleet = "Fleet RUNNING, but no controller starts or removes workers"
    assert fleetkeeper("status").words == f"{fleet} Controller not running; start it with `fleetkeeper run`"


def test_status_says_so_where_it_may_be_looking_at_the_wrong_folder(state):
    assert fleetkeeper("status").err == ""
    state.rmdir()
    assert f"There is no state folder {state}." in fleetkeeper("status").err


def test_status_shows_a_request_at_once_and_what_needs_a_person(state):
    publish(state, Machine("w1"), problems=(PROTECTED,), cost_per_hour=60)
    (state / "fleet-status.json").write_text("stopped")
    words = fleetkeeper("status").words
    assert words.startswith("Fleet STOP_REQUESTED Controller running;")
    assert "Workers 1 ready" in words
    assert "60 credits per hour" in words
    assert words.endswith("Needs you Ten boots failed. Run `fleetkeeper start`.")


def test_status_keeps_the_last_known_status_when_the_file_makes_no_sense(state):
    publish(state, fleet_status=FleetStatus.STOPPED)
    (state / "fleet-status.json").write_text("halt")
    status = fleetkeeper("status", "--json").json
    assert status["fleet_status"] == "STOPPED"
    assert "holds 'halt'" in status["problems"][0]["detail"]


@pytest.mark.parametrize("terminal", [False, True])
def test_a_watch_follows_the_fleet_until_ctrl_c(state, monkeypatch, terminal):
    happenings = [lambda: None, lambda: (state / "fleet-status.json").write_text("stopped")]

    def sleep(_):
        if not happenings:
            raise KeyboardInterrupt
        happenings.pop(0)()

    publish(state, Machine("w1"))
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(time, "sleep", sleep)
    outcome = fleetkeeper("status", "--watch")
    assert outcome.status == 0
    assert outcome.out.index("RUNNING") < outcome.out.index("STOP_REQUESTED")
    assert ("w1" in outcome.out) == terminal
