"""What `flavors` prints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult

from adapters.cli.views.name_table import NameTable
from adapters.cli.views.records import NUMBERS, Record, RecordList, size_columns
from adapters.cli.views.text import Cell, gib, money
from controller.state.offerings import Offering


@dataclass(frozen=True)
class _FlavorTable:
    """To keep each flavor on one line, a narrow table gives up the advertised memory, and then the pools' column."""

    cells: Mapping[str, Sequence[Cell]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def without(*headings: str) -> dict[str, Sequence[Cell]]:
            return {heading: column for heading, column in self.cells.items() if heading not in headings}

        flat = NameTable(self.cells, NUMBERS), NameTable(without("advertised"), NUMBERS)
        pools = [f"Pool {pool}" for pool in self.cells.get("pool", ())]
        narrowest = NameTable(without("advertised", "pool"), NUMBERS, pools)
        yield next((each for each in flat if each.width <= options.max_width), narrowest).within(options.max_width)


def _availability(flavor: Record) -> str:
    count = "" if flavor["available"] is None else str(flavor["available"])
    return count if flavor["allowed"] else "no price" if flavor["held_for_price"] else "denied"


def of_flavors(offerings: Sequence[Offering], *, pools: bool, unit: str) -> RecordList:
    """`pools` says whether there are several."""
    records = [
        {
            "name": offering.name,
            "pool": offering.pool,
            "market": offering.market,
            "size": offering.spec.size.amounts(),
            "ram_mib": offering.flavor.ram_mib,
            "high_memory": offering.flavor.high_memory,
            "gpu_type": offering.spec.gpu_type or None,
            "price": offering.price,
            "spot_price": offering.flavor.spot_price,
            "unit": unit,
            "available": offering.flavor.available,
            "allowed": offering.allowed,
            "held_for_price": offering.held_for_price,
        }
        for offering in offerings
    ]
    columns: dict[str, Callable[[Record], Cell]] = {
        "pool": lambda flavor: flavor["pool"] if pools else "",
        "flavor": lambda flavor: flavor["name"],
        **size_columns(lambda flavor: flavor["size"]),
        "advertised": lambda flavor: f"{gib(flavor['ram_mib'])} GiB",
        "price": lambda flavor: money(flavor["price"]),
        "spot": lambda flavor: "" if flavor["spot_price"] is None else money(flavor["spot_price"]),
        "available": _availability,
    }
    priced = any(flavor[key] is not None for flavor in records for key in ("price", "spot_price"))
    footnotes = [f"Prices are in {unit} per hour."] if priced else []
    return RecordList(records, columns, "The provider offers no flavors.", footnotes, _FlavorTable)
