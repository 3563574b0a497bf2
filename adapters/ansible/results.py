"""Turns the events of a playbook run into a result for each host."""

import re

from adapters.ansible.control_node import AnsibleResult
from controller.model.cloud import HostFailure, Inventory, PlaybookRun
from controller.model.units import format_duration

NO_HOSTS = "The playbook matched no host of the inventory."
LAST_PLAY = "fleetkeeper: the end"
_MAX_MESSAGE = 500
_ERROR = re.compile(r"^\W*ERROR\W+(.+)", re.MULTILINE)
_NOT_REACHED = HostFailure("(no task)", "The playbook did not reach this host.")


def summarize_run(done: AnsibleResult, inventory: Inventory, seconds: float) -> PlaybookRun:
    if done.status is None:
        return PlaybookRun(error=f"The playbook did not finish within {format_duration(seconds)}.")
    recap = next((event for event in done.events if event["event"] == "recap"), None)
    if recap is None:
        return PlaybookRun(error=f"Ansible ended early: {last_error(done)}")
    workers = {name: host for name, host in inventory.hosts.items() if host not in inventory.placeholders}
    last_failure = {
        event["host"]: HostFailure(_one_line(event["task"]), _one_line(event["message"]))
        for event in done.events
        if event["event"] == "failure"
    }
    # A failure that a block rescued is an event, but is not in the recap.
    failed = {host: last_failure.get(host, _NOT_REACHED) for host in recap["failed"]}
    failures = {name: failed[host] for name, host in workers.items() if host in failed}
    if others := sorted(failed.keys() - workers.values()):
        return PlaybookRun(failures, f"The playbook failed on {others[0]}, at {failed[others[0]]}")
    if not recap["processed"]:
        return PlaybookRun(error=NO_HOSTS)
    aborted = {"event": "play", "name": LAST_PLAY} not in done.events
    if aborted and failures and len(failures) < len(workers):
        name, failure = min(failures.items())
        return PlaybookRun(failures, f"The playbook stopped for all when {name} failed, at {failure}")
    unseen = [name for name, host in workers.items() if host not in recap["processed"]]
    return PlaybookRun(dict.fromkeys(unseen, _NOT_REACHED) | failures)


def last_error(done: AnsibleResult) -> str:
    """Return the first line of Ansible's last error. The lines after it quote the playbook, and are left out."""
    lines = _ERROR.findall(done.stderr) or done.stderr.strip().splitlines()
    return _one_line(lines[-1]) if lines else "no message"


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_MESSAGE]
