"""The state that dq has no place for: a stop, drains, admissions, and starts that are under way or have failed.

The file lies beside dq's lock and changes only under it, so that it binds every dispatcher, on any host. The aliases
are its keys, which must not change.
"""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from adapters._shared.files import read_text, write_atomically
from controller.model.errors import Misconfigured

FILE_NAME = ".fleetkeeper.json"


class PendingStart(BaseModel, validate_by_name=True):
    """The GPU that was assigned to a job. It is recorded here until the job's own files name it."""

    host: str = Field(alias="host")
    gpu: int = Field(alias="gpu")
    at: float = Field(alias="at")


class DispatchState(BaseModel, validate_by_name=True):
    closed: bool = Field(alias="closed", default=False)
    """Whether a stop has closed the queue, so that no job starts on any host."""
    drained: set[str] = Field(alias="drained", default_factory=set)
    admitted: set[str] = Field(alias="admitted", default_factory=set)
    pending_starts: dict[str, PendingStart] = Field(alias="claims", default_factory=dict)
    """The starts that are under way, by job id."""
    last_tried_at: dict[str, float] = Field(alias="tried", default_factory=dict)
    """When each job that is still queued was last assigned a GPU."""

    @classmethod
    def load(cls, queue: Path) -> "DispatchState":
        path = queue / FILE_NAME
        remedy = "Delete it; the controller then admits and drains hosts anew."
        if path.is_symlink():
            # Any user may write this folder, and saving would replace the file that the link names.
            raise Misconfigured(f"{path} is a link.", remedy)
        try:
            return cls.model_validate_json(read_text(path, max_kib=1024), by_name=False)
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise Misconfigured(f"{path} is damaged.", remedy) from None

    def save(self, queue: Path) -> None:
        write_atomically(queue / FILE_NAME, self.model_dump_json(by_alias=True))
