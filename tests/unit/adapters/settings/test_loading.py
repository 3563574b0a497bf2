from pathlib import Path

import pytest

from adapters._shared.errors import UsageError
from adapters.settings.loading import load_settings, load_state_dir
from controller.policy import MODES

PORTAL = "provider:\n  url: https://portal.example.org/api\n"


def loaded(text, encoding="utf-8"):
    file = Path("fleetkeeper.yaml")
    file.write_bytes(text.encode(encoding))
    return load_settings(file)


def refusal(text, **how):
    with pytest.raises(UsageError) as caught:
        loaded(text, **how)
    return str(caught.value)


def test_the_portals_address_is_all_that_is_required():
    settings = loaded(PORTAL)
    assert (settings.scheduler.kind, settings.provider.kind, settings.configurator.kind) == (
        "slurm",
        "portal",
        "ansible",
    )
    assert settings.state_dir == Path("/var/lib/fleetkeeper")
    assert (settings.rules.scheduler_interval, settings.provider.poll_interval) == (5, 10)
    assert settings.policy.mode == "balanced"


def test_a_choice_may_be_typed_in_any_letter_case():
    settings = loaded(f"{PORTAL}fleet: {{stopped_partitions: INACTIVE}}\npolicy: {{history: {{match_by: ' Name '}}}}")
    assert (settings.fleet.stopped_partitions, settings.policy.history.match_by) == ("inactive", "name")


def test_paths_are_relative_to_the_file_and_not_to_the_shell(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "ours.yaml").write_text(f"state_dir: state\n{PORTAL}")
    settings = load_settings(Path("site/ours.yaml"))
    assert settings.state_dir == tmp_path / "site" / "state"
    assert settings.provider.password_file == tmp_path / "site" / "cluster_pw.json"
    assert settings.configurator.playbook_dir == tmp_path / "home" / "playbook"


def test_the_operators_keys_lie_on_top_of_the_mode():
    policy = loaded(f"{PORTAL}policy:\n  mode: Economy\n  idle_timeout: 1h30m\n  patience: null\n").policy
    assert (policy.mode, policy.idle_timeout) == ("economy", 5400)
    assert policy.patience == MODES["economy"].settings["patience"]


def test_variables_lie_on_top_of_the_file(monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_POLICY__MAX_WORKERS", "3")
    monkeypatch.setenv("FLEETKEEPER_POLICY__MAX_MEMORY_GIB", "null")
    monkeypatch.setenv("FLEETKEEPER_POLICY__MIN_WORKERS", "")
    monkeypatch.setenv("FLEETKEEPER_POLICY__HISTORY__RECALL", "1d")
    monkeypatch.setenv("FLEETKEEPER_SCHEDULER__COMMAND_PREFIX", '["sudo", "-n"]')
    monkeypatch.setenv("FLEETKEEPER_PROVIDER__VERSION", "1.10")
    settings = loaded(f"{PORTAL}policy: {{max_workers: 9, max_memory_gib: 64, min_workers: 1}}")
    policy = settings.policy
    assert (policy.max_workers, policy.max_memory_gib, policy.min_workers, policy.history.recall) == (3, None, 1, 86400)
    assert settings.scheduler.command_prefix == ("sudo", "-n")
    assert (settings.provider.url, settings.provider.version) == ("https://portal.example.org/api", "1.10")


def test_variables_alone_are_enough(monkeypatch, tmp_path):
    monkeypatch.setenv("FLEETKEEPER_PROVIDER__KIND", "none")
    monkeypatch.setenv("FLEETKEEPER_STATE_DIR", "here")
    assert load_settings(None).state_dir == tmp_path / "here"


def test_text_is_not_second_guessed():
    settings = loaded(f"{PORTAL}  cluster_id: 0123\n  version: 2.10\npolicy:\n  ignore_workers: [no, 1:30, 'null']")
    assert (settings.provider.cluster_id, settings.provider.version) == ("0123", "2.10")
    assert settings.policy.ignore_workers == ("no", "1:30", "null")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PORTAL.replace("\n", "\r\n"),
        f"---\n# Ours\n{PORTAL}  kind: ' Portal '\n\n...\n",
        f"{PORTAL}policy:\nscheduler: ~\nfleet:\n  stop_grace: null\n",
        '{"provider": {"url": "https://portal.example.org/api/"}}',
    ],
)
def test_a_file_as_people_save_it_means_the_same(text):
    assert loaded(text) == loaded(PORTAL)


def test_anchors_and_merges_work():
    flavors = loaded(f"{PORTAL}policy:\n  flavors:\n    a: &a {{price: 1, gpu_type: x}}\n    b: {{<<: *a, price: 2}}")
    assert (flavors.policy.flavors["b"].price, flavors.policy.flavors["b"].gpu_type) == (2, "x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("policy:\n  max_wrokers: 3", "line 4: policy.max_wrokers is not a setting. Did you mean policy.max_workers?"),
        ("policy:\n  Max-Workers: 3", "Did you mean policy.max_workers?"),
        ("polcy: {}", "line 3: polcy is not a setting. Did you mean policy?"),
        ("max_workers: 3", "Did you mean policy.max_workers?"),
        ("policy:\n  stop_grace: 1h", "Did you mean fleet.stop_grace?"),
        ("policy.max_workers: 3", "Did you mean max_workers within policy"),
        ("  pasword_file: x", "provider.pasword_file is not a setting. Did you mean provider.password_file?"),
        ("policy:\n  flavors:\n    big: {prize: 1}", "Did you mean policy.flavors.big.price?"),
        ("policy:\n  schedule:\n  - day: [mon]", "Did you mean policy.schedule[0].days?"),
        ("fleet:\n  xyzzy: 1", "The keys here are stop_grace, stopped_partitions, protected_after, alert_after."),
        ("scheduler:\n  kind: pbs", "line 4: scheduler.kind is not known. Choose from 'slurm', 'swarm', 'dq'."),
        ("scheduler:\n  kind: dq", "scheduler.folder is required. Add it, or set FLEETKEEPER_SCHEDULER__FOLDER."),
        ("policy:\n  mode: fast", "There is no mode 'fast'; choose from speed, balanced, economy"),
        ("policy:\n  idle_timeout: soon", "line 4: policy.idle_timeout is wrong. 'soon' is not a duration; write"),
        ("policy:\n  max_workers: -1", "policy.max_workers is wrong. It should be greater than or equal to 0."),
        ("policy:\n  max_workers: true", "policy.max_workers is wrong. Write a whole number"),
        ("policy:\n  max_cost_per_hour: 1,5", "Write a number such as 2.5"),
        ("policy:\n  max_cost_per_hour: nan", "policy.max_cost_per_hour is wrong"),
        ("policy:\n  ignore_workers: w1", "Write a list"),
        ("policy: speed", "line 3: policy is wrong. Write its keys on the lines below it"),
        ("fleet:\n  protected_after:", "fleet.protected_after has no value."),
        ("fleet:\n  stopped_partitions: off", "Write 'down' or 'inactive'."),
        ("policy: {max_workers: x, min_workers: y}", "(1 more to mend after this.)"),
        ("policy: {}\npolicy: {}", "line 4: policy is also set in line 3. Keep one."),
        ("policy:\n\tmode: speed", "line 4: this is not valid YAML"),
        ("---\npolicy: {}", "expected a single document"),
        ("state_dir: !!python/object/apply:os.getcwd []", "state_dir has a YAML tag"),
        ("? [a]\n: 1", "this key is not a word"),
        ("state_dir: \0", "a character that YAML forbids"),
        ("a: " + "[" * 5000, "nested more than 16 deep"),
        ("a: &a [*a]", "nested more than 16 deep"),
        ("0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(9)), "more than 20000 values"),
        ("#" * 300_000, "larger than 256 KiB"),
    ],
    ids=lambda text: text[:30],
)
def test_an_invalid_setting_is_named_with_the_file_the_key_and_the_remedy(text, message):
    said = refusal(PORTAL + text)
    assert said.startswith("fleetkeeper.yaml")
    assert message in said


def test_a_misspelt_required_key_is_named_rather_than_the_gap_it_leaves():
    assert "Did you mean provider.url?" in refusal("provider:\n  uri: https://portal.example.org")


def test_a_file_that_is_not_utf8_or_no_mapping_is_refused():
    assert "not UTF-8" in refusal(PORTAL, encoding="utf-16")
    assert "holds no settings" in refusal("- a list")


def test_a_wrong_secret_is_not_quoted():
    assert "hunter2" not in refusal(f"{PORTAL}notifications:\n  webhook: ftp://example.org/hunter2")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("POLICY__MAX_WORKERS", "many", "FLEETKEEPER_POLICY__MAX_WORKERS: policy.max_workers is wrong."),
        ("POLICY__MAX_WORKER", "3", "Did you mean policy.max_workers?"),
        ("POLCY__MAX_WORKERS", "3", "FLEETKEEPER_POLCY__MAX_WORKERS: polcy is not a setting. Did you mean policy?"),
        ("POLICY_MAX_WORKERS", "3", "(FLEETKEEPER_POLICY__MAX_WORKERS)?"),
        ("POLICY__IGNORE_WORKERS", "w1,w2", 'as ["a", "b"]'),
        ("SCHEDULER__COMMAND_PREFIX", "sudo -n", "__COMMAND_PREFIX: scheduler.command_prefix is wrong."),
        ("POLICY", "speed", "FLEETKEEPER_POLICY: policy is wrong."),
    ],
)
def test_a_wrong_variable_is_named_and_never_passed_over(monkeypatch, variable, value, message):
    monkeypatch.setenv(f"FLEETKEEPER_{variable}", value)
    assert message in refusal(f"{PORTAL}policy:\n  max_workers: 1")


def test_without_any_settings_the_remedy_is_init():
    with pytest.raises(UsageError, match=r"no settings file.*fleetkeeper init"):
        load_settings(None)


def test_the_state_folder_is_found_without_what_only_the_service_is_given(tmp_path):
    Path("fleetkeeper.yaml").write_text("state_dir: state")
    assert load_state_dir(None) == tmp_path / "state"


def test_a_misspelt_state_folder_does_not_send_a_request_to_the_default_one():
    Path("fleetkeeper.yaml").write_text("state_dri: state")
    with pytest.raises(UsageError, match="Did you mean state_dir"):
        load_state_dir(None)
