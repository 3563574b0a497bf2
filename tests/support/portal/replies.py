"""The cloud, in the portal's words."""

from tests.support.portal.cloud import CLUSTER_ID, Cloud, Flavor, Worker

MASTER = f"bibigrid-master-{CLUSTER_ID}"
PLACEHOLDER = Worker("bibigrid-worker-autoscaling-dummy", Flavor("largest", 16, 256, None, 100, 1), "active", "0.0.0.4")
_SSH = {"ansible_connection": "ssh", "ansible_python_interpreter": "/usr/bin/python3", "ansible_user": "ubuntu"}


def usable_flavors(cloud: Cloud) -> list[dict]:
    return [
        {
            "flavor": {
                "name": flavor.name,
                "vcpus": flavor.cpus,
                "ram_gib": flavor.ram_gib,
                "ephemeral_disk": flavor.scratch_gb,
                "gpu": flavor.gpus,
                "type": {"shortcut": flavor.kind},
                **({} if flavor.price is None else {"credits_cost_per_hour": flavor.price}),
            },
            "used_count": sum(worker.flavor == flavor for worker in cloud.listed()),
            "available_count": cloud.available(flavor),
            "real_available_count_openstack": 100,
        }
        for flavor in cloud.flavors
    ]


def listing_v1(cloud: Cloud) -> dict:
    workers = [
        {
            "hostname": worker.name,
            "ip": worker.ip,
            "status": worker.status,
            "flavor": worker.flavor.name,
            "cores": worker.flavor.cpus,
            "memory": worker.flavor.ram_gib * 1024,
            "ephemeral_disk": worker.flavor.scratch_gb,
            "ephemerals": [],
        }
        for worker in cloud.listed()
    ]
    master = {"hostname": MASTER, "ip": "192.0.2.1", "cores": 2, "memory": 4096, "ephemerals": []}
    return {"master": master, "active_worker": [*workers, None]}


def listing_v2(cloud: Cloud, *, with_inventory: bool) -> dict:
    workers = [*cloud.listed(), PLACEHOLDER]
    records = [{"hostname": w.name, "status": w.status, "flavor": _flavor(w.flavor), "volumes": []} for w in workers]
    if not with_inventory:
        return {"workers": records}
    groups = {worker.name.replace("-", "_"): worker for worker in workers if worker.status == "active"}
    master = {"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3"}
    if cloud.reaches_head_by_ssh:
        master = _SSH
    return {
        "workers": records,
        "cluster_cidrs": ["192.0.2.0/24"],
        "ansible_hosts": {
            "vpn": {"children": {"master": {"hosts": {MASTER: master}}, "vpngtw": {"hosts": {}}}},
            "workers": {"children": {group: {"hosts": {worker.name: _SSH}} for group, worker in groups.items()}},
        },
        "groups_vars": {group: group_variables(w.name, w.flavor) for group, w in groups.items()},
        "host_entries": {"host_entries": {worker.name: worker.ip for worker in groups.values()}},
    }


def group_variables(name: str, flavor: Flavor) -> dict:
    """As BiBiGrid writes them for a permanent worker."""
    in_slurm = {"state": "CLOUD", "on_demand": False, "partitions": ["openstack", "all"]}
    return {"name": name, "flavor": _flavor(flavor), "cloud_identifier": "openstack", **in_slurm}


def _flavor(flavor: Flavor) -> dict:
    size = {"ram": flavor.ram_gib * 1024, "vcpus": flavor.cpus, "ephemeral": flavor.scratch_gb}
    gres = {"gres": [{"name": "gpu", "type": "a100", "count": flavor.gpus}]} if flavor.gpus else {}
    return {"name": flavor.name, **size, **gres}
