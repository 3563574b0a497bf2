"""Every event that is logged, with its level and the fields that it carries."""

from enum import StrEnum
from typing import Self


class Event(StrEnum):
    level: str
    fields: tuple[str, ...]
    meaning: str

    def __new__(cls, name: str, level: str = "", fields: str = "", meaning: str = "") -> Self:
        event = str.__new__(cls, name)
        event._value_ = name
        event.level, event.fields, event.meaning = level, tuple(fields.split()), meaning
        return event

    # fmt: off
    CONTROLLER_STARTED = ("controller_started", "info", "mode dry_run", "The controller began to run.")
    CONTROLLER_STOPPED = ("controller_stopped", "info", "", "The controller ended, and left the workers running.")
    SUMMARY = ("summary", "info", "fleet_status workers running_jobs waiting_jobs cost_per_hour spent_today",
               "The state of the fleet, every ten minutes.")
    FLEET_STATUS_CHANGED = ("fleet_status_changed", "info", "status previous by reason",
                            "The fleet status changed. A stop has who asked for it and why, as far as that is known.")
    PAUSE_CHANGED = ("pause_changed", "info", "paused until by reason",
                     "A pause began, got other terms, or ended. It ends by itself at `until`, if that is set.")
    SETTING_CHANGED = ("setting_changed", "info", "key value previous", "A reload put another value in force.")
    RESTART_NEEDED = ("restart_needed", "warning", "keys", "A reload found changed keys that only a restart takes.")
    RELOAD_REFUSED = ("reload_refused", "warning", "detail remedy",
                      "A reload found the settings invalid. Those in force stay.")
    PLANNED = ("planned", "info", "actions", "What a dry run would do now.")
    JOBS_WAITING = ("jobs_waiting", "info", "jobs count reason setting detail",
                    "Waiting jobs got a new reason. `jobs` holds the first 20.")
    JOB_EVICTED = ("job_evicted", "warning", "job user workers requeued",
                   "A running job was requeued, or cancelled if it could not be.")
    JOBS_HELD = ("jobs_held", "info", "jobs count", "Waiting jobs were held, being beyond a limit on spending.")
    JOBS_RELEASED = ("jobs_released", "info", "jobs count", "Our hold was taken off `count` tasks of these jobs.")
    JOB_DISPATCHED = ("job_dispatched", "info", "job worker", "We started a job of a queue that has no scheduler.")
    LAUNCH_REQUESTED = ("launch_requested", "info", "pool flavor market count jobs cost_per_hour",
                        "Workers are being ordered.")
    LAUNCH_ABANDONED = ("launch_abandoned", "warning", "pool flavor count", "Ordered workers were never listed.")
    WORKER_LISTED = ("worker_listed", "info", "worker pool flavor adopted price",
                     "The cloud lists a new worker. It is `adopted` if we did not order it.")
    WORKER_BOOTED = ("worker_booted", "info", "worker pool flavor seconds", "A worker is up, and waits to join.")
    WORKER_READY = ("worker_ready", "info", "worker pool flavor seconds",
                    "A worker takes jobs, `seconds` after it was ordered.")
    WORKER_DRAINING = ("worker_draining", "info", "worker pool flavor reason detail jobs",
                       "A worker takes no new job.")
    WORKER_RESUMED = ("worker_resumed", "info", "worker pool flavor reason detail", "A draining worker was taken back.")
    WORKER_FAILED = ("worker_failed", "warning", "worker pool flavor detail jobs",
                     "A worker is broken, and is replaced.")
    WORKER_INTERRUPTED = ("worker_interrupted", "warning", "worker pool flavor jobs",
                          "The cloud has taken a worker back, as with spot, or has given notice that it will.")
    WORKER_DELETING = ("worker_deleting", "info", "worker pool flavor reason detail", "A worker is being deleted.")
    WORKER_GONE = ("worker_gone", "info", "worker pool flavor seconds cost",
                   "The cloud no longer lists a worker. `seconds` is the time since its order or adoption, and `cost` "
                   "is that time at its last price. The command `cost` has what was charged.")
    WARM_POOL_CHANGED = ("warm_pool_changed", "info", "pool flavor count stopped deleted",
                         "`count` machines of `flavor` were launched for the warm pool, or those named were "
                         "stopped or deleted.")
    PLAYBOOK_STARTED = ("playbook_started", "info", "pool workers",
                        "A run began. `workers` are those that it is to join.")
    PLAYBOOK_FINISHED = ("playbook_finished", "info", "pool seconds ok detail", "A run ended.")
    PLAYBOOK_HOST_FAILED = ("playbook_host_failed", "warning", "worker pool task message",
                            "A run failed on one worker.")
    ACTION_DONE = ("action_done", "info", "kind action workers pool flavor count seconds",
                   "A call to the scheduler or the cloud succeeded. `flavor` and `count` are those of a launch.")
    ACTION_FAILED = ("action_failed", "warning",
                     "kind action workers pool flavor count seconds trouble detail outcome_unknown",
                     "A call to the scheduler, the cloud or Ansible failed.")
    BUDGET_WARNING = ("budget_warning", "warning", "period percent spent budget unit runs_out_at detail",
                      "50, 80 or 100 `percent` of a budget is spent. It is logged, and notified, once in each period.")
    BUDGET_IS_NO_CAP = ("budget_is_no_cap", "warning", "detail remedy",
                        "A start or a reload put a budget in force that only stops launches.")
    SETTING_IS_DOUBTFUL = ("setting_is_doubtful", "warning", "check detail remedy",
                           "A pattern matches nothing, or no limit or notification is set. `check` is `doctor`'s.")
    REQUEST_ANSWERED = ("request_answered", "info", "command workers by ok detail", "An operator's command ended.")
    PROBLEM_FOUND = ("problem_found", "warning", "trouble subject pool detail remedy",
                     "Something is wrong that may pass by itself. It is logged once.")
    PERSON_NEEDED = ("person_needed", "error", "trouble subject pool detail remedy",
                     "Something is wrong that needs a person. It is logged, and notified, once.")
    PROBLEM_CLEARED = ("problem_cleared", "info", "trouble subject pool needed_a_person",
                       "A problem has ended. If it `needed_a_person`, an all-clear is notified.")
    TASK_CRASHED = ("task_crashed", "error", "task exception", "A bug in one task. The task goes on, as do the others.")
    JOURNAL_SET_ASIDE = ("journal_set_aside", "error", "path detail",
                         "A damaged journal was moved to `path`, and a new one begun.")
    LEDGER_SET_ASIDE = ("ledger_set_aside", "error", "path detail",
                        "A damaged ledger was moved to `path`, and a new one begun from the samples.")
    NOTIFICATION_FAILED = ("notification_failed", "warning", "detail",
                           "The webhook or command failed. It is tried again.")
    QUERY_FAILED = ("query_failed", "warning", "detail", "A user's command failed, or users cannot reach us.")
    SETTING_DIFFERS = ("setting_differs", "warning", "key detail",
                       "A key of de.NBI's configuration has no effect, or another one than it had.")
    LIBRARY_MESSAGE = ("library_message", "warning", "logger message exception", "A library logged or warned.")
    # fmt: on
