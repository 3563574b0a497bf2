"""Draws what an administrator sets up: partitions, accounting limits, licences and reservations."""

from dataclasses import dataclass, field
from random import Random

from tests.agreement.case import USERS, Machine, Reservation
from tests.agreement.hardware import WORKER_FEATURE, Hardware

HOUSE = Machine("house", 2, 8, 1, 64, 64000, 64000, feature="house")

_PARTITIONS = {
    "narrow": ("MaxNodes=1", "MaxNodes=2"),
    "wide": ("MinNodes=2",),
    "brief": ("MaxTime=30", "MaxTime=60 DefaultTime=10"),
    "thin": ("MaxCPUsPerNode=6", "MaxCPUsPerNode=12"),
    "lean": ("MaxMemPerNode=12288", "MaxMemPerNode=24576"),
    "whole": ("OverSubscribe=EXCLUSIVE",),
    "closed": ("State=DOWN",),
}
_ASSOCIATION_LIMITS = (
    *("MaxJobs=2", "MaxJobs=3", "GrpJobs=2", "GrpJobs=4", "GrpTRES=cpu=16", "GrpTRES=cpu=40", "GrpTRES=mem=49152"),
    *("GrpTRES=node=2", "MaxTRESPerJob=cpu=12", "MaxWall=120"),
)
_QOS_LIMITS = (
    *("MaxJobsPerUser=1", "MaxJobsPerUser=2", "MaxJobsPerAccount=3", "GrpJobs=3", "GrpTRES=cpu=24"),
    *("MaxTRESPerUser=cpu=16", "MaxTRESPerUser=cpu=32,mem=65536", "MaxTRESPerUser=node=2", "MaxTRESPerAccount=cpu=24"),
    *("MaxTRESPerJob=cpu=8", "MaxTRESPerJob=node=2", "MaxTRESPerNode=cpu=12", "MaxWall=60"),
)


@dataclass
class Site:
    """The lines and commands of one cluster's set-up, and the names in it that a request can use."""

    conf: list[str] = field(default_factory=list)
    accounting: list[str] = field(default_factory=list)
    partition_updates: list[str] = field(default_factory=list)
    reservations: list[Reservation] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    """Those besides `main`, which is the default."""
    qos: list[str] = field(default_factory=list)
    licences: int = 0
    has_house: bool = False

    @classmethod
    def draw(cls, rng: Random, hardware: Hardware) -> "Site":
        site = cls()
        site._add_allocation(rng)
        with_accounting = rng.random() < 0.45
        site._add_partitions(rng, with_accounting)
        if with_accounting:
            site._add_accounting(rng, hardware)
        if rng.random() < 0.2:
            site.licences = rng.choice([2, 3, 4])
            site.conf.append(f"Licenses=matlab:{site.licences}")
        if rng.random() < 0.3:
            site.reservations.append(site._reservation(rng))
        return site

    def _add_allocation(self, rng: Random) -> None:
        unit = rng.choice(["CR_Core_Memory", "CR_Core_Memory", "CR_CPU_Memory", "CR_Core"])
        self.conf.append(f"SelectTypeParameters={unit}")
        if rng.random() < 0.5:
            self.conf.append(f"DefMemPerCPU={rng.choice([500, 1000, 1800, 2048])}")
            if rng.random() < 0.3:
                self.conf.append(f"MaxMemPerCPU={rng.choice([4096, 8192])}")

    def _add_partitions(self, rng: Random, with_accounting: bool) -> None:
        self.has_house = rng.random() < 0.15
        nodes = "workers" if rng.random() < (0.6 if self.has_house else 0.1) else "ALL"
        if nodes == "workers":
            self.conf.append(f"NodeSet=workers Feature={WORKER_FEATURE}")
        default = rng.choice([""] * 7 + ["MaxNodes=2", "MaxTime=1-0", "MaxTime=3:00:00"])
        self.conf.append(f"PartitionName=main Nodes={nodes} Default=YES {default}".strip())
        keys = {name: rng.choice(_PARTITIONS[name]) for name in rng.sample([*_PARTITIONS], rng.choice([0, 1, 1, 2, 3]))}
        if with_accounting and rng.random() < 0.5:
            keys[rng.choice(["capped", "capped", "members", "paying"])] = ""
        self.conf += [f"PartitionName={name} Nodes={nodes} {its}".strip() for name, its in keys.items()]
        self.partitions = [*keys]
        if self.has_house:
            self.conf += [f"NodeSet=own Feature={HOUSE.feature}", "PartitionName=house Nodes=own"]
            self.partitions.append("house")

    def _add_accounting(self, rng: Random, hardware: Hardware) -> None:
        # Without `limits`, Slurm stores them and enforces none.
        enforced = rng.choice(["associations,limits,qos"] * 7 + ["limits", "safe,qos", "associations"])
        self.conf.append(f"AccountingStorageEnforce={enforced}")
        on_gpus = ("GrpTRES=gres/gpu=2",) * 3 if hardware.gpu_types else ()
        of_qos = _QOS_LIMITS + on_gpus + (("MaxTRESPerUser=gres/gpu=1",) * 2 if on_gpus else ())
        self.qos = ["high"]
        self.accounting = [
            f"add qos high {rng.choice(of_qos)}",
            "add account science",
            "add account bio,chem Parent=science",
        ]
        if "capped" in self.partitions:
            self.accounting.append(f"add qos capped {rng.choice(of_qos)}")
        restricted = {"capped": "QOS=capped", "members": "AllowAccounts=bio", "paying": "AllowQos=high"}
        self.partition_updates = [f"PartitionName={p} {restricted[p]}" for p in self.partitions if p in restricted]
        self.accounting += [f"add user {user} Account={account} QOS=normal,high" for user, account in USERS.items()]
        self.accounting.append("add user daemon Account=chem QOS=normal,high")
        subjects = ["qos normal", "qos normal", "user daemon", "account bio", "account science"]
        for subject in dict.fromkeys(rng.sample(subjects, rng.choice([0, 1, 1, 1, 2, 2]))):
            limit = rng.choice(of_qos if subject.startswith("qos") else _ASSOCIATION_LIMITS + on_gpus)
            self.accounting.append(f"modify {subject} set {limit}")

    def _reservation(self, rng: Random) -> Reservation:
        now, later = "StartTime=now Duration=600", "StartTime=now+2hours Duration=240"
        when, partition = rng.choice([now, now, later]), rng.choice(["main", *self.partitions[:1]])
        partition = "main" if partition in ("house", "closed") else partition
        whole = f"Nodes=ALL PartitionName={partition} Flags=PART_NODES,IGNORE_JOBS"
        maintenance = "Users=root Nodes=ALL Flags=MAINT,IGNORE_JOBS"
        kinds = [
            Reservation("course", f"{when} Users=daemon Nodes=w1", "daemon", on_first_worker=True),
            Reservation("course", f"{when} Users=daemon Nodes=w1", "daemon", on_first_worker=True),
            Reservation("course", f"{when} Users=daemon Nodes=w1 Flags=FLEX", "daemon", on_first_worker=True),
            Reservation("course", f"{when} Users=daemon {whole}", "daemon"),
            Reservation("upkeep", f"{later} {maintenance}"),
            Reservation("upkeep", f"{rng.choice([now, later])} {maintenance}"),
        ]
        if self.licences:
            kinds += [Reservation("seats", f"{when} Users=daemon Licenses=matlab:2 Flags=LICENSE_ONLY", "daemon")] * 6
        return rng.choice(kinds)
