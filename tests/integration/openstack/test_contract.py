import pytest

from adapters.ansible.files import write_files
from tests.contracts.provider import InventoryContract, ProviderContract
from tests.support.openstack.proxy import answer, lose_reply
from tests.support.openstack.site import CREATE


class OpenStackCloud:
    flavor = "small"

    def __init__(self, provider, project, proxy, playbook_dir):
        self.provider = provider
        self._project, self._proxy, self._playbook_dir = project, proxy, playbook_dir

    def finish_boots(self):
        self._project.wait_until_settled()

    def sell_out(self):
        """Nova refuses at once only for a quota. test_launching.py has the flavor that no host can take."""
        self._project.set_quota(cores=1)

    def go_down(self):
        self._proxy.on(".*", answer(503))

    def lose_next_launch_reply(self):
        self._proxy.on(CREATE, lose_reply, times=1)

    def power_off(self, worker):
        self._project.act(worker, "os-stop")
        self._project.wait_until_settled()

    def vanish(self, worker):
        self._project.member("DELETE", "compute", f"/servers/{self._project.server(worker)['id']}")
        self._project.wait_until_settled()

    def machines(self):
        return len(self._project.wait_until_settled())

    def write(self, inventory):
        write_files(self._playbook_dir, inventory.files)


class TestOpenStack(ProviderContract, InventoryContract):
    @pytest.fixture
    def cloud(self, provider, project, proxy, tmp_path):
        return OpenStackCloud(provider, project, proxy, tmp_path)
