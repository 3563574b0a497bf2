"""What a controller logs, serves and samples of two pools that both have a flavor `small`."""

import io
import json
from dataclasses import replace

import pytest
from prometheus_client import generate_latest

from adapters.storage.published_status import PublishedStatus
from adapters.telemetry.logs import StructuredLog
from adapters.telemetry.metrics import Metrics
from adapters.telemetry.outlet import close_outlets
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.report import write_report
from adapters.telemetry.samples import SampleFiles, read_timeline
from adapters.telemetry.settings import LogSettings
from adapters.telemetry.timeline import Load, Sample, Timeline, Usage
from adapters.telemetry.totals import totals_of
from controller.model.cluster import Drain
from controller.model.errors import LockedOut, Unavailable
from controller.model.events import Event
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.embedded.pools import TwoPools
from tests.support.embedded.world import Defect

DOWN = Unavailable("The cloud is down.")


class Watched(TwoPools):
    def __init__(self, folder, **settings):
        super().__init__(**settings)
        self.metrics, self.recorder = Metrics(self.clock), Recorder(SampleFiles(folder, keep=DAY).add)

    def _ports(self):
        def log(event, /, **fields):
            self._note(event, **fields)
            self.metrics(event, **fields)

        return replace(super()._ports(), publishers=[self, self.metrics, self.recorder], log=log)

    def publish(self, publication):
        super().publish(publication)
        self.published = PublishedStatus.of(publication)

    def value(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"fleetkeeper_{name}", labels)


@pytest.fixture
def fleet(tmp_path):
    fleet = Watched(tmp_path, fleet={"protected_after": 2})
    yield fleet
    fleet.close()


def test_the_events_of_a_workers_life_name_its_pool(fleet):
    fleet.leave_idle(3)
    fleet.until(lambda: fleet.is_empty)

    assert {(each["pool"], each["count"]) for each in fleet.logged(Event.LAUNCH_REQUESTED)} == {
        ("own", 2),
        ("overflow", 1),
    }
    assert {fields["pool"] for _, fields in fleet.log if fields.get("worker") == "overflow1"} == {"overflow"}
    assert fleet.logged(Event.ACTION_DONE, kind="delete", workers=["overflow1"], pool="overflow")
    assert fleet.logged(Event.PLAYBOOK_FINISHED, pool="own")
    assert {each["pool"] for each in fleet.logged(Event.ACTION_DONE, kind="drain")} == {None}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_problem_and_its_end_name_the_pool(fleet, restarts):
    fleet.calls.fail("own", LockedOut("The key has expired."))
    fleet.until(lambda: fleet.logged(Event.PERSON_NEEDED, pool="own"))

    fleet.calls.mend("own")
    if restarts:
        fleet.restart_controller()

    fleet.until(lambda: fleet.logged(Event.PROBLEM_CLEARED, pool="own", needed_a_person=True))


@pytest.mark.parametrize(("pool", "shown"), [("own", True), ("default", False), (None, False)])
def test_the_text_log_shows_only_a_named_pool(pool, shown):
    stream = io.StringIO()
    log = StructuredLog(LogSettings(format="text"), stream, None, lambda: 0)

    log(Event.ACTION_DONE, pool=pool, count=1)
    close_outlets(log.outlets, log)

    assert ("pool=" in stream.getvalue(), "count=1" in stream.getvalue()) == (shown, True)


def test_the_pools_metrics_part_what_the_fleets_add_up(fleet):
    fleet.run_jobs(3)

    pools = ("own", "overflow")
    assert fleet.value("workers", state="ready", flavor="small") == 3
    assert [fleet.value("pool_workers", pool=pool, state="ready", flavor="small") for pool in pools] == [2, 1]
    assert [fleet.value("pool_cost_per_hour", pool=pool) for pool in pools] == [2, 5]
    assert [fleet.value("pool_boot_seconds_count", pool=pool, flavor="small") for pool in pools] == [2, 1]
    series = [line.rpartition(" ")[0] for line in generate_latest(fleet.metrics.registry).decode().splitlines()]
    served = [name for name in series if not name.startswith("#")]
    assert len(served) == len(set(served))


def test_a_pool_that_was_never_read_ages_alone(fleet):
    fleet.calls.fail("own", DOWN)

    fleet.wait(HOUR)

    assert fleet.value("pool_view_age_seconds", pool="own") == HOUR
    assert fleet.value("view_age_seconds", view="provider") == fleet.value("pool_view_age_seconds", pool="overflow")
    assert fleet.value("view_age_seconds", view="provider") < MINUTE


def test_a_protected_pool_is_shown_and_blocks_jobs_only_once_the_other_is_in_trouble_too(fleet):
    fleet.own.next_defects.extend([Defect.ERROR] * 99)

    fleet.run_jobs(2)

    assert [fleet.value("pool_protected", pool=pool) for pool in ("own", "overflow")] == [1, 0]
    assert [pool.condition for pool in fleet.published.pools] == ["protected", "fine"]
    assert not any(problem.blocks_jobs for problem in fleet.published.problems)
    fleet.calls.fail("overflow", DOWN)
    fleet.until(lambda: [problem.blocks_jobs for problem in fleet.published.problems] == [True, True])


def test_a_pool_is_fine_although_an_administrator_has_drained_one_of_its_workers(fleet):
    fleet.leave_idle(1)

    fleet.world.set_node("own1", drain=Drain.ADMIN)
    fleet.until(lambda: fleet.published.problems)

    assert [pool.condition for pool in fleet.published.pools] == ["fine", "fine"]


def test_the_report_keeps_the_pools_and_their_flavors_apart(fleet, tmp_path):
    fleet.run_jobs(3, runtime=DAY)
    fleet.wait(HOUR)
    fleet.recorder.flush()

    timeline = read_timeline(tmp_path, title="Two pools")
    totals = totals_of(timeline)
    write_report(timeline, tmp_path / "report.html")

    spent = [(pool.name, pool.worker_hours, pool.cost) for pool in totals.pools]
    assert [(name, round(hours), round(cost)) for name, hours, cost in spent] == [("overflow", 1, 5), ("own", 2, 2)]
    assert [(flavor.pool, flavor.worker_hours, flavor.cost) for flavor in totals.flavors] == spent
    page = (tmp_path / "report.html").read_text()
    assert all(words in page for words in ("By pool", "own/small", "overflow/small"))


def test_the_report_shows_a_pool_that_was_not_used(fleet, tmp_path):
    fleet.run_job()
    fleet.recorder.flush()

    totals = totals_of(read_timeline(tmp_path, title=""))

    assert [(pool.name, pool.worker_hours > 0) for pool in totals.pools] == [("own", True), ("overflow", False)]


def test_samples_from_before_there_were_pools_count_as_the_default_pools(tmp_path):
    small = {"small": Usage(1, 4)}
    earlier = Sample(0, HOUR, Load(busy_workers=1, cost_per_hour=4, flavors=small))
    later = Sample(HOUR, 3 * HOUR, replace(earlier.load, pools={"own": small}))

    totals = totals_of(Timeline("", [earlier, later]))
    write_report(Timeline("", [earlier]), tmp_path / "report.html")

    assert {pool.name: pool.cost for pool in totals.pools} == pytest.approx({"default": 4, "own": 8}, rel=1e-5)
    assert "pool" not in (tmp_path / "report.html").read_text()


def test_a_sample_keeps_the_key_that_earlier_releases_read(fleet, tmp_path):
    fleet.run_jobs(3)
    fleet.wait(3 * MINUTE)

    (file,) = tmp_path.glob("samples/v1/*")

    assert json.loads(file.read_text().splitlines()[-1])["load"]["flavors"] == {"small": [3, 7]}
