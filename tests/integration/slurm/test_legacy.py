"""From a home folder as de.NBI's installer leaves it."""

import csv
import json
import subprocess

import pytest

from tests.support.denbi import V2, write_their_file
from tests.support.fleet import COMMAND, PATIENCE, fleet_on_rig
from tests.support.portal.cloud import CLUSTER_ID

QUICK = {"service_frequency": 1, "scale_delay": 1, "worker_cool_down": 1}


def lay_out_home(fleet):
    """Gives their folder, and the command line of `autoscaling`."""
    folder = fleet.home / "autoscaling"
    generation = V2 if fleet.cloud.generation == 2 else {}
    write_their_file(folder, QUICK, portal_scaling_link=fleet.portal.url, **generation)
    fleet.portal.settings(folder / "cluster_pw.json")
    (fleet.home / "playbook").symlink_to(fleet.playbook_dir)
    variables = [f"HOME={fleet.home}", f"TMPDIR={fleet.home}/tmp", f"FLEETKEEPER_PROVIDER__CLUSTER_ID={CLUSTER_ID}"]
    return folder, ["env", "-u", "FLEETKEEPER_CONFIG", *variables, COMMAND.with_name("autoscaling")]


def serve(fleet, autoscaling):
    with fleet.log.open("a") as log:
        fleet.controller = fleet.rig.spawn(*autoscaling, "-s", stdin=subprocess.DEVNULL, stdout=log, stderr=log)


@pytest.mark.parametrize("generation", [1, 2], ids=["v1", "v2"])
def test_the_service_serves_a_job_scales_back_to_nothing_and_leaves_the_old_script_its_files(generation):
    with fleet_on_rig(generation) as fleet:
        folder, autoscaling = lay_out_home(fleet)
        job = fleet.submit()

        serve(fleet, autoscaling)

        fleet.wait_until_done(job)
        fleet.wait_until_empty()
        fleet.wait_for(lambda: fleet.events("worker_gone"), "the worker's end to be seen")
        assert (folder / "autoscaling.pid").read_text().isdecimal()
        fleet.rig.run(*autoscaling, "-kill", timeout=PATIENCE)
        assert fleet.controller.wait(PATIENCE) == 0
        assert not (folder / "autoscaling.pid").exists()
        assert json.loads((folder / "cluster_pw.json").read_text()) == {"password": fleet.portal.passwords[-1]}
        rows = csv.DictReader((folder / "autoscaling.csv").read_text().splitlines())
        assert [(row["scale"], row["w_change"]) for row in rows if row["scale"] != "C"] == [("U", "1"), ("D", "1")]


def test_a_worker_that_the_old_script_left_drained_is_taken_back_for_a_job():
    with fleet_on_rig() as fleet:
        _, autoscaling = lay_out_home(fleet)
        fleet.cloud.launch(fleet.cloud.flavors[0], 1)
        assert fleet.rig.run(*autoscaling, timeout=PATIENCE).strip().endswith("The playbook ran.")
        (node,) = fleet.wait_for(fleet.nodes, "the worker to join")
        fleet.rig.run("scontrol", "update", f"nodename={node}", "state=drain", "reason=REPLACE")
        job = fleet.submit()

        serve(fleet, autoscaling)

        fleet.wait_until_done(job)
        assert len(fleet.cloud.launched) == 1
