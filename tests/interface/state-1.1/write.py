"""Wrote this folder, with release 1.1. It is never run again: a later release gets a folder of its own.

The real controller and its real files meet the embedded world with two pools. It is killed during a stop and a pause,
with jobs running and waiting, an old worker draining, and a request open.

    PYTHONPATH=. python tests/interface/state-1.1/write.py
"""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from adapters.ec2.prices import KnownPrices, PriceFile
from adapters.ec2.settings import Ec2Settings
from adapters.settings.document import read_document
from adapters.settings.in_force import InForce
from adapters.storage.journal import RequestStore, SqliteJournal
from adapters.storage.ledger import SqliteLedger
from adapters.storage.publisher import FilePublisher
from adapters.storage.status_file import StatusFile
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.samples import SampleFiles
from controller.model.note import Note
from controller.model.requests import Request, RequestKind
from controller.model.status import requested
from controller.model.units import DAY, HOUR, MINUTE
from tests.interface.test_state_1_1 import CALLS, shown
from tests.support.embedded.pools import TwoPools

FOLDER = Path(__file__).parent
STATE = FOLDER / "state"
IN_FORCE = InForce.at_start(read_document(FOLDER / "fleetkeeper.yaml"))


class OnFiles(TwoPools):
    def _ports(self):
        self.rules = IN_FORCE.settings.rules
        self.recorder = Recorder(SampleFiles(STATE, keep=100 * DAY).add)
        zone, at_once = self.rules.policy.timezone, lambda write: write()
        self.books = SqliteLedger(STATE, "EUR", zone, earlier=lambda *_: (), write_soon=at_once, log=self._note)
        self.files = SqliteJournal(STATE, self._note)
        publishers = [self, FilePublisher(STATE), self.recorder]
        stores = {"journal": self.files, "ledger": self.books, "status": StatusFile(STATE)}
        return replace(super()._ports(), publishers=publishers, **stores)


def main():
    STATE.mkdir()
    fleet = OnFiles()
    fleet.run_jobs(3, 10 * MINUTE, name="align", user="ada", account="lab")
    fleet.run_jobs(3, DAY, name="größe", user="bob", account="lab")
    fleet.submit(user="cy"), fleet.submit(cpus=99, user="ada")
    fleet.wait(HOUR + 10 * MINUTE)
    StatusFile(STATE).request(partial(requested, start=False, note=Note("ada", "new kernel")))
    fleet.wait(MINUTE)
    RequestStore(STATE).submit(Request("answered", RequestKind.PAUSE, duration=2 * HOUR, note=Note("bob", "Slurm")))
    fleet.wait(MINUTE)
    fleet.kill_controller()
    for store in (fleet.recorder, fleet.books, fleet.files):
        store.flush()
    RequestStore(STATE).submit(Request("open", RequestKind.RELOAD, note=Note("ada")))
    ec2 = Ec2Settings(
        cluster_id="genomics", region="eu-central-1", launch_template="worker", instance_types={"c6i.large": 1}
    )
    prices = {"on_demand": {"c6i.large": 0.097}, "spot": {"c6i.large": {"eu-central-1a": 0.04}}}
    PriceFile(STATE, ec2).save(KnownPrices(**prices, zones={"subnet-0a1b2c3d": "eu-central-1a"}))

    world = fleet.world
    machines = (*world.deleted, *world.machines)
    bill = sum(each.flavor.price * ((each.deleted_at or world.now) - each.created_at) / HOUR for each in machines)
    expected = {"the cloud's bill": bill} | {call: shown(FOLDER, call) for call in CALLS}
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
