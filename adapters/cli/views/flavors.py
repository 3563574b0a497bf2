"""What `flavors` prints."""

from collections.abc import Callable, Sequence

from adapters.cli.views.records import Record, RecordList, size_columns
from adapters.cli.views.text import Cell, gib, money
from controller.state.offerings import Offering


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
    return RecordList(records, columns, "The provider offers no flavors.", footnotes)
