"""Processes whose outputs take nothing. The service runs on a dq folder with no hosts yet."""

import os
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime

from adapters.storage.publisher import read_published_status
from adapters.telemetry.logs import LOG_FILE
from adapters.telemetry.samples import FOLDER
from tests.support.dq.folder import DqFolder
from tests.support.pipes import full_pipe
from tests.support.rig import wait_for
from tests.support.terminal import fleetkeeper

NOISY_FAILURE = """
import logging, sys, threading, warnings
from adapters.telemetry.logs import open_log
from adapters.telemetry.settings import LogSettings

with open_log(LogSettings()):
    logging.getLogger("library").error("logged")
    warnings.warn("warned")
    print("printed", file=sys.stderr)
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()
    raise RuntimeError("the end")
"""


@contextmanager
def unread(program, *arguments):
    with full_pipe() as (_, pipe), subprocess.Popen([sys.executable, "-c", program, *arguments], stderr=pipe) as child:
        try:
            yield child
        finally:
            child.kill()


def test_the_service_scales_names_what_hangs_and_ends_on_sigterm(tmp_path, portal, settings_file):
    queue, state = DqFolder(tmp_path / "dq"), tmp_path / "state"
    scheduler = {"kind": "dq", "folder": "dq", "host_prefix": "deep", "new_hosts": "1", "ssh_config": "ssh.conf"}
    (tmp_path / "ssh.conf").write_text("ProxyCommand false\n")
    settings_file(scheduler=scheduler, provider=portal.settings(tmp_path / "cluster_pw.json"))
    for file in state / LOG_FILE, state / FOLDER / f"{datetime.now(UTC).date()}.jsonl":
        file.parent.mkdir(parents=True)
        os.mkfifo(file)
    queue.submit()

    def hanging():
        published = read_published_status(state)
        return published and {problem.subject for problem in published.problems} >= {"stderr", "logs"}

    with unread("from adapters.cli.main import main; main()", "run") as service:
        wait_for(lambda: portal.cloud.launched, "the launch")
        wait_for(hanging, "the problems")
        assert "Writing to standard error hangs." in fleetkeeper("status").words
        service.terminate()
        assert service.wait(60) == 0


def test_nothing_that_python_or_a_library_prints_keeps_a_process_from_ending():
    with unread(NOISY_FAILURE) as process:
        assert process.wait(60) == 1
