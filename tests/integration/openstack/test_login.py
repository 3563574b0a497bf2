"""Logging in to the real Keystone, and staying logged in."""

import json
import logging
import traceback
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from controller.model.errors import LockedOut, Misconfigured, Unavailable, VersionRefused
from tests.support.openstack.project import CLOUD, PASSWORD
from tests.support.openstack.site import CREATE, LISTING
from tests.support.rig import wait_for

LOGIN = "POST identity /auth/tokens"


def with_password(project, proxy, password=PASSWORD):
    domains = {"user_domain_id": "default", "project_domain_id": "default"}
    url = f"http://127.0.0.1:{proxy.ports['identity']}"
    return {"auth_url": url, "username": project.name, "project_name": project.name, "password": password, **domains}


async def test_the_variables_of_an_openrc_file_serve_in_place_of_clouds_yaml(
    provider, project, proxy, clouds_yaml, monkeypatch
):
    clouds_yaml.write_text("clouds: {}")
    monkeypatch.delenv("OS_CLOUD")
    for key, value in with_password(project, proxy).items():
        monkeypatch.setenv(f"OS_{key.upper()}", value)

    assert (await provider.observe()).flavors
    await provider.observe()
    assert len(proxy.made(LOGIN)) == 1


async def test_a_clouds_yaml_from_windows_is_read(provider, clouds_yaml):
    text = yaml.safe_dump(json.loads(clouds_yaml.read_text()))
    clouds_yaml.write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert (await provider.observe()).flavors


async def test_an_expired_token_is_renewed_and_an_expired_credential_needs_a_new_one(
    new_provider, project, proxy, clouds_yaml
):
    def with_the_expired_token(call):
        call.headers["X-Auth-Token"] = token
        return call.forward()

    lasting, brief = new_provider(), new_provider()
    await lasting.observe()
    good = clouds_yaml.read_text()
    credential = project.new_credential(expires_at=f"{datetime.now(UTC) + timedelta(seconds=15):%FT%T}")
    token = project.member.log_in("application_credential", {key: credential[key] for key in ("id", "secret")})
    clouds_yaml.write_text(project.clouds_yaml(identity_port=proxy.ports["identity"], credential=credential))
    await brief.observe()
    wait_for(lambda: datetime.now(UTC) > datetime.fromisoformat(credential["expires_at"] + "Z"), "the expiry")

    with pytest.raises(LockedOut, match="expired"):
        await brief.observe()
    clouds_yaml.write_text(good)
    await brief.observe()

    logins = len(proxy.made(LOGIN))
    proxy.on(CREATE, with_the_expired_token, times=1)
    assert await lasting.launch("small", 1, "first") == 1
    assert (len(proxy.made(LOGIN)), len(proxy.made(CREATE)), len(project.servers())) == (logins + 1, 2, 1)


async def test_a_deleted_credential_is_a_lock_out(provider, project):
    project.member("DELETE", "identity", f"/users/{project.user}/application_credentials/{project.credential['id']}")

    with pytest.raises(LockedOut):
        await provider.observe()


async def test_a_password_that_is_wrong_or_that_keystone_echoes_is_in_no_message(
    provider, project, proxy, clouds_yaml, caplog
):
    def as_a_list(call):
        call.body = call.body.replace(b'"hunter2"', b'["hunter2"]')
        replies.append(call.forward())
        return replies[-1]

    replies = []
    clouds_yaml.write_text(json.dumps({"clouds": {CLOUD: {"auth": with_password(project, proxy, "hunter2")}}}))
    caplog.set_level(logging.DEBUG)
    with pytest.raises(LockedOut) as wrong:
        await provider.observe()
    proxy.on(LOGIN, as_a_list)
    with pytest.raises(Misconfigured) as malformed:
        await provider.observe()

    assert b"hunter2" in replies[0].body
    shown = [line for raised in (wrong, malformed) for line in traceback.format_exception(raised.value)]
    assert "hunter2" not in "".join(shown) + caplog.text


async def test_a_region_that_the_cloud_lacks_is_named_as_a_possible_cause(provider, clouds_yaml):
    clouds_yaml.write_text(clouds_yaml.read_text().replace("RegionOne", "RegionTwo"))

    with pytest.raises(Misconfigured, match=r"no compute service.*region_name"):
        await provider.observe()


async def test_a_nova_that_is_too_old_refuses_the_version(provider, proxy):
    def too_new(call):
        call.headers["OpenStack-API-Version"] = "compute 2.999"
        return call.forward()

    proxy.on("GET compute .*", too_new)

    with pytest.raises(VersionRefused, match="Rocky"):
        await provider.observe()


@pytest.mark.parametrize("call", [LOGIN, LISTING])
async def test_a_read_or_a_launch_that_hangs_before_its_order_ends_and_has_changed_nothing(new_provider, proxy, call):
    provider = new_provider(request_timeout=1)
    proxy.on(f"{call}|GET image .*", proxy.hang)

    with pytest.raises(Unavailable, match="within 1s"):
        await provider.observe()
    with pytest.raises(Unavailable, match="within 1s"):
        await provider.launch("small", 1, "first")
    assert not proxy.made(CREATE)
