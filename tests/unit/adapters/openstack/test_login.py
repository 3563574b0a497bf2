"""A `clouds.yaml` that cannot be used, and a cloud that cannot be reached."""

import socket
import sys
import traceback

import pytest

from adapters.openstack.provider import OpenStack
from adapters.openstack.settings import OpenStackSettings
from controller.model.errors import Misconfigured, Unavailable
from tests.support.openstack.project import environment
from tests.support.shell import a_plain_shell  # noqa: F401

SETTINGS = OpenStackSettings(cluster_id="test", image="worker", network="cluster")
ENTRY = """
    auth_type: v3applicationcredential
    auth:
      auth_url: URL
      application_credential_id: "1"
      application_credential_secret: hunter2
"""
CLOUDS = f"clouds:\n  rig:{ENTRY}"


@pytest.fixture
def observe(tmp_path, monkeypatch):
    """With this text as `clouds.yaml`, in which URL is a port of ours that refuses connections."""
    file = tmp_path / "clouds.yaml"
    for name, value in environment(file).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("OS_CLOUD")

    async def observe(text, encoding="utf-8"):
        file.write_text(text.replace("URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v3"), encoding=encoding)
        await OpenStack(SETTINGS, None).observe()

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield observe


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLOUDS.replace("hunter2", "hunter2: x"), "malformed in line 7"),
        (CLOUDS.replace("hunter2", "*hunter2"), "malformed in line 7"),
        (CLOUDS.replace("      auth_url: URL\n", ""), "lacks auth_url"),
        (CLOUDS.replace("v3app", "v9app"), "unknown auth_type"),
        (f"{CLOUDS}  other:{ENTRY}", "several entries. Set provider.cloud to one of: other, rig"),
        (f"{CLOUDS}    token: '{{hunter2}}'", "cannot be used"),
        (f"{CLOUDS}    cacert: nope.pem", "file of `cacert`"),
        ("hunter2", "cannot be used"),
        ("clouds: {}", "No clouds.yaml .* names a cloud"),
    ],
    ids=["colon", "star", "url", "type", "several", "braces", "cacert", "text", "empty"],
)
async def test_a_flaw_is_named_and_the_file_is_not_quoted(observe, text, said):
    with pytest.raises(Misconfigured, match=said) as raised:
        await observe(text)

    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


async def test_a_variable_that_names_no_file_does_not_lead_on_to_the_usual_ones(observe, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", "typo.yaml")

    with pytest.raises(Misconfigured, match=r"Cannot read typo\.yaml"):
        await observe(CLOUDS)


async def test_another_encoding_is_named(observe):
    with pytest.raises(Misconfigured, match="not UTF-8"):
        await observe(CLOUDS, "utf-16")


async def test_a_keystone_that_is_down_is_an_outage(observe):
    with pytest.raises(Unavailable, match="Keystone cannot be reached: Connection refused"):
        await observe(CLOUDS)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "openstack", None)

    with pytest.raises(Misconfigured, match=r"fleetkeeper\[openstack\]"):
        OpenStack(SETTINGS, None)
