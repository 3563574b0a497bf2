from pathlib import Path

import pytest

from adapters._shared.errors import UsageError
from adapters.settings.loading import load_settings

PORTAL = "{url: 'https://portal.example.org/api'}"


def limit(policy, *, new_hosts="25-26", provider=PORTAL):
    file = Path("fleetkeeper.yaml")
    scheduler = f"{{kind: dq, folder: dq, host_prefix: deep, hosts: 1-24, new_hosts: '{new_hosts}'}}"
    file.write_text(f"scheduler: {scheduler}\nprovider: {provider}\npolicy: {{{policy}}}\n")
    return load_settings(file).rules.policy.max_workers


@pytest.mark.parametrize(
    ("policy", "most"), [("", 2), ("max_workers: null", 2), ("max_workers: 2", 2), ("max_workers: 0", 0)]
)
def test_no_more_workers_are_bought_than_new_hosts_has_numbers(policy, most):
    assert limit(policy) == most


def test_without_new_hosts_none_is_bought():
    assert limit("min_workers: 1", new_hosts="") == 0


def test_a_limit_above_the_count_of_new_hosts_is_refused():
    with pytest.raises(UsageError, match=r"line 3: policy.max_workers is wrong.*at most 2.*scheduler.new_hosts"):
        limit("max_workers: 3")


def test_without_a_provider_the_limit_is_left_alone():
    assert limit("max_workers: 3", provider="{kind: none}") == 3
