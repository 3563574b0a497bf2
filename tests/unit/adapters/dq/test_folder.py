import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from adapters.dq.folder import Folder
from adapters.dq.settings import DqSettings, parse_range


def queued(dq):
    return Folder(DqSettings(folder=dq.path, host_prefix="deep", hosts="1-4")).queued()


@pytest.mark.parametrize(
    ("text", "numbers"), [("", ()), ("7", (7,)), ("3-1", (3, 2, 1)), (" 2 , 1 - 3,", (2, 1, 3)), ("07", (7,))]
)
def test_a_range_keeps_its_order_of_preference(text, numbers):
    assert parse_range(text) == numbers


@pytest.mark.parametrize("text", ["deep7", "1-", "-1", "1 2", "1-2-3", "1-99999", "$(seq 3)", "1," * 300])
def test_anything_else_is_no_range(text):
    with pytest.raises(ValueError, match=r"not a host number|more than 256 parts"):
        parse_range(text)


@given(st.lists(st.integers(0, 9999), unique=True, max_size=20))
def test_a_list_of_numbers_reads_as_itself(numbers):
    assert list(parse_range(",".join(map(str, numbers)))) == numbers


@pytest.mark.parametrize(
    ("env", "numbers"),
    [
        (b"", [4, 3, 2, 1]),
        (b"export DQ_RANGE=\n", [4, 3, 2, 1]),
        (b"export DQ_RANGE=1-9\nexport DQ_EXCLUDE=2,3\n", [1, 4]),
        (b"\xef\xbb\xbfexport DQ_RANGE='2, 1'\r\nexport DQ_NOTE=caf\xe9\r\n", [2, 1]),
        (b'export DQ_RANGE="2"\n', [2]),
        (b"export DQ_RANGE=1\nexport DQ_RANGE=2\n", [2]),
    ],
)
def test_the_allowed_hosts_come_from_env_txt(dq, env, numbers):
    (dq.of(dq.submit()) / "env.txt").write_bytes(env)
    assert queued(dq)[0].allowed == tuple(f"deep{number}" for number in numbers)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda file: file.write_text("export DQ_EXCLUDE='1"), "DQ_EXCLUDE has a quote"),
        (lambda file: file.write_text("export DQ_EXCLUDE=x"), "DQ_EXCLUDE is wrong"),
        (lambda file: file.write_text("#" * 300_000), "at most 256 KiB"),
        (lambda file: None, "env.txt cannot be read"),
        (os.mkfifo, "not a plain file"),
        (lambda file: file.symlink_to("user.txt"), "not a plain file"),
    ],
)
def test_a_bad_file_spoils_only_its_own_job(dq, spoil, words):
    file = dq.of(dq.submit()) / "env.txt"
    file.unlink()
    spoil(file)
    dq.submit()
    bad, good = queued(dq)
    assert words in bad.fault
    assert (bad.allowed, good.fault) == ((), "")


def test_the_queue_is_in_numeric_order_without_stray_files(dq):
    jobs = [dq.submit("ben-o") for _ in range(11)]
    for stray in (".lock", ".1-ana", "notes-old"):
        (dq.jobs / "queue" / stray).touch()
    assert [(job.id, job.owner) for job in queued(dq)] == [(job, "ben-o") for job in jobs]


def test_a_login_that_looks_like_an_option_is_refused(dq):
    dq.submit("-v")
    assert "login" in queued(dq)[0].fault


@pytest.mark.parametrize(
    ("hosts", "words"),
    [
        ({}, "no hosts"),
        ({"hosts": "1-3", "new_hosts": 3}, "deep3 is in both"),
        ({"hosts": "deep1"}, "not a host number"),
    ],
)
def test_settings_name_what_is_wrong_with_the_hosts(hosts, words):
    with pytest.raises(ValidationError, match=words):
        DqSettings(folder="dq", host_prefix="deep", **hosts)


async def test_a_lock_file_that_we_create_can_be_taken_by_the_rest_of_the_group(dq):
    async with Folder(DqSettings(folder=dq.path, host_prefix="deep", hosts="1")).locked():
        assert (dq.jobs / "queue/.lock").stat().st_mode & 0o060 == 0o060
