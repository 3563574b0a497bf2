"""An operator's program for a cloud that is one JSON file: `file_cloud.py FILE VERB`. Its launches are idempotent."""

import json
import sys
from pathlib import Path

file, verb, request = Path(sys.argv[1]), sys.argv[2], json.load(sys.stdin)
cloud = json.loads(file.read_text())


def save():
    # A listing runs beside a launch, and must not read half a file.
    (draft := file.with_suffix(".draft")).write_text(json.dumps(cloud))
    draft.replace(file)


if cloud.get("down"):
    sys.exit("The cloud is down.")
elif verb == "list":
    reply = {"workers": cloud["workers"]}
elif verb == "delete":
    cloud["workers"] = [worker for worker in cloud["workers"] if worker["name"] not in request["workers"]]
    save()
    reply = {"deleted": True}
elif cloud.get("sold_out"):
    reply = {"refused": "no_capacity"}
else:
    for name in (f"{request['token']}-{number}" for number in range(request["count"])):
        if all(worker["name"] != name for worker in cloud["workers"]):
            cloud["workers"].append({"name": name, "flavor": request["flavor"], "state": "booting"})
    loses_reply = cloud.pop("loses_reply", False)
    save()
    if loses_reply:
        sys.exit("The connection was reset.")
    reply = {"launched": request["count"]}
print(json.dumps(reply))
