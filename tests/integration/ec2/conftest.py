import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest

from adapters.ec2 import background
from adapters.ec2.provider import Ec2
from tests.integration.ec2.account import SMALL, Account
from tests.integration.ec2.faults import FaultLayer
from tests.support import aws
from tests.support.aws_pricing import PricingService

MOTO = Path(__file__).parents[3] / ".cache/moto/bin/moto_server"


@pytest.fixture(scope="package", autouse=True)
def away_from_aws():
    with pytest.MonkeyPatch.context() as monkeypatch:
        aws.isolate(monkeypatch)
        yield


@pytest.fixture(scope="package")
def moto(away_from_aws, tmp_path_factory):
    if not MOTO.exists():
        pytest.skip("moto is not installed; run tests/integration/ec2/prepare")
    log = tmp_path_factory.mktemp("moto") / "log"
    with log.open("w") as output:
        server = subprocess.Popen([MOTO, "-H", "127.0.0.1", "-p", "0"], stdout=output, stderr=output)
    try:
        while not (address := re.search(r"Running on (http://127\.0\.0\.1:(\d+))", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        client = boto3.Session(region_name=aws.REGION).client("ec2", endpoint_url=address[1])
        yield SimpleNamespace(
            port=int(address[2]),
            client=client,
            image=client.describe_images(Owners=["amazon"])["Images"][0]["ImageId"],
            subnets=[subnet["SubnetId"] for subnet in client.describe_subnets()["Subnets"][:2]],
        )
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def account(moto):
    return Account(moto.client, moto.image, moto.subnets)


@pytest.fixture
def faults(moto):
    with FaultLayer(moto.port, aws.REGION) as layer:
        yield layer


@pytest.fixture
def pricing():
    with PricingService({SMALL: 0.194}) as service:
        yield service


@pytest.fixture
def clock():
    """Real time, as on moto's instances, plus what a test adds to `ahead`."""
    return SimpleNamespace(ahead=0)


@pytest.fixture
def new_ec2(account, faults, pricing, clock, tmp_path, monkeypatch):
    """Each call stands for a new process on the same state folder."""
    monkeypatch.setattr(background, "PATIENCE", 120)

    def build(**changes):
        settings = account.settings(faults.url, pricing_endpoint_url=pricing.url, **changes)
        return Ec2(settings, playbook_dir=tmp_path, state_dir=tmp_path, clock=lambda: time.time() + clock.ahead)

    return build
