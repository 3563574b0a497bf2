import socket
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from adapters.ec2.api import Api
from adapters.ec2.flavors import read_flavors
from adapters.ec2.instances import Instances
from controller.model.errors import LockedOut, Misconfigured, OutcomeUnknown, Unavailable
from tests.support import aws

EMPTY = "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.signatures.append(self.headers["Authorization"])
        self.server.may_answer.wait()
        status, text = self.server.reply
        body = text.replace("SIGNATURE", self.headers["Authorization"]).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def away_from_aws(monkeypatch):
    aws.isolate(monkeypatch)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.reply, server.signatures, server.may_answer = (200, EMPTY), [], threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def api(server):
    with closing(Api(aws.ec2_settings(server.url))) as api:
        yield api


def listing(api):
    return Instances(api, "test").listing()


def stop(api):
    return Instances(api, "test").stop(["i-1"])


@pytest.mark.parametrize(
    "reply",
    [
        (200, ""),
        (200, "<html><body>Please log in</body></html>"),
        (200, EMPTY[:40]),
        (200, EMPTY.replace("<reservationSet/>", "<reservationSet><item/></reservationSet>")),
        (200, EMPTY.replace("<reservationSet/>", "<reservationSet/><nextToken>again</nextToken>")),
        (200, EMPTY.replace("<reservationSet/>", "<a>" * 5000 + "</a>" * 5000)),
        (403, "<html><body>Blocked: SIGNATURE</body></html>"),
        (404, "Not found: SIGNATURE"),
        (502, "<html><body>Bad gateway: SIGNATURE</body></html>"),
    ],
    ids=["empty", "login page", "cut off", "no fields", "endless", "nested", "403", "404", "502"],
)
async def test_nonsense_is_never_an_empty_listing_and_is_not_quoted(api, server, reply):
    server.reply = reply

    with pytest.raises(Unavailable) as failure:
        await listing(api)
    assert "dummy" not in str(failure.value)


async def test_a_change_that_ends_in_a_gateway_error_is_sent_once_and_may_have_happened(api, server):
    server.reply = 502, "Bad gateway"

    with pytest.raises(OutcomeUnknown):
        await stop(api)
    assert len(server.signatures) == 1


@pytest.mark.parametrize(("call", "expected"), [(listing, Unavailable), (stop, OutcomeUnknown)])
async def test_silence_ends_at_the_deadline(server, call, expected):
    server.may_answer.clear()

    with pytest.raises(expected, match="did not answer"):
        await call(Api(aws.ec2_settings(server.url, request_timeout=0.2)))


async def test_a_change_that_could_not_connect_has_not_happened():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        api = Api(aws.ec2_settings(f"http://127.0.0.1:{not_listening.getsockname()[1]}"))

        with pytest.raises(Unavailable, match="cannot be reached"):
            await stop(api)


async def test_corrected_credentials_are_used_without_a_restart(api, server, monkeypatch):
    server.reply = 401, "<Response><Errors><Error><Code>AuthFailure</Code></Error></Errors></Response>"
    with pytest.raises(LockedOut):
        await listing(api)

    server.reply = 200, EMPTY
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy2")
    assert await listing(api) == []
    assert "dummy2" in server.signatures[-1]


async def test_half_a_key_is_a_lock_out(api, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    with pytest.raises(LockedOut, match="AWS_SECRET_ACCESS_KEY"):
        await listing(api)


async def test_an_unknown_profile_is_named(server):
    with pytest.raises(Misconfigured, match="absent"):
        await listing(Api(aws.ec2_settings(server.url, profile="absent")))


def test_a_missing_extra_says_how_to_install_it(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)

    with pytest.raises(Misconfigured, match=r"pip install 'fleetkeeper\[ec2\]'"):
        Api(aws.ec2_settings(server.url))


async def test_expired_credentials_are_a_lock_out_and_no_change_is_sent(api, server, monkeypatch):
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")

    with pytest.raises(LockedOut, match="expired"):
        await stop(api)
    assert server.signatures == []


async def test_a_fraction_of_a_gpu_counts_as_one(api, server):
    server.reply = (
        200,
        (
            "<DescribeInstanceTypesResponse><instanceTypeSet><item><instanceType>g6f.large</instanceType>"
            "<vCpuInfo><defaultVCpus>2</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>8192</sizeInMiB></memoryInfo>"
            "<gpuInfo><gpus><item><name>L4</name><count>0</count></item></gpus></gpuInfo>"
            "</item></instanceTypeSet></DescribeInstanceTypesResponse>"
        ),
    )

    (flavor,) = await read_flavors(api, aws.ec2_settings(server.url, instance_types={"g6f.large": 0.2}))

    assert (flavor.size.gpus, flavor.gpu_type) == (1, "l4")
