#!/usr/bin/env python3
"""A program for `provider.kind: command`, with OpenStack as the cloud. docs/command.md is the protocol.

It needs openstacksdk, which finds the credentials by OS_CLOUD or the other OS_* variables. The image must join the
cluster by itself, as by starting `slurmd -Z`. Any exception ends the program with status 1, which means "not known".
"""

import json
import sys

import openstack
from keystoneauth1.exceptions import Unauthorized

TAG = "cluster=genomics"  # Servers with this tag are ours, and no others.
IMAGE = "worker"
NETWORK = "cluster"

STATES = {"BUILD": "booting", "ACTIVE": "active", "ERROR": "failed", "SHUTOFF": "off"}


def our_servers(cloud):
    # Nova's own filter ignores letter case, and a server can appear on two pages.
    return {server.id: server for server in cloud.compute.servers(tags=TAG) if TAG in server.tags}


def as_worker(cloud, server):
    if server.status == "ERROR":
        # A listing can lack the fault of a server that never reached a host.
        server = cloud.compute.get_server(server.id)
    fault = (server.fault or {}).get("message", "")
    return {
        "name": server.id,
        "flavor": server.flavor.original_name,
        "state": "leaving" if server.task_state == "deleting" else STATES.get(server.status, server.status),
        # The server's name becomes its host name, and so its node's.
        "addresses": [port["addr"] for ports in server.addresses.values() for port in ports] + [server.name],
        "refusal": fault if fault.startswith(("No valid host", "Quota exceeded")) else None,
    }


def list_workers(cloud, request):
    workers = [as_worker(cloud, server) for server in our_servers(cloud).values()]
    limits = cloud.compute.get("/limits", raise_exc=True).json()["limits"]["absolute"]
    totals = {
        "workers": (limits["maxTotalInstances"], limits["totalInstancesUsed"]),
        "cpus": (limits["maxTotalCores"], limits["totalCoresUsed"]),
        "ram_mib": (limits["maxTotalRAMSize"], limits["totalRAMUsed"]),
    }
    return {"workers": workers, "quota": {key: most - used for key, (most, used) in totals.items() if most != -1}}


def launch(cloud, request):
    flavor = cloud.compute.find_flavor(request["flavor"], ignore_missing=True)
    image = cloud.image.find_image(IMAGE, ignore_missing=True)
    network = cloud.network.find_network(NETWORK, ignore_missing=True)
    for name, found in (request["flavor"], flavor), (IMAGE, image), (NETWORK, network):
        if not found:
            return {"refused": "misconfigured", "message": f"OpenStack does not know {name}."}
    server = {"flavor_id": flavor.id, "image_id": image.id, "networks": [{"uuid": network.id}], "tags": [TAG]}
    for launched in range(request["count"]):
        try:
            cloud.compute.create_server(name=f"worker-{request['token'][:8]}-{launched}", **server)
        except openstack.exceptions.ForbiddenException as error:
            # A refusal means that nothing has changed, so it is too late for one after the first server.
            if launched:
                return {"launched": launched}
            return {
                "refused": "no_capacity" if "exceeded" in error.details else "misconfigured",
                "message": error.details,
            }
    return {"launched": request["count"]}


def delete(cloud, request):
    for server_id in our_servers(cloud).keys() & request["workers"]:
        cloud.compute.delete_server(server_id, ignore_missing=True)
    return {"deleted": True}


def answer(verb, request):
    cloud = openstack.connect()
    try:
        cloud.session.get_token()
    except Unauthorized:
        return {"refused": "locked_out", "message": "OpenStack does not accept the credentials."}
    return {"list": list_workers, "launch": launch, "delete": delete}[verb](cloud, request)


if __name__ == "__main__":
    print(json.dumps(answer(sys.argv[1], json.load(sys.stdin))))
