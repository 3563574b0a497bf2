import asyncio
import os
import threading

import anyio
import pytest

from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings

PROGRAM = """#!/bin/sh
case "$*" in
    --version) echo slurm 24.11.5 ;;
    "show config") printf '%s = %s\\n' PrivateData none SelectType select/linear SlurmUser slurm SLURM_VERSION 24.11 ;;
    *partition*) echo PartitionName=main Default=YES State=UP TotalCPUs=0 ;;
esac
"""


@pytest.fixture
def an_empty_cluster(tmp_path, monkeypatch):
    for name in ("sinfo", "squeue", "scontrol"):
        (tmp_path / name).write_text(PROGRAM)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


async def test_other_tasks_go_on_while_the_output_is_parsed(an_empty_cluster):
    loop, parsing, may_end = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def hold_up(frame, *_):
        if frame.f_globals["__name__"] == "adapters.slurm.view":
            loop.call_soon_threadsafe(parsing.set)
            may_end.wait(60)

    tracer = threading.gettrace()
    threading.settrace(hold_up)
    try:
        read = asyncio.create_task(Slurm(SlurmSettings()).observe())
        with anyio.fail_after(30):
            await parsing.wait()
        assert not read.done()
    finally:
        threading.settrace(tracer)
        may_end.set()

    assert (await read).jobs == ()
