"""What an administrator types in the first ten minutes."""

import json
import subprocess

from tests.support.fleet import COMMAND, fleet_on_rig
from tests.support.portal.cloud import CLUSTER_ID

# They warn where the tests themselves run in a container.
ABOUT_CONTAINERS = {"container_mounts", "ansible_head_node"}


def at_home(home, *arguments):
    return ["env", f"--chdir={home}", f"HOME={home}", COMMAND, *arguments]


def test_init_doctor_and_run_work_in_that_order_with_no_editing():
    with fleet_on_rig(accounting=True, conf=["AccountingStoreFlags=job_comment"]) as fleet:
        home, rig = fleet.home / "ubuntu", fleet.rig
        (home / "autoscaling").mkdir(parents=True)
        (home / "playbook").symlink_to(fleet.playbook_dir)
        fleet.password_file.rename(home / "autoscaling/cluster_pw.json")
        settings = home / "fleetkeeper.yaml"
        answers = f"--set=provider.url={fleet.portal.url}", f"--set=provider.cluster_id={CLUSTER_ID}"

        rig.run(*at_home(home, "init", "--config", settings, *answers))
        written = settings.read_text()
        findings = json.loads(rig.run(*at_home(home, "doctor", "--json")))["findings"]
        complaints = [each for each in findings if each["grade"] != "ok" and each["check"] not in ABOUT_CONTAINERS]
        assert [each["check"] for each in complaints] == ["no_limit", "no_notification"], complaints

        job = fleet.submit()
        with fleet.log.open("a") as log:
            fleet.controller = rig.spawn(*at_home(home, "run"), stdin=subprocess.DEVNULL, stderr=log)
        fleet.wait_until_done(job)
        rig.run(*at_home(home, "health", "--strict"))
        rig.run(*at_home(home, "stop", "--wait"))

        assert (fleet.cloud.workers, fleet.nodes()) == ({}, {})
        assert fleet.end() == 0
        assert json.loads(rig.run(*at_home(home, "report", "--json")))["launched"] == 1
        assert settings.read_text() == written
