import re

import pytest
import yaml

from adapters.portal.playbook import PlaybookFolder
from controller.model.errors import Misconfigured, Unavailable, VersionRefused
from controller.model.problems import Trouble
from tests.support.portal import EXAMPLES
from tests.support.portal.bench import bench_in
from tests.support.portal.server import LISTING, answers

OLD = [f"bibigrid-worker-{number}-k3x9m2p7q4w8z5a" for number in ("1-1", "1-2", "2-1", "2-2")]
NEW = [f"bibigrid-worker-k3x9m2p7q4w8z5a-{number}" for number in range(4)]
DUMMY = "bibigrid-worker-autoscaling-dummy"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def outside_power_saving(files):
    """The examples hold the portal's variables as they are, with the state `CLOUD`."""
    return {
        path: text.replace("state: CLOUD", "state: DOWN" if "dummy" in path else "state: UNKNOWN")
        for path, text in files.items()
    }


def load(bench, path):
    return PlaybookFolder(bench.playbook).load(path)


def names_for(bench):
    return OLD if bench.settings.generation == 1 else NEW


@pytest.mark.parametrize("asked", [(0, 2), (0, 2, 3)], ids=["the-ready", "all-listed"])
async def test_the_examples_playbook_before_becomes_playbook_after(both, asked):
    both.serve()
    names = names_for(both)

    inventory = await both.hand_off(*(names[index] for index in asked))

    expected = files_in(EXAMPLES / f"v{both.settings.generation}" / "playbook-after")
    assert files_in(both.playbook) == outside_power_saving(expected)
    assert set(inventory.hosts) == {names[0], names[2]}
    assert inventory.placeholders == ({DUMMY} if both.settings.generation == 2 else set())


async def test_the_files_of_an_unlisted_worker_that_is_asked_for_stay_as_they_were(both):
    both.serve()
    before = outside_power_saving(files_in(both.playbook))

    await both.hand_off(*names_for(both)[:2])

    after = files_in(both.playbook)
    assert {path for path in before if after.get(path) != before[path]} == {
        f"vars/common_configuration.{'yml' if both.settings.generation == 1 else 'yaml'}"
    }


async def test_with_no_workers_the_inventory_still_has_the_head_node_and_the_placeholder(both):
    both.serve()

    inventory = await both.hand_off()

    text = "".join(files_in(both.playbook).values())
    assert inventory.hosts == {}
    assert "master" in (both.playbook / "ansible_hosts").read_text()
    assert "bibigrid-worker-autoscaling" in text
    assert not [name for name in names_for(both) if name in text]


async def test_a_broken_file_fails_the_inventory_and_not_the_view(both):
    both.serve()
    for path in (both.playbook / "vars").glob("common_configuration.*"):
        path.write_text("a: 1\nsecret: [hunter2\n")

    assert len((await both.provider.observe()).workers) == 3
    with pytest.raises(Misconfigured, match=r"common_configuration.* is not valid YAML at line") as refusal:
        await both.provider.inventory([])
    assert "hunter2" not in str(refusal.value)


async def test_comments_and_other_keys_of_the_common_configuration_stay(v1):
    path = v1.playbook / "vars/common_configuration.yml"
    path.write_bytes(b"\xef\xbb\xbf# ours\r\nCIDR: 10.0.12.0/24\r\nnfs: yes\r\nkey: !vault abc\r\nhome: '{{ a }}'\r\n")

    await v1.hand_off()

    assert path.read_text() == "# ours\nCIDR: 10.0.0.0/16\nnfs: yes\nkey: !vault abc\nhome: '{{ a }}'\n"


@pytest.mark.parametrize(("old", "new"), [("172.16.200.0/22", "172.16.0.0/16"), ("10.0.0.0/8", "10.0.0.0/8")])
async def test_a_network_is_widened_and_never_narrowed(v1, old, new):
    (v1.playbook / "vars/common_configuration.yml").write_text(f"CIDR: {old}\n")

    await v1.hand_off()

    assert load(v1, "vars/common_configuration.yml") == {"CIDR": new}


async def test_the_sections_after_the_workers_stay(v1):
    v1.serve()
    rest = "\n[workers:vars]\nzone=a\n\n[storage]\n192.0.2.120\n"
    with (v1.playbook / "ansible_hosts").open("a") as file:
        file.write(rest)

    await v1.hand_off(OLD[0], OLD[2])

    assert (v1.playbook / "ansible_hosts").read_text() == files_in(EXAMPLES / "v1/playbook-after")[
        "ansible_hosts"
    ] + rest


async def test_a_reused_address_gets_the_variables_of_the_new_worker(v1):
    listing = v1.example("scale-data.response")
    listing["active_worker"][1]["ip"] = "192.0.2.12"
    v1.serve(listing)

    inventory = await v1.hand_off(*OLD)

    assert load(v1, "vars/192.0.2.12.yml")["hostname"] == OLD[2]
    assert inventory.hosts == {OLD[0]: "192.0.2.11", OLD[2]: "192.0.2.12"}


async def test_the_name_of_a_kept_worker_does_not_lead_to_a_new_one_at_its_address(v2):
    listing = v2.example("scale-data.response")
    listing["host_entries"]["host_entries"][NEW[2]] = "192.0.2.12"
    v2.serve(listing)

    await v2.hand_off(*NEW)

    assert NEW[1] not in load(v2, "vars/hosts.yaml")["host_entries"]


async def test_a_sold_out_flavor_does_not_shrink_our_placeholder_and_a_larger_one_calls_for_a_run(v1):
    flavors = [offer for offer in v1.example("usable_flavors.response") if offer["flavor"]["vcpus"] == 1]
    before = load(v1, "vars/instances.yml")["workers"][-1]
    v1.serve(flavors=flavors)
    await v1.hand_off()
    assert load(v1, "vars/instances.yml")["workers"] == [before]
    revision = (await v1.provider.observe()).revision

    flavors[0]["flavor"]["vcpus"] = 128
    await v1.hand_off()

    assert load(v1, "vars/instances.yml")["workers"] == [before | {"cores": 128}]
    assert (await v1.provider.observe()).revision != revision


async def test_our_placeholder_gets_gpus_on_request(tmp_path):
    async with bench_in(tmp_path, 1, placeholder_gpus=True) as bench:
        await bench.hand_off()

        assert load(bench, "vars/instances.yml")["workers"][-1]["gpu"] == 1


async def test_the_portals_placeholder_grows_but_neither_shrinks_nor_vanishes(v2):
    group = "bibigrid_worker_autoscaling_dummy"
    listing = v2.example("scale-data.response")
    v2.serve(listing)
    revision = (await v2.provider.observe()).revision

    listing["groups_vars"][group]["flavor"] |= {"ram": 1024, "vcpus": 128}
    await v2.hand_off()
    del listing["ansible_hosts"]["workers"]["children"][group], listing["groups_vars"][group]
    inventory = await v2.hand_off()

    flavor = load(v2, f"group_vars/{group}.yaml")["flavor"]
    assert (flavor["ram"], flavor["vcpus"], inventory.placeholders) == (262144, 128, {DUMMY})
    assert (await v2.provider.observe()).revision != revision


async def test_a_listing_without_the_inventory_is_asked_for_it_as_scaling_py_does(v2):
    v2.portal.lists_inventory = False
    await v2.provider.launch("small", 1, "")
    v2.portal.cloud.finish_boots()
    (name,) = v2.portal.cloud.workers

    inventory = await v2.hand_off(name)

    assert inventory.hosts == {name: name}
    expected = v2.example("scale-data.request-from-scaling-py") | {"password": v2.stored_password()}
    assert v2.portal.calls_to(LISTING)[-1].body == expected


@pytest.mark.parametrize("by_status", [True, False], ids=["401", "200-without-an-inventory"])
async def test_a_refusal_of_scaling_pys_version_is_shown_beside_the_workers_with_its_setting(v2, by_status):
    v2.portal.lists_inventory, v2.portal.scaling_py_version = False, "0.11.0"
    if not by_status:
        refusal = answers(200, {"VERSION": "0.11.0"})
        v2.portal.fail(lambda call, serve: refusal(call, serve) if "scaling" in call.body else serve(), LISTING)
    await v2.provider.launch("small", 1, "")

    view = await v2.provider.observe()

    assert (len(view.workers), view.inventory_problem.trouble) == (1, Trouble.VERSION_REFUSED)
    assert view.inventory_problem.detail == "The portal refuses version 0.10.0 of scaling.py."
    assert re.search(r"set provider.scaling_py_version .* to 0.11.0", view.inventory_problem.remedy)
    with pytest.raises(VersionRefused, match="scaling_py_version"):
        await v2.provider.inventory([])

    v2.portal.recover()
    v2.portal.scaling_py_version = "0.10.0"
    assert (await v2.provider.observe()).inventory_problem is None


async def test_the_setting_follows_a_new_version_of_scaling_py(tmp_path):
    async with bench_in(tmp_path, scaling_py_version="0.11.0") as bench:
        bench.portal.lists_inventory, bench.portal.scaling_py_version = False, "0.11.0"

        assert (await bench.hand_off()).placeholders == {DUMMY}


@pytest.mark.parametrize(
    ("given", "worker", "placeholder"),
    [
        ({"state": "CLOUD", "on_demand": False}, ("UNKNOWN", False), ("DOWN", False)),
        ({"state": "CLOUD", "on_demand": True}, ("CLOUD", True), ("DOWN", False)),
        ({"state": "UNKNOWN", "on_demand": False}, ("UNKNOWN", False), ("DOWN", False)),
        ({"state": "DRAINED", "on_demand": True}, ("DRAINED", True), ("DRAINED", False)),
    ],
)
async def test_slurm_is_left_to_power_up_only_workers_that_are_on_demand(v2, given, worker, placeholder):
    listing = v2.example("scale-data.response")
    for variables in listing["groups_vars"].values():
        variables |= given
    v2.serve(listing)

    await v2.hand_off(NEW[2])

    written = (load(v2, f"group_vars/{name.replace('-', '_')}.yaml") for name in (NEW[2], DUMMY))
    assert [(variables["state"], variables["on_demand"]) for variables in written] == [worker, placeholder]


@pytest.mark.parametrize("lacking", [{"ansible_hosts": {}}, {"ansible_hosts": {"vpn": {}}}, {"groups_vars": None}])
async def test_an_empty_inventory_is_never_written(v2, lacking):
    v2.serve(v2.example("scale-data.response") | lacking)

    with pytest.raises(Unavailable, match="no inventory"):
        await v2.hand_off()


async def test_a_missing_old_inventory_is_not_replaced_by_one_without_a_head_node(v1):
    (v1.playbook / "ansible_hosts").unlink()

    with pytest.raises(Misconfigured, match="ansible_hosts is missing"):
        await v1.hand_off()


async def test_a_range_of_hosts_loses_only_the_worker_that_is_not_asked_for(v2):
    prefix = NEW[0].removesuffix("0")
    listing = v2.example("scale-data.response")
    listing["workers"] = [{"hostname": name, "status": "active"} for name in NEW]
    listing["ansible_hosts"]["workers"]["children"] = {"first": {"hosts": {f"{prefix}[0:2]": {"ansible_user": "u"}}}}
    listing["groups_vars"] = {"first": {"name": f"{prefix}[0-2]"}}
    v2.serve(listing)

    await v2.hand_off(NEW[0], NEW[2])

    hosts = load(v2, "ansible_hosts")["workers"]["children"]["first"]["hosts"]
    assert hosts == {NEW[0]: {"ansible_user": "u"}, NEW[2]: {"ansible_user": "u"}}
    assert load(v2, "group_vars/first.yaml") == {"name": f"{prefix}[0,2]"}


async def test_an_administrators_own_variables_are_not_deleted(v2):
    own = [v2.playbook / "group_vars/all.yaml", v2.playbook / "host_vars/storage.yaml"]
    for path in own:
        path.write_text("mine: true\n")

    await v2.hand_off()

    assert all(path.exists() for path in own)


@pytest.mark.parametrize("name", ["../../escape", "w1\nPartitionName=x", "{{ 6 * 7 }}", "-oProxyCommand=x", "w[0:9]"])
async def test_a_name_that_would_be_more_than_a_name_is_listed_but_never_reaches_a_file(both, name):
    both.portal.cloud.launch(both.portal.cloud.flavors[0], 1)
    both.portal.cloud.finish_boots()
    both.portal.cloud.listed()[0].name = name

    inventory = await both.hand_off(name)

    assert [worker.name for worker in (await both.provider.observe()).workers] == [name]
    assert inventory.hosts == {}
    assert not [path for path in inventory.files if name[:4] in path]


async def test_scheduler_settings_replace_the_priority_settings_only_where_there_are_some(tmp_path):
    async with bench_in(
        tmp_path, 1, scheduler_settings="PriorityType=priority/multifactor\nPriorityWeightAge=1"
    ) as bench:
        path = bench.playbook / "vars/scheduler_config.yml"
        path.write_text("scheduler_config:\n  priority_settings: ''\n")
        await bench.hand_off()
        assert yaml.safe_load(path.read_text()) == {"scheduler_config": {"priority_settings": ""}}

        path.write_text("scheduler_config:\n  priority_settings: PriorityType=priority/basic\n  other: 1\n")
        await bench.hand_off()

        lines = "PriorityType=priority/multifactor\nPriorityWeightAge=1\n"
        assert yaml.safe_load(path.read_text()) == {"scheduler_config": {"priority_settings": lines, "other": 1}}
