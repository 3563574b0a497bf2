"""The values that the journal, its requests and `published.json` share."""

from typing import Annotated

from pydantic import AfterValidator
from typing_extensions import TypedDict

from controller.model.problems import Trouble

# CPUs, memory in MiB, GPUs, scratch disk in MiB, and only if there are any, the generic amounts with their names.
ResourcesJson = Annotated[
    tuple[float, int, int, int] | tuple[float, int, int, int, list[tuple[str, float]]],
    AfterValidator(lambda size: size if size[4:] != ([],) else size[:4]),
]


class ProblemJson(TypedDict, total=False):
    trouble: Trouble
    subject: str
    detail: str
    remedy: str
    lasting: bool
    blocks_jobs: bool
    pool: str


class NoteJson(TypedDict, total=False):
    by: str
    reason: str


class PauseJson(TypedDict, total=False):
    note: NoteJson
    until: float | None
