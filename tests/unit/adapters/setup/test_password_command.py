"""`password`, against the portal's stand-in."""

import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from adapters.portal.provider import Portal
from adapters.settings.loading import load_settings
from tests.support.denbi import autoscaling
from tests.support.portal.cloud import Cloud
from tests.support.portal.server import FLAVORS, UP, Held, StandIn, answers, page_that_quotes_the_request, server_error
from tests.support.publications import free_address
from tests.support.terminal import fleetkeeper


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def portal(request):
    with StandIn(Cloud(request.param)) as portal:
        yield portal


@pytest.fixture(autouse=True)
def file(portal, settings_file, tmp_path):
    settings_file(provider=portal.settings(tmp_path / "cluster_pw.json"))
    return tmp_path / "cluster_pw.json"


def store(password):
    return fleetkeeper("password", piped=f"{password}\n".encode())


def launch():
    async def as_a_controller():
        async with Portal(load_settings(None).provider, playbook_dir=None) as provider:
            return await provider.launch("small", 1, "")

    return anyio.run(as_a_controller)


def test_a_password_that_the_portal_accepts_is_stored_alone_and_stays_valid(portal, file):
    outcome = store(new := portal.new_password())

    assert (outcome.status, outcome.err, json.loads(file.read_text())) == (0, "", {"password": new})
    assert "The portal accepts it." in outcome.out
    assert (portal.passwords[-1], [call.route for call in portal.calls]) == (new, [FLAVORS])
    assert not portal.leaks_in(outcome.out)


@pytest.mark.parametrize("how", ["piped", "de.NBI's flag"])
def test_a_wrong_password_does_not_replace_one_that_works(file, monkeypatch, how):
    monkeypatch.setenv("FLEETKEEPER_CONFIG", "fleetkeeper.yaml")
    before = file.read_text()

    outcome = store("s3cret") if how == "piped" else autoscaling("-p", piped=b"s3cret")

    assert (outcome.status, outcome.out, file.read_text()) == (1, "", before)
    assert f"refuses this password, so the one in {file} stays" in outcome.err
    assert "s3cret" not in outcome.err


def test_a_wrong_password_does_not_replace_one_that_cannot_be_tried(portal, file):
    before = file.read_text()
    portal.fail(lambda call, serve: serve() if call.body["password"] == "wrong" else server_error(call, serve))

    assert (store("wrong").status, file.read_text()) == (1, before)


@pytest.mark.parametrize("has_one", [False, True], ids=["none is stored", "locked out"])
def test_with_no_working_password_to_lose_a_refused_one_is_stored_with_a_warning(portal, file, has_one):
    portal.new_password()
    if not has_one:
        file.unlink()

    outcome = store("lagging")

    assert (outcome.status, "accepts" in outcome.out) == (0, False)
    assert "The portal refuses this password, and no other that works is stored." in outcome.err
    earlier = {"earlier_passwords": portal.passwords[:1]} if has_one else {}
    assert json.loads(file.read_text()) == {"password": "lagging", **earlier}


def test_a_damaged_file_is_replaced_only_by_a_password_that_is_not_refused(portal, file):
    file.write_text("torn")

    assert (store("wrong").status, file.read_text()) == (1, "torn")
    assert (store(portal.passwords[-1]).status, launch()) == (0, 1)


@pytest.mark.parametrize("is_valid", [True, False])
@pytest.mark.parametrize("outage", ["unreachable", "error page", "proxy's page", "version"])
def test_a_password_that_cannot_be_tried_is_kept_with_the_old_and_the_valid_one_wins(
    portal, monkeypatch, outage, is_valid
):
    with monkeypatch.context() as meanwhile:
        match outage:
            case "unreachable":
                meanwhile.setenv("FLEETKEEPER_PROVIDER__URL", f"http://{free_address()}/api")
            case "version":
                meanwhile.setattr(portal, "version", "9.9.9")
            case _:
                portal.fail(page_that_quotes_the_request if outage == "error page" else answers(200, {"log": "in"}))
        outcome = store(portal.new_password() if is_valid else "wrong")
    portal.recover()

    assert (outcome.status, "accepts" in outcome.out) == (0, False)
    assert outcome.err.startswith("The password could not be tried.")
    assert not portal.leaks_in(outcome.out + outcome.err)
    assert launch() == 1


def test_a_scaling_call_under_way_is_not_taken_for_a_lock_out(portal, file):
    def release_once_the_stored_one_is_refused(call, serve):
        if call.body["password"] == portal.passwords[0]:
            held.release.set()
        return serve()

    portal.fail(held := Held(), UP)
    portal.fail(release_once_the_stored_one_is_refused, FLAVORS)
    with ThreadPoolExecutor() as controller:
        launched = controller.submit(launch)
        assert held.served.wait(60)
        outcome = store("wrong")
        held.release.set()

    assert (outcome.status, launched.result()) == (1, 1)
    assert json.loads(file.read_text())["password"] == portal.passwords[1]


def test_a_scaling_call_just_after_the_try_keeps_its_new_password_in_front(portal, file):
    def scale_before_the_reply(call, serve):
        reply = serve()
        launch()
        return reply

    portal.fail(scale_before_the_reply, FLAVORS, times=1)

    assert store(portal.passwords[0]).status == 0
    assert json.loads(file.read_text()) == {"password": portal.passwords[1]}
