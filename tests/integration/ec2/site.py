"""A whole site: the rig's Slurm, the installed command on its head node, and a machine for each running instance."""

import base64
import itertools
import json
import signal
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.integration.ec2.account import LARGE, SMALL, role
from tests.integration.ec2.faults import FaultLayer
from tests.support import aws
from tests.support.rig import running, wait_for

COMMAND = Path(sys.executable).with_name("fleetkeeper")
SIZES = {SMALL: {"cpus": 4, "mem": 7600}, LARGE: {"cpus": 16, "mem": 31000}}
_LEND_A_SOCKET = """
import socket, sys
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"."], [listener.fileno()])
"""


@contextmanager
def open_site(moto, account):
    with running(conf=["SlurmdTimeout=10"]) as rig, FaultLayer(moto.port, aws.REGION, _listener_on_head(rig)) as faults:
        site = Site(rig, account, faults)
        try:
            yield site
        finally:
            faults.after_change = lambda: None
            print(site.log.read_text())
            print(rig.attempt("scontrol", "--oneliner", "show", "nodes").stdout)


def _listener_on_head(rig):
    """The head node cannot reach our loopback, but we can serve a socket that was made on its own."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        lender = rig.spawn(sys.executable, "-c", _LEND_A_SOCKET, theirs.fileno(), pass_fds=[theirs.fileno()])
        assert lender.wait() == 0
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


class Site:
    def __init__(self, rig, account, faults):
        self.rig, self.account, self.faults = rig, account, faults
        self.config = rig.folder / "fleetkeeper.yaml"
        self.log = rig.folder / "fleetkeeper.log"
        self.log.touch()
        self.machines = {}
        """The host name of each instance that runs."""
        self.host_names = (f"host-{number}" for number in itertools.count(1))
        """For the next boots. A name that comes twice brings the same address."""
        self.join = f"{rig.folder}/nodes/$(hostname)/start-slurmd"
        self.user_data = f'if [ "$ROLE" = warm ]; then echo poweroff; else {self.join}; fi'
        """ROLE stands in for the tag that it would read from the metadata service."""
        self.dns_names_match = True
        self._controller = None
        faults.after_change = self._follow_the_cloud

    def configure(self, *, playbook_dir=None, **provider):
        """Has `init` write the settings."""
        template = self.account.new_template(self.user_data, MetadataOptions={"InstanceMetadataTags": "enabled"})
        provider = {
            "endpoint_url": self.faults.url,
            "region": aws.REGION,
            "cluster_id": self.account.cluster_id,
            "launch_template": template,
            "instance_types": {SMALL: 0.2, LARGE: 0.9},
            "subnets": self.account.subnets,
            "poll_interval": 1,
            **provider,
        }
        answers = {
            "state_dir": "fleetkeeper",
            "scheduler.poll_interval": 0.5,
            **{f"provider.{key}": value for key, value in provider.items()},
            **({"configurator.playbook_dir": playbook_dir} if playbook_dir else {"configurator.kind": "none"}),
            "policy.mode": "speed",
            "policy.idle_timeout": 1,
        }
        self.command("init", *(f"--set={key}={value}" for key, value in answers.items()))

    def command(self, *arguments):
        return self.rig.run(COMMAND, "--config", self.config, *arguments)

    def ask(self, *arguments):
        return json.loads(self.command(*arguments, "--json"))

    def start_controller(self):
        starts = len(self.events("controller_started"))
        with self.log.open("a") as log:
            ssh = f"ANSIBLE_SSH_ARGS=-F {self.rig.ssh_config}"
            self._controller = self.rig.spawn("env", ssh, COMMAND, "--config", self.config, "run", stderr=log)
        wait_for(lambda: self.events("controller_started")[starts:], "the controller to start", timeout=120)

    def kill_controller(self):
        self.rig.signal(self._controller, signal.SIGKILL)
        self._controller.wait()

    def events(self, name):
        *complete, _ = self.log.read_text().split("\n")
        return [event for event in map(json.loads, complete) if event["event"] == name]

    def submit(self, *options):
        """The job runs until `finish`."""
        return self.rig.submit("--mem=100", *options, script="until [ -e end-$SLURM_JOB_ID ]; do sleep 0.2; done")

    def wait_until_running(self, *jobs):
        wait_for(lambda: all(self.rig.job_state(job) == "RUNNING" for job in jobs), "the jobs to start")

    def finish(self, *jobs):
        for job in jobs:
            (self.rig.folder / f"end-{job}").touch()
        wait_for(lambda: all(self.rig.job_state(job) == "COMPLETED" for job in jobs), "the jobs to complete")

    def wait_until_empty(self):
        wait_for(lambda: not self.account.instances() and not self.rig.nodes(), "every instance and node to go")
        assert not self.events("task_crashed")

    def _follow_the_cloud(self):
        instances = self.account.instances("running")
        for instance in self.machines.keys() - instances.keys():
            self.rig.pull_plug(self.machines.pop(instance))
        for instance in instances.keys() - self.machines.keys():
            self._boot(instance, instances[instance])

    def _boot(self, instance, described):
        name = self.machines[instance] = next(self.host_names)
        address = self.rig.add_node(name, **SIZES[described["InstanceType"]], ssh=not self.user_data, join=False)
        self.faults.show(instance, "privateIpAddress", address)
        if self.dns_names_match:
            self.faults.show(instance, "privateDnsName", f"{name}.internal")

        attribute = self.account.client.describe_instance_attribute(InstanceId=instance, Attribute="userData")
        script = base64.b64decode(attribute["UserData"].get("Value", "")).decode()
        if self.rig.run_on(name, "env", f"ROLE={role(described)}", "sh", "-c", script) == "poweroff":
            self.account.power_off(instance)
            self.rig.pull_plug(self.machines.pop(instance))
