import pytest

from adapters.ansible.files import write_files
from tests.contracts.provider import InventoryContract, ProviderContract
from tests.integration.ec2.account import SMALL


class Ec2Cloud:
    flavor = SMALL

    def __init__(self, provider, account, faults, playbook_dir):
        self.provider = provider
        self._account, self._faults, self._playbook_dir = account, faults, playbook_dir

    def finish_boots(self):
        """moto's instances run at once."""

    def sell_out(self):
        self._faults.room[SMALL] = 0

    def go_down(self):
        self._faults.down = True

    def lose_next_launch_reply(self):
        self._faults.lose_reply("RunInstances")

    def power_off(self, worker):
        self._account.power_off(worker)

    def vanish(self, worker):
        self._account.client.terminate_instances(InstanceIds=[worker])

    def machines(self):
        return len(self._account.instances())

    def write(self, inventory):
        write_files(self._playbook_dir, inventory.files)


class TestEc2(ProviderContract, InventoryContract):
    @pytest.fixture
    async def cloud(self, new_ec2, account, faults, tmp_path):
        async with new_ec2() as ec2:
            yield Ec2Cloud(ec2, account, faults, tmp_path)
