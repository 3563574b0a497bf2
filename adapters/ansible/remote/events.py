"""An Ansible callback plugin that writes failures, the start of each play and the recap as JSON lines."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase

EVENTS = Path(__file__).parents[1] / "events"
RESULT_PARTS = "host", "task", "result"


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "fleetkeeper_events"

    def v2_playbook_on_play_start(self, play: Any) -> None:
        write_event("play", name=play.get_name())

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            write_failure(result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        write_failure(result)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        failed = [host for counts in (stats.failures, stats.dark) for host, count in counts.items() if count]
        write_event("recap", processed=list(stats.processed), failed=failed)


def write_failure(result: Any) -> None:
    # Before Ansible 2.19, these attributes had a leading underscore.
    host, task, returned = (getattr(result, name if hasattr(result, name) else f"_{name}") for name in RESULT_PARTS)
    failed_items = [item for item in returned.get("results") or () if isinstance(item, dict) and item.get("failed")]
    returned = failed_items[0] if failed_items else returned
    words = (str(returned[key]) for key in ("censored", "msg", "stderr", "module_stderr") if returned.get(key))
    write_event("failure", host=host.get_name(), task=task.name or task.action, message=" ".join(words))


def write_event(event: str, **fields: object) -> None:
    with EVENTS.open("a") as file:
        file.write(json.dumps({"event": event, **fields}) + "\n")
