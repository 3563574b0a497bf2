"""The journal's requests and their answers."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from adapters.storage.schema.values import NoteJson
from controller.model.requests import RequestKind


class RequestJson(TypedDict, total=False):
    id: str
    kind: Annotated[RequestKind, Field(alias="ask")]
    workers: list[str]
    flavor: str
    count: int
    force: bool
    duration: float | None
    note: NoteJson


class AnswerJson(TypedDict, total=False):
    request: str
    ok: bool
    message: str
