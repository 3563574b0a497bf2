"""Works out where and when a waiting job may run, by the partitions, the reservations, the licences and the limits."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from adapters.slurm.assoc_mgr import Accounting
from adapters.slurm.config import SlurmConfig
from adapters.slurm.holds import hold_for, lacks_nodes
from adapters.slurm.limits import Limits, Owner
from adapters.slurm.needs import JobRequest
from adapters.slurm.partitions import Partition
from adapters.slurm.reservations import Reservation
from adapters.slurm.values import NOTHING, count, licences, mib, names, time_limit, totals
from controller.model.cluster import Hold
from controller.model.cores import CoreNeeds
from controller.model.limits import JobLimit, Scope
from controller.model.resources import Needs

# For a job in several partitions, Slurm shows the reason of whichever it has tried last.
_OF_ONE_PARTITION = re.compile(r"PartitionTimeLimit|MaxMemPerLimit|.*permitted.to.use")
_OVER_A_TRES_LIMIT = re.compile(r"(Assoc|QOS)?(Grp|Max)(Cpu|Mem|Memory|GRES)(Per(Job|Node|User|Account))?(Limit)?")
_LISTS_COVER_SUBACCOUNTS = (23, 2)


class JobStatus(NamedTuple):
    """The columns of squeue, besides the request, that many jobs share. They are in the order of `jobs.columns`."""

    state: str
    reason: str
    time_limit: str
    min_time: str
    reservation: str
    licences: str
    requeue: str
    batch: str
    restarts: str
    user: str
    account: str
    qos: str

    @property
    def least_time(self) -> float | None:
        """Slurm shortens a job down to its `--time-min` to start it."""
        return time_limit(self.min_time) or time_limit(self.time_limit)

    def owner(self, partition: Partition) -> Owner:
        return Owner(self.user, self.account, self.qos, partition.name, partition.qos)


class Eligibility(NamedTuple):
    hold: Hold | None = None
    note: str = ""
    partitions: tuple[Partition, ...] = ()
    """Those of the job's partitions that would let it start."""
    limits: tuple[JobLimit, ...] = ()
    latest_start: float | None = None
    reserved_nodes: frozenset[str] = frozenset()
    reserved_partitions: frozenset[str] = frozenset()
    may_share: bool = False
    """Whether the job shows as exclusive only while Slurm tries it in another of its partitions."""

    def narrow(self, needs: Needs) -> Needs:
        """Adds to the job's own needs. Of several partitions, the one that allows the most counts."""
        if partitions := self.partitions:
            exclusive = (needs.exclusive and not self.may_share) or all(partition.exclusive for partition in partitions)
            if exclusive != needs.exclusive or len(partitions) != len(needs.queues):
                needs = needs._replace(queues=frozenset(each.name for each in partitions), exclusive=exclusive)
            if all(caps := [partition.max_cpus_per_node for partition in partitions]):
                needs = needs._replace(cores=(needs.cores or CoreNeeds())._replace(max_cpus=max(caps)))
        # A job whose tasks may be split can keep within these limits by its choice of nodes.
        for limit in self.limits if needs.tasks > 1 else ():
            if (limit.resource, limit.scope) == ("nodes", Scope.JOB):
                most = max(needs.nodes, int(limit.left // limit.factor))
                needs = needs._replace(max_nodes=min(most, needs.max_nodes or most))
            elif (limit.resource, limit.scope) == ("cpus", Scope.NODE):
                needs = needs._replace(max_cpus=limit.left)
        if not (self.reserved_nodes or self.reserved_partitions):
            return needs
        excluded = needs.excluded_nodes | self.reserved_nodes if needs.excluded_nodes else self.reserved_nodes
        return needs._replace(excluded_nodes=excluded, excluded_queues=self.reserved_partitions)


@dataclass(frozen=True)
class ClusterRules:
    """All besides its nodes that decides whether a cluster starts a job, at the time `now`."""

    config: SlurmConfig
    partitions: Mapping[str, Partition]
    reservations: Mapping[str, Reservation]
    free_licences: Mapping[str, int]
    accounting: Accounting
    is_static: bool
    """Whether nodes come through slurm.conf. Only then does a reservation of all nodes take in a new one at once."""
    now: float

    @cached_property
    def weighs_size(self) -> bool:
        """Whether a job's CPUs, memory and totals play a part in its eligibility."""
        has_limits = bool(self.accounting.associations or self.accounting.qos)
        return has_limits or any(
            each.max_mem_per_node or each.max_cpus_per_node or each.min_nodes > 1 for each in self.partitions.values()
        )

    def eligibility(self, status: JobStatus, request: JobRequest, needs: Needs, limits: Limits) -> Eligibility:
        asked = [self.partitions[name] for name in sorted(needs.queues) if name in self.partitions]
        hold, note = hold_for(status.reason), "" if status.reason == "None" else status.reason
        own = self.reservations.get(status.reservation)
        if self._is_misleading(status, needs):
            hold = None
        if hold and not (len(asked) > 1 and _OF_ONE_PARTITION.match(note)):
            return Eligibility(hold, note)
        # Go by the partitions' state: the reason `PartitionDown` stays for a while after they reopen.
        if asked and all(partition.closed for partition in asked):
            return Eligibility(Hold.QUEUE_CLOSED, note)
        reaches_new_nodes = own is not None and own.reaches_new_nodes(self.now, is_static=self.is_static)
        if status.reservation not in NOTHING and not reaches_new_nodes:
            return Eligibility(Hold.BLOCKED, note or f"the reservation {status.reservation}")

        bans = {each: self._ban(each, status) for each in asked if not each.closed}
        refusals = {each: ban or self._refusal(each, status, request, needs) for each, ban in bans.items()}
        usable = [partition for partition, refusal in refusals.items() if not refusal]
        if hold and len(usable) == len(refusals):
            # Slurm sees a cause that we do not, so only the partitions that cannot be behind it are left.
            usable = [partition for partition in usable if not partition.may_be_behind(note)]
            if len(usable) in (0, len(refusals)):
                return Eligibility(hold, note)
        if not usable and lacks_nodes(status.reason) and not status.reason.startswith("Partition"):
            # Slurm looks for nodes only for a job that is within the limits, so an operator has exempted this one.
            usable = [partition for partition, ban in bans.items() if not ban]
        if refusals and not usable:
            return Eligibility(Hold.BLOCKED, ": ".join(filter(None, (note, next(iter(refusals.values()))))))
        may_share = len(asked) > 1 and any(partition.exclusive for partition in asked)
        found = self._beside_reservations(status, usable, own)
        if found.hold:
            return found
        return self._with_limits(found._replace(note=note, may_share=may_share), status, request, limits, own)

    def _is_misleading(self, status: JobStatus, needs: Needs) -> bool:
        """Whether Slurm's reason may not hold for a new worker, and we can work out the truth."""
        if status.reason == "Reservation":
            # It stays for a while after the reservation has begun.
            return status.reservation in self.reservations
        # Only the backfill scheduler shortens a job, so the main one gives a reason that is about its full length.
        may_be_shortened = time_limit(status.min_time) is not None
        if status.reason == "PartitionTimeLimit":
            return may_be_shortened
        if not self.accounting.knows(status.user, status.account, status.qos):
            return False
        if may_be_shortened and "MinutesPerJob" in status.reason:
            return True
        if len(needs.queues) > 1 and status.reason.startswith(("QOS", "Max")):
            # The limit may be that of one partition's QOS.
            return any(self.partitions[name].qos for name in needs.queues if name in self.partitions)
        # A job that takes all of a node is charged with all of a placeholder, for want of a worker.
        return (needs.exclusive or needs.whole_memory) and bool(_OVER_A_TRES_LIMIT.fullmatch(status.reason))

    def _ban(self, partition: Partition, status: JobStatus) -> str:
        accounts = [*names(status.account.lower())]
        if self.config.controller >= _LISTS_COVER_SUBACCOUNTS:
            # Without the tree of accounts, only Slurm's reason tells that the account is in no listed one.
            accounts = self.accounting.accounts_from(status.account) or accounts * ("permitted" in status.reason)
        has_reservation = status.reservation not in NOTHING
        return partition.ban(accounts=accounts, qos=names(status.qos.lower()), has_reservation=has_reservation)

    def _refusal(self, partition: Partition, status: JobStatus, request: JobRequest, needs: Needs) -> str:
        may_split = count(request.tasks) > needs.nodes and not count(request.tasks_per_node)
        return self._for_qos(partition, status.qos).refusal(
            # Slurm checks the number that it has stored, which on 22.05 is 1 for `-n 12 --ntasks-per-node=6`.
            min_nodes=totals(request.totals).nodes or needs.nodes,
            max_nodes=max(needs.nodes, count(request.max_nodes)),
            seconds=status.least_time,
            cpus=count(request.min_cpus),
            mem_mib=mib(request.memory) if may_split else needs.size.mem_mib,
        )

    def _for_qos(self, partition: Partition, qos: str) -> Partition:
        """Returns the partition without the limits from which the QOS is exempt."""
        flags = options.flags if (options := self.accounting.options.get(qos.lower())) else frozenset()
        return partition._replace(
            min_nodes=0 if "PartitionMinNodes" in flags else partition.min_nodes,
            max_nodes=0 if "PartitionMaxNodes" in flags else partition.max_nodes,
            max_time=0 if "PartitionTimeLimit" in flags else partition.max_time,
        )

    def _keeping_out(self, status: JobStatus, own: Reservation | None) -> Iterator[Reservation]:
        for each in self.reservations.values():
            is_in = own.overrides(each) if own else each.attracts(status.user, status.account, self.now)
            if not is_in and self.now < each.end:
                yield each

    def _beside_reservations(self, status: JobStatus, usable: list[Partition], own: Reservation | None) -> Eligibility:
        seconds, own_names = status.least_time, {partition.name for partition in usable}
        others = list(self._keeping_out(status, own))
        in_the_way = [each for each in others if each.overlaps(self.now, seconds)]
        closed = frozenset(each.partition for each in in_the_way if "PART_NODES" in each.flags)
        for each in in_the_way:
            if "ALL_NODES" in each.flags or ("PART_NODES" in each.flags and each.partition in own_names <= closed):
                return Eligibility(Hold.BLOCKED, f"it could not end before the reservation {each.name}")
        # A floating reservation is always as far ahead as now.
        ahead = (each for each in others if "TIME_FLOAT" not in each.flags and each not in in_the_way)
        of_all = (
            each
            for each in ahead
            if "ALL_NODES" in each.flags or (each.is_of_all_nodes and own_names == {each.partition})
        )
        return Eligibility(
            partitions=tuple(partition for partition in usable if partition.name not in closed),
            latest_start=min((each.start - (seconds or 0) for each in of_all), default=None),
            reserved_nodes=_union(*(each.nodes for each in in_the_way)),
            reserved_partitions=closed if self.is_static else frozenset(),
        )

    def _with_limits(
        self, found: Eligibility, status: JobStatus, request: JobRequest, limits: Limits, own: Reservation | None
    ) -> Eligibility:
        times = time_limit(status.time_limit), time_limit(status.min_time)
        of_each = [limits.of(status.owner(each), request.totals, *times) for each in found.partitions]
        # Where memory is not set aside, a job is charged with none.
        applying = [limit for limit in _in_all(of_each) if self.config.counts_memory or limit.resource != "mem_mib"]
        applying += self._node_limit(found.partitions, status.qos)
        others = [each for each in self._keeping_out(status, own) if each.overlaps(self.now, status.least_time)]
        for name, wanted in licences(status.licences).items():
            if name in self.free_licences:
                left = self.free_licences[name] - sum(each.licences.get(name, 0) for each in others)
                if left < wanted:
                    return Eligibility(Hold.BLOCKED, "Licenses")
                applying.append(JobLimit(f"on licences of {name}", left, factor=wanted))
        return found._replace(limits=tuple(applying))

    def _node_limit(self, partitions: Sequence[Partition], qos: str) -> Iterator[JobLimit]:
        """Yields MaxNodes. Slurm names it only if the job asks for more, and not if its tasks would need more."""
        limited = [self._for_qos(partition, qos) for partition in partitions]
        if limited and all(partition.max_nodes for partition in limited):
            widest = max(limited, key=lambda partition: partition.max_nodes)
            name = f"MaxNodes={widest.max_nodes} of the partition {widest.name}"
            yield JobLimit(name, widest.max_nodes, "nodes", scope=Scope.JOB)


def _in_all(limits: Sequence[tuple[JobLimit, ...]]) -> list[JobLimit]:
    """Returns the limits that the job cannot escape by starting in another of its partitions."""
    return [limit for limit in limits[0] if all(limit in others for others in limits[1:])] if limits else []


@lru_cache(maxsize=256)
def _union(*nodes: frozenset[str]) -> frozenset[str]:
    """The jobs of a long queue share one set."""
    return frozenset[str]().union(*nodes)
