"""A ledger's file that a test writes, with no thread between."""

from datetime import datetime

from adapters.storage.ledger import SqliteLedger
from controller.model.errors import PortError
from controller.state.charges import Charge, Item, Rate, Use
from controller.state.records import State
from controller.state.spending_record import Spending
from controller.state.totals import on_day_of, with_charges
from tests.support.publications import Logged


def at(moment):
    return datetime.fromisoformat(moment).timestamp()


def charge(start, seconds, per_hour, user=None, *, use=Use.IDLE, **names):
    item = Item(use if user is None else Use.JOB, "default", "small", "w1", user or "")._replace(**names)
    return Charge(start, start + seconds, [Rate(item, 1, per_hour)])


class Writer:
    """It stands where a controller would."""

    def __init__(self, folder, *, unit="credits", zone="UTC", earlier=lambda since, until: ()):
        self.logged, self.error, self._write, self._zone = Logged(), None, None, zone
        self.ledger = SqliteLedger(folder, unit, zone, earlier=earlier, write_soon=self._queue, log=self.logged)
        self.state = State()

    def begin(self, state=None):
        self.state = state or self.ledger.load(None)
        self.ledger.add(self.state)
        return self

    def book(self, *charges, now=None):
        now = now or max(each.end for each in charges)
        totals = with_charges(on_day_of(self.state.spending, now, self._zone), charges, self._zone)
        kept = totals.day, totals.today, totals.this_month
        self.state = State(now, spending=Spending(*kept, users=totals.users, charged_until=now, charges=charges))
        self.ledger.add(self.state)
        self.ledger.flush()
        try:
            self._write()
            self.error = None
        except PortError as error:
            self.error = error

    def _queue(self, write):
        self._write = write
