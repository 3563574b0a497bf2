"""An Ansible callback plugin for `doctor`, which lists the tasks that use `become` on the control node itself."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.callback import CallbackBase

EVENTS = Path(__file__).parents[1] / "events"
LOCALHOST = "localhost", "127.0.0.1", "::1"
WITHOUT_A_CONNECTION = "add_host", "assert", "debug", "fail", "group_by", "include_vars", "meta", "pause", "set_fact"


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "fleetkeeper_local_tasks"

    def v2_playbook_on_play_start(self, play: Any) -> None:
        for task in tasks_in(play.compile()):
            hosts = [task.delegate_to] if task.delegate_to else play.hosts
            connects = task.action.rpartition(".")[2] not in WITHOUT_A_CONNECTION
            if connects and boolean(task.become, strict=False) and any(host in LOCALHOST for host in hosts):
                with EVENTS.open("a") as file:
                    file.write(json.dumps({"event": "local_task", "task": task.get_name()}) + "\n")


def tasks_in(blocks: list[Any]) -> Iterator[Any]:
    for item in blocks:
        if hasattr(item, "block"):
            yield from tasks_in([*item.block, *item.rescue, *item.always])
        else:
            yield item
