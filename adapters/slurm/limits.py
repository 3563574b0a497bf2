"""Which limits of associations and QOS apply to a waiting job, and what the running jobs leave of them.

A limit that may not apply is left out. That costs a worker at worst, whereas the opposite starves the job.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from math import ceil
from typing import Literal, NamedTuple

from adapters.slurm.assoc_mgr import Accounting, AssociationKey, Limit
from adapters.slurm.values import mib
from controller.model.limits import JobLimit, Scope
from controller.model.units import MINUTE

_RESOURCES: Mapping[str, Literal["nodes", "cpus", "mem_mib", "gpus"]] = {
    "cpu": "cpus",
    "mem": "mem_mib",
    "node": "nodes",
    "gres/gpu": "gpus",
}
_PER_JOB = frozenset({"MaxWall", "MaxTRESPerJob", "MaxTRESPerNode", "MaxTRESMinsPerJob"})
_AMOUNT = re.compile(r"([^,=]+)=([0-9]{1,20}(?:\.[0-9]{1,9})?[KMGTP]?)(?=,|$)")


class Owner(NamedTuple):
    """What decides a job's limits in one partition. A name is empty if there is none."""

    user: str
    account: str
    qos: str
    partition: str
    partition_qos: str


class Run(NamedTuple):
    """A running job."""

    owner: Owner
    tres: str
    """squeue's `tres-alloc`."""
    nodes: tuple[str, ...]


class _Pool(NamedTuple):
    """The jobs that count together: those of an association, or of a QOS, in all or for one user or account."""

    qos: str = ""
    account: str = ""
    user: str = ""
    partition: str = ""

    def __str__(self) -> str:
        account = self.account and f"the account {self.account}"
        whose = " in ".join(filter(None, (self.user, account, self.partition and f"the partition {self.partition}")))
        return " for ".join(filter(None, (self.qos and f"the QOS {self.qos}", whose)))


class _Rule(NamedTuple):
    """A limit that applies to an owner's jobs."""

    kind: str
    tres: str
    name: str
    left: float


class Limits:
    def __init__(self, accounting: Accounting, runs: Iterable[Run]) -> None:
        self._accounting = accounting
        self._rules: dict[Owner, tuple[_Rule, ...]] = {}
        self._runs: defaultdict[_Pool, list[Run]] = defaultdict(list)
        self._usage: dict[_Pool, Counter[str]] = {}
        by_owner = defaultdict(list)
        for run in runs:
            by_owner[run.owner].append(run)
        for given, own in by_owner.items():
            owner = _lower(given)
            pools = [_Pool("", *key) for key in self._lineage(owner)]
            # A job counts for both its QOS and its partition's, whichever of them limits it.
            for qos in {owner.qos, owner.partition_qos} - {""}:
                pools += [_Pool(qos), _Pool(qos, account=owner.account), _Pool(qos, user=owner.user)]
            for pool in pools:
                self._runs[pool] += own

    def of(
        self, owner: Owner, tres: str, time_limit: float | None, min_time: float | None = None
    ) -> tuple[JobLimit, ...]:
        """Returns the limits of a waiting job, given its `tres-alloc`, time limit and `--time-min` in seconds."""
        if owner not in self._rules:
            self._rules[owner] = tuple(self._applying(_lower(owner)))
        # Slurm checks MaxWall before it shortens a job, and the TRES minutes afterwards.
        seconds = {"MaxWall": time_limit, "MaxTRESMinsPerJob": min_time or time_limit}
        asked = _amounts(tres)
        limits = []
        for kind, counted, name, left in self._rules[owner]:
            minutes = self._minutes(owner, seconds[kind]) if kind in seconds else 1
            if (counted and not asked.get(counted)) or not minutes:
                continue
            resource = _RESOURCES.get(counted)
            factor = (asked[counted] if counted and not resource else 1) * minutes
            scope = Scope.JOB if kind in _PER_JOB else Scope.SHARED
            if kind == "MaxTRESPerNode" and resource:
                scope = Scope.NODE
            elif kind == "MaxTRESPerNode":
                factor //= asked.get("node") or 1
            limits.append(JobLimit(name, left, resource or "jobs", factor, scope))
        return tuple(limits)

    def _minutes(self, owner: Owner, time_limit: float | None) -> int:
        """Returns the minutes that Slurm holds against limits on time, or 0 if they are unknown."""
        options = self._accounting.options.get(owner.qos.lower())
        if not (time_limit and options):
            return 0
        return int(ceil(time_limit / MINUTE) * (options.usage_factor if "UsageFactorSafe" in options.flags else 1))

    def _lineage(self, owner: Owner) -> list[AssociationKey]:
        """Returns the owner's association and those above it, as far as PrivateData shows them."""
        known, lineage = self._accounting.associations, []
        own = AssociationKey(owner.account, owner.user, owner.partition)
        key: AssociationKey | None = own if own in known else own._replace(partition="")
        while key and key in known and key not in lineage:
            lineage.append(key)
            key = known[key].parent
        return lineage

    def _applying(self, owner: Owner) -> Iterator[_Rule]:
        """Yields each limit from the first that sets it: the partition's QOS, the job's QOS, or the associations."""
        tables, options = self._accounting.qos, self._accounting.options
        order = [qos for qos in dict.fromkeys((owner.partition_qos, owner.qos)) if qos]
        if not all(qos in tables for qos in order):
            return
        own = options.get(owner.qos)
        if own and "OverPartQOS" in own.flags:
            order.reverse()
        taken: set[tuple[str, str]] = set()
        if not own and len(order) == 2:
            taken = tables[order[0]].keys() & tables[order[1]].keys()
        for qos in order:
            # The TRES limits of a relative QOS are shares of the cluster, so they grow with each worker.
            relative = qos in options and "Relative" in options[qos].flags
            for (kind, tres), limit in tables[qos].items():
                if (kind, tres) not in taken and not (relative and tres):
                    account = owner.account if kind.endswith("PerAccount") else ""
                    user = owner.user if kind.endswith("PerUser") else ""
                    yield from self._rule(owner, _Pool(qos, account, user), kind, tres, limit)
            taken |= tables[qos].keys()
        if taken & {("MaxJobsPerUser", ""), ("MaxJobsPerAccount", "")}:
            taken.add(("MaxJobs", ""))
        factors = [factor for qos in order if qos in options and (factor := options[qos].limit_factor) is not None]
        for key in self._lineage(owner):
            for (kind, tres), limit in self._accounting.associations[key].limits.items():
                if (kind, tres) in taken or (kind.startswith("Max") and not key.user):
                    continue
                scaled = kind in ("GrpTRES", "MaxTRESPerJob")
                if not scaled or all(qos in options for qos in order):
                    amount = int(limit.amount * factors[0]) if scaled and factors and factors[0] else limit.amount
                    yield from self._rule(owner, _Pool("", *key), kind, tres, limit._replace(amount=amount))

    def _rule(self, owner: Owner, pool: _Pool, kind: str, tres: str, limit: Limit) -> Iterator[_Rule]:
        amount = f"{limit.amount}M" if tres == "mem" and "Mins" not in kind else str(limit.amount)
        if kind in ("MaxWall", "GrpWall"):
            amount += " minutes"
        name = f"{'='.join(filter(None, (kind, tres, amount)))} of {pool}"
        if kind in _PER_JOB:
            yield _Rule(kind, tres, name, limit.amount)
        elif kind not in ("GrpWall", "GrpTRESMins"):
            yield _Rule(kind, tres, name, max(0, limit.amount - self._used(pool)[tres]))
        elif limit.used >= limit.amount:
            # Unless limits are enforced as `safe`, any job may start while a minute is left.
            # A QOS whose usage counts for nothing is exempt from GrpTRESMins.
            options = self._accounting.options.get(owner.qos)
            if kind == "GrpWall" or (options and options.usage_factor):
                yield _Rule(kind, tres, name, 0)

    def _used(self, pool: _Pool) -> Counter[str]:
        """Returns what the pool's running jobs take of each TRES, and their number under the empty name."""
        if pool not in self._usage:
            runs = self._runs[pool]
            used = self._usage[pool] = Counter({"": len(runs)})
            for tres, jobs in Counter(run.tres for run in runs).items():
                used.update({name: amount * jobs for name, amount in _amounts(tres).items()})
            used["node"] = len({node for run in runs for node in run.nodes})
        return self._usage[pool]


def _lower(owner: Owner) -> Owner:
    return Owner(*(name.lower() for name in owner))


@lru_cache(maxsize=4096)
def _amounts(tres: str) -> Mapping[str, int]:
    """Returns the amounts in a list such as `cpu=2,mem=4G,license/ansys=1`. Sizes are in MiB, as in limits."""
    return {name: mib(amount) for name, amount in _AMOUNT.findall(tres)}
