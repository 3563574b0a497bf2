import socket

import pytest
from pydantic import ValidationError

from adapters._shared.findings import Grade
from adapters.telemetry.checks import diagnose
from adapters.telemetry.settings import MetricsSettings, NotificationSettings, host_and_port
from tests.support.publications import free_address


@pytest.mark.parametrize(("typed", "meant"), [(" LocalHost:9464 ", ("localhost", 9464)), ("[::1]:80", ("::1", 80))])
def test_an_address_is_a_host_and_a_port(typed, meant):
    assert host_and_port(MetricsSettings(address=typed).address) == meant


@pytest.mark.parametrize("typed", [9464, ":9464", "localhost", "localhost:99999", "http://localhost:9464", "[::1:80"])
def test_any_other_address_is_refused_with_an_example(typed):
    with pytest.raises(ValidationError, match=r"such as 127\.0\.0\.1:9464"):
        MetricsSettings(address=typed)


def test_the_webhook_is_shown_neither_in_the_settings_nor_in_their_errors():
    settings = NotificationSettings(webhook="https://chat.example.org/hooks/s3cret")
    with pytest.raises(ValidationError, match="URL") as refusal:
        NotificationSettings(webhook="chat.example.org/hooks/s3cret")

    assert "s3cret" not in f"{settings!r} {settings.model_dump_json()} {refusal.value}"


async def grades(address=None, command=()):
    found = await diagnose(
        metrics=MetricsSettings(address=address), notifications=NotificationSettings(command=command)
    )
    assert all(each.remedy for each in found if each.grade is not Grade.OK)
    return {each.check: each.grade for each in found}


async def test_doctor_checks_only_what_is_set():
    assert await grades() == {}
    assert await grades(free_address(), ["cat"]) == {"metrics_address": Grade.OK, "notification_command": Grade.OK}


async def test_doctor_finds_a_missing_command():
    assert await grades(command=["no-such-mailer"]) == {"notification_command": Grade.FAILED}


async def test_doctor_finds_an_address_that_is_taken_or_impossible():
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert await grades(f"127.0.0.1:{other.getsockname()[1]}") == {"metrics_address": Grade.WARNING}
    assert await grades("head..node:9464") == {"metrics_address": Grade.FAILED}
