import pytest

from tests.contracts.provider import InventoryContract, ProviderContract
from tests.support.portal.cloud import Quota
from tests.support.portal.server import UP, lost_reply, server_error


class PortalCloud:
    flavor = "small"

    def __init__(self, bench):
        self._portal, self._cloud = bench.portal, bench.portal.cloud
        self.provider, self.write = bench.provider, bench.write
        self.finish_boots, self.power_off = self._cloud.finish_boots, self._cloud.power_off
        self.vanish = self._cloud.delete

    def sell_out(self):
        self._cloud.quota = Quota(workers=0)

    def go_down(self):
        self._portal.fail(server_error)

    def lose_next_launch_reply(self):
        self._portal.fail(lost_reply, UP, times=1)

    def machines(self):
        return len(self._cloud.workers)


class TestPortal(ProviderContract, InventoryContract):
    @pytest.fixture
    def cloud(self, both):
        return PortalCloud(both)
