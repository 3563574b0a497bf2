import shutil

import pytest

from adapters._shared.findings import Grade
from adapters.dq.checks import diagnose
from adapters.dq.settings import DqSettings
from adapters.dq.state import DispatchState
from tests.support.terminal import fleetkeeper


@pytest.mark.parametrize(
    ("spoil", "checks"),
    [
        (lambda dq: None, []),
        (lambda dq: (dq.submit(), DispatchState(closed=True).save(dq.jobs / "queue")), []),
        (lambda dq: shutil.rmtree(dq.jobs), ["dq_folder"]),
        (lambda dq: (dq.jobs / "queue/.fleetkeeper.json").write_text("{"), ["dq_folder"]),
        (lambda dq: (dq.jobs / "queue/.fleetkeeper.json").symlink_to("elsewhere"), ["dq_folder"]),
        (lambda dq: (dq.path / "dq-submit-backend").chmod(0o644), ["dq_backend"]),
        (lambda dq: (dq.path / "dq-churn").write_text("#!/bin/bash\n"), ["dq_churn"]),
        (lambda dq: dq.submit(DQ_RANGE="99"), ["dq_jobs"]),
    ],
)
async def test_doctor_finds_each_fault_and_gives_its_remedy(dq, tmp_path, spoil, checks):
    (tmp_path / "ssh_config").write_text("ProxyCommand false\n")
    settings = DqSettings(folder=dq.path, host_prefix="deep", new_hosts="1", ssh_config=tmp_path / "ssh_config")
    spoil(dq)
    faults = [each for each in await diagnose(settings, state_dir=tmp_path) if each.grade is not Grade.OK]
    assert [each.check for each in faults if each.remedy] == checks


def test_dispatch_is_refused_for_a_scheduler_that_starts_its_own_jobs(tmp_path):
    file = tmp_path / "fleetkeeper.yaml"
    file.write_text("scheduler: {kind: swarm, socket: none}\nprovider: {kind: none}\nconfigurator: {kind: none}\n")
    outcome = fleetkeeper("dispatch", "--config", file)
    assert outcome.status == 2
    assert "scheduler.kind: dq" in outcome.err
