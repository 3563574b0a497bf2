"""Each file in deploy/ is accepted by the program that reads it."""

import re
import sysconfig
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from adapters.portal.settings import PortalSettings
from adapters.settings.loading import load_settings
from adapters.telemetry.metrics import Metrics
from controller.model.events import Event
from controller.model.problems import Problem, Trouble
from controller.model.units import parse_duration
from tests.integration.image.tools import DEPLOY, run
from tests.support.publications import NOON, Machine, publication

UNIT = DEPLOY / "fleetkeeper.service"


@pytest.fixture
def service(tmp_path):
    """As Compose reads it, which takes no engine."""
    env = {"HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    shown = run("docker-compose", "--file", DEPLOY / "compose.yaml", "config", env=env).stdout
    return yaml.safe_load(shown)["services"]["fleetkeeper"]


def test_promtool_accepts_the_alert_rules_and_each_fires_only_for_its_trouble():
    run("promtool", "check", "rules", DEPLOY / "alerts.yaml")
    cases = Path(__file__).with_name("alerts.test.yaml")
    run("promtool", "test", "rules", cases)

    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yaml").read_text())
    assert alerts == re.findall(r'alertname="(\w+)"', cases.read_text())


def test_promtool_accepts_the_metrics():
    metrics, problem = Metrics(), Problem(Trouble.LOCKED_OUT, "provider", "")
    metrics.publish(publication(NOON, Machine("w1"), problems=(problem,), cost_per_hour=60, budget_left=5))
    metrics(Event.WORKER_READY, pool="default", flavor="de.NBI large", seconds=200)

    assert not run("promtool", "check", "metrics", input=generate_latest(metrics.registry).decode()).stderr


def test_systemd_accepts_the_unit_without_a_remark(tmp_path):
    installed = tmp_path / UNIT.name
    installed.write_text(UNIT.read_text().replace("/opt/fleetkeeper/bin", sysconfig.get_path("scripts")))

    assert UNIT.name not in run("systemd-analyze", "verify", installed).stderr


def test_systemd_rates_the_unit_as_hardened():
    rating = run("systemd-analyze", "security", "--offline=true", UNIT).stdout

    assert float(re.search(r"Overall exposure level .*: ([\d.]+)", rating)[1]) <= 2.5


def test_both_ways_of_running_restart_and_let_a_scaling_call_end(service):
    unit = dict(re.findall(r"^(\w+)=(.*)", UNIT.read_text(), re.MULTILINE))
    allowed = parse_duration(service["stop_grace_period"]), parse_duration(unit["TimeoutStopSec"].removesuffix("in"))

    assert (service["restart"], unit["Restart"]) == ("unless-stopped", "always")
    assert min(allowed) > PortalSettings.model_fields["scaling_timeout"].default


def test_the_example_settings_load_as_they_are_and_with_every_example_switched_on(tmp_path):
    example, everything = DEPLOY / "fleetkeeper.example.yaml", tmp_path / "fleetkeeper.yaml"
    everything.write_text(re.sub(r"^( *)#(?= *\w+:)(?! \w)", r"\1", example.read_text(), flags=re.MULTILINE))

    assert load_settings(example).policy.max_workers is None
    switched_on = load_settings(everything)
    assert (switched_on.policy.max_workers, switched_on.notifications.command[0]) == (20, "mail")
