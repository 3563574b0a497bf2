"""How far each launch has come, written down before every call that it makes.

A client token protects one request in one zone, and a listing may lag by minutes. So nothing at EC2 can tell a
repeated launch that it got as far as the second subnet, and must not ask the first again.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from adapters._shared.files import write_atomically
from controller.model.errors import CannotWrite

FILE_NAME = "ec2-launches.json"
_KEPT = 200


@dataclass(frozen=True)
class Route:
    subnet: str | None
    spot: bool


@dataclass(frozen=True)
class Order:
    type: str
    role: str
    wanted: int
    routes: tuple[Route, ...]
    """Those that are left. The first is being tried, once the warm instances are dealt with."""
    warm: tuple[str, ...] = ()
    """The instances that it took from the pool."""
    warm_done: bool = False
    accepted: int = 0
    noted_at: float = 0


_ORDERS = TypeAdapter(dict[str, Order])


class OrderBook:
    """By token. Without a folder it lasts only as long as the process."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE_NAME if folder else None
        self._orders: dict[str, Order] = {}
        if self._path:
            # Without it, a repeat starts at the first route, under the client token that it had there.
            with suppress(OSError, ValidationError):
                self._orders = _ORDERS.validate_json(self._path.read_bytes())

    def get(self, token: str) -> Order | None:
        return self._orders.get(token)

    def taken_from_pool(self, since: float) -> set[str]:
        return {instance for order in self._orders.values() if order.noted_at > since for instance in order.warm}

    def note(self, token: str, order: Order) -> None:
        orders = dict(list({**self._orders, token: order}.items())[-_KEPT:])
        if self._path:
            try:
                write_atomically(self._path, _ORDERS.dump_json(orders).decode())
            except OSError as error:
                raise CannotWrite(
                    f"Cannot write {self._path}: {error.strerror}.", "Free some space, or mend the folder's rights."
                ) from None
        self._orders = orders
