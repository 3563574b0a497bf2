import json
import shutil
from pathlib import Path

import pytest

from controller.model.errors import Misconfigured, OutcomeUnknown, Unavailable

SCRIPT = """#!/usr/bin/env sh\necho '{"launched": 1}'\n"""


async def test_the_verb_is_the_only_argument_and_the_request_is_one_line_of_input(program, provider_of):
    replies = """list) echo '{"workers": []}';; launch) echo '{"launched": 2}';; *) echo '{"deleted": true}';;"""
    file = program(f'read -r request && echo "$* $request" >>calls; case $1 in {replies} esac')
    provider = provider_of(file.rename(file.with_name("my cloud; $HOME")))

    await provider.observe()
    await provider.launch("small", 2, "0a1b")
    await provider.release({"w2", "w1"})

    calls = [line.split(" ", 1) for line in Path("calls").read_text().splitlines()]
    assert [(verb, json.loads(request)) for verb, request in calls] == [
        ("list", {}),
        ("launch", {"flavor": "small", "count": 2, "token": "0a1b"}),
        ("delete", {"workers": ["w1", "w2"]}),
    ]


async def test_the_program_is_never_asked_to_delete_nothing_or_to_launch_an_unknown_flavor(program, provider_of):
    provider = provider_of(program("touch called"))

    await provider.release([])
    with pytest.raises(Misconfigured, match="huge is not one of"):
        await provider.launch("huge", 1, "token")

    assert not Path("called").exists()


def test_a_launch_is_repeated_only_on_the_operators_word(provider_of):
    assert not provider_of("my-cloud").repeats_launches
    assert provider_of("my-cloud", idempotent=True).repeats_launches


@pytest.mark.parametrize(
    ("ending", "timeout", "named"),
    [
        ("exit 3", 60, "ended with status 3"),
        ("kill -9 $$", 60, "ended by signal 9"),
        ("exec tail -f /dev/null", 0.2, "gave no answer within"),
        ("exec yes ' '", 60, "printed more than 16 MiB"),
    ],
)
async def test_a_good_reply_counts_for_nothing_if_the_program_ends_badly(program, provider_of, ending, timeout, named):
    def provider(reply):
        return provider_of(program(f"echo '{json.dumps(reply)}'; {ending}"), request_timeout=timeout)

    with pytest.raises(Unavailable, match=named):
        await provider({"workers": []}).observe()
    with pytest.raises(OutcomeUnknown, match=named):
        await provider({"launched": 1}).launch("small", 1, "token")
    with pytest.raises(OutcomeUnknown, match=named):
        await provider({"deleted": True}).release(["w1"])


@pytest.mark.parametrize("ending", ["exit 1", "exit 0", "echo private", "exec yes private"])
async def test_a_failure_quotes_the_end_of_stderr_as_text_and_none_of_stdout(program, provider_of, ending):
    provider = provider_of(program(rf"seq 9999 >&2; printf '\033[31mNo route\377' >&2; {ending}"))

    with pytest.raises(Unavailable) as raised:
        await provider.observe()

    message = str(raised.value)
    assert message.endswith("9999\\n\\x1b[31mNo route\N{REPLACEMENT CHARACTER}")
    assert len(message) < 1000
    assert "private" not in message


async def test_stderr_does_not_spoil_a_good_reply(program, provider_of):
    provider = provider_of(program("""echo Deprecated >&2; echo '{"launched": 1}'"""))

    assert await provider.launch("small", 1, "token") == 1


@pytest.mark.parametrize(
    ("content", "mode", "named"),
    [
        (SCRIPT.encode(), 0o644, "is not executable. Run chmod"),
        (SCRIPT.replace("\n", "\r\n").encode(), 0o755, "CRLF"),
        (SCRIPT.encode("utf-8-sig"), 0o755, "BOM"),
        (SCRIPT.encode("utf-16"), 0o755, "BOM"),
        (b"echo\n", 0o755, "names no interpreter"),
        (b"", 0o755, "names no interpreter"),
        (b"#! /opt/gone/python3 -u\n", 0o755, "needs /opt/gone/python3, which"),
    ],
    ids=["mode", "crlf", "bom", "utf-16", "no first line", "empty", "no interpreter"],
)
async def test_a_program_that_cannot_begin_has_launched_nothing_and_the_cause_is_named(
    provider_of, content, mode, named
):
    (file := Path("my-cloud")).write_bytes(content)
    file.chmod(mode)

    with pytest.raises(Misconfigured, match=named):
        await provider_of(file).launch("small", 1, "token")


@pytest.mark.parametrize(("path", "named"), [("gone", "No such file"), (".", "Is a directory")])
async def test_a_wrong_path_names_the_setting(provider_of, path, named):
    with pytest.raises(Misconfigured, match=rf"{named}.*provider\.program"):
        await provider_of(path).observe()


async def test_a_compiled_program_is_run(provider_of):
    with pytest.raises(Unavailable, match="`false list` ended with status 1"):
        await provider_of(shutil.which("false")).observe()
