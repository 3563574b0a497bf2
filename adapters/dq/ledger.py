"""What dq has no place for: a stop, drains, admissions, and starts that are under way or have failed.

It is kept beside dq's lock and changed only under it, so that it binds whoever dispatches, on any host.
"""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from adapters._shared.files import read_text, write_atomically
from controller.model.errors import Misconfigured

FILE_NAME = ".fleetkeeper.json"


class Claim(BaseModel):
    """A GPU that was given to a job, until the job's own files say so."""

    host: str
    gpu: int
    at: float


class Ledger(BaseModel):
    closed: bool = False
    """No job starts, on any host."""
    drained: set[str] = Field(default_factory=set)
    admitted: set[str] = Field(default_factory=set)
    claims: dict[str, Claim] = Field(default_factory=dict)
    """By job."""
    tried: dict[str, float] = Field(default_factory=dict)
    """When each job that is still queued was last given a GPU."""

    @classmethod
    def load(cls, queue: Path) -> "Ledger":
        path = queue / FILE_NAME
        remedy = "Delete it; the controller then admits and drains hosts anew."
        if path.is_symlink():
            # Any user may write this folder, and saving would replace the file that the link names.
            raise Misconfigured(f"{path} is a link.", remedy)
        try:
            return cls.model_validate_json(read_text(path, max_kib=1024))
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise Misconfigured(f"{path} is damaged.", remedy) from None

    def save(self, queue: Path) -> None:
        write_atomically(queue / FILE_NAME, self.model_dump_json())
