"""The run times in `autoscaling_database.json`."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from adapters._shared.files import read_text
from controller.model.errors import Misconfigured
from controller.policy import HistoryRules
from controller.state.history import MAX_KINDS, History, RunTimes
from controller.state.job_kinds import name_key

MAX_MIB = 32

_Amount = Annotated[float, Field(ge=0, lt=1e15)]


class _Runs(BaseModel):
    job_sum: _Amount
    job_cnt: Annotated[int, Field(ge=0, lt=10**12)]


class _FlavorRuns(BaseModel):
    similar_data: dict[str, _Runs] = {}


class _Database(BaseModel):
    update_time: _Amount = 0
    flavor_name: dict[str, _FlavorRuns]


def import_run_times(history: History, path: Path, rules: HistoryRules) -> History:
    """Add the run times of job names that `history` lacks. Means by flavor are skipped: jobs are compared by size."""
    database = _read(path)
    counts, seconds = Counter[str](), Counter[str]()
    for flavor in database.flavor_name.values():
        for name, runs in flavor.similar_data.items():
            key = name_key(name, "", rules)
            if key and runs.job_cnt and key not in history.by_name:
                counts[key] += runs.job_cnt
                seconds[key] += round(runs.job_sum)
    seen = min(database.update_time, time.time())
    room = max(0, MAX_KINDS - len(history.by_name))
    imported = {key: RunTimes(count, max(1, seconds[key] / count), seen) for key, count in counts.most_common(room)}
    return replace(history, by_name={**history.by_name, **imported})


def _read(path: Path) -> _Database:
    try:
        return _Database.model_validate_json(read_text(path, max_kib=MAX_MIB * 1024))
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        invalid = error.errors()[0]
        where = ".".join(str(part)[:80] for part in invalid["loc"]) or "its text"
        raise Misconfigured(f"{path} is not the old script's history ({where}: {invalid['msg']}).") from None
