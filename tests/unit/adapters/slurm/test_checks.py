"""What the rig cannot be made to show. The other checks are tested against real daemons."""

from dataclasses import replace

import pytest

from adapters._shared.findings import Grade
from adapters.slurm import checks
from adapters.slurm.node_records import read_node_records
from adapters.slurm.placeholders import check_gpu_types, check_placeholders
from adapters.slurm.settings import SlurmSettings
from controller.model.cloud import Flavor
from controller.model.cluster import Node
from controller.model.resources import Resources
from tests.support.builders import flavor
from tests.support.slurm_output import config, node_record

FLAVOR = Flavor("large", Resources(28, 60000), 65536)


def placeholders(*names, state="DOWN", partitions="main"):
    shown = b"".join(node_record(name, State=state, Partitions=partitions) for name in names)
    return list(read_node_records(shown, config()).values())


@pytest.mark.parametrize(
    ("version", "grade"), [("21.08", Grade.FAILED), ("22.05", Grade.OK), ("26.05", Grade.OK), ("26.11", Grade.WARNING)]
)
def test_an_older_slurm_fails_and_a_newer_one_is_a_warning(version, grade):
    assert checks.version(config(version)).grade is grade


def test_clients_of_another_version_are_named():
    finding = checks.client_version(replace(config("24.11"), client=(22, 5)))
    assert finding.grade is Grade.WARNING and "22.05" in finding.detail and "24.11" in finding.remedy


async def test_missing_client_programs_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (finding,) = await checks.diagnose(SlurmSettings())
    assert finding.grade is Grade.FAILED and "Cannot run squeue" in finding.detail


@pytest.mark.parametrize(
    ("settings", "workers", "grade"),
    [
        ({"SuspendTime": "600 sec", "SuspendExcNodes": "w[1-2]"}, ["w1", "w2"], Grade.OK),
        ({"SuspendTime": "600 sec", "SuspendExcNodes": "w[1-2]:1"}, ["w1"], Grade.FAILED),
        ({"SuspendTime": "INFINITE"}, ["w1"], Grade.WARNING),
        ({"SuspendTime": "600 sec"}, [], Grade.WARNING),
    ],
)
def test_power_saving_passes_only_where_the_workers_are_exempt(settings, workers, grade):
    cluster = config(SuspendProgram="/bin/off", **settings)
    assert checks.power_saving(cluster, [Node(name, FLAVOR.size) for name in workers]).grade is grade


def test_there_must_be_as_many_placeholders_as_the_widest_job_has_nodes():
    present = placeholders("dummy1", "dummy-1-1")
    assert check_placeholders(present, [FLAVOR], (), widest_job=2).grade is Grade.OK
    finding = check_placeholders(present, [FLAVOR], (), widest_job=3)
    assert "too few" in finding.detail
    assert "NodeName=dummy-2-[1-3] CPUs=28 RealMemory=60000 State=DOWN" in finding.remedy


def test_placeholders_must_have_the_flavors_features():
    finding = check_placeholders(placeholders("dummy1"), [FLAVOR], ["ssd"], widest_job=1)
    assert finding.grade is Grade.WARNING and "Feature=ssd" in finding.remedy


def test_a_placeholder_that_slurm_would_power_up_is_a_warning():
    finding = check_placeholders(placeholders("dummy1", state="IDLE+CLOUD+POWERED_DOWN"), [FLAVOR], (), widest_job=1)
    assert finding.grade is Grade.WARNING and "State=DOWN" in finding.remedy


def test_a_placeholder_in_no_partition_is_none():
    assert check_placeholders(placeholders("dummy1", partitions=""), [FLAVOR], (), widest_job=1).grade is Grade.FAILED


@pytest.mark.parametrize(
    ("names", "grade"), [(["T4", "V100"], Grade.WARNING), (["A100", "other"], Grade.WARNING), (["gpu"], Grade.OK)]
)
def test_each_gpu_flavor_needs_a_known_type_and_each_placeholders_type_a_flavor(names, grade):
    placeholders = read_node_records(node_record("dummy1", Gres="gpu:a100:8"), config()).values()
    assert check_gpu_types([*placeholders], [flavor(name, 4, 8, gpus=1) for name in names]).grade is grade
