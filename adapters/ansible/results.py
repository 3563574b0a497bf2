"""From Ansible's events to a result for each host."""

import re
from collections.abc import Mapping
from typing import Any

from controller.model.cloud import HostFailure, Inventory, PlaybookRun

NO_HOSTS = "The playbook matched no host of the inventory."
LAST_PLAY = "fleetkeeper: the end"
_MAX_MESSAGE = 500
_ERROR = re.compile(r"^\W*ERROR\W+(.+)", re.MULTILINE)
_PASSED_OVER = HostFailure("(no task)", "The playbook did not reach this host.")


class Results:
    def __init__(self) -> None:
        self._recap: Mapping[str, Any] | None = None
        self._last_failure: dict[str, HostFailure] = {}
        self._broken_off = True
        self._last_error = ""
        self._last_words = ""

    def take(self, event: Mapping[str, Any]) -> bool:
        """ansible-runner's event handler. False keeps the event, with its variables, off the disk."""
        data = event.get("event_data") or {}
        match event.get("event"):
            case "runner_on_failed" | "runner_on_unreachable" if not data.get("ignore_errors"):
                self._last_failure[data["host"]] = HostFailure(_line(data.get("task")), _message(data.get("res") or {}))
            case "playbook_on_play_start" if data.get("name") == LAST_PLAY:
                self._broken_off = False
            case "playbook_on_stats":
                self._recap = data
            case "verbose" | "error" if text := event.get("stdout", "").strip():
                self._last_words = _line(text)
                self._last_error = first_error(text) or self._last_error
        return False

    def outcome(self, inventory: Inventory) -> PlaybookRun:
        if self._recap is None:
            return PlaybookRun(error=f"Ansible ended early: {self._last_error or self._last_words or 'no message'}")
        workers = {name: host for name, host in inventory.hosts.items() if host not in inventory.placeholders}
        # A failure that a block rescued is an event, but is not in the recap.
        counted = [host for kind in ("failures", "dark") for host, count in self._recap[kind].items() if count]
        failed = {host: self._last_failure.get(host, _PASSED_OVER) for host in counted}
        failures = {name: failed[host] for name, host in workers.items() if host in failed}
        if others := sorted(failed.keys() - workers.values()):
            return PlaybookRun(failures, f"The playbook failed on {others[0]}, at {failed[others[0]]}")
        if not self._recap["processed"]:
            return PlaybookRun(error=NO_HOSTS)
        if self._broken_off and failures and len(failures) < len(workers):
            name, failure = min(failures.items())
            return PlaybookRun(failures, f"The playbook stopped for all when {name} failed, at {failure}")
        unseen = [name for name, host in workers.items() if host not in self._recap["processed"]]
        return PlaybookRun(dict.fromkeys(unseen, _PASSED_OVER) | failures)


def first_error(output: str) -> str:
    """Only its own line: the next ones quote the playbook."""
    return _line(match[1]) if (match := _ERROR.search(output)) else ""


def _message(result: Mapping[str, Any]) -> str:
    items = [item for item in result.get("results") or () if isinstance(item, dict) and item.get("failed")]
    result = items[0] if items else result
    return _line(
        " ".join(str(result[key]) for key in ("censored", "msg", "stderr", "module_stderr") if result.get(key))
    )


def _line(text: object) -> str:
    return " ".join(str(text).split())[:_MAX_MESSAGE]
