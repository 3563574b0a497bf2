from pathlib import Path

import pytest

from adapters._shared.errors import UsageError
from adapters.settings.loading import load_settings
from controller.model.cloud import Flavor
from controller.model.resources import Resources


def settings_with(flavors):
    (file := Path("site/fleetkeeper.yaml")).parent.mkdir()
    file.write_text(f"provider: {{kind: command, program: my-cloud, flavors: {flavors}}}")
    return load_settings(file)


def test_the_program_is_beside_the_settings_and_no_playbook_is_expected(tmp_path):
    settings = settings_with("{small: {cpus: 2, ram_gib: 4}}")

    assert settings.provider.program == tmp_path / "site/my-cloud"
    assert settings.configurator.kind == "none"


@pytest.mark.parametrize(
    ("keys", "flavor"),
    [
        ("ram_gib: 4", Flavor("a", Resources(2, 3768), 4096)),
        ("mem_mib: 3500", Flavor("a", Resources(2, 3500), 3500)),
        (
            "ram_gib: 7.5, mem_mib: 7000, gpus: 1, tmp_mib: 9, price: 0, high_memory: true",
            Flavor("a", Resources(2, 7000, 1, 9), 7680, 0, high_memory=True),
        ),
    ],
)
def test_a_flavor_has_either_kind_of_memory_or_both(keys, flavor):
    assert settings_with(f"{{a: {{cpus: 2, {keys}}}}}").provider.flavors["a"].as_flavor("a") == flavor


@pytest.mark.parametrize(
    ("flavors", "named"),
    [
        ("{}", "provider.flavors is wrong"),
        ("{a: {ram_gib: 4}}", "provider.flavors.a.cpus is required"),
        ("{a: {cpus: 2}}", "as ram_gib or mem_mib"),
        ("{a: {cpus: 2, ram_gib: 4, mem_mib: 5000}}", "cannot be more than ram_gib"),
        ("{a: {cpus: 2, mem_mib: 16.000}}", "provider.flavors.a.mem_mib is wrong"),
        ("{a: {cpus: 2, ram_gib: 4, price: -1}}", "provider.flavors.a.price is wrong"),
        ("{a: {cpu: 2, ram_gib: 4}}", "Did you mean provider.flavors.a.cpus"),
    ],
)
def test_a_wrong_flavor_is_named(flavors, named):
    with pytest.raises(UsageError, match=named):
        settings_with(flavors)
