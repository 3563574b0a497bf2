import json
from pathlib import Path

import pytest

from adapters.service.prices import offerings_of
from adapters.settings.loading import load_settings
from adapters.setup import spending_checks
from tests.support.builders import flavor
from tests.support.dq.folder import DqFolder
from tests.support.terminal import fleetkeeper

LIMIT = {"budget_per_day": 10}


@pytest.fixture
def doctor(programs, tmp_path):
    program = programs("cloud", """echo '{"workers": []}'""") / "cloud"
    flavors = {name: {"cpus": 4, "ram_gib": 8, "price": price} for name, price in (("small", 2), ("large", 9))}
    provider = {"kind": "command", "program": str(program), "flavors": flavors}
    own = {
        "swarm": {"socket": str(tmp_path / "docker.sock")},
        "dq": {"folder": str(DqFolder(tmp_path / "dq").path), "host_prefix": "deep", "new_hosts": "1"},
    }

    def findings(kind="slurm", **policy):
        scheduler = {"kind": kind, **own.get(kind, {})}
        settings = {"state_dir": "state", "scheduler": scheduler, "provider": provider, "policy": policy}
        Path("fleetkeeper.yaml").write_text(json.dumps(settings))
        found = fleetkeeper("doctor", "--json").json["findings"]
        checks = "policy_budget", "policy_limits", "policy_weights"
        return [f"{each['grade']}: {each['detail']}" for each in found if each["check"] in checks]

    return findings


def test_a_budget_is_called_a_cap_only_if_it_drains(doctor):
    (no_cap,) = doctor(budget_per_day=100, budget_per_month=2000, currency="EUR")
    (cap,) = doctor(budget_per_day=0, budget_action="drain")

    assert no_cap.startswith("warning: The budget of 100 EUR a day and 2,000 EUR a month is no cap")
    assert cap.startswith("ok: The budget of 0 credits a day is a cap")
    assert doctor() == []


@pytest.mark.parametrize(
    ("scheduler", "policy", "warning"),
    [
        ("swarm", {"users": {"*": LIMIT}}, "the jobs of swarm have no users"),
        ("dq", {"users": {"*": LIMIT}}, "dq cannot hold jobs"),
        ("dq", {"accounts": {"*": LIMIT}}, "the jobs of dq have no accounts"),
        ("swarm", {"prefer_cheap_nodes": True}, "prefer_cheap_nodes has no effect"),
    ],
)
def test_what_only_slurm_can_do_is_named(doctor, scheduler, policy, warning):
    (found,) = doctor(scheduler, **policy)

    assert found.startswith("warning") and warning in found
    assert doctor(**policy) == []


@pytest.mark.parametrize(
    ("earlier", "later", "covered"),
    [
        ("*", "ana", True),
        ("*", "lab-*", True),
        ("lab*", "lab-[0-9]", True),
        ("an?", "ana", True),
        ("ana", "*", False),
        ("lab-*", "lab*", False),
        ("an?", "an*", False),
        ("*a*", "[ab]", False),
    ],
)
def test_an_entry_that_an_earlier_one_covers_is_named(doctor, earlier, later, covered):
    warning = f'warning: The entry "{later}" in policy.accounts never counts, since "{earlier}" matches first.'

    assert doctor(accounts={earlier: None, later: LIMIT}) == [warning] * covered


def test_an_hourly_limit_must_pay_for_the_cheapest_allowed_flavor(doctor):
    users = {"ana": {"max_cost_per_hour": 2}}

    (found,) = doctor(users=users, denied_flavors=["small"])

    assert "policy.users.ana.max_cost_per_hour is 2 credits, but the cheapest flavor, large, costs 9 credits" in found
    assert doctor(users=users) == []


def test_an_hourly_limit_must_pay_for_a_worker_on_demand_even_if_spot_is_cheaper():
    Path("fleetkeeper.yaml").write_text("provider: {kind: none}\npolicy: {max_cost_per_hour: 4}")
    settings = load_settings(Path("fleetkeeper.yaml"))
    offerings = offerings_of({"default": [flavor("small", 4, 8, price=6, spot_price=2.4)]}, settings.policy)

    (found,) = spending_checks.diagnose(settings, offerings)

    assert "the cheapest flavor, small, costs 6 credits" in found.detail
