"""The `fleetkeeper` command on an operator's program. The scheduler is dq, which needs only a folder."""

import json
import subprocess
from pathlib import Path

import pytest

from adapters.settings.loading import load_settings
from tests.support.dq.folder import DqFolder
from tests.support.installed import COMMAND
from tests.support.machines import wait_for
from tests.support.terminal import fleetkeeper

DQ = {"kind": "dq", "folder": "dq", "host_prefix": "deep", "hosts": "1", "new_hosts": "2", "ssh_config": "ssh.conf"}
PROVIDER = {"kind": "command", "program": "./my-cloud", "flavors": {"gpu": {"cpus": 4, "ram_gib": 16, "gpus": 1}}}


@pytest.fixture(autouse=True)
def queue(tmp_path):
    (tmp_path / "ssh.conf").write_text("ProxyCommand false\n")
    return DqFolder(tmp_path / "dq")


def findings():
    every = fleetkeeper("doctor", "--json").json["findings"]
    return {each["check"]: each for each in every if each["check"].startswith("command_")}


def test_the_service_launches_for_a_job_and_deletes_on_request(queue, file_cloud, settings_file):
    def workers():
        return json.loads(file_cloud.read_text())["workers"]

    file = settings_file(scheduler=DQ | {"poll_interval": 0.5}, provider=PROVIDER | {"poll_interval": 0.5})
    queue.submit()
    with subprocess.Popen([COMMAND, "--config", file, "run"], cwd="/") as service:
        try:
            (worker,) = wait_for(workers, "a launch")
            assert worker["flavor"] == "gpu"
            wait_for(lambda: worker["name"] in fleetkeeper("workers", "list", "--json").out, "the worker to be listed")
            removal = fleetkeeper("workers", "remove", "--force", "--yes", "--no-wait", worker["name"])
            assert removal.status == 0, removal.err
            wait_for(lambda: worker not in workers(), "the delete")
        finally:
            service.kill()


def test_init_asks_for_the_flavors_once_it_is_given_a_program(file_cloud):
    answers = [f"--set=scheduler.{key}={value}" for key, value in DQ.items()] + ["--set=provider.program=my-cloud"]

    outcome = fleetkeeper(
        "-c", "fleetkeeper.yaml", "init", *answers, typed="m1.small: {cpus: 2, ram_gib: 4, price: 1}\n"
    )

    assert outcome.status == 0, outcome.err
    assert (load_settings(None).provider.kind, load_settings(None).configurator.kind) == ("command", "none")
    assert [(each["name"], each["price"]) for each in fleetkeeper("flavors", "--json").json] == [("m1.small", 1)]


def test_doctor_only_lists_and_warns_of_words_that_are_not_known(program, settings_file):
    listing = {"workers": [{"name": "w1", "flavor": "GPU", "state": "running"}]}
    program(f"echo $1 >>calls; echo '{json.dumps(listing)}'")
    settings_file(scheduler=DQ, provider=PROVIDER)

    found = findings()

    assert {check: each["grade"] for check, each in found.items()} == {
        "command_list": "ok",
        "command_flavors": "warning",
        "command_states": "warning",
    }
    assert "running" in found["command_states"]["detail"]
    assert set(Path("calls").read_text().split()) == {"list"}


def test_doctor_says_why_the_program_fails_and_how_to_try_it(program, settings_file):
    file = program("echo No such project >&2; exit 1")
    settings_file(scheduler=DQ, provider=PROVIDER)

    (finding,) = findings().values()

    assert finding["grade"] == "failed"
    assert finding["detail"].endswith("No such project")
    assert finding["remedy"].endswith(f"| {file} list")


def test_doctor_finds_an_inventory_that_is_not_a_folder(file_cloud, settings_file, tmp_path):
    (tmp_path / "playbook").mkdir()
    (tmp_path / "playbook/ansible_hosts").touch()
    settings_file(scheduler=DQ, provider=PROVIDER, configurator={"kind": "ansible", "playbook_dir": "playbook"})

    assert "has to be a folder" in findings()["command_inventory"]["detail"]
