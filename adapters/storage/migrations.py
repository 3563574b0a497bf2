"""Brings the stored state of an earlier journal format up to the present one.

A step works on JSON data and names no class of ours, so that it stays right however the code changes.
"""

from typing import Any

_Json = dict[str, Any]

# Format 1 kept the back-off of an action under the name of its Python class.
_RETRY_KEYS = {
    "DrainNodes": "drain",
    "ResumeNodes": "resume",
    "AdmitNodes": "admit",
    "ForgetNodes": "clean_up",
    "SetQueues": "set_queues",
    "Evict": "evict",
    "Dispatch": "dispatch",
    "Launch": "default/launch",
    "Delete": "default/delete",
    "Park": "default/warm_pool",
    "Configure": "default/playbook",
}


def from_format_1(old: _Json) -> _Json:
    """Format 2 has pools, of which release 1.0's provider becomes `default`, and groups a worker's fields.

    Format 1 has no row for a field that never left its default. Keys that format 2 does not know are passed over.
    """
    pool = _renamed(
        old,
        resting="flavor_backoff",
        shapes="node_templates",
        pool_tended_at="warm_pool_tended_at",
        pool_emptied="warm_pool_emptied",
    )
    pool["workers"] = {name: _worker(record) for name, record in old.get("workers", {}).items()}
    pool["pending_launches"] = [
        _renamed(launch, count="awaited", boot_by="join_deadline", doubted_since="unknown_since")
        for launch in old.get("intents", ())
    ]
    return old | {
        "pools": {"default": pool},
        "recent_launches": [{"at": at, "count": count} for at, count in old.get("launches", ())],
        "requests": {
            id: progress | {"awaited_runs": ["default"] if progress["awaits_run"] else []}
            for id, progress in old.get("requests", {}).items()
        },
        "retries": {_RETRY_KEYS[kind]: backoff for kind, backoff in old.get("retries", {}).items()},
    }


def _worker(old: _Json) -> _Json:
    if old["joined"]:
        stage = "admitted" if old["admitted"] else "joined"
    else:
        stage = "configured" if old["configured"] else "waiting"
    conditions = {"dead": old["dead"], "lost": old["lost_since"] is not None, "unhealthy": old["odd_since"] is not None}
    condition = next((condition for condition, holds in conditions.items() if holds), "healthy")
    delete_again_at = old["delete_again_at"] if old["delete_accepted"] else None
    return old | {
        "offering": ["default", old["flavor"]],
        "joining": _renamed(old, boot_by="deadline") | {"stage": stage},
        "health": _renamed(old, odd_since="unhealthy_since") | {"condition": condition},
        "removal": _renamed(old, order="override") | {"delete_again_at": delete_again_at},
    }


def _renamed(old: _Json, **names: str) -> _Json:
    return {names.get(key, key): value for key, value in old.items()}
