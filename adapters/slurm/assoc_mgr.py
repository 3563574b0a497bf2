"""Parses the limits of associations and QOS. Text that is not understood raises `ValueError`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.slurm.values import names, require_match

COMMAND = ("scontrol", "--oneliner", "show", "assoc_mgr", "flags=assoc,qos")
"""Shows slurmctld's own cache, so slurmdbd need not be up."""
QOS_COMMAND = ("sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=Name,Flags,LimitFactor,UsageFactor")
"""Shows the options of each QOS, which scontrol leaves out. It needs slurmdbd."""

# scontrol's names for the limits, and sacctmgr's.
_COMMON = {name: name for name in ("GrpJobs", "GrpWall", "GrpTRES", "GrpTRESMins")} | {
    "MaxWallPJ": "MaxWall",
    "MaxTRESPJ": "MaxTRESPerJob",
    "MaxTRESPN": "MaxTRESPerNode",
    "MaxTRESMinsPJ": "MaxTRESMinsPerJob",
}
_OF_ASSOCIATION = _COMMON | {"MaxJobs": "MaxJobs"}
_PER_ACCOUNT = {"MaxJobsPA": "MaxJobsPerAccount", "MaxTRESPA": "MaxTRESPerAccount"}
_PER_USER = {"MaxJobsPU": "MaxJobsPerUser", "MaxTRESPU": "MaxTRESPerUser"}

_SECTIONS = re.compile(
    r"Current Association Manager state\n(?:Association Records|No associations [^\n]*)\n(.*?)"
    r"^(?:QOS Records\n(.+)|No QOS [^\n]*)\n",
    re.DOTALL | re.MULTILINE,
)
_ASSOCIATION = re.compile(
    r"ClusterName=\S* Account=(.+?) UserName=(?:(.+?)\([0-9]+\))?? Partition=(\S*) "
    r".*? ParentAccount=(?:(.+?)\([0-9]+\))?? (.*?) MinPrioThresh=.*"
)
_QOS = re.compile(r"QOS=(.+?)\([0-9]+\) (.*?) Account Limits=(.*?) User Limits=(No Users|.*\})")
_FIELD = re.compile(r"\b((?:Grp|Max)\w+)=([^ }]*)")
_LIMIT = re.compile(r"(?:([^=]+)=)?(N|[0-9]{1,20})(?:\(([0-9]{1,20}(?:\.[0-9]+)?)\))?")
_OPTIONS = re.compile(r"([^|]+)\|([^|]*)\|([0-9]+\.?[0-9]*)?\|([0-9]+\.?[0-9]*)?")


class Limit(NamedTuple):
    amount: int
    used: float
    """The usage when slurmctld was asked, in the limit's unit."""


LimitTable = Mapping[tuple[str, str], Limit]
"""The limits that are set, by sacctmgr's name and the TRES, which is empty for a limit on jobs or time."""


class AssociationKey(NamedTuple):
    """The names of an association, in lower case since Slurm ignores their case."""

    account: str
    user: str = ""
    partition: str = ""


class Association(NamedTuple):
    parent: AssociationKey | None
    limits: LimitTable
    """A user's association has the Max limits that it inherits, too."""


class QosOptions(NamedTuple):
    flags: frozenset[str]
    limit_factor: float | None
    usage_factor: float


@dataclass(frozen=True)
class Accounting:
    associations: Mapping[AssociationKey, Association] = field(default_factory=dict)
    qos: Mapping[str, LimitTable] = field(default_factory=dict)
    """Each QOS that has had a job. Until then, scontrol does not show its limits per user and per account."""
    options: Mapping[str, QosOptions] = field(default_factory=dict)
    members: frozenset[tuple[str, str]] = frozenset()
    """The user and account of each association."""

    def knows(self, user: str, account: str, *qos: str) -> bool:
        """Whether the limits of the user in the account, and of each QOS that is not empty, have been read."""
        return (user.lower(), account.lower()) in self.members and all(name.lower() in self.qos for name in qos if name)

    def accounts_from(self, account: str) -> list[str]:
        """Returns the account and those above it, or none if it has not been read."""
        key: AssociationKey | None = AssociationKey(account.lower())
        accounts: list[str] = []
        while key in self.associations and key and key.account not in accounts:
            accounts.append(key.account)
            key = self.associations[key].parent
        return accounts


def read_accounting(output: bytes, qos_output: bytes = b"") -> Accounting:
    """Parses the output of `COMMAND` and, if there is any, of `QOS_COMMAND`."""
    text = output.decode(errors="replace")
    association_lines, qos_lines = require_match(_SECTIONS, text, "a whole list of associations and QOS").groups("")
    associations = {}
    # Split at the start of a record, since the comment at its end may have several lines.
    for record in filter(None, re.split(r"\n(?=ClusterName=)", association_lines)):
        found = require_match(_ASSOCIATION, record.partition("\n")[0], "an association")
        key = AssociationKey(*(name.lower() for name in found.groups("")[:3]))
        parent = key.account if key.user else (found[4] or "").lower()
        associations[key] = Association(AssociationKey(parent) if parent else None, _limits(found[5], _OF_ASSOCIATION))
    qos = {}
    for line in qos_lines.splitlines():
        name, own, accounts, users = require_match(_QOS, line, "a QOS").groups()
        if "{" in accounts and "{" in users:
            # The entries of all accounts have the same limits, and so have those of all users.
            per_account, per_user = accounts.partition("}")[0], users.partition("}")[0]
            qos[name.lower()] = (
                _limits(own, _COMMON) | _limits(per_account, _PER_ACCOUNT) | _limits(per_user, _PER_USER)
            )
    options = {}
    for line in qos_output.decode(errors="replace").splitlines():
        name, flags, limit, usage = require_match(_OPTIONS, line, "the options of a QOS").groups()
        options[name.lower()] = QosOptions(names(flags), float(limit) if limit else None, float(usage or 1))
    return Accounting(associations, qos, options, frozenset((key.user, key.account) for key in associations))


def _limits(text: str, wanted: Mapping[str, str]) -> dict[tuple[str, str], Limit]:
    fields = dict(_FIELD.findall(text))
    if missing := wanted.keys() - fields.keys():
        raise ValueError(f"{text[:40]!r} lacks {min(missing)}")
    limits = {}
    for shown, name in wanted.items():
        for item in filter(None, fields[shown].split(",")):
            tres, amount, used = require_match(_LIMIT, item, "a limit").groups("")
            if amount != "N":
                limits[name, tres] = Limit(int(amount), float(used or 0))
    return limits
