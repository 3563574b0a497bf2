"""The site of deploy/examples/openstack on both rigs: real Slurm, real OpenStack and the installed command."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from adapters._shared.variables import variable_of
from tests.support.fleet import HeadNode, listener_in, watched
from tests.support.openstack.machines import Machines, machines_for
from tests.support.openstack.project import Project, environment
from tests.support.openstack.proxy import Proxy
from tests.support.rig import CHECKOUT, Rig, running

EXAMPLE = CHECKOUT / "deploy/examples/openstack"
CREATE, LISTING, SHOW = "POST compute /servers", "GET compute /servers/detail", "GET compute /servers/[0-9a-f-]+"


class ExampleSite(HeadNode):
    def __init__(self, rig: Rig, project: Project, proxy: Proxy, machines: Machines) -> None:
        super().__init__(rig)
        self.project, self.proxy, self.machines = project, proxy, machines
        shutil.copytree(EXAMPLE, self.home, dirs_exist_ok=True)
        clouds = json.loads(project.clouds_yaml(identity_port=proxy.ports["identity"]))
        (entry,) = clouds["clouds"].values()
        (self.home / "clouds.yaml").write_text(json.dumps({"clouds": {"openstack": entry}}))
        self.environment |= environment(self.home / "clouds.yaml") | {"OS_CLOUD": ""}
        self.override({"state_dir": self.state_dir})

    def override(self, settings: dict[str, object]) -> None:
        """Settings such as `policy.mode` go into variables, so that the example's file stays as it is."""
        for key, value in settings.items():
            self.environment[variable_of(key)] = json.dumps(value) if isinstance(value, dict | list) else value

    def write_settings(self) -> Path:
        """The example's file, unless a test has given `settings` of its own."""
        return super().write_settings() if self.settings else self.home / "fleetkeeper.yaml"

    def ask(self, *arguments: object) -> dict:
        return json.loads(self.command(*arguments, "--json"))

    def ordered(self) -> list[str]:
        """The name of each server that Nova was asked for."""
        return [call.json()["server"]["name"] for call in self.proxy.made(CREATE)]

    def wait_until_empty(self, *, but: Sequence[str] = ()) -> None:
        self.wait_for(lambda: not self.machines.running.keys() - but, "every machine to be off")
        self.wait_for(lambda: not self.nodes(), "every node to be removed")
        self.wait_for(lambda: {each["id"] for each in self.project.servers()} == set(but), "every server to be deleted")


@contextmanager
def example_site(project: Project, *, conf: Sequence[str] = ()) -> Iterator[ExampleSite]:
    with (
        running(conf=[*(EXAMPLE / "slurm.conf").read_text().splitlines(), *conf]) as rig,
        Proxy(project.ports, lambda: listener_in(rig)) as proxy,
        machines_for(project, rig) as machines,
        watched(ExampleSite(rig, project, proxy, machines)) as site,
    ):
        yield site
