"""The manual's commands, taken from its pages and typed on the rig's head node."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

from tests.support.fleet import COMMAND, PATIENCE, fleet_on_rig
from tests.support.portal.cloud import CLUSTER_ID
from tests.support.rig import CHECKOUT


def lines_in(page, section):
    """The indented lines under the heading, without those that only enter the installation."""
    text = (CHECKOUT / "docs" / page).read_text().partition(f"## {section}\n")[2].partition("\n## ")[0]
    lines = re.findall(r"^    (?!cd )(\S.*)$", text, re.MULTILINE)
    assert lines, f"{page} has no example under {section}"
    return lines


class Shell:
    def __init__(self, fleet):
        self._fleet, self.home = fleet, fleet.home / "ubuntu"
        self.home.mkdir()
        (self.home / "playbook").symlink_to(fleet.playbook_dir)

    def _command(self, line):
        variables = f"HOME={self.home}", f"PATH={COMMAND.parent}:{os.environ['PATH']}"
        # As root, `init` would write to this machine's /etc.
        settings = f"FLEETKEEPER_CONFIG={self.home}/fleetkeeper.yaml"
        return "env", f"--chdir={self.home}", *variables, settings, "sh", "-c", f"exec {line}"

    def run(self, line, pasted=""):
        process = self._fleet.rig.spawn(*self._command(line), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        output, _ = process.communicate(pasted, timeout=PATIENCE)
        assert process.returncode == 0, f"{line} failed:\n{output}"
        return output

    @contextmanager
    def running(self, line):
        fleet = self._fleet
        with fleet.log.open("a") as log:
            fleet.controller = fleet.rig.spawn(*self._command(line), stdin=subprocess.DEVNULL, stderr=log)
        yield
        assert fleet.end(signal.SIGTERM) == 0


def test_getting_started_leads_to_a_running_job_and_operating_stops_the_fleet():
    with fleet_on_rig() as fleet:
        shell = Shell(fleet)
        answers = {"provider.url": fleet.portal.url, "provider.cluster_id": CLUSTER_ID, "state_dir": shell.home}

        (init,) = lines_in("getting-started.md", "2. Write the settings")
        shell.run(" ".join([init, *(f"--set {key}={value}" for key, value in answers.items())]))
        (password,) = lines_in("getting-started.md", "3. Store the password")
        shell.run(password, pasted=f"{fleet.portal.new_password()}\n")
        (doctor,) = lines_in("getting-started.md", "4. Check the set-up")
        shell.run(doctor)

        sbatch, plan, dry_run = lines_in("getting-started.md", "5. Watch a dry run")
        shell.run(sbatch)
        assert "small" in shell.run(plan)
        with shell.running(dry_run):
            fleet.wait_for(lambda: fleet.events("planned"), "the plan")
        assert fleet.cloud.launched == []

        run, status, why = lines_in("getting-started.md", "6. Run")
        with shell.running(run):
            fleet.wait_for(lambda: "1 running" in shell.run(status), "the job to start")
            assert fleet.cloud.launched[0].name in shell.run(why)

            fleet.rig.run("scancel", 1)
            (stop,) = lines_in("operating.md", "Start and stop")
            shell.run(stop)
            fleet.wait_for(lambda: "STOPPED" in shell.run(status), "the stop")
        assert (fleet.cloud.workers, fleet.nodes()) == ({}, {})

        (report,) = lines_in("logs.md", "The report")
        shell.run(report)
        assert "<svg" in (shell.home / "week.html").read_text()
