"""The commands as a second user types them: through the controller's socket, and with no controller."""

import ast
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import anyio
import anyio.from_thread
import pytest

from adapters.service import queries, query_client
from adapters.service.query_client import SOCKET_FILE, NoAnswer, ask
from adapters.service.runner import read_once
from adapters.settings import source
from adapters.settings.loading import load_settings
from adapters.storage.journal import SqliteJournal
from adapters.storage.lock import hold_folder
from adapters.storage.publisher import FilePublisher
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.samples import SampleFiles
from adapters.telemetry.sinks import Sinks
from controller.model.cluster import Hold
from controller.model.problems import Problem, Trouble
from controller.state.history import History, RunTimes
from controller.state.job_kinds import Kind
from controller.state.records import State
from tests.support.publications import Logged, Machine, before_the_first_read, job, publication
from tests.support.state_folder import NOBODY, as_user, needs_root
from tests.support.terminal import Outcome, fleetkeeper

pytestmark = needs_root

LOCKED_OUT = Problem(Trouble.LOCKED_OUT, "provider", "The portal refuses the password.", "Generate a new password.")
STOP_STUCK = Problem(Trouble.STOP_STUCK, "workflow", "Jobs of rosalind both run and wait.", "Cancel the driver.")
ROSALINDS = "rosalind", "secret-project", "secret-lab", "7001", "7002"


@pytest.fixture
def tmp_path():
    """Other users cannot enter pytest's own."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


class HeadNode:
    """The socket and the files of a controller that has made one real pass."""

    def __init__(self, site, sinks):
        self.site, self.sinks, self.state = site, sinks, site.state
        self.command = shutil.copy(query_client.__file__, site.state.parent / "fleetkeeper")

    def publish(self, *, private=False, problems=()):
        seen = anyio.run(read_once, load_settings(None))
        cluster = replace(seen.snapshot.cluster, view=replace(seen.snapshot.cluster.view, is_private=private))
        self.tell(
            replace(seen, snapshot=replace(seen.snapshot, cluster=cluster), plan=replace(seen.plan, problems=problems))
        )

    def tell(self, seen):
        for publisher in self.sinks.publishers:
            publisher.publish(seen)

    def as_nobody(self, *words, **variables):
        done = subprocess.run(**self.process(*words, **variables), capture_output=True, timeout=120)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def process(self, *words, **variables):
        env = {"PATH": "/usr/bin", "FLEETKEEPER_STATE_DIR": str(self.state), **variables}
        become = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        return {"args": [self.command, *words], "env": env, "text": True, **become}


@contextmanager
def head_node(site):
    site.submit("7001", on=site.worker(), user="rosalind", name="secret-project", account="secret-lab")
    site.submit("7002", user="rosalind", name="secret-project", account="secret-lab", hold=Hold.HELD)
    site.submit("8", user="nobody", name="mine", hold=Hold.HELD, time_limit=60)
    with (
        hold_folder(site.state, "fleetkeeper run") as lock,
        closing(FilePublisher(site.state, lock)) as publisher,
        anyio.from_thread.start_blocking_portal() as thread,
    ):
        learnt = {
            Kind(user, "2 CPUs", name).key: RunTimes(1, 5, 1) for user, name in [ROSALINDS[:2], ("nobody", "mine")]
        }
        SqliteJournal(site.state, Logged()).save(
            State(history=History({"secret-project": RunTimes(1, 5, 1)}, by_kind=learnt))
        )
        sinks = Sinks([Logged()], [publisher])
        with thread.wrap_async_context_manager(queries.serve_queries(load_settings(None), sinks, lock)):
            site.until(lambda: answers(site.state))
            yield HeadNode(site, sinks)


def answers(state):
    with socket.socket(socket.AF_UNIX) as probe, query_client.socket_address(state) as address:
        return probe.connect_ex(address) == 0


@pytest.fixture
def head(site):
    with head_node(site) as head:
        yield head
    assert head.sinks.listeners == [[]]


def spend(state):
    """Two minutes of a worker that Rosalind and `nobody` share."""
    jobs = [job("7001", on="w1", user="rosalind"), job("9", on="w1", user="nobody")]
    recorder = Recorder(SampleFiles(state, keep=10**9).add)
    for seconds_ago in (180, 120, 60):
        recorder.publish(publication(time.time() - seconds_ago, Machine("w1", price=60), jobs=jobs))
    recorder.flush()


def test_a_user_without_settings_gets_every_answer_and_the_cloud_is_not_asked(head):
    spend(head.state)
    head.publish()
    calls = len(head.site.portal.calls)

    assert head.as_nobody("status", "--json").json["controller_running"]
    assert [(each["id"], each["reason"]) for each in head.as_nobody("why", "--json").json["jobs"]] == [("8", "held")]
    assert [each["id"] for each in head.as_nobody("jobs", "--user=rosalind", "--json").json] == ["7001", "7002"]
    assert "small" in head.as_nobody("flavors").words
    assert head.as_nobody("estimate", "7002", "--json").json["reason"] == "held"
    assert {row["name"] for row in head.as_nobody("cost", "--since=1h", "--json").json["rows"]} >= {
        "rosalind",
        "nobody",
    }
    assert len(head.site.portal.calls) == calls


def test_a_user_sees_a_problem_but_not_its_remedy(head):
    head.publish(problems=(LOCKED_OUT,))

    words = head.as_nobody("status").words
    assert "The portal refuses the password." in words
    assert "Generate" not in words and "needs you" not in words.lower()
    assert [problem["remedy"] for problem in head.as_nobody("status", "--json").json["problems"]] == [""]
    assert "Needs you The portal refuses the password. Generate" in fleetkeeper("status").words


@pytest.mark.parametrize(
    "line",
    ["status --json", "why --json", "why WORKER", "jobs --json", "jobs --history --json", "cost --since=1h --csv"],
)
def test_where_jobs_are_private_no_answer_names_those_of_others(head, line):
    spend(head.state)
    head.publish(private=True, problems=(STOP_STUCK,))

    outcome = head.as_nobody(*line.replace("WORKER", head.site.cloud.launched[0].name).split())

    assert outcome.status == 0 and outcome.out
    assert [name for name in ROSALINDS[:3] if name in outcome.out] == []
    assert '"7001"' not in outcome.out and " 7001" not in outcome.out


def test_where_jobs_are_private_the_costs_of_others_are_one_row(head):
    spend(head.state)
    head.publish(private=True)

    rows = {row["name"]: row["cost"] for row in head.as_nobody("cost", "--since=1h", "--json").json["rows"]}

    whole = {row["name"]: row["cost"] for row in fleetkeeper("cost", "--since=1h", "--json").json["rows"]}
    assert (rows["nobody"], rows["(others)"]) == (whole["nobody"], whole["rosalind"])


@pytest.mark.parametrize("command", ["why", "estimate"])
def test_a_hidden_job_answers_like_one_that_does_not_exist(head, command):
    head.publish(private=True)

    hidden, absent = head.as_nobody(command, "7002"), head.as_nobody(command, "7003")

    assert hidden == replace(absent, err=absent.err.replace("7003", "7002")) and hidden.status == 1
    assert "Jobs are private" in hidden.err
    assert fleetkeeper(command, "7002").status == 0


def readable_by_nobody(state):
    words = ["find", state, "-type", "f", "-readable", "-exec", "cat", "{}", "+"]
    return subprocess.run(words, user=NOBODY, group=NOBODY, extra_groups=[], capture_output=True, text=True).stdout


def test_the_files_follow_a_change_of_privacy_also_those_written_before(head):
    spend(head.state)
    head.publish(problems=(STOP_STUCK,))
    public = readable_by_nobody(head.state)
    assert '"rosalind"' in public

    head.publish(private=True, problems=(STOP_STUCK,))
    private = readable_by_nobody(head.state)
    assert "rosalind" not in private and '"7002"' not in private and "stop_stuck" in private
    assert str(STOP_STUCK) in fleetkeeper("status").words

    head.publish(problems=(STOP_STUCK,))
    assert readable_by_nobody(head.state).count("rosalind") == public.count("rosalind")


def test_a_folder_that_the_administrator_closed_is_not_opened(head):
    (head.state / "logs").mkdir(mode=0o750)
    head.publish(private=True)
    head.publish()
    assert (head.state / "logs").stat().st_mode & 0o7777 == 0o750


def test_before_the_first_read_a_new_folder_is_closed_and_the_queue_is_not_called_empty(head):
    assert "starting" in head.as_nobody("jobs").err
    spend(head.state)
    head.tell(before_the_first_read(time.time()))

    assert "rosalind" not in readable_by_nobody(head.state)
    assert head.as_nobody("jobs") == Outcome(1, "", "The controller has not been able to read the scheduler yet.\n")
    assert "Jobs unknown until the scheduler has been read" in head.as_nobody("status").words


@pytest.mark.parametrize("private", [False, True])
def test_a_controller_that_cannot_read_the_scheduler_keeps_to_the_privacy_of_its_last_run(head, private):
    spend(head.state)
    head.publish(private=private)

    with closing(FilePublisher(head.state)) as restarted:
        head.sinks.publishers[0] = restarted
        head.tell(before_the_first_read(time.time()))

        assert ("rosalind" in readable_by_nobody(head.state)) is not private
        assert ("rosalind" in head.as_nobody("cost", "--since=1h", "--csv").out) is not private


def test_an_administrators_why_uses_the_settings_in_force(head):
    head.site.set_policy(max_workers=1)
    head.site.submit("9", cpus=8)
    head.publish()
    head.site.set_policy(max_workers=5)
    (head.state / "published.json").unlink()
    assert fleetkeeper("why", "9", "--json", "-c", "fleetkeeper.yaml").json["reason"] == "limit"


def test_why_tells_only_an_administrator_how_to_lift_a_limit(head):
    head.site.set_policy(max_workers=1)
    head.site.submit("9", cpus=8, user="nobody")
    head.publish()
    users = head.as_nobody("why").out
    assert "max_workers" in users and "fleetkeeper reload" not in users
    assert "fleetkeeper reload" in fleetkeeper("why", "9").out


def test_why_alone_says_so_if_the_caller_has_no_waiting_job(site):
    site.submit("1", user="rosalind")
    assert fleetkeeper("why").out.startswith("root has no waiting jobs.")
    assert fleetkeeper("why", "--json").json == {"user": "root", "jobs": []}


def test_an_answer_has_the_callers_width(head):
    head.publish()
    narrow, wide = (head.as_nobody("jobs", COLUMNS=columns).out for columns in ("60", "120"))
    assert max(map(len, narrow.splitlines())) <= 60 < max(map(len, wide.splitlines()))


def test_watching_shows_the_status_and_goes_on(head):
    head.publish()
    with subprocess.Popen(**head.process("status", "--watch", "--json"), stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["problems"] == []
            head.publish(problems=(LOCKED_OUT,))
            assert json.loads(watcher.stdout.readline())["problems"]
        finally:
            watcher.kill()


def test_a_caller_can_name_no_other_command_and_no_file(head):
    head.publish()
    for words in (["stop"], ["--config", "fleetkeeper.yaml", "status"]):
        with pytest.raises(NoAnswer, match="answers only status"):
            ask(head.state, words)
    refused = head.as_nobody("jobs", "--config", "fleetkeeper.yaml")
    assert (refused.status, "takes no --config" in refused.err) == (2, True)


@pytest.mark.parametrize("sent", [b"\xff\n", b"[]\n", b'{"words": []}\n', b"x" * 5000], ids=range(4))
def test_what_is_no_query_is_refused(head, sent):
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(str(head.state / SOCKET_FILE))
        caller.sendall(sent)
        assert b"cannot read this command" in caller.recv(1000)


def test_a_user_with_many_open_queries_holds_up_no_other(head):
    head.publish()
    with ExitStack() as stack:
        for _ in range(queries.OPEN_PER_USER):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(str(head.state / SOCKET_FILE))
        with pytest.raises(NoAnswer, match="too many questions"):
            ask(head.state, ["status"])
        assert head.as_nobody("status").status == 0


def test_a_deleted_socket_comes_back(head):
    (head.state / SOCKET_FILE).unlink()
    head.site.until(lambda: answers(head.state))


def test_a_state_folder_with_a_long_path_has_its_socket(site, monkeypatch):
    site.state = site.state.with_name("x" * 200)
    monkeypatch.setenv("FLEETKEEPER_STATE_DIR", str(site.state))
    with head_node(site) as head:
        head.publish()
        assert head.as_nobody("flavors").status == 0


def test_a_socket_that_cannot_be_made_is_logged_and_stops_nothing(site):
    (site.state / SOCKET_FILE).mkdir(parents=True)
    sinks = Sinks([logged := Logged()])
    with hold_folder(site.state, "run") as lock, anyio.from_thread.start_blocking_portal() as thread:  # noqa: SIM117
        with thread.wrap_async_context_manager(queries.serve_queries(load_settings(None), sinks, lock)):
            site.until(lambda: logged)
    assert "Users get no answers" in logged[0]["detail"]


def test_the_host_command_is_written_for_python_3_8():
    ast.parse(Path(query_client.__file__).read_text(), feature_version=(3, 8))


@pytest.fixture
def ended(site):
    """The controller has ended."""
    with head_node(site) as head:
        head.publish(problems=(LOCKED_OUT,))
    return head


def typed_by_nobody(*words):
    """The full command. The first run, in vain, imports what this user could not read from root's Python."""
    fleetkeeper(*words, "--config", "absent.yaml")
    os.setegid(NOBODY)
    try:
        with as_user(NOBODY):
            return fleetkeeper(*words)
    finally:
        os.setegid(0)


def test_with_no_controller_the_host_command_says_so(ended):
    outcome = ended.as_nobody("status")
    assert (outcome.status, outcome.err.startswith(f"No controller answers at {ended.state}.")) == (1, True)


def test_with_no_controller_the_full_command_gives_the_last_plan_without_remedies(ended):
    fleetkeeper("why", "8")
    status, why = typed_by_nobody("status"), typed_by_nobody("why", "8")
    assert "not running" in status.words and "Generate" not in status.words and "fleetkeeper run" not in status.words
    assert why.out.startswith("Job 8") and "No controller is running" in why.err


@pytest.mark.parametrize("command", ["flavors", "plan", "stop", "pause", "password"])
def test_a_user_who_cannot_read_the_password_is_given_no_advice_on_it(ended, command):
    ended.site.password_file.chmod(0o600)
    outcome = typed_by_nobody(command)
    assert outcome.status and outcome.out == ""
    assert outcome.err.splitlines()[-1].startswith(("This is for root and", "No controller answers"))


def test_doctor_gives_a_user_one_failed_finding_that_names_the_administrators(ended):
    outcome = typed_by_nobody("doctor", "--json")
    (finding,) = outcome.json["findings"]
    assert (outcome.status, outcome.json["ok"], finding["grade"]) == (1, False, "failed")
    assert finding["remedy"].startswith("This is for root and")


def test_a_user_is_answered_while_the_administrators_file_is_no_yaml(ended, monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_STATE_DIR", str(ended.state))
    fleetkeeper("status")
    Path("fleetkeeper.yaml").write_text("policy: [")
    outcome = typed_by_nobody("status")
    assert (outcome.status, outcome.err, "fleetkeeper.yaml" in outcome.out) == (0, "", False)


@pytest.mark.parametrize("place", ["elsewhere", "closed"])
def test_a_state_folder_that_a_user_cannot_find_or_enter_is_no_sign_that_no_controller_runs(ended, place, monkeypatch):
    monkeypatch.setattr(source, "DEFAULT_STATE_DIR", ended.state.with_name("absent"))
    if place == "closed":
        ended.state.chmod(0o750)
    else:
        monkeypatch.chdir(ended.state)
    for words in (["status"], ["why", "8"]):
        outcome = typed_by_nobody(*words)
        assert (outcome.status, outcome.out) == (1, "")
        assert outcome.err.startswith("Cannot tell whether a controller runs") and "provider.url" not in outcome.err


def test_settings_in_a_closed_folder_are_not_taken_for_absent(tmp_path):
    (tmp_path / "etc").mkdir(mode=0o700)
    with as_user(NOBODY):
        assert source.find_settings_file(None) == tmp_path / "etc/fleetkeeper.yaml"
