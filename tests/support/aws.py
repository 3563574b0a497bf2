"""Keeps boto3 away from AWS: from real keys, profiles, proxies, the metadata service and the public endpoints."""

import atexit
import functools
import os
import socket

from botocore.loaders import JSONFileLoader

from adapters.ec2.settings import Ec2Settings

REGION = "eu-central-1"
# A client that is given no endpoint ends up at this port, which is ours and refuses every connection.
_DEAD_END = socket.socket()
_DEAD_END.bind(("127.0.0.1", 0))
atexit.register(_DEAD_END.close)
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{_DEAD_END.getsockname()[1]}",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "no_proxy": "*",
}
_load_once = staticmethod(functools.cache(JSONFileLoader().load_file))


def isolate(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    # Else every client spends most of a second on reading the description of EC2's API.
    monkeypatch.setattr(JSONFileLoader, "load_file", _load_once)


def ec2_settings(endpoint_url, **changes):
    given = {"cluster_id": "test", "launch_template": "worker", "instance_types": {"c5.xlarge": 0.2}, **changes}
    return Ec2Settings.model_validate({"region": REGION, "endpoint_url": endpoint_url, **given})
