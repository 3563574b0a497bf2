from pathlib import Path

import pytest

from adapters._shared.errors import UsageError
from adapters.settings.loading import load_settings
from controller.policy import SpendingLimits


def policy_of(*lines):
    Path("fleetkeeper.yaml").write_text("provider: {kind: none}\npolicy:\n" + "".join(f"  {x}\n" for x in lines))
    return load_settings(None).policy


def test_the_action_may_be_typed_in_any_case_and_is_that_of_release_1_0_without_it():
    assert policy_of("budget_action: Drain").budget_action == "drain"
    assert policy_of("budget_per_day: 5").budget_action == "stop_launching"


def test_names_stay_as_typed_and_in_order_and_an_empty_entry_has_no_limit():
    policy = policy_of("users:", "  Alice:", "  0123: {budget_per_day: 5}", "  no: {}", '  "*": {budget_per_day: 1}')

    assert list(policy.users.items()) == [
        ("Alice", SpendingLimits()),
        ("0123", SpendingLimits(budget_per_day=5)),
        ("no", SpendingLimits()),
        ("*", SpendingLimits(budget_per_day=1)),
    ]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("*: {budget_per_day: 1}", 'Put quotes around a pattern, as in "*"'),
        ("*-lab: {budget_per_day: 1}", 'Put quotes around a pattern, as in "*"'),
        ("lab: {budget_per_dy: 1}", "Did you mean policy.accounts.lab.budget_per_day?"),
        ("lab: {max_workers: 1}", "policy.accounts.lab.max_workers is not a setting"),
        ("budget_per_day: 1", 'Indent it under a name, or under "*" for everyone.'),
        ("lab, guests: {budget_per_day: 1}", "Write one name or pattern for each entry."),
        ("lab: 100", "policy.accounts.lab is wrong. Write its keys on the lines below it"),
        ("lab: {budget_per_day: 100 USD}", "with a point and without a unit"),
        ("lab: {budget_per_day: -1}", "greater than or equal to 0"),
    ],
)
def test_a_mistake_in_an_entry_is_named_with_its_line(entry, complaint):
    with pytest.raises(UsageError) as caught:
        policy_of("accounts:", f"  {entry}")

    assert "line 4" in str(caught.value)
    assert complaint in str(caught.value)


def test_variables_change_one_entry_or_give_several(monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_POLICY__BUDGET_ACTION", "DRAIN")
    monkeypatch.setenv("FLEETKEEPER_POLICY__USERS__ALICE__BUDGET_PER_DAY", "7")
    monkeypatch.setenv("FLEETKEEPER_POLICY__ACCOUNTS", '{"1234": null, "*": {"max_cost_per_hour": 2}}')

    policy = policy_of("users:", "  alice:", '  "*": {budget_per_day: 1}')

    assert policy.budget_action == "drain"
    assert [(name, each.budget_per_day) for name, each in policy.users.items()] == [("alice", 7), ("*", 1)]
    assert policy.accounts == {"1234": SpendingLimits(), "*": SpendingLimits(max_cost_per_hour=2)}
