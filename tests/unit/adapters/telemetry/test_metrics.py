import re
import socket
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest
from prometheus_client import generate_latest

from adapters.denbi.files.takeover import take_over
from adapters.telemetry.logs import open_log
from adapters.telemetry.metrics import Metric, Metrics
from adapters.telemetry.outlet import BACKLOG_BYTES
from adapters.telemetry.samples import read_timeline
from adapters.telemetry.settings import LogSettings, MetricsSettings, NotificationSettings
from adapters.telemetry.sinks import open_sinks
from controller.model.errors import Misconfigured
from controller.model.events import Event
from controller.model.phase import Phase
from controller.model.plan import JobVerdict
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason
from controller.model.status import FleetStatus
from controller.ports import Heartbeat
from controller.state.records import State
from controller.state.spending_record import Spending
from tests.support.ledger_file import charge
from tests.support.publications import NOON, Logged, Machine, before_the_first_read, free_address, job, publication
from tests.support.rig import wait_for

BUSY_FLEET = publication(
    NOON,
    Machine("w1"),
    Machine("w2"),
    Machine("w3", Phase.BOOTING, "small"),
    jobs=[job("1", on="w1", cpus=6)],
    verdicts=[JobVerdict(("2",), JobReason.QUOTA, "", 40), JobVerdict(("3",), JobReason.QUOTA, "", 1)],
    fleet_status=FleetStatus.PROTECTED,
    problems=(Problem(Trouble.PROTECTED, "fleet", ""),),
    cost_per_hour=180,
    budget_left=75,
)


def value(metrics, name, **labels):
    return metrics.registry.get_sample_value(f"fleetkeeper_{name}", labels)


def test_the_gauges_show_the_latest_pass():
    metrics = Metrics()
    metrics.publish(BUSY_FLEET)

    assert value(metrics, "workers", state="ready", flavor="large") == 2
    assert value(metrics, "workers", state="booting", flavor="small") == 1
    assert value(metrics, "waiting_jobs", reason="quota") == 41
    assert [value(metrics, "cpus", use=use) for use in ("allocated", "free")] == [6, 10]
    assert [value(metrics, "fleet_status", status=status) for status in ("PROTECTED", "RUNNING")] == [1, 0]
    assert value(metrics, "problems", trouble="protected", needs_a_person="true") == 1
    assert (value(metrics, "cost_per_hour"), value(metrics, "budget_left")) == (180, 75)


def test_what_has_ended_or_is_unknown_leaves_no_stale_series():
    metrics = Metrics()
    metrics.publish(BUSY_FLEET)
    metrics.publish(publication())

    assert value(metrics, "workers", state="ready", flavor="large") is None
    assert value(metrics, "cost_per_hour") is None
    assert value(metrics, "waiting_jobs", reason="quota") == 0


def test_ages_grow_while_the_controller_is_silent_or_has_never_read_a_view():
    now = NOON
    metrics = Metrics(lambda: now)
    metrics.beat(Heartbeat(NOON + 10, cluster_read_at=NOON + 5, cloud_read_at=None))
    now += 100

    assert value(metrics, "heartbeat_age_seconds") == 90
    assert [value(metrics, "view_age_seconds", view=view) for view in ("scheduler", "provider")] == [95, 100]


def test_a_problem_of_the_pass_under_way_counts_before_and_beside_those_of_a_plan():
    metrics, beat = Metrics(), Heartbeat(NOON, None, None, (Problem(Trouble.BUG, "pass", ""),))
    metrics.beat(beat)
    assert value(metrics, "problems", trouble="bug", needs_a_person="true") == 1

    metrics.publish(BUSY_FLEET)
    metrics.beat(beat)
    assert [value(metrics, "problems", trouble=each, needs_a_person="true") for each in ("bug", "protected")] == [1, 1]


def test_errors_and_boot_times_come_from_the_log():
    metrics = Metrics()
    metrics(Event.ACTION_FAILED)
    metrics(Event.WORKER_READY, pool="default", flavor="large", seconds=200)

    assert value(metrics, "events_total", event="action_failed", level="warning") == 1
    assert value(metrics, "events_total", event="task_crashed", level="error") == 0
    assert [value(metrics, "boot_seconds_bucket", flavor="large", le=le) for le in ("180.0", "300.0")] == [0, 1]


def test_a_flavor_with_an_unruly_name_does_not_break_the_page():
    metrics = Metrics()
    metrics.publish(publication(NOON, Machine("w1", flavor='a"\n\udcff')))

    assert rb'flavor="a\"\\n\\udcff"' in generate_latest(metrics.registry)


def test_the_table_lists_exactly_what_is_served():
    metrics = Metrics()
    metrics.publish(BUSY_FLEET)
    metrics(Event.WORKER_READY, pool="default", flavor="large", seconds=200)

    served = re.findall(r"# TYPE (\S+) (\S+)", generate_latest(metrics.registry).decode())
    assert sorted(served) == sorted((metric.value, metric.kind) for metric in Metric)


def test_the_alert_rules_name_only_metrics_and_codes_that_exist():
    rules = (Path(__file__).parents[4] / "deploy/alerts.yaml").read_text()
    codes = {"event": Event, "trouble": Trouble, "reason": JobReason}
    selectors = re.findall(r'(event|trouble|reason)=~?"(.*?)"', rules)

    assert set(re.findall(r"fleetkeeper_\w+", rules)) <= set(Metric)
    assert {label for label, _ in selectors} == codes.keys()
    assert all(set(values.split("|")) <= set(codes[label]) for label, values in selectors)


async def test_the_sinks_serve_metrics_notify_and_keep_samples_until_they_are_left(tmp_path):
    address, logged = free_address(), Logged()
    mail = NotificationSettings(command=["tee", str(tmp_path / "mail")])
    async with open_sinks(
        logged, metrics=MetricsSettings(address=address), notifications=mail, state_dir=tmp_path
    ) as on:
        for publisher in on.publishers:
            publisher.publish(BUSY_FLEET)
            publisher.beat(Heartbeat(NOON + 5, None, None))
        on.log(Event.PERSON_NEEDED, detail="Launches are off.", remedy="")
        with urlopen(f"http://{address}/metrics") as reply:
            page = reply.read().decode()

    assert "fleetkeeper_cost_per_hour 180.0" in page and 'event="person_needed",level="error"} 1.0' in page
    assert [each["event"] for each in logged] == [Event.PERSON_NEEDED]
    assert "Launches are off." in (tmp_path / "mail").read_text()
    assert [sample.seconds for sample in read_timeline(tmp_path, title="").samples] == [5]
    with pytest.raises(OSError, match="refused"):
        urlopen(f"http://{address}/metrics")


async def test_every_output_has_its_problem_and_its_count_of_drops_and_a_silent_client_holds_up_nothing(tmp_path):
    address = free_address()
    for blocked in "logs", "samples":
        (tmp_path / blocked).touch()
    (tmp_path / "autoscaling.csv").mkdir()
    settings = {"metrics": MetricsSettings(address=address), "notifications": NotificationSettings(command=["false"])}
    with socket.socket() as silent, open_log(LogSettings(level="error"), state_dir=tmp_path) as log:
        async with open_sinks(log, **settings, state_dir=tmp_path) as own, take_over(tmp_path, own) as sinks:
            silent.connect(("127.0.0.1", int(address.split(":")[1])))
            for publisher in sinks.publishers:
                publisher.publish(BUSY_FLEET)
                publisher.beat(Heartbeat(NOON + 60, None, None))
            sinks.log(Event.PERSON_NEEDED, detail="Launches are off.", remedy="")
            wait_for(lambda: len(sinks.problems()) == 4, "the problems")
            for _ in range(3):
                sinks.log(Event.SUMMARY, detail="x" * (BACKLOG_BYTES // 2))
            with urlopen(f"http://{address}/metrics") as reply:
                dropped = dict(re.findall(r'dropped_total{output="(.*)"} (.*)', reply.read().decode()))
            subjects = {problem.subject for problem in sinks.problems()}

    assert subjects == {"logs", "samples", "csv", "notification command"}
    assert float(dropped.pop("logs")) >= 2
    assert dropped == dict.fromkeys(["stderr", "samples", "csv", "notification command"], "0.0")


async def test_without_an_address_and_samples_nothing_watches(tmp_path):
    off = MetricsSettings(keep_samples=0)
    async with open_sinks(Logged(), metrics=off, notifications=NotificationSettings(), state_dir=tmp_path) as on:
        assert on.publishers == []


async def test_an_address_that_is_taken_is_a_clear_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(Misconfigured, match="already in use"):
        taken = MetricsSettings(address=f"127.0.0.1:{other.getsockname()[1]}")
        async with open_sinks(Logged(), metrics=taken, notifications=NotificationSettings(), state_dir=tmp_path):
            pass


def counted(metrics, *charges):
    metrics.publish(replace(BUSY_FLEET, state=State(spending=Spending(charges=charges))))
    samples = (sample for family in metrics.collect() for sample in family.samples)
    return {
        (s.name.removeprefix("fleetkeeper_"), *s.labels.values()): s.value for s in samples if "cost_total" in s.name
    }


def test_the_counters_of_cost_add_up_the_charges():
    metrics = Metrics()
    counted(metrics, charge(NOON, 3600, 2), charge(NOON, 1800, 6, "ada", account="lab"))

    assert counted(metrics, charge(NOON + 3600, 3600, 1, "ada")) == {
        ("cost_total",): 6,
        ("pool_cost_total", "default"): 6,
        ("user_cost_total", "ada"): 4,
        ("account_cost_total", "lab"): 3,
        ("account_cost_total", "(no account)"): 1,
    }


def test_a_counter_of_cost_never_falls_and_catches_up_with_a_refund():
    metrics, estimate = Metrics(), charge(NOON, 3600, 5)
    passes = [estimate, estimate.taken_back(), charge(NOON, 3600, 4), charge(NOON, 3600, 4)]
    assert [counted(metrics, each)["cost_total",] for each in passes] == [5, 5, 5, 8]


def test_the_users_beyond_the_first_200_share_one_series():
    series = counted(Metrics(), *(charge(NOON, 3600, 1, f"u{n}") for n in range(300)))
    users = {key[1]: value for key, value in series.items() if key[0] == "user_cost_total"}
    assert (len(users), users["(others)"]) == (201, 100)


def test_where_jobs_are_private_no_series_names_a_user_or_an_account():
    metrics, seen = Metrics(), publication()
    counted(metrics, charge(NOON, 3600, 6, "ada", account="genomics"))
    assert b"genomics" in generate_latest(metrics.registry)

    cluster = replace(seen.snapshot.cluster, view=replace(seen.snapshot.cluster.view, is_private=True))
    metrics.publish(replace(seen, snapshot=replace(seen.snapshot, cluster=cluster)))

    assert not re.search(b'"ada"|genomics', generate_latest(metrics.registry))


@pytest.mark.parametrize("was_public", [False, True])
def test_until_the_scheduler_is_read_the_series_are_as_private_as_at_the_last_run(was_public):
    metrics, spending = Metrics(was_public=was_public), Spending(charges=(charge(NOON, 3600, 6, "ada"),))

    metrics.publish(replace(before_the_first_read(NOON), state=State(spending=spending)))

    assert (b'"ada"' in generate_latest(metrics.registry)) is was_public
