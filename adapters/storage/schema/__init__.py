"""The keys and types of the JSON in the journal (format 2) and in `published.json` (format 1).

Values pass through this schema both ways, so a field that is renamed in Python fails loudly instead of losing what was
stored. To keep its key, give the new name an alias here. A key that is missing takes its field's default, and an
unknown one is passed over. Any other change needs a new format and a step in `migrations`.
"""

from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from adapters.storage.published_status import PublishedStatus
from adapters.storage.schema.published import PublishedStatusJson
from adapters.storage.schema.requests import AnswerJson, RequestJson
from adapters.storage.schema.state import StateJson
from controller.model.requests import Answer, Request
from controller.state.records import State

T = TypeVar("T")

_BY_FIELD_NAME: dict[str, Any] = {"extra": "forbid", "by_alias": False, "by_name": True}


class Codec(Generic[T]):
    """Turns values of one class into the JSON data of their schema, and back."""

    def __init__(self, values: type[T], schema: Any) -> None:
        self._values, self._schema = TypeAdapter(values), TypeAdapter(schema)

    def dump(self, value: T, only: set[str] | None = None) -> dict[str, Any]:
        plain = self._values.dump_python(value, mode="json", include=only)
        checked = self._schema.validate_python(plain, **_BY_FIELD_NAME)
        return dict(self._schema.dump_python(checked, mode="json", by_alias=True))

    def to_json(self, value: T) -> str:
        """The faster way to `dump` a value that holds no infinite number."""
        checked = self._schema.validate_json(self._values.dump_json(value), **_BY_FIELD_NAME)
        return self._schema.dump_json(checked, by_alias=True).decode()

    def load(self, stored: object) -> T:
        """Raises `ValueError` for data that does not fit the schema."""
        return self._values.validate_python(self._schema.validate_python(stored))


STATE = Codec(State, StateJson)
REQUEST = Codec(Request, RequestJson)
ANSWER = Codec(Answer, AnswerJson)
PUBLISHED_STATUS = Codec(PublishedStatus, PublishedStatusJson)
