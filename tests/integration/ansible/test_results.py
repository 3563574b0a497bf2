import json
import os
import signal
import sys
import sysconfig
from dataclasses import replace

import pytest

from adapters.portal.playbook import dump
from controller.model.cloud import HostFailure, PlaybookRun
from controller.model.errors import Misconfigured


def on(host, task, name="A task"):
    return {"name": name, "when": f"inventory_hostname == '{host}'", **task}


def note(site, what="{{ inventory_hostname }}"):
    return {"raw": f"echo {what} >> {site.top}/notes"}


def notes(site):
    return sorted((site.top / "notes").read_text().split())


async def test_a_run_configures_every_host_but_the_placeholders_quietly_and_leaves_nothing(site, capfd, either_place):
    site.play(note(site), site.note_scratch())
    handlers = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    inventory = site.inventory("w1", "w2", placeholders=["dummy"])

    run = await site.run(replace(inventory, placeholders=inventory.placeholders | {"w2"}))

    assert (run, notes(site)) == (PlaybookRun(), ["head", "w1"])
    assert capfd.readouterr() == ("", "")
    assert site.scratch_is_gone()
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == handlers


async def test_each_failed_worker_has_its_task_and_message_and_the_others_are_configured(site, either_place):
    refusing_ssh = site.script("ssh", "echo 'No route to host' >&2; exit 255")
    site.play(
        on("fails", {"fail": {"msg": "disk\nfull"}}, "Mount the volume"),
        on("loops", {"raw": "echo no {{ item }} >&2; false", "loop": ["munge"]}, "Install"),
        on("hides", {"fail": {"msg": "hunter2"}, "no_log": True}),
        on("ignores", {"fail": {}, "ignore_errors": True}),
        on("rescues", {"block": [{"fail": {}}], "rescue": [{"debug": {}}]}),
        on("dark", {"raw": "true"}, "Connect"),
        hosts="all:!skipped",
    )
    dark = {"host_vars/dark.yml": f"ansible_connection: ssh\nansible_ssh_executable: {refusing_ssh}"}

    run = await site.run(site.inventory("fails", "loops", "hides", "ignores", "rescues", "dark", "skipped", files=dark))

    assert not run.error
    assert set(run.failures) == {"cloud-fails", "cloud-loops", "cloud-hides", "cloud-dark", "cloud-skipped"}
    assert run.failures["cloud-fails"] == HostFailure("Mount the volume", "disk full")
    assert "no munge" in run.failures["cloud-loops"].message
    assert "hunter2" not in run.failures["cloud-hides"].message
    assert run.failures["cloud-dark"].task == "Connect"
    assert "No route to host" in run.failures["cloud-dark"].message


async def test_a_failure_on_the_head_node_is_the_error_of_the_run(site):
    site.play({"name": "Restart slurmctld", "fail": {"msg": "bad conf"}}, hosts="head")

    run = await site.run(site.inventory("w1"))

    assert run == PlaybookRun(error="The playbook failed on head, at Restart slurmctld: bad conf")


async def test_what_lies_beside_the_playbook_is_found(site, either_place):
    role = "collections/ansible_collections/our/own/roles/greet/tasks/main.yml"
    files = {role: json.dumps([note(site, "{{ greeting }}-{{ playbook_dir | basename | first }}")])}
    site.play({"include_role": {"name": "our.own.greet"}}, hosts="head")

    run = await site.run(site.inventory(files=files | {"group_vars/all.yml": "greeting: hello"}))

    assert (run, notes(site)) == (PlaybookRun(), ["hello-p"])


@pytest.mark.parametrize("keys", [{"max_fail_percentage": 0}, {"any_errors_fatal": True}, {"serial": 1}], ids=str)
async def test_a_failure_that_stops_the_play_for_all_leaves_no_worker_configured(site, keys):
    site.play(on("w1", {"fail": {}}), {"debug": {}}, **keys)

    run = await site.run(site.inventory("w1", "w2"))

    assert "stopped for all when cloud-w1 failed" in run.error
    assert set(run.failures) == {"cloud-w1"}


@pytest.mark.parametrize(
    ("keys", "files", "cause"),
    [
        ({"tasks": [{"no_such_module": {}}]}, {}, "no_such_module"),
        ({"hosts": "nobody"}, {}, "matched no host"),
        ({}, {"ansible_hosts": "[broken"}, "ansible_hosts"),
        ({}, {"ansible_hosts": None}, "ansible_hosts"),
        ({"tasks": [{"debug": {}, "when": "'text'"}]}, {}, "boolean"),
    ],
    ids=["module", "no-host", "broken-inventory", "no-inventory", "written-for-an-older-ansible"],
)
async def test_a_run_that_cannot_work_fails_as_a_whole_and_names_the_cause(site, keys, files, cause):
    site.play({"debug": {}}, **keys)

    assert cause in (await site.run(site.inventory("w1", files=files))).error


async def test_a_missing_playbook_is_named_before_anything_is_written(site):
    with pytest.raises(Misconfigured, match=r"other\.yml"):
        await site.run(playbook="other.yml")
    assert not (site.folder / "ansible_hosts").exists()


async def test_templates_in_the_portals_text_stay_text(site):
    texts = ["{{ 6 * 7 }}", "{% if true %}x{% endif %}", "a{# b #}", "#jinja2:variable_start_string:'<'\n<1}}", "no"]
    site.play({"copy": {"content": "{{ texts | to_json }}", "dest": f"{site.top}/seen"}})

    run = await site.run(site.inventory(files={"group_vars/all.yml": dump({"texts": texts})}))

    assert (run, json.loads((site.top / "seen").read_text())) == (PlaybookRun(), texts)


async def test_no_secret_of_ours_reaches_a_task_and_none_of_the_playbook_a_working_file(
    site, monkeypatch, either_place
):
    monkeypatch.setenv("FLEETKEEPER_NOTIFICATIONS__WEBHOOK", "hunter2")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    site.play(
        {"debug": {"msg": "hunter2"}}, {"raw": f"env > {site.top}/env; cp -a $ANSIBLE_LOCAL_TEMP {site.top}/copy"}
    )

    await site.run()

    files = [site.top / "env", *filter(os.path.isfile, (site.top / "copy").rglob("*"))]
    assert {"events", "stdout", "stderr"} <= {path.name for path in files}
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    assert (site.top / "copy").stat().st_mode & 0o777 == 0o700


async def test_ansibles_own_log_still_gets_every_task(site):
    site.play({"name": "Mount the volume", "debug": {}})

    await site.run(site.inventory(files={"ansible.cfg": f"[defaults]\nlog_path = {site.top}/ansible.log\n"}))

    assert "Mount the volume" in (site.top / "ansible.log").read_text()


async def test_it_runs_with_a_bare_path_and_locale_and_keeps_the_clusters_configuration(site, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("LC_ALL", "POSIX")
    site.play(note(site, "{{ lookup('config', 'CACHE_PLUGIN') }} {{ lookup('config', 'HOST_KEY_CHECKING') }} größe"))
    configuration = {"ansible.cfg": "[defaults]\nfact_caching = ansible.builtin.memory\n"}

    await site.run(site.inventory(files=configuration), host_key_checking=True)

    assert notes(site) == ["True", "ansible.builtin.memory", "größe"]


async def test_the_setting_or_else_bibigrid_provides_the_ansible(site):
    real = f"{sysconfig.get_path('scripts')}/ansible-playbook"
    for name in "ansible-playbook", "chosen":
        site.script(name, f'echo {name} >> {site.top}/notes; exec {real} "$@"')

    assert await site.run(executable=site.top / "chosen") == PlaybookRun()
    assert notes(site) == ["chosen"]
    assert await site.run() == PlaybookRun()
    assert notes(site) == ["ansible-playbook", "chosen"]


async def test_a_head_address_turns_local_connections_into_ssh_and_leaves_the_others(site, monkeypatch):
    ssh = site.script("ssh", f'echo "$@" >> {site.top}/calls')
    monkeypatch.setenv("ANSIBLE_SSH_EXECUTABLE", str(ssh))
    site.play({"raw": "for-{{ inventory_hostname }}"})
    hosts = f"localhost ansible_connection=local ansible_python_interpreter={sys.executable}\nw1 ansible_user=ubuntu\n"

    run = await site.run(site.inventory("w1", files={"ansible_hosts": hosts}), head_address="admin@192.0.2.1")

    calls = {call.split()[-1]: call for call in (site.top / "calls").read_text().splitlines()}
    assert run == PlaybookRun()
    assert 'User="admin"' in calls["for-localhost"]
    assert calls["for-localhost"].split()[-2] == "192.0.2.1"
    assert 'User="ubuntu"' in calls["for-w1"]
    assert calls["for-w1"].split()[-2] == "w1"


async def test_the_inventory_may_be_a_folder(site):
    inventory = site.inventory("w1")

    run = await site.run(replace(inventory, files={"ansible_hosts/cloud": inventory.files["ansible_hosts"]}))

    assert run == PlaybookRun()


async def test_on_the_head_node_local_tasks_stay_local_and_ansibles_variables_come_along(site, head, monkeypatch):
    monkeypatch.setenv("ANSIBLE_TIMEOUT", "77")
    site.play(note(site, "$WHERE-$ANSIBLE_TIMEOUT"), note(site, "delegated-$WHERE") | {"delegate_to": "localhost"})

    assert (await site.run(), notes(site)) == (PlaybookRun(), ["delegated-head", "head-77"])


@pytest.mark.parametrize(
    ("on_head", "cause"),
    [
        ("echo 'Connection refused' >&2; exit 255", "SSH fails (Connection refused)"),
        ("exit 1", "that lacks"),
        ("echo 1; echo 2", "another folder there"),
    ],
)
async def test_where_the_head_node_cannot_run_the_playbook_it_runs_here_and_a_failure_says_so(
    site, head, on_head, cause
):
    site.script("fleetkeeper-on-head", on_head)
    site.play({"fail": {"msg": "no sudo"}})

    error = (await site.run()).error

    assert "no sudo" in error and cause in error


async def test_an_ansible_that_only_the_head_node_has_is_not_blamed_when_ssh_fails(site, head):
    site.script("fleetkeeper-on-head", "echo 'Connection refused' >&2; exit 255")

    with pytest.raises(Misconfigured, match=r"SSH fails \(Connection refused\)") as caught:
        await site.run(executable=site.top / "only-there")

    assert caught.value.remedy.startswith("Mend that")
