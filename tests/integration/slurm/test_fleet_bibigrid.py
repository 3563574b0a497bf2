"""What is particular to BiBiGrid, with the controller in the foreground."""

import json

from tests.support.bibigrid.cluster import AS_UBUNTU, MEDIUM, SMALL, bibigrid_cluster


def test_a_13_gib_job_after_a_small_one_gets_a_medium_worker_and_each_starts_without_a_power_up():
    with bibigrid_cluster() as fleet:
        fleet.cloud.flavors = [SMALL, MEDIUM]
        fleet.start()
        small = fleet.submit("--cpus-per-task=2", held=True)
        fleet.wait_until_running(small)
        fleet.wait_until_seen_running(1)
        sizes = {flavor["name"]: flavor for flavor in json.loads(fleet.command("flavors", "--json"))}
        assert sizes["small"]["size"]["mem_mib"] == 15906 - 4976

        large = fleet.submit("--cpus-per-task=2", "--mem=13G")
        fleet.wait_until_running(large)
        fleet.release_jobs()

        fleet.wait_until_done(small, large)
        fleet.wait_until_empty()
        assert (fleet.flavors_launched(), fleet.power_saving_calls()) == (["medium", "small"], [])


def test_a_worker_whose_slurmd_starts_long_after_slurmctlds_restart_gets_its_job_only_then():
    with bibigrid_cluster(conf=["SlurmdTimeout=6"]) as fleet:
        fleet.start()
        with fleet.playbook_held() as wait_until_held:
            job = fleet.submit()
            wait_until_held()
            fleet.wait_for(lambda: "not_responding" in set().union(*fleet.nodes().values()), "Slurm to miss it")
            assert fleet.rig.jobs() == {job: "PENDING"}

        fleet.wait_until_done(job)
        assert (fleet.flavors_launched(), fleet.events("worker_failed")) == (["small"], [])


def test_a_job_goes_on_while_its_worker_is_taken_over_from_power_saving():
    with bibigrid_cluster() as fleet:
        fleet.cloud.launch(fleet.cloud.flavors[0], 1)
        fleet.cloud.finish_boots()
        fleet.scale_by_hand()
        fleet.wait_for(lambda: list(fleet.nodes().values()) == [{"idle", "cloud"}], "the worker to register")
        job = fleet.submit(f"--nodelist={next(iter(fleet.nodes()))}", held=True)
        fleet.wait_until_running(job)

        fleet.start()
        fleet.release_jobs()

        fleet.wait_until_done(job)
        assert fleet.starts() == [job]


def test_doctor_finds_a_missing_sudo_a_missing_collection_and_a_wrong_size_before_a_worker_is_bought():
    def complaints():
        findings = json.loads(fleet.attempt("doctor", "--json").stdout)["findings"]
        return {finding["check"]: finding["grade"] for finding in findings if finding["grade"] != "ok"}

    with bibigrid_cluster() as fleet:
        as_handed_over = dict.fromkeys(("slurm_placeholders", "no_limit", "no_notification"), "warning")
        assert complaints() == as_handed_over

        fleet.settings["configurator"]["executable"] = "/opt/fleetkeeper/bin/ansible-playbook"
        fleet.settings["policy"]["usable_memory"] = {"share": 0.97}
        fleet.rig.run("umount", "/usr/share/ansible/collections")
        assert complaints() == as_handed_over | {"ansible_collections": "failed", "slurm_reserved": "warning"}

        del fleet.settings["configurator"]["executable"], fleet.settings["policy"]["usable_memory"]
        fleet.rig.run(*AS_UBUNTU, "truncate", "--size=0", "playbook/roles/bibigrid/tasks/monitoring.yaml")
        fleet.rig.run("rm", "/etc/sudoers.d/ubuntu")
        assert complaints() == as_handed_over | {"ansible_local_tasks": "failed", "slurm_rights": "failed"}
        assert fleet.cloud.launched == []
