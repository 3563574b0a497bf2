"""A second user beside a controller on a Slurm with PrivateData."""

import json

from tests.support.fleet import fleet_on_rig
from tests.support.rig import CHECKOUT
from tests.support.state_folder import needs_root

AS_DAEMON = "setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups"


@needs_root
def test_with_private_data_a_user_finds_only_their_own_jobs_in_answers_files_and_metrics():
    with fleet_on_rig(accounting=True, conf=["PrivateData=jobs"]) as fleet:
        rig = fleet.rig
        fleet.settings["metrics"] = {"address": "127.0.0.1:9464"}
        rig.run("install", CHECKOUT / "deploy/fleetkeeper", rig.folder / "host-command")

        def answer(*words):
            variables = "PATH=/usr/bin", f"FLEETKEEPER_STATE_DIR={fleet.state_dir}"
            return json.loads(rig.run(*AS_DAEMON, "env", *variables, rig.folder / "host-command", *words, "--json"))

        roots = fleet.submit("--job-name=secret-project", held=True)
        own = rig.run(*AS_DAEMON, "sbatch", "--parsable", "--hold", "--mem=1", "--wrap=true")
        fleet.start()
        fleet.wait_until_seen_running(1)

        assert [job["id"] for job in answer("jobs")] == [job["id"] for job in answer("why")["jobs"]] == [own]
        assert {job["id"] for job in json.loads(fleet.command("jobs", "--json"))} == {roots, own}

        fleet.release_jobs()
        fleet.wait_until_empty()
        fleet.wait_for(lambda: "(others)" in [row["name"] for row in answer("cost", "--by=job")["rows"]], "a charge")
        readable = rig.attempt(*AS_DAEMON, "find", fleet.state_dir, "-type", "f", "-readable", "-printf", "%P\n")
        assert set(readable.stdout.split()) <= {"heartbeat.json", "fleet-status.json", "fleet-status.reached"}
        assert "heartbeat.json" in readable.stdout
        fetch = (
            "import urllib.request as r; print(r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:9464').read())"
        )
        metrics = rig.run("/usr/bin/python3", "-c", fetch)
        assert "fleetkeeper_pool_cost_total{" in metrics and "root" not in metrics

        fleet.wait_for(lambda: json.loads(fleet.command("cost", "--waste", "--json"))["rows"], "the accounting")
        assert answer("cost", "--waste")["rows"] == []
