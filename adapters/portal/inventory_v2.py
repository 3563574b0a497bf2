"""Renders the playbook's files for a 2.x cluster, where the portal supplies the inventory and we choose its workers."""

import copy
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from adapters.portal.listing import PLACEHOLDERS, PortalListing, is_safe_name, mapping
from adapters.portal.playbook import INVENTORY, PlaybookFolder, assign, dump
from controller.model.cloud import Inventory, Worker, WorkerState
from controller.model.errors import Unavailable

_ADDRESSES = "vars/hosts.yaml"
_OUT_OF_SERVICE = ("DOWN", "DRAIN", "DRAINED")
_RANGE = re.compile(r"(.*)\[([0-9]{1,4}):([0-9]{1,4})\](.*)")

GroupPath = tuple[str, ...]
Hosts = dict[str, dict[GroupPath, Any]]
"""Each host's variables, in each group that holds it."""


def has_inventory(content: Mapping[str, Any]) -> bool:
    """Whether the reply holds a complete inventory. One without a head node counts as missing."""
    tree = mapping(content.get("ansible_hosts"))
    has_head = len(_hosts(tree)) > len(_workers(tree))
    return has_head and all(isinstance(content.get(key), dict) for key in ("groups_vars", "host_entries"))


def workers(listing: PortalListing) -> list[Worker]:
    ready = _ready(listing) if has_inventory(listing.content) else {entry.name for entry in listing.active}
    addresses = mapping(mapping(listing.content.get("host_entries")).get("host_entries"))
    return [entry.worker(ready, addresses.get(entry.name)) for entry in listing.entries]


def render(listing: PortalListing, wanted: Collection[str], playbook: PlaybookFolder) -> Inventory:
    if not has_inventory(listing.content):
        raise Unavailable("The portal's scale-data has no inventory.")
    tree = copy.deepcopy(listing.content["ansible_hosts"])
    listed, last = _workers(tree), _workers(playbook.load(INVENTORY))
    placeholders = PLACEHOLDERS & listed.keys() or PLACEHOLDERS & last.keys()
    fresh = {name: listed[name] for name in _ready(listing) & set(wanted) | placeholders & listed.keys()}
    kept = {name: last[name] for name in ({*wanted, *placeholders} & last.keys()) - fresh.keys()}
    chosen = fresh | kept
    left_out = {*listed, *last, *(entry.name for entry in listing.entries)} - chosen.keys()
    _replace_workers(tree, chosen)

    files = {
        **_group_vars(listing, playbook, {*_members(listed), *_members(last)}, chosen, fresh),
        **_host_vars(listing, playbook, left_out, fresh, kept),
        **playbook.edited("vars/common_configuration.yaml", lambda variables: _set_networks(variables, listing)),
        _ADDRESSES: _addresses(listing, playbook, left_out, kept),
        INVENTORY: dump(tree),
    }
    return Inventory({name: name for name in sorted(chosen.keys() - placeholders)}, files, frozenset(placeholders))


def groups_on_demand(listing: PortalListing) -> list[str]:
    """Return the groups that the portal leaves to Slurm's power saving. With no workers, judge the placeholder's."""
    groups = _members(_workers(mapping(listing.content.get("ansible_hosts"))))
    relevant = [group for group, hosts in groups.items() if not hosts & PLACEHOLDERS] or list(groups)
    variables = mapping(listing.content.get("groups_vars"))
    return [group for group in relevant if mapping(variables.get(group)).get("on_demand")]


def _ready(listing: PortalListing) -> set[str]:
    return {entry.name for entry in listing.active} & _workers(listing.content["ansible_hosts"]).keys()


def _groups(children: Mapping[str, Any], path: GroupPath = ()) -> Iterator[tuple[GroupPath, dict[str, Any]]]:
    for name, group in list(children.items()):
        yield from _groups(mapping(mapping(group).get("children")), (*path, name))
        yield (*path, name), mapping(group)


def _hosts(tree: Mapping[str, Any]) -> Hosts:
    hosts: Hosts = {}
    for path, group in _groups(tree):
        for pattern, variables in mapping(group.get("hosts")).items():
            for name in _expand(str(pattern)):
                hosts.setdefault(name, {})[path] = variables
    return hosts


def _workers(tree: Mapping[str, Any]) -> Hosts:
    return {name: groups for name, groups in _hosts(tree).items() if any("workers" in path for path in groups)}


def _expand(pattern: str) -> list[str]:
    """Expand a host range such as `worker-[0:2]`, which is how BiBiGrid lists a cluster's initial workers."""
    if not (match := _RANGE.fullmatch(pattern)):
        return [pattern]
    prefix, first, last, suffix = match.groups()
    return [f"{prefix}{number:0{len(first)}}{suffix}" for number in range(int(first), int(last) + 1)]


def _members(hosts: Hosts) -> dict[str, set[str]]:
    """Return the host names of each group below `workers`."""
    members: dict[str, set[str]] = {}
    for name, groups in hosts.items():
        for path in groups:
            if "workers" in path[:-1]:
                members.setdefault(path[-1], set()).add(name)
    return members


def _replace_workers(tree: dict[str, Any], chosen: Hosts) -> None:
    """Replace the tree's workers with `chosen`, and drop the groups below `workers` that end up empty."""
    listed = _workers(tree)
    for _, group in _groups(tree):
        if hosts := mapping(group.get("hosts")):
            group["hosts"] = {key: hosts[key] for key in hosts if listed.keys().isdisjoint(_expand(key))}
    for name, groups in chosen.items():
        for path, variables in groups.items():
            _child_dict(_group_at(tree, path), "hosts")[name] = variables
    for path, group in _groups(tree):
        if "workers" in path[:-1] and not group.get("hosts") and not group.get("children"):
            del _group_at(tree, path[:-1])["children"][path[-1]]


def _group_at(tree: dict[str, Any], path: GroupPath) -> dict[str, Any]:
    group = _child_dict(tree, path[0])
    for name in path[1:]:
        group = _child_dict(_child_dict(group, "children"), name)
    return group


def _child_dict(parent: dict[str, Any], key: str) -> dict[str, Any]:
    parent[key] = branch = mapping(parent.get(key))
    return branch


def _group_vars(
    listing: PortalListing, playbook: PlaybookFolder, known: Collection[str], chosen: Hosts, fresh: Hosts
) -> dict[str, str | None]:
    listed, members = listing.content["groups_vars"], _members(chosen)
    groups = (*listed, *playbook.stems("group_vars", ".yaml"))
    worker_groups = {group for group in groups if group in known or group.startswith("bibigrid_worker_")}
    files: dict[str, str | None] = {}
    for group in filter(is_safe_name, sorted({*listed, *worker_groups} - {"master"})):
        path, hosts = f"group_vars/{group}.yaml", members.get(group, set())
        if group not in worker_groups:
            files[path] = dump(listed[group])
        elif not hosts:
            files[path] = None
        else:
            variables = mapping(listed.get(group)) if hosts & fresh.keys() else {}
            variables = dict(variables or playbook.load(path))
            if hosts & PLACEHOLDERS:
                variables |= _never_smaller(variables, playbook.load(path))
            elif "[" in str(variables.get("name")):
                variables["name"] = _slurm_names(hosts)
            variables |= _without_power_saving(variables, is_placeholder=bool(hosts & PLACEHOLDERS))
            files[path] = dump(variables)
    return files


def _never_smaller(placeholder: Mapping[str, Any], former: Mapping[str, Any]) -> dict[str, Any]:
    """Return the placeholder's flavor, no smaller than before, so that Slurm accepts jobs for a sold-out flavor."""
    flavor = mapping(former.get("flavor")) | mapping(placeholder.get("flavor"))
    for key, old in mapping(former.get("flavor")).items():
        if isinstance(old, int) and isinstance(flavor[key], int):
            flavor[key] = max(old, flavor[key])
    return {"flavor": flavor} if flavor else {}


def _without_power_saving(variables: Mapping[str, Any], *, is_placeholder: bool) -> dict[str, Any]:
    """Return the overrides that keep Slurm's power saving away from a group, unless its workers are on demand.

    BiBiGrid gives every worker the state `CLOUD`, so Slurm takes a running one for powered down. Slurm would give
    it a job, ask for a boot, and wait out `ResumeTimeout`.
    """
    if "state" not in variables:
        return {}
    state = str(variables["state"]).upper()
    if is_placeholder:
        # Slurm would suspend an on-demand placeholder after an hour, which puts it back in service.
        return {"state": variables["state"] if state in _OUT_OF_SERVICE else "DOWN", "on_demand": False}
    return {"state": "UNKNOWN"} if state == "CLOUD" and not variables.get("on_demand") else {}


def _slurm_names(hosts: Collection[str]) -> str:
    """Return a Slurm hostlist of exactly these hosts, for the group's `name`, which goes into slurm.conf."""
    names = sorted(hosts, key=lambda name: (len(name), name))
    prefix = names[0].rstrip("0123456789")
    numbers = [name.removeprefix(prefix) for name in names]
    return f"{prefix}[{','.join(numbers)}]" if all(map(str.isdigit, numbers)) else ",".join(names)


def _host_vars(
    listing: PortalListing, playbook: PlaybookFolder, left_out: Collection[str], fresh: Hosts, kept: Hosts
) -> dict[str, str | None]:
    texts: dict[str, str | None] = {
        name: None
        for name in playbook.stems("host_vars", ".yaml")
        if name not in kept and (name in left_out or name.startswith("bibigrid-worker-"))
    }
    for entry in listing.entries:
        # As in `scaling.py`, a worker's volumes are written while it still boots. No run reads them before it joins.
        due = entry.name in fresh or (entry.state is WorkerState.BOOTING and entry.name not in kept)
        if due and is_safe_name(entry.name) and entry.record.get("volumes") is not None:
            texts[entry.name] = dump({"volumes": entry.record["volumes"]})
    return {f"host_vars/{name}.yaml": text for name, text in texts.items()}


def _addresses(listing: PortalListing, playbook: PlaybookFolder, left_out: Collection[str], kept: Hosts) -> str:
    content = listing.content["host_entries"]
    listed = {name: ip for name, ip in mapping(content.get("host_entries")).items() if name not in left_out}
    last = {name: ip for name, ip in mapping(playbook.load(_ADDRESSES).get("host_entries")).items() if name in kept}
    # The name of a deleted machine must not resolve to the machine that now has its address.
    taken = [ip for name, ip in listed.items() if name not in kept]
    return dump({**content, "host_entries": listed | {name: ip for name, ip in last.items() if ip not in taken}})


def _set_networks(variables: dict[str, Any], listing: PortalListing) -> bool:
    networks, clouds = listing.content.get("cluster_cidrs"), variables.get("cluster_cidrs")
    if not (networks and isinstance(networks, list) and isinstance(clouds, list)):
        return False
    changed = [assign(mapping(cloud), "provider_cidrs", networks) for cloud in clouds]
    return any(changed)
