"""Settings that are valid but doubtful, as `doctor` and the log name them."""

import os
import pwd
from dataclasses import replace

import pytest

from adapters.service.doubts import DoubtLog
from adapters.settings.loading import load_settings
from controller.model.cloud import CloudView, Worker, WorkerState
from controller.model.cluster import ClusterView, Node, Queue
from controller.model.pools import PoolSpec
from controller.model.snapshot import Reading, Snapshot
from tests.support.builders import flavor
from tests.support.dq.folder import DqFolder
from tests.support.portal.server import server_error
from tests.support.publications import NOON, SIZE, Logged, publication
from tests.support.site import site  # noqa: F401
from tests.support.terminal import fleetkeeper
from tests.unit.adapters.cli.commands.test_run import await_event, service

NAMES = "de.NBI mini", "de.NBI large", "de.NBI highmem large", "de.NBI GPU [T4]"
LISTED = CloudView(
    (Worker("w1", NAMES[0], WorkerState.ACTIVE, aliases=("10.0.0.1",)),), tuple(flavor(name, 4, 8) for name in NAMES)
)
CLUSTER = ClusterView(nodes=(Node("storage", SIZE),), queues=(Queue("main"), Queue("long")))
PROVIDER = {"kind": "command", "program": "cloud", "flavors": {"unused": {"cpus": 1, "ram_gib": 1}}}
TOLD = {"command": ["true"]}
TWO_POOLS = {
    "provider": None,
    "configurator": None,
    "pools": {name: {"provider": PROVIDER | {"program": name}} for name in ("own", "far")},
}


class Watched:
    """A `DoubtLog`, and the passes of a controller whose policy may be reloaded."""

    def __init__(self, settings_file, **sections):
        self._write = lambda policy: settings_file(
            **{"provider": PROVIDER, "notifications": TOLD} | sections, policy=policy
        )
        self._write({})
        self._logged = Logged()
        self._log = DoubtLog(load_settings(None), self._logged)

    def after_a_pass(self, policy, cluster=CLUSTER, **views):
        """What is newly logged. A view of None has not been read."""
        self._write({"max_workers": 5} | policy)
        settings = load_settings(None)
        pools = {name: PoolSpec(max_workers=pool.max_workers) for name, pool in settings.all_pools.items()}
        clouds = {name: Reading(views.get(name, LISTED) or CloudView()) for name in pools}
        snapshot = Snapshot(Reading(cluster, NOON) if cluster else Reading(ClusterView()), clouds, pools)
        self._logged.clear()
        self._log.publish(replace(publication(), snapshot=snapshot, rules=settings.rules))
        return [f"{each['detail']} {each['remedy']}" for each in self._logged]


@pytest.fixture
def watched(settings_file):
    return Watched(settings_file)


@pytest.mark.parametrize(
    ("policy", "doubt"),
    [
        (
            {"denied_flavors": ["de.NBI himem*"]},
            '"de.NBI himem*" in policy.denied_flavors matches no flavor. The nearest is "de.NBI highmem large".',
        ),
        (
            {"allowed_flavors": ["*mini", "*gpu*"]},
            'allowed_flavors matches no flavor. The nearest is "de.NBI GPU [T4]"',
        ),
        ({"flavors": {"xyzzy": {"price": 1}}}, '"xyzzy" in policy.flavors matches no flavor. `fleetkeeper flavors`'),
        ({"flavors": {"*": {"price": 1}, "*mini": {}}}, '"*mini" in policy.flavors never counts, since "*"'),
        ({"flavors": {"*": {"partitions": ["main", "lng"]}}}, 'matches no partition. The nearest is "long".'),
        ({"preferred_flavor": "de.NBI larg"}, 'not listed or not allowed. The nearest is "de.NBI large".'),
        ({"spare_flavor": "de.NBI mini", "denied_flavors": ["*mini"]}, "spare_flavor is de.NBI mini, which is not"),
        ({"denied_flavors": ["defualt/*"]}, "names no pool"),
        ({"gpu_flavors": "only"}, "allows none"),
        ({"ignore_workers": ["w*"]}, '"w*" in policy.ignore_workers matches no worker. The nearest is "w1".'),
    ],
)
def test_a_name_that_matches_nothing_is_logged_once_and_not_before_there_is_a_listing(watched, policy, doubt):
    assert watched.after_a_pass(policy, cluster=None, default=None) == []

    (logged,) = watched.after_a_pass(policy)

    assert doubt in logged
    assert watched.after_a_pass(policy) == []


def test_names_that_match_cause_no_warning(watched):
    policy = {
        "allowed_flavors": ["de.NBI *"],
        "denied_flavors": ["de.NBI GPU [T4]", "default/*highmem*"],
        "flavors": {"*mini": {"partitions": ["long"]}, "de*": {"price": 1}},
        "spare_flavor": "default/de.NBI mini",
        "ignore_workers": ["w1", "10.0.0.1", "storage"],
        "users": {pwd.getpwuid(os.getuid()).pw_name: None, "lab-*": None},
    }

    assert watched.after_a_pass(policy) == []


@pytest.mark.parametrize("in_container", [False, True])
def test_a_user_is_looked_up_only_where_this_machine_knows_them_all(watched, machine, in_container):
    machine(in_container=in_container)

    logged = watched.after_a_pass({"users": {"no-such-user": {"budget_per_day": 1}}})

    assert ["in policy.users matches no user" in each for each in logged] == [True] * (not in_container)


def test_openstacks_patterns_for_gpus_are_checked(settings_file):
    gpus = {"flavor_gpus": {"*GPU*": 1, "de.NBI GPU [T4]": 1, "*A100": 2}}
    provider = {"kind": "openstack", "cluster_id": "c", "image": "i", "network": "n", **gpus}

    (logged,) = Watched(settings_file, provider=provider).after_a_pass({})

    assert logged.startswith('"*A100" in provider.flavor_gpus matches no flavor.')


def test_a_pool_that_is_down_holds_back_only_the_patterns_that_could_mean_it(settings_file):
    watched, policy = Watched(settings_file, **TWO_POOLS), {"denied_flavors": ["own/huge", "far/huge", "huge"]}

    assert [each.split()[0] for each in watched.after_a_pass(policy, far=None)] == ['"own/huge"']
    assert [each.split()[0] for each in watched.after_a_pass(policy)] == ['"far/huge"', '"huge"']


def test_a_reload_logs_only_new_doubts_and_one_that_was_mended_and_has_come_back(watched):
    def named(*patterns):
        return [each.split()[0] for each in watched.after_a_pass({"denied_flavors": list(patterns)})]

    assert [named("a"), named("a", "b"), named("b"), named("a", "b")] == [['"a"'], ['"b"'], [], ['"a"']]


def test_a_flavor_that_leaves_the_listing_causes_no_warning(watched):
    policy, sold_out = {"denied_flavors": ["*mini"]}, replace(LISTED, flavors=LISTED.flavors[1:])

    assert watched.after_a_pass(policy) + watched.after_a_pass(policy | {"max_workers": 9}, default=sold_out) == []


def test_an_ignored_name_is_logged_with_the_first_worker_and_not_with_each_later_one(watched):
    views = [replace(LISTED, workers=()), LISTED] * 2

    logged = [watched.after_a_pass({"ignore_workers": ["gone"]}, ClusterView(), default=view) for view in views]

    assert list(map(len, logged)) == [0, 1, 0, 0]


def test_a_pass_with_the_same_rules_and_flavors_checks_nothing(watched, monkeypatch):
    looked_up = []
    monkeypatch.setattr(pwd, "getpwnam", lambda name: looked_up.append(name) or pwd.getpwuid(0))
    fewer_left = replace(LISTED, flavors=tuple(replace(each, available=1) for each in LISTED.flavors))

    for view in LISTED, LISTED, fewer_left:
        watched.after_a_pass({"users": {"ana": None}}, default=view)

    assert looked_up == ["ana"]


@pytest.mark.parametrize(
    ("policy", "is_limited"),
    [
        ({}, False),
        ({"max_launches_per_minute": 1}, False),
        ({"flavors": {"*mini": {"max_workers": 1}}}, False),
        ({"accounts": {"lab": {"budget_per_day": 1}}}, False),
        ({"max_workers": 0}, True),
        ({"max_cost_per_hour": 9}, True),
        ({"max_memory_gib": 64}, True),
        ({"budget_per_month": 9}, True),
        ({"flavors": {"*": {"max_workers": 1}}}, True),
        ({"users": {"*": {"budget_per_day": 1}}}, True),
    ],
)
def test_a_fleet_without_any_limit_is_named(watched, policy, is_limited):
    policy = {"max_workers": None} | policy

    logged = watched.after_a_pass(policy, default=None) + watched.after_a_pass(policy)

    assert [each.startswith("No limit is set") for each in logged] == [True] * (not is_limited)


def test_the_pool_that_has_no_limit_is_named(settings_file):
    pools = TWO_POOLS["pools"] | {"own": TWO_POOLS["pools"]["own"] | {"max_workers": 3}}

    (logged,) = Watched(settings_file, **TWO_POOLS | {"pools": pools}).after_a_pass({"max_workers": None})

    assert "of the pool far," in logged


def test_fixed_machines_need_no_limit(settings_file):
    assert Watched(settings_file, provider={"kind": "none"}).after_a_pass({"max_workers": None}, default=None) == []


def doctors_doubts():
    findings = fleetkeeper("doctor", "--json").json["findings"]
    return [each for each in findings if each["check"] in ("unmatched_name", "no_limit", "no_notification")]


def test_doctor_only_warns_and_judges_no_name_while_the_cloud_is_down(site):  # noqa: F811
    site.worker()
    site.set_policy(denied_flavors=["himem*"], ignore_workers=["w9"], flavors={"small": {"partitions": ["man"]}})

    assert [(each["check"], each["grade"]) for each in doctors_doubts()] == [
        *[("unmatched_name", "warning")] * 3,
        ("no_limit", "warning"),
        ("no_notification", "warning"),
    ]
    site.portal.fail(server_error)
    assert [each["check"] for each in doctors_doubts() if "partition" not in each["detail"]] == [
        "no_limit",
        "no_notification",
    ]


def test_the_service_logs_at_its_start_what_doctor_says(settings_file, portal, tmp_path, programs):
    programs("ssh", "exit 255")
    scheduler = {"kind": "dq", "folder": str(DqFolder(tmp_path / "dq").path), "host_prefix": "deep", "new_hosts": "1"}
    provider = portal.settings(tmp_path / "cluster_pw.json")
    settings_file(scheduler=scheduler, provider=provider, policy={"denied_flavors": ["himem*"]})
    expected = {(each["check"], each["detail"], each["remedy"]) for each in doctors_doubts()}

    with service() as process:
        logged = [await_event(process, "setting_is_doubtful") for _ in range(2)]

    assert {(each["check"], each["detail"], each["remedy"]) for each in logged} == expected
