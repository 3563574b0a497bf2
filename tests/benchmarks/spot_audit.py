"""Checks the events of a replay with spot workers, and works out its bill. It uses nothing of the product's."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import mean
from typing import NamedTuple

CONSUMED = ("cpus", "mem_mib", "gpus")
PRICES = {"on_demand": "credits_per_hour", "spot": "spot_per_hour"}


class Violation(Exception):
    pass


class Score(NamedTuple):
    bill: float
    mean_wait_s: float
    """Until each job's last start."""
    interruptions: int


@dataclass
class _Worker:
    flavor: dict
    price: float
    is_spot: bool
    requested_at: int
    takes_jobs: bool = False
    started_at: dict = field(default_factory=dict)
    """By running job."""


def audit(jobs, catalogue, events):
    """`jobs` are the rows of a table without dependencies, and `catalogue` is a flavors file's JSON."""
    state = _Audit(jobs, catalogue)
    for event in events:
        _require(event["t"] >= state.now, f"time runs backwards at {event}")
        state.now = event["t"]
        try:
            getattr(state, event["event"])(event)
        except Violation as violation:
            raise Violation(f"{violation}: {event}") from None
    _require(not state.workers, f"workers never ended: {list(state.workers)[:3]}")
    _require(not state.waiting, f"jobs never finished: {sorted(state.waiting)[:3]}")
    return Score(state.bill, mean(state.waits), state.interruptions)


def _require(condition, complaint):
    if not condition:
        raise Violation(complaint)


class _Audit:
    """Has a method for each event."""

    def __init__(self, jobs, catalogue):
        self._jobs = {int(job["id"]): job for job in jobs}
        self._flavors = {flavor["name"]: flavor for flavor in catalogue["flavors"]}
        self._quota_cpus = catalogue["quota_cpus"]
        self.waiting, self.workers, self.waits = set(self._jobs), {}, []
        self.now = self.bill = self.interruptions = 0

    def worker_requested(self, event):
        _require(event["worker"] not in self.workers, "the name is taken")
        flavor, market = self._flavors[event["flavor"]], event.get("market", "on_demand")
        self.workers[event["worker"]] = _Worker(flavor, flavor[PRICES[market]], market == "spot", self.now)
        _require(sum(each.flavor["cpus"] for each in self.workers.values()) <= self._quota_cpus, "over the quota")

    def worker_joined(self, event):
        self._worker(event).takes_jobs = True

    worker_resumed = worker_joined

    def worker_drained(self, event):
        self._worker(event).takes_jobs = False

    def worker_deleted(self, event):
        _require(not self._end(event).started_at, "deleted under a job")

    def worker_interrupted(self, event):
        worker = self._end(event)
        _require(worker.is_spot, "an on-demand worker is interrupted")
        self.waiting |= worker.started_at.keys()
        self.interruptions += 1

    def job_started(self, event):
        worker, job = self._worker(event), event["job"]
        _require(job in self.waiting and self.now >= int(self._jobs[job]["submit_s"]), "the job is not waiting")
        _require(worker.takes_jobs, "the worker is drained or has not joined")
        self.waiting.remove(job)
        worker.started_at[job] = self.now
        used = Counter()
        for running in worker.started_at:
            used.update({key: int(self._jobs[running][key]) for key in CONSUMED})
        _require(all(used[key] <= worker.flavor[key] for key in CONSUMED), "the worker is over-full")

    def job_finished(self, event):
        job, started_at = self._jobs[event["job"]], self._worker(event).started_at.pop(event["job"], None)
        _require(started_at == self.now - int(job["runtime_s"]), "the job has not had its whole run time there")
        self.waits.append(started_at - int(job["submit_s"]))

    def _worker(self, event):
        _require(event["worker"] in self.workers, "the worker is not alive")
        return self.workers[event["worker"]]

    def _end(self, event):
        worker = self._worker(event)
        self.bill += worker.price * (self.now - worker.requested_at) / 3600
        return self.workers.pop(event["worker"])
