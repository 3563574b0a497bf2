"""What is wrong, and what to do about it."""

from dataclasses import dataclass

from controller.model.documented import Documented


class Trouble(Documented):
    UNAVAILABLE = "unavailable", "The scheduler, the cloud or the playbook fails or cannot be reached."
    NO_CAPACITY = "no_capacity", "The cloud refused a flavor for quota or capacity."
    LOCKED_OUT = "locked_out", "The cloud refuses our password or credentials."
    VERSION_REFUSED = "version_refused", "The cloud refuses our protocol version."
    MISCONFIGURED = "misconfigured", "A setting, a file or a right is wrong or missing."
    CANNOT_WRITE = "cannot_write", "The state folder cannot be written, so nothing is launched or deleted."
    NOT_RECORDED = (
        "not_recorded",
        "The ledger, a log, the samples, a CSV or a notification is held up. Scaling goes on.",
    )
    SETTINGS_DIFFER = "settings_differ", "The settings file differs from what is in force. Only commands tell this."
    PROTECTED = "protected", "Launches are off after too many boot failures."
    BUDGET_SPENT = "budget_spent", "The budget for the day or the month is spent."
    STOP_WAITING = "stop_waiting", "A stop waits for running jobs."
    STOP_STUCK = "stop_stuck", "A stop may never end by itself."
    PLAYBOOK_FAILING = "playbook_failing", "The last playbook run failed as a whole."
    MANY_BROKEN = ("many_broken", "So many workers look broken that the view is suspect; they go one at a time.")
    IDLE_COST = "idle_cost", "A worker that we may not or cannot remove costs money and runs nothing."
    DUPLICATE_WORKER = "duplicate_worker", "The cloud lists one name more than once."
    BOOTS_FAILING = "boots_failing", "New workers have been failing for a while, though too few to stop launches."
    QUEUES_CLOSED = "queues_closed", "Every partition is closed, and not by us, so no job can start."
    JOBS_NOT_STARTING = (
        "jobs_not_starting",
        "A kind of job did not start on an empty worker, and is paused.",
    )
    BUG = "bug", "A stage of the pass crashes, and the other stages go on; or one pass takes over 5 minutes."


_NEEDS_A_PERSON = {
    Trouble.LOCKED_OUT,
    Trouble.VERSION_REFUSED,
    Trouble.MISCONFIGURED,
    Trouble.CANNOT_WRITE,
    Trouble.PROTECTED,
    Trouble.BUDGET_SPENT,
    Trouble.STOP_STUCK,
    Trouble.BUG,
}


@dataclass(frozen=True, slots=True)
class Problem:
    trouble: Trouble
    subject: str
    """What has the problem: `scheduler`, `provider`, a worker, a flavor. With `trouble`, it identifies the problem."""
    detail: str
    remedy: str = ""
    lasting: bool = False
    """Whether the problem has lasted for `fleet.alert_after`, and so is no longer expected to pass by itself."""
    blocks_jobs: bool = False
    """Whether a job that is submitted now may get no worker, or not start, because of the problem."""
    pool: str = ""
    """The pool that has the problem, if it is one pool's."""

    @property
    def key(self) -> str:
        return f"{self.trouble}/{self.subject}"

    @property
    def needs_a_person(self) -> bool:
        return self.lasting or self.trouble in _NEEDS_A_PERSON

    def __str__(self) -> str:
        return f"{self.detail} {self.remedy}".strip()
