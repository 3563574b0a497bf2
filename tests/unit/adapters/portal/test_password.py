import errno
import fcntl
import json
import os
import shutil
from contextlib import suppress

import anyio
import pytest

from adapters.portal.password import read_password, save_password
from adapters.portal.provider import Portal
from controller.model.errors import CannotWrite, LockedOut, Misconfigured, NoCapacity, OutcomeUnknown, Unavailable
from tests.support.portal import EXAMPLES
from tests.support.portal.bench import bench_in
from tests.support.portal.server import FLAVORS, LISTING, UP, Held, Reply, answers, lost_reply, then_down


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def stored(bench):
    return json.loads(bench.settings.password_file.read_text())


async def launch_into_an_outage(bench, status=500, password=None):
    bench.portal.fail(then_down(bench.portal, status, password), UP)
    with suppress(OutcomeUnknown):
        await bench.provider.launch("small", 1, "")


async def until(condition):
    with anyio.fail_after(10):
        while not condition():
            await anyio.sleep(0.005)


def test_a_saved_password_has_the_format_of_the_original_script_and_is_private(tmp_path):
    original, path = EXAMPLES / "cluster_pw.json", tmp_path / "cluster_pw.json"

    save_password(path, f" {read_password(original)}\n")

    assert path.read_text() == original.read_text()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("saved", [b'\xef\xbb\xbf{\r\n"password": "pw"\r\n}\r\n', b'{"password": " pw ", "other": 1}'])
def test_a_password_file_is_read_as_people_save_it(tmp_path, saved):
    (tmp_path / "pw").write_bytes(saved)

    assert read_password(tmp_path / "pw") == "pw"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"hunter2", "not valid JSON"),
        (b"[" * 50_000, "not valid JSON"),
        (b'{"Password": "hunter2"}', "does not hold"),
        (b'{"password": ""}', "does not hold"),
        ('{"password": "hunter2"}'.encode("utf-16"), "not UTF-8"),
        (b"hunter2" * 10_000, "larger than"),
    ],
    ids=range(6),
)
def test_a_bad_password_file_names_the_cause_and_not_its_content(tmp_path, saved, cause):
    (tmp_path / "pw").write_bytes(saved)

    with pytest.raises(Misconfigured, match=cause) as refusal:
        read_password(tmp_path / "pw")
    assert "hunter2" not in str(refusal.value)


async def test_scaling_calls_at_the_same_time_each_use_the_password_of_the_one_before(both):
    async with anyio.create_task_group() as calls:
        for _ in range(3):
            calls.start_soon(both.provider.launch, "small", 1, "")

    assert len(both.portal.cloud.workers) == 3
    assert both.stored_password() == both.portal.passwords[3]


async def test_a_lock_that_is_never_released_fails_the_scaling_call_unsent(tmp_path):
    async with bench_in(tmp_path, scaling_timeout=0.1) as bench:
        with bench.settings.password_file.with_suffix(".json.lock").open("w") as lock, anyio.fail_after(10):
            fcntl.flock(lock, fcntl.LOCK_EX)
            with pytest.raises(Unavailable, match=r"holds .*cluster_pw\.json\.lock"):
                await bench.provider.launch("small", 1, "")

        assert bench.portal.calls == []


@pytest.mark.parametrize(
    ("call", "number"), [("posix_fallocate", errno.ENOSPC), ("replace", errno.EBUSY), ("open", errno.EROFS)]
)
async def test_no_scaling_call_is_made_unless_its_password_could_be_saved(v2, monkeypatch, call, number):
    with monkeypatch.context() as disk:
        disk.setattr(os, call, failing(number))
        with pytest.raises(CannotWrite, match=os.strerror(number)):
            await v2.provider.launch("small", 1, "")

    assert v2.portal.calls == []


async def test_a_password_that_the_disk_refuses_after_the_call_is_saved_once_it_can_be(v2, monkeypatch):
    def break_disk(call, serve):
        monkeypatch.setattr(os, "fsync", failing(errno.EIO))
        return serve()

    v2.portal.fail(break_disk, UP)
    assert await v2.provider.launch("small", 1, "") == 1
    with pytest.raises(CannotWrite):
        await v2.provider.observe()

    monkeypatch.undo()
    assert len((await v2.provider.observe()).workers) == 1
    assert v2.stored_password() == v2.portal.passwords[-1]


async def test_a_password_that_a_killed_process_had_written_but_not_renamed_is_found(v2):
    draft = v2.settings.password_file.with_name(".cluster_pw.json.k1ll3d_9")
    draft.write_text(json.dumps({"password": v2.portal.new_password()}) + "\0" * 100)

    await v2.provider.launch("small", 1, "")

    assert v2.stored_password() == v2.portal.passwords[-1]
    assert not draft.exists()


async def test_a_cancelled_scaling_call_still_saves_its_password(v2):
    v2.portal.fail(held := Held(), UP)

    async with anyio.create_task_group() as call:
        call.start_soon(v2.provider.launch, "small", 1, "")
        await until(held.served.is_set)
        call.cancel_scope.cancel()
        held.release.set()

    assert v2.stored_password() == v2.portal.passwords[1]


@pytest.mark.parametrize("same_process", [True, False])
async def test_a_read_that_races_a_scaling_call_is_no_lock_out(both, same_process):
    both.portal.fail(held := Held(), UP)
    both.portal.fail(refusal := Held(), LISTING, times=1)
    refusal.release.set()

    async def launch():
        async with anyio.create_task_group() as call:
            call.start_soon(both.provider.launch, "small", 1, "")
            await until(refusal.served.is_set)
            await anyio.sleep(0.05)
            held.release.set()

    async with Portal(both.settings, playbook_dir=None) as other, anyio.create_task_group() as beside:
        beside.start_soon(launch)
        await until(held.served.is_set)
        view = await (both.provider if same_process else other).observe()

    assert len(view.workers) == 1
    assert [call.body["password"] for call in both.portal.calls_to(LISTING)] == both.portal.passwords


@pytest.mark.parametrize("generation", [1, 2])
async def test_a_lock_out_names_the_web_page_and_ends_when_the_file_is_corrected(tmp_path, generation):
    async with bench_in(tmp_path, generation, web_page="https://portal.example.org/#/clusters") as bench:
        password = bench.portal.new_password()
        for call in bench.provider.observe, lambda: bench.provider.launch("small", 1, ""):
            with pytest.raises(LockedOut, match=r"scaled the cluster in the portal's web page.*org/#/clusters"):
                await call()

        save_password(bench.settings.password_file, password)

        assert await bench.provider.launch("small", 1, "") == 1


async def test_a_lock_out_after_a_lost_reply_says_so(v2):
    v2.portal.fail(lost_reply, UP)
    with pytest.raises(OutcomeUnknown):
        await v2.provider.launch("small", 1, "")

    with pytest.raises(LockedOut, match="never arrived"):
        await v2.provider.observe()


async def test_a_refusal_that_replaces_the_password_has_it_saved(v2):
    v2.portal.fail(lambda *_: Reply(400, {"error": "over quota", "password": v2.portal.new_password()}), UP)

    with pytest.raises(NoCapacity):
        await v2.provider.launch("small", 1, "")

    assert v2.stored_password() == v2.portal.passwords[1]


async def test_a_refusal_that_echoes_a_masked_password_leaves_ours_alone(v2):
    v2.portal.fail(answers(400, {"error": "over quota", "password": "********"}), UP)

    with pytest.raises(NoCapacity):
        await v2.provider.launch("small", 1, "")

    assert v2.stored_password() == v2.portal.passwords[0]


async def test_a_password_file_that_is_a_link_stays_one(v2, tmp_path):
    real = shutil.move(v2.settings.password_file, tmp_path / "real.json")
    v2.settings.password_file.symlink_to(real)

    await v2.provider.launch("small", 1, "")

    assert read_password(real) == v2.portal.passwords[1]


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("sent_back", [None, "********"], ids=["real", "useless"])
async def test_both_passwords_are_kept_through_an_outage_and_a_restart_until_one_is_proven(both, status, sent_back):
    old = both.portal.passwords[0]
    await launch_into_an_outage(both, status, sent_back)
    with pytest.raises(Unavailable):
        await both.provider.observe()
    assert stored(both) == {"password": sent_back or both.portal.passwords[1], "earlier_passwords": [old]}
    assert both.settings.password_file.stat().st_mode & 0o777 == 0o600

    both.portal.recover()
    async with Portal(both.settings, playbook_dir=None) as restarted:
        await restarted.observe()

    assert stored(both) == {"password": both.portal.passwords[-1]}


@pytest.mark.parametrize("page", [b"<h1>Back soon</h1>", {"status": "maintenance"}])
async def test_a_page_with_status_200_proves_no_password(v2, page):
    await launch_into_an_outage(v2, password="********")
    v2.portal.fail(answers(200, page))

    for call in v2.provider.observe, lambda: v2.provider.launch("small", 1, ""):
        with pytest.raises(Unavailable):
            await call()

    assert stored(v2)["earlier_passwords"] == v2.portal.passwords


async def test_no_scaling_call_begins_while_the_password_is_in_doubt(v2):
    for sent_back in (None, "********", None):
        await launch_into_an_outage(v2, password=sent_back)
        calls = len(v2.portal.calls_to(UP))
        with pytest.raises(Unavailable):
            await v2.provider.launch("small", 1, "")
        assert len(v2.portal.calls_to(UP)) == calls
        v2.portal.recover()

    assert await v2.provider.launch("small", 1, "") == 1
    assert (len(v2.portal.cloud.workers), stored(v2)) == (3, {"password": v2.portal.passwords[-1]})


async def test_an_old_password_that_works_for_a_while_does_not_displace_its_successor(v2):
    await launch_into_an_outage(v2)
    v2.serve()

    await v2.provider.observe()

    assert stored(v2) == {"password": v2.portal.passwords[1]}


async def test_a_new_password_that_the_portal_does_not_know_at_once_is_kept(v2):
    def as_a_server_that_lags(call, serve):
        known, v2.portal.passwords = v2.portal.passwords, v2.portal.passwords[:1]
        try:
            return serve()
        finally:
            v2.portal.passwords = known

    v2.portal.fail(as_a_server_that_lags, FLAVORS)
    await v2.provider.launch("small", 1, "")
    v2.portal.recover()

    await v2.provider.observe()

    assert stored(v2) == {"password": v2.portal.passwords[1]}


async def test_a_reply_whose_password_would_not_fit_the_file_leaves_ours_alone(v2):
    await launch_into_an_outage(v2, password="x" * 100_000)

    assert read_password(v2.settings.password_file) == v2.portal.passwords[0]


@pytest.mark.parametrize("obstacle", ["another user", "read-only"])
async def test_a_reader_that_may_not_write_the_file_finds_the_valid_password(v2, monkeypatch, obstacle):
    await launch_into_an_outage(v2, password="********")
    v2.portal.recover()
    before = stored(v2)
    if obstacle == "read-only":
        monkeypatch.setattr(os, "replace", failing(errno.EROFS))
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)

    assert (await v2.provider.observe()).flavors
    assert stored(v2) == before


async def test_an_operators_typing_errors_do_not_cost_the_valid_password(v2):
    for attempt in range(20):
        save_password(v2.settings.password_file, f"wrong {attempt}")

    await v2.provider.observe()

    assert stored(v2) == {"password": v2.portal.passwords[0]}


@pytest.mark.parametrize("route", [UP, FLAVORS], ids=["the scaling call", "the proof"])
@pytest.mark.parametrize("is_valid", [True, False])
async def test_a_password_that_an_operator_stores_during_a_call_is_tried_too(v2, route, is_valid):
    def store_meanwhile(call, serve):
        reply = serve()
        save_password(v2.settings.password_file, v2.portal.new_password() if is_valid else "wrong")
        return reply

    v2.portal.fail(store_meanwhile, route, times=1)
    await v2.provider.launch("small", 1, "")

    await v2.provider.observe()
    assert stored(v2) == {"password": v2.portal.passwords[-1]}


async def test_an_error_that_quotes_an_earlier_password_is_not_repeated(v2):
    await launch_into_an_outage(v2)
    v2.portal.fail(answers(500, {"error": f"Cannot replace {v2.portal.passwords[0]}"}))

    with pytest.raises(Unavailable) as error:
        await v2.provider.observe()
    assert not v2.portal.leaks_in(str(error.value))


async def test_a_password_file_that_is_deleted_during_the_call_is_written_anew(v2):
    def delete_meanwhile(call, serve):
        for file in v2.settings.password_file.parent.iterdir():
            file.unlink()
        return serve()

    v2.portal.fail(delete_meanwhile, UP)
    await v2.provider.launch("small", 1, "")

    assert stored(v2) == {"password": v2.portal.passwords[1]}
