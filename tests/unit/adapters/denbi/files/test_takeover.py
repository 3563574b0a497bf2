import os
from contextlib import suppress

import anyio

from adapters.denbi.files.takeover import take_over
from adapters.denbi.settings import PID_FILE
from adapters.telemetry.sinks import Sinks


async def test_a_pid_file_that_hangs_holds_up_no_other_task_and_is_claimed_again(tmp_path):
    path = tmp_path / PID_FILE
    async with take_over(tmp_path, Sinks([])):
        path.unlink()
        os.mkfifo(path)
        with anyio.fail_after(60):
            while not path.is_file():
                # This open succeeds only while the claim hangs in its own, which it ends.
                with suppress(OSError):
                    os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
                await anyio.sleep(0.05)
        assert path.read_text() == str(os.getpid())
