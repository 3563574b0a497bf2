import yaml

from adapters.settings.document import dotted, read_document
from adapters.settings.in_force import InForce

NONE = {"provider": {"kind": "none"}, "configurator": {"kind": "none"}}


def reloaded(tmp_path, before, after):
    def document(values):
        (file := tmp_path / "fleetkeeper.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
        return read_document(file)

    old = InForce.at_start(document(before))
    new = old.reloaded(document(after))
    return new, list(map(dotted, old.differences(new)))


def test_a_pools_limits_are_taken_but_a_pool_that_comes_or_goes_needs_a_restart(tmp_path):
    before = {"pools": {"own": NONE | {"max_workers": 2}, "old": NONE | {"max_workers": 1}}}
    after = {"pools": {"own": NONE | {"max_cost_per_hour": 9}, "new": NONE}}

    new, changed = reloaded(tmp_path, before, after)

    assert changed == ["pools.own.max_workers", "pools.own.max_cost_per_hour"]
    assert (new.settings.pools["old"].max_workers, new.keys_awaiting_restart) == (1, ("pools",))


def test_the_order_of_patterns_is_a_change_since_the_first_match_counts(tmp_path):
    users = {"ada": None, "*": {"budget_per_day": 5}}

    new, changed = reloaded(
        tmp_path, *(NONE | {"policy": {"users": each}} for each in (users, dict(reversed(users.items()))))
    )

    assert (changed, list(new.settings.policy.users)) == (["policy.users"], ["*", "ada"])


def test_another_webhook_needs_a_restart_although_neither_is_shown(tmp_path):
    new, changed = reloaded(tmp_path, *(NONE | {"notifications": {"webhook": f"http://127.0.0.1:1/{n}"}} for n in "ab"))

    assert (changed, new.keys_awaiting_restart) == ([], ("notifications.webhook",))
