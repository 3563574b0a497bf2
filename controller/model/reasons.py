"""Why a job waits, and why a node stays or goes."""

from typing import NamedTuple

from controller.model.documented import Documented


class JobReason(Documented):
    HAS_ROOM = "has_room", "A node has room for it, so the scheduler should start it."
    WORKER_COMING = "worker_coming", "A worker that is on its way has room for it."
    RESUMING = "resuming", "A draining worker is taken back for it."
    LAUNCHING = "launching", "This plan launches a worker for it."
    FORECAST = "forecast", "It is expected to get room about as soon as a new worker would give it."
    GATHERING = "gathering", "It has not waited for `launch_delay` yet, or is outside `launch_share`."
    HELD = "held", "Its owner or an administrator holds it."
    DEFERRED = "deferred", "Its start time has not come."
    DEPENDENCY = "dependency", "It waits for another job."
    THROTTLED = "throttled", "Its array runs as many tasks as it may."
    QUEUE_CLOSED = "queue_closed", "Its partition is closed."
    BLOCKED = "blocked", "It waits for a licence or a reservation, or is over one of the scheduler's limits."
    NOT_STARTING = "not_starting", "Such a job did not start on an empty worker, so only trial workers are bought."
    NAMED_NODE = "named_node", "It asks for particular nodes, which no new worker can replace."
    NODES_BUSY = "nodes_busy", "It fits a node that is busy, and no allowed flavor."
    TOO_LARGE = "too_large", "No flavor is large enough."
    NO_FLAVOR = "no_flavor", "No allowed flavor has its partition, features, GPU type, generic resources or cores."
    QUOTA = "quota", "The cloud has no room for the flavors that fit it."
    FLAVOR_RESTING = "flavor_resting", "The flavors that fit it were refused or failed a short while ago."
    LIMIT = "limit", "A worker for it would exceed one of the policy's limits."
    BUDGET = "budget", "The budget for the day or the month is spent."
    SPENDING_LIMIT = "spending_limit", "It is beyond a limit of its user or account, and is held until it is not."
    FLEET_STOPPED = "fleet_stopped", "The fleet is stopping or stopped."
    PROTECTED = "protected", "Launches are off after too many boot failures."
    PAUSED = "paused", "The controller is paused."
    NO_VIEW = "no_view", "The scheduler or the cloud cannot be read."


class Why(NamedTuple):
    """Why a job waits."""

    reason: JobReason
    detail: str
    """The rest of a sentence that begins with the job. Any user may read it, so it gives no operator's remedy."""
    setting: str = ""
    """The key of the setting that holds the job back, if one does."""


class NodeReason(Documented):
    PLANNED = "planned", "This plan launches it."
    ON_ITS_WAY = "on_its_way", "It is ordered, booting or being configured."
    BUSY = "busy", "It runs jobs."
    NEEDED = "needed", "A waiting job can use it."
    IDLE = "idle", "It has not been idle for long enough to go."
    WARM = "warm", "It is kept for work that is expected back."
    MINIMUM = "minimum", "It is one of `min_workers`."
    SPARE = "spare", "It is one of `spare_workers`."
    KEPT = "kept", "An operator keeps it, or added it a short while ago."
    RESERVED = "reserved", "It is set aside, as by a reservation."
    UNNEEDED = "unneeded", "It is idle and no waiting job can use it, so it goes."
    OVERSIZED = "oversized", "It is expensive, and drained so that a small, long job cannot keep it alive."
    DEARER_POOL = "dearer_pool", "It is drained while it works, so that new jobs go to a cheaper pool that has room."
    IN_THE_WAY = (
        "in_the_way",
        "It goes, because it fills a limit or quota and cannot run the job whose turn it is.",
    )
    TOO_OLD = "too_old", "It is older than `max_worker_age`, and goes once its jobs have ended."
    REMOVED = "removed", "An operator removes it."
    DRAINED = "drained", "An operator drained it with `workers drain`."
    ADMIN_DRAIN = "admin_drain", "An administrator drained it in the scheduler."
    BUDGET = "budget", "It takes no job and goes, because the budget is spent and `budget_action` is `drain`."
    INTERRUPTED = "interrupted", "The cloud takes it back, as with spot. It is drained, and replaced at once."
    STOPPING = "stopping", "It goes because the fleet stops."
    FAILED = "failed", "It failed, and is replaced."
    DEBUGGING = "debugging", "It failed, and is kept for `keep_failed`."
    SUSPECT = "suspect", "It looks broken, but that is not confirmed."
    DELETING = "deleting", "The cloud is deleting it."
    LEFTOVER = "leftover", "Its worker is gone, and the node is yet to be cleaned up."
    IGNORED = "ignored", "It is in `ignore_workers`."
    NOT_OURS = "not_ours", "The provider does not list it."
    PAUSED = "paused", "The controller is paused."
    NO_VIEW = "no_view", "The scheduler or the cloud cannot be read."
