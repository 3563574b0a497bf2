"""A SimpleVM cluster as the portal hands it over: BiBiGrid's head node, a placeholder, and no workers.

    with bibigrid_cluster() as fleet:
        job = fleet.submit("--mem=13G")
        fleet.start()
        fleet.wait_until_done(job)

All machines share one throw-away copy of this machine's root file system, which the playbook changes as root.
fleetkeeper runs from /opt/fleetkeeper as the user `ubuntu`.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.support.fleet import Fleet, RigMachines, listener_in, watched
from tests.support.portal.cloud import Cloud, Flavor
from tests.support.portal.replies import MASTER, PLACEHOLDER, group_variables, listing_v2
from tests.support.portal.server import StandIn
from tests.support.rig import CHECKOUT, Rig, running

HERE = Path(__file__).parent
SMALL, MEDIUM = Flavor("small", 8, 16, 2.0), Flavor("medium", 14, 32, 4.0)
AS_UBUNTU = (
    "setpriv",
    "--reuid=ubuntu",
    "--regid=ubuntu",
    "--init-groups",
    "--reset-env",
    "env",
    "--chdir=/home/ubuntu",
)

# The playbook's template sets these, or leaves them at Slurm's defaults as BiBiGrid's does.
_NOT_PLUMBING = (
    *("SelectType", "ReturnToService", "MaxNodeCount", "SlurmctldParameters", "SchedulerParameters"),
    *("NodeName", "PartitionName", "Include"),
)


class BibigridFleet(Fleet):
    def __init__(self, rig: Rig, portal: StandIn) -> None:
        super().__init__(rig, portal, rig.folder / "playbook")
        self.state_dir.mkdir()
        self.settings["configurator"] = {"kind": "ansible"}
        self.settings["scheduler"]["change_prefix"] = ["sudo", "-n"]
        del self.settings["provider"]["cluster_id"]

    def _command_line(self, *arguments: object) -> list[object]:
        return [*AS_UBUNTU, f"FLEETKEEPER_CONFIG={self.write_settings()}", "fleetkeeper", *arguments]

    def as_alice(self, *command: object) -> subprocess.CompletedProcess:
        """As a user who has no settings, no secret and no right to Docker, and whom only the head node knows."""
        become = "setpriv", "--reuid=alice", "--regid=alice", "--init-groups", "--reset-env", "env", "--chdir=/tmp"
        return self.rig.attempt(*become, *command, timeout=300)

    def logged(self) -> str:
        """The log's copy, which is there however the controller was started."""
        return "".join(path.read_text() for path in sorted(self.state_dir.glob("logs/*.jsonl")))

    def start(self) -> None:
        """Until the first run has ended, Slurm would give a new job to the placeholder."""
        super().start()
        self.wait_for_first_run()

    def wait_for_first_run(self) -> None:
        assert self.wait_for(lambda: self.events("playbook_finished"), "the first playbook run")[0]["ok"]

    def wait_until_empty(self) -> None:
        """Only a run removes a node from slurm.conf, and on its own the next would come in half an hour."""
        self.wait_for(lambda: not self.cloud.workers, "every worker to be deleted")
        self.command("stop", "--wait")
        assert self.nodes() == {}

    def nodes(self) -> dict[str, set[str]]:
        return {name: flags for name, flags in super().nodes().items() if name != MASTER}

    def power_saving_calls(self) -> list[str]:
        """The nodes that Slurm has tried to power up or down."""
        path = self.rig.folder / "power-saving"
        return path.read_text().split() if path.exists() else []

    def scale_by_hand(self) -> None:
        """As de.NBI's `scaling.py` does: it writes the portal's files unread, and runs the playbook."""
        listing = listing_v2(self.cloud, with_inventory=True)
        files = {f"group_vars/{group}.yaml": variables for group, variables in listing["groups_vars"].items()}
        _write(self.playbook_dir, files | {"ansible_hosts": listing["ansible_hosts"]})
        _write(self.playbook_dir, {"vars/hosts.yaml": listing["host_entries"]})
        self.rig.run("chown", "-R", "ubuntu", self.playbook_dir)
        play = "/opt/bibigrid-venv/bin/ansible-playbook", "/opt/playbook/site.yaml", "-i", "/opt/playbook/ansible_hosts"
        self.rig.run(*AS_UBUNTU, *play, f"--limit=!{PLACEHOLDER.name}", timeout=300)


@contextmanager
def bibigrid_cluster(*, conf: Sequence[str] = ()) -> Iterator[BibigridFleet]:
    """The lines of `conf` are added to the playbook's slurm.conf."""
    if os.geteuid() or not (CHECKOUT / ".cache/bibigrid/.ready").exists():
        pytest.skip("the BiBiGrid cluster needs root, and tests/support/bibigrid/prepare")
    with running(accounting=True, head=MASTER, throw_away_root=True) as rig:
        cloud = Cloud(machines=RigMachines(rig, dynamic=False), boot_seconds=0.5)
        cloud.reaches_head_by_ssh = True
        with StandIn(cloud, listener_in(rig)) as portal, watched(BibigridFleet(rig, portal)) as fleet:
            _write_playbook(fleet)
            lines = (rig.folder / "etc/slurm.conf").read_text().splitlines()
            plumbing = [line for line in lines if not line.startswith(_NOT_PLUMBING)]
            (rig.folder / "etc/plumbing.conf").write_text("\n".join([*plumbing, *conf, ""]))
            with (rig.folder / "etc/hosts").open("a") as hosts:
                hosts.write(f"{PLACEHOLDER.ip} {PLACEHOLDER.name}\n")
            rig.make_ssh_keys()
            rig.run(HERE / "head.sh", rig.folder, CHECKOUT)
            # The rig's own nodes must not be recovered from its saved state.
            rig.stop_slurmctld()
            for saved in (rig.folder / "state").glob("*_state*"):
                saved.unlink()
            fleet.scale_by_hand()
            yield fleet


def _write_playbook(fleet: BibigridFleet) -> None:
    shutil.copytree(HERE / "playbook", fleet.playbook_dir)
    networks = [{"cloud_identifier": "openstack", "provider_cidrs": ["192.0.2.0/25"]}]
    common = {"rig": str(fleet.rig.folder), "enable_zabbix": False, "cluster_cidrs": networks}
    head = group_variables(MASTER, Flavor("head", 2, 4, None)) | {"state": "DRAINED"}
    _write(fleet.playbook_dir, {"vars/common_configuration.yaml": common, "group_vars/master.yaml": head})


def _write(folder: Path, files: dict[str, object]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        # Through JSON, so that no value that occurs twice becomes an alias.
        (folder / name).write_text(yaml.safe_dump(json.loads(json.dumps(content))))
