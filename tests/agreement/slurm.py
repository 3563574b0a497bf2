"""Drives a rig's Slurm from its head node, and reads it without any of the product's code."""

import os
import pwd
import re
import subprocess
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tests.agreement.case import Cluster, Machine, Request

CONF = (
    "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1",
    # The log then shows each pass of both schedulers, also those that sdiag leaves out for want of jobs.
    "SlurmctldDebug=debug",
    "DebugFlags=NO_CONF_HASH,Backfill",
)
PATIENCE = 120

_MAIN_PASS = re.compile(r"Running job scheduler")
_BACKFILL_PASS = re.compile(r"_attempt_backfill: beginning.*?(completed testing|no jobs to backfill)", re.DOTALL)
_START = re.compile(r"sched: Allocate JobId|Started JobId")


class Rejected(Exception):
    """sbatch has refused a request."""


class QueueRow(NamedTuple):
    nodes: frozenset[str]
    """Empty while the job waits."""
    reason: str


class LiveCluster:
    def __init__(self, folder: Path, cluster: Cluster) -> None:
        self.workers: dict[str, Machine] = {}
        self._folder, self._cluster = folder, cluster
        self._numbers = count(1)
        self._log = (folder / "log/slurmctld.log").open(errors="replace")
        partitions = (line.split() for line in cluster.conf if line.startswith("PartitionName="))
        self._open_partitions = [words[0] for words in partitions if "State=DOWN" not in words]

    def set_up(self) -> None:
        """Brings about all that the cluster has before the controller first looks at it."""
        cluster = self._cluster
        if cluster.house:
            self._boot("house", cluster.house)
            self.submit(Request(("-phouse", "--exclusive", "--mem=0"), "root"))
            self._until(lambda: all(row.nodes for row in self.queue().values()), "the site's own job to start")
        # The limits come after that job, which they might keep from starting.
        if cluster.accounting:
            self._set_up_accounting()
        # A reservation of all nodes that held the first worker would keep it from being removed.
        if not cluster.first_stays:
            self._reserve()
        self.boot([cluster.first])
        if cluster.first_stays:
            self._reserve()

    def submit(self, request: Request) -> list[str]:
        """Gives the ids of its jobs, with one for each task of an array."""
        user, ids = pwd.getpwnam(request.user), []
        for _ in range(request.repeats):
            command = ["sbatch", "--parsable", "-o/dev/null", *request.options, "--wrap=exec sleep 3600"]
            result = _attempt(*command, user=user.pw_uid, group=user.pw_gid, extra_groups=[], cwd="/")
            if result.returncode:
                if ids or re.search(r"contact slurm|timed out|[Aa]uthenticat|unrecognized option", result.stderr):
                    raise RuntimeError(f"{request} failed: {result.stderr}")
                raise Rejected(" ".join(result.stderr.replace("sbatch: error: ", "").split()))
            job = result.stdout.strip()
            ids += [f"{job}_{task + 1}" for task in range(request.tasks)] if request.tasks > 1 else [job]
        return ids

    def queue(self) -> dict[str, QueueRow]:
        rows = (row.split("|") for row in _run("squeue", "-ahr", "-o%i|%N|%r").splitlines())
        return {job: QueueRow(_hosts(nodes), reason) for job, nodes, reason in rows}

    def schedule(self, jobs: Collection[str]) -> dict[str, QueueRow]:
        """Gives these jobs' rows once all of them run, or a pass of each scheduler has started nothing more."""
        while True:
            text = self._passes(or_until=lambda: all(row.nodes for row in self._rows(jobs).values()))
            rows = self._rows(jobs)
            if all(row.nodes for row in rows.values()) or not _START.search(text + self._log.read()):
                return rows

    def end(self, jobs: Collection[str]) -> None:
        if jobs:
            # The waiting ones go first, or they would take the place of the others.
            queue = self._rows(jobs)
            for some in ([job for job in jobs if not queue[job].nodes], [job for job in jobs if queue[job].nodes]):
                if some:
                    _run("scancel", *some)
            self._until(lambda: not self.queue().keys() & set(jobs), "the jobs to end")

    def boot(self, machines: Sequence[Machine]) -> list[str]:
        """Joins workers, which Slurm gets all at once, so that no job starts on half of a purchase."""
        new = {f"w{next(self._numbers)}": machine for machine in machines}
        if len(new) > 1:
            self._set_partitions("DOWN")
        # Slurm breaks ties by the order in which nodes registered, so a seed repeats only if they boot in turn.
        for name, machine in new.items():
            self._boot(name, machine)
        if len(new) > 1:
            self._set_partitions("UP")
        self.workers |= new
        return list(new)

    def remove(self, names: Collection[str]) -> None:
        """Deletes idle workers. No job may be waiting."""
        if not names:
            return
        # Slurm 22.05 crashes if a node is deleted that backfill has planned for a job.
        if "planned" in _run("sinfo", "-ahN", "-OStateComplete:"):
            self._passes()
        for name in names:
            self._rig("_del-node", name, "--vm-only")
            del self.workers[name]
        _run("scontrol", "delete", f"NodeName={','.join(names)}")

    def reserved(self) -> frozenset[str]:
        """The nodes that a reservation lists, which Slurm may refuse to delete."""
        shown = _run("scontrol", "-o", "show", "reservation") if self._cluster.reservations else ""
        return frozenset().union(*map(_hosts, re.findall(r" Nodes=(\S+)", shown)))

    def _rows(self, jobs: Iterable[str]) -> dict[str, QueueRow]:
        """A job that has left the queue by itself is a fault of the rig, so it raises `KeyError`."""
        queue = self.queue()
        return {job: queue[job] for job in jobs}

    def _passes(self, or_until: Callable[[], bool] = lambda: False) -> str:
        """Waits for a whole pass of each scheduler, and gives what was logged meanwhile."""
        text = ""

        def is_over() -> bool:
            nonlocal text
            text += (more := self._log.read())
            return bool(
                (_MAIN_PASS.search(text) and _BACKFILL_PASS.search(text)) or (_START.search(more) and or_until())
            )

        self._log.seek(0, os.SEEK_END)
        # Backfill rests while nothing changes, and any update of a partition counts as a change.
        _run("scontrol", "update", self._open_partitions[0], "State=UP")
        if not or_until():
            self._until(is_over, "a pass of each scheduler")
        return text

    def _set_up_accounting(self) -> None:
        # slurmctld gets the changes in order, so it has them all once it knows the last.
        _run("sacctmgr", "-i", input="\n".join([*self._cluster.accounting, "add qos last", "exit", ""]), quiet=True)
        self._until(lambda: "QOS=last" in _run("scontrol", "show", "assoc_mgr", "flags=qos"), "the accounts")
        for update in self._cluster.partition_updates:
            _run("scontrol", "update", *update.split())

    def _reserve(self) -> None:
        for each in self._cluster.reservations:
            _run("scontrol", "create", "reservation", f"ReservationName={each.name}", *each.keys.split())

    def _set_partitions(self, state: str) -> None:
        _run("scontrol", input="".join(f"update {each} State={state}\n" for each in self._open_partitions), quiet=True)

    def _boot(self, name: str, machine: Machine) -> None:
        options = ["--cpus", machine.cpus, "--layout", f"{machine.sockets}:{machine.cores}:{machine.threads}"]
        options += ["--mem", machine.real_memory, "--gres", machine.gres, "--features", machine.feature]
        self._rig("_add-node", name, "--dynamic", *options, "--spec", machine.reserved)

    def _rig(self, action: str, *arguments: object) -> None:
        _run(self._folder / "rig.sh", action, self._folder, *arguments)

    def _until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {PATIENCE} s for {what}")
            time.sleep(0.1)


def _hosts(hostlist: str) -> frozenset[str]:
    if "[" in hostlist:
        return frozenset(_run("scontrol", "show", "hostnames", hostlist).split())
    return frozenset(hostlist.split(",")) - {"", "(null)"}


def _attempt(*command: object, input: str = "", **options) -> subprocess.CompletedProcess:
    words = [str(word) for word in command]
    return subprocess.run(words, input=input, capture_output=True, text=True, timeout=PATIENCE, **options)


def _run(*command: object, input: str = "", quiet: bool = False) -> str:
    """With `quiet`, any complaint is a failure: of commands on standard input, the status tells only of the last."""
    result = _attempt(*command, input=input)
    if result.returncode or (quiet and result.stderr):
        raise RuntimeError(f"{' '.join(result.args)} failed:\n{input}{result.stdout}{result.stderr}")
    return result.stdout
