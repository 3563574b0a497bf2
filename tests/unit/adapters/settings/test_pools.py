import re
from pathlib import Path

import pytest

from adapters._shared.errors import UsageError
from adapters.settings.loading import load_settings

ROOT = Path(__file__).parents[4]
POOLS = """\
pools:
  institute:
    provider: {url: "https://portal.example.org/api"}
    max_workers: 20
  overflow:
    provider:
      kind: EC2
      cluster_id: genomics
      region: eu-central-1
      launch_template: workers
      instance_types: {m6i.large: 0.1}
    configurator: {kind: none}
"""


def loaded(text):
    Path("fleetkeeper.yaml").write_text(text)
    return load_settings(Path("fleetkeeper.yaml"))


def kinds(settings):
    return {name: (pool.provider.kind, pool.configurator.kind) for name, pool in settings.all_pools.items()}


def test_a_provider_alone_is_the_pool_default():
    assert kinds(loaded("provider: {kind: none}\nconfigurator: {kind: none}")) == {"default": ("none", "none")}


def test_pools_keep_their_order_and_have_the_defaults_of_a_lone_provider(tmp_path):
    settings = loaded(POOLS)

    assert list(kinds(settings).items()) == [("institute", ("portal", "ansible")), ("overflow", ("ec2", "none"))]
    assert settings.pools["institute"].provider.password_file == tmp_path / "cluster_pw.json"


def test_a_variable_reaches_into_a_pool(monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_POOLS__INSTITUTE__MAX_WORKERS", "3")
    monkeypatch.setenv("FLEETKEEPER_POOLS__OVERFLOW__PROVIDER__REGION", "eu-west-1")

    pools = loaded(POOLS).pools

    assert (pools["institute"].max_workers, pools["overflow"].provider.region) == (3, "eu-west-1")


def test_the_currency_is_the_policys_or_else_that_of_a_provider_which_has_one():
    assert (loaded(POOLS).currency, loaded(f"{POOLS}policy: {{currency: EUR}}").currency) == ("USD", "EUR")


def test_a_change_in_any_pool_changes_the_digest():
    assert loaded(POOLS).rules.digest != loaded(POOLS.replace("workers\n", "others\n")).rules.digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "region: eu-central-1",
            "region: Frankfurt",
            "line 9: pools.overflow.provider.region is wrong. Write a region",
        ),
        (
            "region:",
            "regoin:",
            "line 9: pools.overflow.provider.regoin is not a setting. Did you mean pools.overflow.provider.region?",
        ),
        (
            "      region: eu-central-1\n",
            "",
            "line 6: pools.overflow.provider.region is required. Add it, or set FLEETKEEPER_POOLS__OVERFLOW__",
        ),
        (
            "      kind: EC2\n",
            "",
            "provider.region is not a setting. It belongs to `kind: ec2`, and the kind here is portal.",
        ),
        ("kind: EC2", "kind: azure", "line 7: pools.overflow.provider.kind is not known. Choose from 'portal'"),
        (
            "max_workers:",
            "max_worker:",
            "line 4: pools.institute.max_worker is not a setting. Did you mean pools.institute.max_workers?",
        ),
        ("max_workers: 20", "max_workers: many", "line 4: pools.institute.max_workers is wrong. Write a whole number"),
        ("overflow:", "over/flow:", "line 5: pools.over/flow is wrong. Write a name of up to 40 letters"),
        (
            "{kind: none}",
            "{playbook_dir: ~/playbook}",
            "line 12: pools.overflow.configurator.playbook_dir is wrong. Give each pool a folder of its own",
        ),
        (
            "pools:\n",
            "provider: {kind: none}\npools:\n",
            "line 1: provider is wrong. With `pools`, move it into one of them.",
        ),
        ("pools:\n", "configurator: {kind: none}\npools:\n", "line 1: configurator is wrong. With `pools`, move it"),
        ("pools:\n", "pools:\n  empty:\n", "line 2: pools.empty has no value."),
        (POOLS, "pools:\n  - provider: {kind: none}\n", "line 1: pools is wrong. Write its keys on the lines below it"),
    ],
)
def test_a_mistake_in_a_pool_is_named_with_its_line(old, new, message):
    with pytest.raises(UsageError) as caught:
        loaded(POOLS.replace(old, new))

    assert message in str(caught.value)


def test_two_pools_that_would_list_the_same_workers_are_refused():
    again = POOLS[POOLS.index("  overflow:") :].replace("overflow", "gpus").replace("workers", "gpu-workers")

    with pytest.raises(UsageError, match=r"line 16: pools\.gpus\.provider\.cluster_id is wrong.*workers of overflow"):
        loaded(POOLS + again)
    assert len(loaded(POOLS + again.replace("genomics", "genomics-gpu")).pools) == 3


@pytest.fixture(params=["fleetkeeper.service", "compose.yaml"])
def deployed(request, monkeypatch):
    """With the variables for Ansible that a shipped deployment sets."""
    names = re.findall(r"FLEETKEEPER_CONFIGURATOR__\w+", (ROOT / "deploy" / request.param).read_text())
    assert names
    for name in names:
        monkeypatch.setenv(name, "from-the-deployment")


def test_a_deployments_variables_are_defaults_for_the_pools_with_a_playbook(deployed, tmp_path):
    settings = loaded(POOLS.replace("    max_workers: 20", "    configurator: {playbook_dir: ours}"))

    playbook = settings.pools["institute"].configurator
    assert (playbook.head_address, playbook.playbook_dir) == ("from-the-deployment", tmp_path / "ours")
    assert settings.pools["overflow"].configurator.kind == "none"


@pytest.mark.parametrize("example", ["openstack", "command"])
def test_they_give_no_playbook_to_workers_that_join_by_themselves(deployed, example):
    assert load_settings(ROOT / "deploy/examples" / example / "fleetkeeper.yaml").configurator.kind == "none"


def test_spot_prices_that_are_read_in_dollars_are_not_counted_in_another_unit():
    on_spot = POOLS.replace("kind: EC2", "kind: EC2\n      market: auto")

    with pytest.raises(UsageError, match="Spot prices are read in USD, and nothing converts them to credits"):
        loaded(f"{on_spot}policy: {{currency: credits}}")
    assert loaded(on_spot).currency == "USD"
    assert loaded(f"{on_spot}policy: {{currency: usd}}").currency == "usd"
    assert loaded(f"{POOLS}policy: {{currency: credits}}").currency == "credits"
