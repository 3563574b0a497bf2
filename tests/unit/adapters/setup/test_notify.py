"""`notify --test`, with a real receiver and a real command."""

import json
from pathlib import Path

import pytest

from tests.support.publications import free_address
from tests.support.terminal import fleetkeeper
from tests.unit.adapters.telemetry.test_notifications import LOCK_OUT, REFUSED, webhook

KEEP = ["/bin/sh", "-c", 'read -r line; printf %s "$line" >mail']


def test_each_channel_gets_one_test_with_the_keys_of_an_alert(settings_file):
    with webhook() as (url, bodies):
        settings_file(notifications={"webhook": url, "command": KEEP})
        outcome = fleetkeeper("notify", "--test")

    (message,) = bodies
    assert (outcome.status, json.loads(Path("mail").read_text())) == (0, message)
    assert message.keys() >= LOCK_OUT.keys() and message["event"] == "test"
    assert "ok The webhook took" in outcome.words and "ok The notification command took" in outcome.words
    assert "s3cret" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("reply", "said"), [(REFUSED, "answered 503"), (b"", "no answer within"), (None, "Cannot reach")]
)
def test_a_webhook_that_fails_fails_the_test_but_not_the_command(settings_file, reply, said):
    with webhook(reply) as (url, _):
        address = f"http://{free_address()}/hooks/s3cret" if reply is None else url
        settings_file(notifications={"webhook": address, "command": KEEP, "timeout": 1 if reply == b"" else 60})
        outcome = fleetkeeper("notify", "--test")

    assert (outcome.status, Path("mail").exists()) == (1, True)
    assert said in outcome.words
    assert "s3cret" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["absent"], "Cannot run absent"),
        (["/bin/sh", "-c", r'printf "\033[2Jno way to $0" >&2; exit 7', "http://127.0.0.1:1/s3cret"], "no way to"),
    ],
)
def test_a_command_that_fails_is_quoted_without_addresses_or_controls(settings_file, command, said):
    settings_file(notifications={"command": command})

    outcome = fleetkeeper("notify", "--test")

    assert (outcome.status, said in outcome.words) == (1, True)
    assert "s3cret" not in outcome.out and "\x1b" not in outcome.out


def test_without_a_channel_or_without_the_flag_nothing_is_sent(settings_file):
    settings_file()
    unset = fleetkeeper("notify", "--test")
    settings_file(notifications={"command": KEEP})

    assert (unset.status, "notifications.webhook" in unset.err) == (2, True)
    assert (fleetkeeper("notify").status, Path("mail").exists()) == (2, False)
