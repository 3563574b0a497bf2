"""`reload`, `settings`, and what other commands say of an edited file, with the service as a process."""

import json
from contextlib import contextmanager

import pytest

from adapters.storage.publisher import read_published_status
from adapters.storage.settings_record import SETTINGS_FILE
from tests.support.dq.folder import DqFolder
from tests.support.rig import wait_for
from tests.support.terminal import fleetkeeper
from tests.unit.adapters.cli.commands.test_run import service

QUICK = "from controller.runtime import observers; observers.OPERATOR_INTERVAL = 0.02"


@pytest.fixture
def edit(tmp_path, portal, settings_file):
    """Writes the settings of a dq site with one waiting job."""
    DqFolder(tmp_path / "dq").submit()
    (tmp_path / "ssh.conf").write_text("ProxyCommand false\n")
    scheduler = {"kind": "dq", "folder": "dq", "host_prefix": "deep", "new_hosts": "1-4", "ssh_config": "ssh.conf"}

    def write(**sections):
        usual = {"scheduler": scheduler, "provider": portal.settings(tmp_path / "cluster_pw.json")}
        return settings_file(**usual | {"policy": {"max_workers": 0}} | sections)

    write()
    return write


@contextmanager
def controller(tmp_path):
    with service(prelude=QUICK):
        wait_for(lambda: (status := read_published_status(tmp_path / "state")) and status.fresh, "a plan")
        yield


def logged(tmp_path, event):
    entries = map(json.loads, (tmp_path / "state/logs/fleetkeeper.jsonl").read_text().splitlines())
    return [entry for entry in entries if entry["event"] == event]


def differs():
    return any(each["trouble"] == "settings_differ" for each in fleetkeeper("status", "--json").json["problems"])


def in_force():
    return {each["key"]: (each["value"], each["source"]) for each in fleetkeeper("settings", "--json").json["settings"]}


def test_an_edit_is_pointed_out_until_a_reload_puts_it_in_force(edit, portal, tmp_path):
    with controller(tmp_path):
        assert not differs()
        edit(policy={"max_workers": 1, "idle_timeout": "90m"})
        assert "Run `fleetkeeper reload`" in fleetkeeper("status").words
        assert "Run `fleetkeeper reload`" in fleetkeeper("plan").err
        assert (in_force()["policy.max_workers"][0], portal.cloud.listed()) == (0, [])

        done = fleetkeeper("reload")

        assert (done.status, done.err) == (0, "")
        assert {"policy.max_workers: 0 -> 1", "policy.idle_timeout: 0s -> 1h30m"} <= set(done.out.splitlines())
        wait_for(portal.cloud.listed, "a worker")
        assert (in_force()["policy.max_workers"][0], "reload" in fleetkeeper("status").out) == (1, False)
        (entry,) = wait_for(lambda: [e for e in logged(tmp_path, "setting_changed") if "max_workers" in e["key"]], "it")
        assert (entry["previous"], entry["value"]) == (0, 1)
        assert fleetkeeper("reload").out == "No setting has changed.\n"


def test_a_key_that_needs_a_restart_is_named_until_then_and_the_others_are_taken(edit, tmp_path):
    with controller(tmp_path):
        edit(policy={"max_workers": 0, "timezone": "Europe/Berlin", "max_wait": 60}, logs={"level": "error"})

        done = fleetkeeper("reload")

        assert done.out.splitlines() == [
            "policy.max_wait: 15m -> 1m",
            "Not in force until a restart: policy.timezone, logs.level.",
        ]
        assert "in policy.timezone, logs.level. Restart" in fleetkeeper("status").words
        assert in_force()["logs.level"] == ("info", "default")
        edit(policy={"max_workers": 0, "max_wait": 60})
        assert fleetkeeper("reload").out == "No setting has changed.\n"
        assert not differs()


def test_settings_that_cannot_work_are_refused_and_the_controller_carries_on(edit, tmp_path):
    with controller(tmp_path):
        before = in_force()
        for policy, cause in [
            ({"max_workers": "many"}, "policy.max_workers"),
            ({"max_worker": 1}, "Did you mean"),
            ({"max_workers": 5}, "new_hosts"),
            ({"currency": "EUR", "budget_per_day": 5}, "needs a restart"),
        ]:
            edit(policy=policy)

            done = fleetkeeper("reload")

            assert (done.status, cause in done.err, "carries on" in done.err) == (2, True, True), done.err
            assert (in_force(), differs()) == (before, True)
        edit(policy={"timezone": "Mars"})
        assert [fleetkeeper(command).status for command in ("health", "status", "why", "stop")] == [0, 0, 0, 0]
        wait_for(lambda: len(logged(tmp_path, "reload_refused")) == 4, "the log")


def test_a_file_that_is_no_yaml_keeps_nobody_from_looking_or_stopping(edit, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_STATE_DIR", str(tmp_path / "state"))
    with controller(tmp_path):
        before, file = in_force(), edit()
        file.write_text("policy: [")

        done = fleetkeeper("reload")

        assert (done.status, "not valid YAML" in done.err, "carries on" in done.err) == (2, True, True), done.err
        assert (in_force(), differs()) == (before, True)
        assert [fleetkeeper(command).status for command in ("health", "status", "why", "stop")] == [0, 0, 0, 0]
        (tmp_path / "other.yaml").write_text("policy: [")
        assert fleetkeeper("start", "--config", str(tmp_path / "other.yaml")).status == 2


def test_a_comment_is_no_difference_and_an_earlier_release_is_not_asked(edit, tmp_path):
    with controller(tmp_path):
        file = edit()
        file.write_text(f"# Ask Ada first.\n{file.read_text()}")
        assert not differs()

        (tmp_path / "state" / SETTINGS_FILE).unlink()
        done = fleetkeeper("reload")

    assert (done.status, "earlier release" in done.err, logged(tmp_path, "request_answered")) == (1, True, [])


def test_without_a_controller_there_is_nothing_to_reload(edit):
    done = fleetkeeper("reload")

    assert (done.status, done.err.startswith("No controller is running")) == (1, True)


def test_settings_name_their_sources_and_show_no_secret(edit, monkeypatch):
    notifications = {"webhook": "http://127.0.0.1:1/s3cret", "command": ["page", "--token=s3cret"]}
    provider = {"url": "http://127.0.0.1:1/", "cluster_id": "c", "web_page": "http://ada:s3cret@127.0.0.1:1/"}
    scheduler = {"command_prefix": ["sshpass", "-p", "s3cret"]}
    file = edit(scheduler=scheduler, provider=provider, notifications=notifications)
    monkeypatch.setenv("FLEETKEEPER_FLEET__STOP_GRACE", "1h0m30s")

    shown, values = fleetkeeper("settings"), in_force()

    line = 1 + file.read_text().splitlines().index("  max_workers: 0")
    assert values["policy.max_workers"] == (0, f"line {line}")
    assert values["fleet.stop_grace"] == (3630, "FLEETKEEPER_FLEET__STOP_GRACE")
    assert (values["policy.forecast"], values["policy.max_wait"]) == ((True, "mode balanced"), (900, "default"))
    assert "fleet.stop_grace 3630s" in shown.words
    assert "s3cret" not in shown.out + str(values)
    assert shown.err.startswith("No controller is running")
