"""What the program may print, and what each reply means to the controller."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeInt, TypeAdapter, ValidationError

from adapters._shared.text import printable
from adapters.command.settings import FlavorName, Price
from controller.model.cloud import Quota, Worker, WorkerState
from controller.model.errors import LockedOut, Misconfigured, NoCapacity, PortError, Unavailable
from controller.model.section import like

MAX_QUOTED = 500

_OBJECT = TypeAdapter(dict[str, object])
_STATES = {state.value: state for state in WorkerState}
_REFUSALS = {error.trouble.value: error for error in (NoCapacity, LockedOut, Misconfigured, Unavailable)}

# Names and addresses reach Ansible, which would read brackets as a range or a template, and a first hyphen as a flag.
_Name = Annotated[str, like(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}", "letters, digits, dots, hyphens and underscores")]
_Address = Annotated[str, like(r"[A-Za-z0-9:][A-Za-z0-9.:_-]{0,252}", "an IP address or a host name")]
_Text = Annotated[str, AfterValidator(lambda text: printable(text.strip()[:MAX_QUOTED]))]
# What is left is below zero when a quota has been lowered under what is in use.
_Left = Annotated[float, AfterValidator(lambda left: max(left, 0))]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)


class ProgramReply(_Part):
    # An unknown key may take back what the others say, as in {"workers": [], "error": "timed out"}.
    model_config = ConfigDict(extra="forbid")


class _ListedWorker(_Part):
    name: _Name
    flavor: FlavorName
    state: _Text
    addresses: tuple[_Address, ...] | None = None
    price: Price | None = None
    refusal: _Text | None = None

    def as_worker(self) -> Worker:
        state = _STATES.get(self.state.lower(), WorkerState.UNKNOWN)
        refusal = self.refusal if self.refusal and state is WorkerState.FAILED else ""
        return Worker(self.name, self.flavor, state, self.state, self.addresses or (), self.price, refusal=refusal)


class _QuotaLeft(_Part):
    workers: _Left | None = None
    cpus: _Left | None = None
    ram_mib: _Left | None = None
    gpus: _Left | None = None


class ListReply(ProgramReply):
    workers: tuple[_ListedWorker, ...]
    quota: _QuotaLeft | None = None

    def as_workers(self) -> tuple[Worker, ...]:
        """Sorted, since an unchanged cloud must give an equal view in whatever order the program lists it."""
        return tuple(sorted((each.as_worker() for each in self.workers), key=lambda each: (each.name, each.state)))

    def as_quota(self) -> Quota:
        return Quota(**self.quota.model_dump()) if self.quota else Quota()


class LaunchReply(ProgramReply):
    launched: NonNegativeInt


class DeleteReply(ProgramReply):
    deleted: Literal[True]


class RefusalReply(ProgramReply):
    """The program's word that a call has changed nothing."""

    refused: Literal["no_capacity", "locked_out", "misconfigured", "unavailable"]
    message: _Text | None = None

    def as_error(self, call: str) -> PortError:
        reason = self.message or self.refused.replace("_", " ")
        return _REFUSALS[self.refused](f"{call} was refused: {reason.rstrip('.')}.")


def is_refusal(output: bytes) -> bool:
    try:
        return "refused" in _OBJECT.validate_json(output)
    except ValidationError:
        return False


def flaw_in(invalid: ValidationError) -> str:
    """Say where a reply is first wrong, and how. No value is quoted, since it may be anything."""
    error = invalid.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:40]}" for part in error["loc"])
    rule = error["msg"].removeprefix("Value error, ")
    return printable(f"{place.removeprefix('.')}: {rule}" if place else rule)
