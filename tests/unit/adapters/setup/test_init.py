import json
from pathlib import Path

import pytest

from adapters.settings.loading import load_settings
from tests.support.terminal import fleetkeeper

URL = "https://portal.example.org/api"


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def head_node(tmp_path, machine, programs):
    machine(host_name="bibigrid-master-0123")
    programs("scontrol")
    put(tmp_path / "home/playbook/site.yaml")
    return tmp_path / "home"


@pytest.mark.parametrize(("more", "version"), [("  scaling_script_url: x", "2.3.0"), ("", "1.8.7")])
def test_beside_denbis_script_nothing_is_asked_and_its_password_file_is_shared(head_node, more, version):
    put(head_node / "autoscaling/autoscaling_config.yaml", f"scaling:\n  portal_scaling_link: {URL}\n{more}")
    password_file = put(head_node / "autoscaling/cluster_pw.json")
    outcome = fleetkeeper("init")
    provider = load_settings(None).provider
    assert (provider.url, provider.cluster_id, provider.version) == (URL, "0123", version)
    assert provider.password_file == password_file
    assert "limits" in outcome.out
    assert outcome.out.endswith("Next: `fleetkeeper doctor`, `fleetkeeper run`.\n")


def test_only_what_is_not_found_is_asked_and_a_wrong_answer_is_asked_again(head_node):
    outcome = fleetkeeper("init", typed=f"portal.example.org\n{URL}\n")
    assert outcome.out.count("The address of the portal") == 2
    assert "provider.url is wrong" in outcome.err
    settings = load_settings(None)
    assert (settings.scheduler.kind, settings.provider.url) == ("slurm", URL)
    assert settings.configurator.playbook_dir == head_node / "playbook"
    assert "`fleetkeeper password`" in outcome.out
    assert len(Path("fleetkeeper.yaml").read_text().splitlines()) < 25


def test_without_a_terminal_it_names_what_it_lacks_and_takes_it_from_a_variable(head_node, monkeypatch):
    outcome = fleetkeeper("init")
    assert (outcome.status, Path("fleetkeeper.yaml").exists()) == (2, False)
    assert "provider.url: The address of the portal's autoscaling API." in outcome.err
    assert "--set provider.url=VALUE, or as FLEETKEEPER_PROVIDER__URL" in outcome.err
    monkeypatch.setenv("FLEETKEEPER_PROVIDER__URL", URL)
    monkeypatch.setenv("FLEETKEEPER_NOTIFICATIONS__WEBHOOK", "https://chat.example.org/secret")
    assert fleetkeeper("init").status == 0
    assert URL in Path("fleetkeeper.yaml").read_text()
    assert "secret" not in Path("fleetkeeper.yaml").read_text()


@pytest.mark.parametrize(("allowed", "prefix"), [("exit 0", ("sudo", "-n")), ("exit 1", ())])
def test_slurm_is_changed_through_sudo_where_that_is_allowed(head_node, programs, allowed, prefix):
    programs("sudo", allowed)
    fleetkeeper("init", "--provider", "none")
    assert load_settings(None).scheduler.change_prefix == prefix


def test_a_new_clusters_budget_is_a_cap_and_slurm_prefers_cheap_nodes_unless_told_otherwise(head_node):
    def policy_after(file, *arguments):
        assert fleetkeeper("init", "--provider", "none", "--config", file, *arguments).status == 0
        policy = load_settings(Path(file)).policy
        return policy.budget_action, policy.prefer_cheap_nodes

    assert policy_after("slurm.yaml") == ("drain", True)
    assert policy_after("swarm.yaml", "--scheduler", "swarm", "--set", "scheduler.socket=d.sock") == ("drain", False)
    own = "--set", "policy.budget_action=stop_launching", "--set", "policy.prefer_cheap_nodes=no"
    assert policy_after("own.yaml", *own) == ("stop_launching", False)


def test_swarm_on_ec2(machine, tmp_path):
    machine(on_ec2=True, docker_socket=tmp_path / "docker.sock")
    fleetkeeper("init", typed="lab\neu-central-1\nworkers\nm6i.large: 0.1, c6i.xlarge\nsubnet-1, subnet-2\n")
    settings = load_settings(None)
    assert (settings.scheduler.socket, settings.configurator.kind) == (tmp_path / "docker.sock", "none")
    assert settings.provider.instance_types == {"m6i.large": 0.1, "c6i.xlarge": None}
    assert settings.provider.market == "on_demand"
    assert settings.provider.subnets == ("subnet-1", "subnet-2")


def test_slurm_on_openstack(machine, programs, tmp_path):
    programs("scontrol")
    put(tmp_path / "home/.config/openstack/clouds.yaml")
    fleetkeeper("init", typed="site\nlab\nDebian 12\ncluster\n\nssh, slurm\njoin.sh\n")
    settings = load_settings(None)
    provider = settings.provider
    assert (provider.cloud, provider.image, provider.key_name) == ("site", "Debian 12", None)
    assert (provider.security_groups, provider.user_data_file) == (("ssh", "slurm"), tmp_path / "join.sh")
    assert settings.configurator.kind == "none"


def test_openstack_is_found_by_its_variables_and_takes_the_playbook_that_is_there(programs, tmp_path, monkeypatch):
    programs("scontrol")
    put(tmp_path / "home/playbook/site.yaml")
    monkeypatch.setenv("OS_CLOUD", "site")
    fleetkeeper("init", typed="lab\nworker\ncluster\n\n\n\n")
    settings = load_settings(None)
    assert (settings.provider.cloud, settings.configurator.playbook_dir) == ("site", tmp_path / "home/playbook")


def test_dq_on_fixed_hosts(machine, programs):
    machine(host_name="deep7.example.org")
    folder = programs("dq-submit")
    fleetkeeper("init", typed="\n\n1-2\n\n")
    settings = load_settings(None)
    assert (settings.scheduler.folder, settings.scheduler.fixed_hosts) == (folder, ("deep1", "deep2"))
    assert settings.provider.kind == "none"


def test_on_a_bare_machine_the_kinds_are_asked_until_they_are_known():
    assert fleetkeeper("init", typed="pbs\nnone\nSlurm\n").status == 0
    assert load_settings(None).scheduler.kind == "slurm"


def test_any_setting_can_be_given_and_stays_text(head_node):
    given = [
        "policy.max_workers=4",
        "policy.ignore_workers=[a, 'b: #c']",
        "policy.spare_flavor=null",
        "state_dir=/srv/x",
    ]
    fleetkeeper("init", "-c", "new/ours.yaml", "--provider", "none", *(f"--set={pair}" for pair in given))
    settings = load_settings(Path("new/ours.yaml"))
    assert (settings.policy.max_workers, settings.policy.ignore_workers) == (4, ("a", "b: #c"))
    assert (settings.policy.spare_flavor, settings.state_dir) == ("null", Path("/srv/x"))


@pytest.mark.parametrize("pair", ["policy.max_wrokers=4", "policy", "policy.ignore_workers=[a", "scheduler.kind=[a]"])
def test_a_wrong_setting_leaves_no_file(head_node, pair):
    outcome = fleetkeeper("init", "--provider", "none", "--set", pair)
    assert (outcome.status, Path("fleetkeeper.yaml").exists()) == (2, False)


def test_nothing_is_overwritten(head_node):
    file = put(Path("fleetkeeper.yaml"), "# mine")
    assert (fleetkeeper("init", "--provider", "none").status, file.read_text()) == (1, "# mine")


def test_a_piped_password_is_stored_privately_and_never_shown(settings_file, portal, tmp_path):
    settings_file(provider=portal.settings(tmp_path / "other.json") | {"password_file": "state/pw.json"})
    outcome = fleetkeeper("password", piped=b'\xef\xbb\xbf s3cret"$ \r\n')
    assert json.loads(Path("state/pw.json").read_text()) == {"password": 's3cret"$'}
    assert Path("state/pw.json").stat().st_mode & 0o777 == 0o600
    assert "s3cret" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("arguments", "piped"), [(["s3cret"], b""), (["-s3cret"], b""), ([], b""), ([], b"s3cret\nmore"), ([], b"\xff\xfe")]
)
def test_a_password_on_the_command_line_or_one_that_is_none_is_refused(settings_file, arguments, piped):
    settings_file(provider={"url": URL})
    outcome = fleetkeeper("password", *arguments, piped=piped)
    assert outcome.status
    assert "s3cret" not in outcome.err
    assert not Path("cluster_pw.json").exists()
