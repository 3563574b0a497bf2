"""Eviction from a host that ssh cannot reach. tests/integration/dq has hosts that answer."""

import fcntl

import pytest

from adapters.dq.scheduler import Dq
from adapters.dq.settings import DqSettings
from controller.model.errors import Unavailable
from tests.support.dq.folder import DqFolder


@pytest.fixture
async def running(tmp_path):
    folder = DqFolder(tmp_path / "dq")
    folder.move(folder.submit(), "queue", "active", host="deep1", gpu="0", start="now")
    (tmp_path / "ssh_config").write_text("ProxyCommand false\n")
    settings = DqSettings(folder=folder.path, host_prefix="deep", hosts="1", ssh_config=tmp_path / "ssh_config")
    dq = Dq(settings, state_dir=tmp_path)
    (job,) = (await dq.observe()).jobs
    return folder, dq, job


async def test_a_job_on_a_silent_host_is_struck_off_only_once_its_lock_is_free(running):
    folder, dq, job = running
    with (folder.of(job.id) / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(Unavailable, match="Cannot end the job"):
            await dq.evict([job])
        assert folder.in_state("active") == {job.id}

    await dq.evict([job])
    assert folder.in_state("complete") == {job.id}


async def test_a_job_that_has_started_since_it_was_judged_is_left_alone(running):
    folder, dq, job = running
    await dq.evict([job._replace(started_at=job.started_at - 60)])
    assert folder.in_state("active") == {job.id}
