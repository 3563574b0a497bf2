import html
import json
import socket
import time
import traceback
from email.utils import formatdate
from urllib.parse import quote

import anyio
import pytest

from adapters.portal.replies import MAX_DEPTH, MAX_MIB
from controller.model.errors import LockedOut, Misconfigured, NoCapacity, OutcomeUnknown, Unavailable, VersionRefused
from tests.support.portal.bench import bench_in
from tests.support.portal.server import (
    DOWN,
    FLAVORS,
    LISTING,
    UP,
    Reply,
    answers,
    page_that_quotes_the_request,
    server_error,
)


def launch(bench):
    return bench.provider.launch("small", 1, "")


async def test_requests_have_the_bodies_of_the_examples(both):
    up, down = both.example("scale-up.request"), both.example("scale-down.request")
    both.settings.password_file.write_text(json.dumps({"password": up["password"]}))
    listing = both.example("scale-data.response")
    listing.get("workers", listing.get("active_worker"))[0]["hostname"] = down["worker_hostnames"][0]
    both.serve(listing)
    both.portal.fail(answers(200, both.example("scale-up.response")), UP)
    both.portal.fail(answers(200, both.example("scale-down.response")), DOWN)

    await both.provider.launch(up["worker_flavor_name"], up["upscale_count"], "")
    await both.provider.release(down["worker_hostnames"])
    await both.provider.observe()

    expected = {UP: "scale-up", DOWN: "scale-down", LISTING: "scale-data", FLAVORS: "usable_flavors"}
    for route, example in expected.items():
        assert both.portal.calls_to(route)[-1].body == both.example(f"{example}.request")


@pytest.mark.parametrize(
    ("generation", "example", "meaning"),
    [
        (1, "error-400-outdated", VersionRefused),
        (1, "error-400-quota", NoCapacity),
        (1, "error-401-password", LockedOut),
        (2, "error-400-quota", NoCapacity),
        (2, "error-401-outdated", VersionRefused),
        (2, "error-401-password", LockedOut),
    ],
)
async def test_errors_are_told_apart_by_their_body(tmp_path, generation, example, meaning):
    async with bench_in(tmp_path, generation) as bench:
        bench.portal.fail(answers(int(example.split("-")[1]), bench.example(example)))

        with pytest.raises(meaning):
            await launch(bench)


async def test_a_401_from_something_else_than_the_portal_is_no_lock_out(v2):
    v2.portal.fail(answers(401, b"<h1>Proxy login</h1>"))

    with pytest.raises(Unavailable, match="HTTP 401"):
        await v2.provider.observe()


async def test_a_refused_version_names_the_one_to_set(both):
    both.portal.version = "9.1.0"

    with pytest.raises(VersionRefused, match=r"provider\.version .* to 9\.1\.0"):
        await both.provider.observe()


async def test_a_listing_of_another_version_is_a_refusal(both):
    both.serve(both.example("scale-data.response") | {"VERSION": "9.1.0", "AUTOSCALING_VERSION": "9.1.0"})

    with pytest.raises(VersionRefused, match=r"9\.1\.0"):
        await both.provider.observe()


@pytest.mark.parametrize("fault", [server_error, answers(200, {}), answers(200, b"<html>")])
async def test_a_scaling_call_without_a_clear_answer_has_an_unknown_outcome(v2, fault):
    v2.portal.fail(fault, UP)

    with pytest.raises(OutcomeUnknown):
        await launch(v2)
    assert len(v2.portal.calls) == 1


async def test_a_scaling_call_that_never_connects_has_changed_nothing(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        async with bench_in(tmp_path, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/") as bench:
            with pytest.raises(Unavailable, match="Cannot reach"):
                await launch(bench)


async def test_a_reply_that_drips_for_ever_meets_the_deadline(tmp_path):
    async with bench_in(tmp_path, request_timeout=0.3, scaling_timeout=0.3) as bench:
        bench.portal.fail(lambda *_: Reply(200, b"{", drips=True))

        with pytest.raises(Unavailable, match="no answer within"), anyio.fail_after(10):
            await bench.provider.observe()
        with pytest.raises(OutcomeUnknown, match="within"):
            await launch(bench)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("120", 120), (lambda: formatdate(time.time() + 600), 600), ("9" * 400, 3600), ("soon", 0), ("-5", 0)],
    ids=["seconds", "date", "huge", "nonsense", "negative"],
)
async def test_throttling_is_no_lack_of_capacity_and_says_how_long_to_wait(v2, header, seconds):
    value = header() if callable(header) else header
    v2.portal.fail(answers(429, {"error": "Request quota exceeded"}, {"Retry-After": value}))

    with pytest.raises(Unavailable) as refusal:
        await launch(v2)
    assert refusal.value.retry_after == pytest.approx(seconds, rel=0.1)


async def test_a_redirect_is_not_followed(v2):
    v2.portal.fail(answers(307, b"", {"Location": f"{v2.portal.url}/k3x9/{FLAVORS}/"}), LISTING)

    with pytest.raises(Misconfigured, match=r"provider\.url"):
        await v2.provider.observe()
    assert len(v2.portal.calls) == 1


@pytest.mark.parametrize(
    "body",
    [
        b'{"workers": [], "padding": "' + b"x" * (MAX_MIB << 20) + b'"}',
        b'{"workers": [], "deep": ' + b"[" * MAX_DEPTH + b"]" * MAX_DEPTH + b"}",
        b"[" * 1_000_000,
        b'{"workers": [{"hostname": "\\ud800"}]}',
        b'{"workers": [{"hostname": "w1"}',
        b'{"workers": [{"status": "active"}]}',
        b'{"workers": null}',
        b"[]",
    ],
    ids=["large", "deep", "bottomless", "not-text", "cut-off", "nameless", "null", "array"],
)
async def test_a_listing_that_is_nonsense_or_beyond_the_limits_is_no_view(v2, body):
    v2.portal.fail(answers(200, body), LISTING)

    with pytest.raises(Unavailable):
        await v2.provider.observe()


def quoting(escape):
    return lambda call, _: Reply(500, {"error": f"Cannot serve {escape(call.body['password'])}"})


@pytest.mark.parametrize(
    "fault",
    [page_that_quotes_the_request, *map(quoting, [str, repr, json.dumps, html.escape, quote, lambda text: text[:9]])],
)
async def test_an_error_that_quotes_the_request_does_not_pass_the_password_on(v2, fault):
    v2.portal.fail(fault)

    for call, meaning in (v2.provider.observe, Unavailable), (lambda: launch(v2), OutcomeUnknown):
        with pytest.raises(meaning) as failure:
            await call()
        assert v2.portal.passwords[0][:8] not in "".join(traceback.format_exception(failure.value))


async def test_the_words_of_an_error_are_passed_on_without_control_characters(v2):
    v2.portal.fail(answers(400, {"error": "Cluster\x1b[2J\nis locked"}))

    with pytest.raises(Unavailable, match=r"HTTP 400 \(Cluster \[2J is locked\)"):
        await launch(v2)
