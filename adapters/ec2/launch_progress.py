"""The progress of each launch, saved before every call to EC2 so that the launch is safe to repeat.

A client token makes only one request in one zone idempotent, and a listing may lag by minutes. A repeated launch must
resume at the subnet that it had reached, and EC2 cannot tell us which that is.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from adapters._shared.files import write_atomically
from controller.model.errors import CannotWrite

_MAX_LAUNCHES = 200


@dataclass(frozen=True)
class LaunchTarget:
    """A subnet and market in which to launch. None is the launch template's subnet."""

    subnet: str | None
    spot: bool


@dataclass(frozen=True)
class LaunchProgress:
    """How far one launch has come. Its fields, and a target's, are stored keys: a renamed one needs an alias."""

    type: str
    role: str
    wanted: int
    targets: Annotated[tuple[LaunchTarget, ...], Field(alias="routes")]
    """The targets that are left. The first is being tried, once the warm instances are dealt with."""
    warm: tuple[str, ...] = ()
    """The ids of the instances that the launch took from the warm pool."""
    warm_done: bool = False
    accepted: int = 0
    saved_at: Annotated[float, Field(alias="noted_at")] = 0


_LAUNCHES = TypeAdapter(dict[str, LaunchProgress])


class LaunchStore:
    """The latest launches by their token, in `ec2-launches.json`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "ec2-launches.json"
        self._launches = self._stored()

    def _stored(self) -> dict[str, LaunchProgress]:
        # If the file is lost, a repeat starts at the first target, with the same client token as the first time.
        with suppress(OSError, ValidationError):
            return _LAUNCHES.validate_json(self._path.read_bytes())
        return {}

    def get(self, token: str) -> LaunchProgress | None:
        return self._launches.get(token)

    def taken_from_warm_pool(self, since: float) -> set[str]:
        return {instance for launch in self._launches.values() if launch.saved_at > since for instance in launch.warm}

    def save(self, token: str, launch: LaunchProgress) -> None:
        # Another pool may have written the file since.
        launches = dict(list({**self._launches, **self._stored(), token: launch}.items())[-_MAX_LAUNCHES:])
        try:
            write_atomically(self._path, _LAUNCHES.dump_json(launches, by_alias=True).decode())
        except OSError as error:
            remedy = "Free some space, or mend the folder's rights."
            raise CannotWrite(f"Cannot write {self._path}: {error.strerror}.", remedy) from None
        self._launches = launches
