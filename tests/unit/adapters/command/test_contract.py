import json

import pytest

from tests.contracts.provider import InventoryContract, ProviderContract


class FileCloud:
    flavor = "small"

    def __init__(self, provider, file):
        self.provider, self._file = provider, file

    def _workers(self):
        return json.loads(self._file.read_text())["workers"]

    def _set(self, **changes):
        self._file.write_text(json.dumps(json.loads(self._file.read_text()) | changes))

    def finish_boots(self):
        self._set(workers=[each | {"state": "active"} for each in self._workers()])

    def sell_out(self):
        self._set(sold_out=True)

    def go_down(self):
        self._set(down=True)

    def lose_next_launch_reply(self):
        self._set(loses_reply=True)

    def power_off(self, worker):
        self._set(workers=[each | {"state": "off"} if each["name"] == worker else each for each in self._workers()])

    def vanish(self, worker):
        self._set(workers=[each for each in self._workers() if each["name"] != worker])

    def machines(self):
        return len(self._workers())

    def write(self, inventory):
        for name, text in inventory.files.items():
            (path := self._file.parent / "playbook" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


class TestCommand(ProviderContract, InventoryContract):
    @pytest.fixture
    def cloud(self, provider_of, file_cloud, tmp_path):
        return FileCloud(provider_of(tmp_path / "my-cloud", idempotent=True), file_cloud)
